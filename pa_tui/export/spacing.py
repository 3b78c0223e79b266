"""Even steps, for formats that store a voxel size and no coordinates. Stacked frames may lie at uneven z."""

import numpy as np

JITTER = 0.05  # of a step: a stage's encoder is never exact
MOST_PLANES = 4096


def even_positions(positions: np.ndarray, step: float | None = None) -> np.ndarray:
    """The positions themselves if they already go by that step (default: their usual one), else even ones over them."""
    span = np.ptp(positions)
    if span == 0:
        return positions
    gaps = np.diff(positions)
    count = round(span / (step or np.median(gaps[gaps > 0]))) + 1
    even = np.linspace(positions[0], positions[-1], min(count, max(MOST_PLANES, len(positions))))
    close = len(even) == len(positions) and np.abs(even - positions).max() <= JITTER * (even[1] - even[0])
    return positions if close else even


def resample(image: np.ndarray, axis: int, positions: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Linear interpolation along one axis."""
    if np.array_equal(positions, wanted):
        return image
    place = np.interp(wanted, positions, np.arange(len(positions)))
    lower = np.minimum(place.astype(int), len(positions) - 2)
    share = (place - lower).astype(np.float32).reshape(-1, *[1] * (image.ndim - axis - 1))
    return image.take(lower, axis) * (1 - share) + image.take(lower + 1, axis) * share
