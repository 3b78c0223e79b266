"""How long peeling a scan will take. It comes from the scan's size alone, so every run makes the same choice."""

from pa_tui.methods.base import Batch

# Seconds for each pair of a voxel and a detector in one round of a first frame. They are for two cores of a CPU, and
# a band that fills the grid; a narrower one is quicker. A volume's are fewer, since its model holds few of its voxels.
PLANE_SECONDS, VOLUME_SECONDS = 1.3e-8, 1.0e-9
GPU_SPEEDUP = 50  # assumed, not measured; back-projection's is over 500
OTHER_ROUNDS = 5  # the last solution and the image take as long as that many rounds
LEAST_SECONDS = 0.15  # of a first frame, whatever its size
FURTHER_IMAGE = {True: 0.2, False: 0.45}  # of a first frame, by whether it is a plane; a volume's is mostly imaging


def estimate_seconds(batch: Batch, rounds: int) -> float:
    """For the whole run that the batch belongs to, if each frame is like the last."""
    grid, (frames, wavelengths) = batch.layout.grid, batch.run_size
    pairs = grid.size * batch.layout.detectors * (rounds + OTHER_ROUNDS)
    first = (PLANE_SECONDS if grid.is_plane else VOLUME_SECONDS) * pairs / (GPU_SPEEDUP if batch.traces.is_cuda else 1)
    return (LEAST_SECONDS + first) * (1 + FURTHER_IMAGE[grid.is_plane] * (frames * wavelengths - 1))
