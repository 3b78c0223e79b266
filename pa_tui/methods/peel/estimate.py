"""How long peeling a scan will take. It comes from the scan's size alone, so every run makes the same choice."""

from pa_tui.methods.base import Batch

# Seconds for each pair of a voxel and a detector in a first frame, by whether the image is a plane. The CPU's were
# measured on two cores. A GPU's were not measured: they are a fiftieth of those.
PAIR_SECONDS = {True: 2.5e-7, False: 1.1e-8}
GPU_SPEEDUP = 50
LEAST_SECONDS = 0.2  # of a first frame, whatever its size
FURTHER_FRAME, FURTHER_WAVELENGTH = 0.25, 0.15  # of a first frame


def estimate_seconds(batch: Batch, rounds: int = 6) -> float:
    """For the whole run that the batch belongs to."""
    layout, (frames, wavelengths) = batch.layout, batch.run_size
    first = PAIR_SECONDS[layout.grid.is_plane] * layout.grid.size * layout.detectors * (rounds + 3) / 9
    first = LEAST_SECONDS + first / (GPU_SPEEDUP if batch.traces.is_cuda else 1)
    return first * (1 + FURTHER_FRAME * (frames - 1) + FURTHER_WAVELENGTH * frames * (wavelengths - 1))
