"""Contrast-to-noise ratio, on a plane or on a volume's projection. Light enough for the viewer."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np

from pa_tui.geometry.grid import Grid
from pa_tui.metrics import Metrics

Box = tuple[float, float, float, float]
"""First column, last column, first row and last row: the outer edges, in metres."""

SIDE = 1 / 8  # of each box, as a share of the image's
MOST_CNR = 100  # a background below a hundredth of the signal is as good as black, however much more is erased


@dataclass(frozen=True)
class CnrBoxes:
    view: str
    signal: Box
    background: Box


def choose_boxes(direct: np.ndarray, grid: Grid) -> CnrBoxes:
    """The brightest box of the main view, and the quietest one within half a box of it.

    Streaks and a poor focus hide a vessel where it lies. A far corner is empty in any image, and says nothing. A box
    that had to touch would often hold a branch of the same vessel.
    """
    image = direct.astype(float)
    sides = np.maximum(1, np.rint(np.array(image.shape) * SIDE).astype(int))
    energy = _box_sums(np.maximum(image, 0) ** 2, sides)
    signal = np.unravel_index(np.argmax(energy), energy.shape)

    rows, columns = np.indices(energy.shape)
    gap = np.maximum(np.abs(rows - signal[0]) / sides[0], np.abs(columns - signal[1]) / sides[1]) - 1
    # Exact zeros lie where no sample reaches: they hold no noise to measure.
    order = _box_sums(image**2, sides), _box_sums(image == 0, sides), (gap < 0) | (gap > 0.5)
    background = np.unravel_index(np.lexsort([key.ravel() for key in order])[0], energy.shape)

    def box(corner: tuple[np.intp, ...]) -> Box:
        (columns, rows), margin = grid.view_axes(grid.main_view), grid.spacing / 2
        across, down = columns[corner[1] : corner[1] + sides[1]], rows[corner[0] : corner[0] + sides[0]]
        return float(across[0] - margin), float(across[-1] + margin), float(down[0] - margin), float(down[-1] + margin)

    return CnrBoxes(grid.main_view, box(signal), box(background))


def cnr(image: np.ndarray, direct: np.ndarray, regions: CnrBoxes, grid: Grid) -> float | None:
    """(mean of signal - mean of background) / deviation of background, or None where that is undefined.

    The signal is the pixels of its box that reach half the box's peak in the direct image, so that it is the same
    pixels before and after cleaning. The deviation counts as at least a hundredth of the contrast, before or after
    cleaning, so CNR stops at 100 and an image that has faded to black scores low.
    """
    signal, background = (_pixels(box, regions.view, grid) for box in (regions.signal, regions.background))
    if not direct[signal].size or not image[background].size:
        return None
    bright = direct[signal] >= direct[signal].max() / 2
    if not bright.any():
        return None
    contrast, before = (
        each[signal][bright].mean(dtype=float) - each[background].mean(dtype=float) for each in (image, direct)
    )
    deviation = max(image[background].std(dtype=float), abs(contrast) / MOST_CNR, abs(before) / MOST_CNR)
    return float(contrast / deviation) if deviation > 0 else None


def contrast_scores(projections: Mapping[str, Mapping[str, np.ndarray]], regions: CnrBoxes, grid: Grid) -> Metrics:
    direct = projections["ubp"][regions.view]
    scores = {kind: cnr(views[regions.view], direct, regions, grid) for kind, views in projections.items()}
    return {"cnr": {"ubp": scores["ubp"], "clean": scores.get("clean")}, "regions": asdict(regions)}


def _pixels(box: Box, view: str, grid: Grid) -> tuple[slice, slice]:
    columns, rows = grid.view_axes(view)
    return slice(*np.searchsorted(rows, box[2:])), slice(*np.searchsorted(columns, box[:2]))


def _box_sums(image: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The sum over every box of that size, by its first row and column."""
    total, (height, width) = np.pad(image, ((1, 0), (1, 0))).cumsum(0).cumsum(1), sides
    return total[height:, width:] - total[:-height, width:] - total[height:, :-width] + total[:-height, :-width]
