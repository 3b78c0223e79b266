"""How long peeling a scan will take. It comes from the scan's size alone, so every run makes the same choice."""

from math import prod

from pa_tui.methods.base import Batch
from pa_tui.methods.peel.arrays import fewest_virtual

# Seconds on two cores of a CPU for each pair of a voxel and a detector, scaled from runs on one. A round costs a volume
# less, since its model holds few of its voxels.
PLANE_ROUND, VOLUME_ROUND, IMAGING = 1.4e-8, 5e-10, 2e-10
OVERSHOOT = 2  # refining stops at about that many times the fewest virtual detectors
ROUNDS_OF_AN_IMAGE = 2  # solving for an image costs about that many, and so does following the last frame
GPU_SPEEDUP = 50  # assumed, not measured
LEAST_SECONDS = 0.03  # of an image, whatever its size


def estimate_seconds(batch: Batch, rounds: int) -> float:
    """For the whole run that the batch belongs to, if each frame is like the last."""
    layout, images = batch.layout, prod(batch.run_size)
    each_round = (PLANE_ROUND if layout.grid.is_plane else VOLUME_ROUND) * layout.detectors
    each_image = ROUNDS_OF_AN_IMAGE * each_round + IMAGING * OVERSHOOT * fewest_virtual(layout)
    seconds = layout.grid.size * (rounds * each_round + images * each_image)
    return images * LEAST_SECONDS + seconds / (GPU_SPEEDUP if batch.traces.is_cuda else 1)
