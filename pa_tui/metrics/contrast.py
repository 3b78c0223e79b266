"""Contrast-to-noise ratio, on a plane or on a volume's projection. Light enough for the viewer."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np

from pa_tui.geometry.grid import Grid
from pa_tui.metrics import Metrics

Box = tuple[float, float, float, float]
"""First column, last column, first row and last row: the outer edges, in metres."""

SIDES = 1 / 8, 1 / 5  # of the signal and the background box, as shares of the image


@dataclass(frozen=True)
class Regions:
    view: str
    signal: Box
    background: Box


def choose_regions(direct: np.ndarray, grid: Grid) -> Regions:
    """The brightest small box of the main view, and the quietest larger one that is clear of it."""
    image = direct.astype(float)
    small, large = (np.maximum(1, np.rint(np.array(image.shape) * side).astype(int)) for side in SIDES)
    signal = np.unravel_index(np.argmax(energy := _box_sums(np.maximum(image, 0) ** 2, small)), energy.shape)

    taken = np.zeros_like(image)
    taken[signal[0] : signal[0] + small[0], signal[1] : signal[1] + small[1]] = 1
    # Exact zeros lie where no sample reaches: they hold no noise to measure.
    unfit = _box_sums(taken + (image == 0), large)
    loudness = np.where(unfit == unfit.min(), _box_sums(image**2, large), np.inf)
    background = np.unravel_index(np.argmin(loudness), loudness.shape)

    def box(corner: tuple[np.intp, ...], sides: np.ndarray) -> Box:
        (columns, rows), margin = grid.view_axes(grid.main_view), grid.spacing / 2
        across, down = columns[corner[1] : corner[1] + sides[1]], rows[corner[0] : corner[0] + sides[0]]
        return float(across[0] - margin), float(across[-1] + margin), float(down[0] - margin), float(down[-1] + margin)

    return Regions(grid.main_view, box(signal, small), box(background, large))


def cnr(image: np.ndarray, direct: np.ndarray, regions: Regions, grid: Grid) -> float | None:
    """(mean of signal - mean of background) / deviation of background, or None where that is undefined.

    The signal is the pixels of its box that reach half the box's peak in the direct image, so that it is the same
    pixels before and after cleaning.
    """
    signal, background = (_pixels(box, regions.view, grid) for box in (regions.signal, regions.background))
    if not direct[signal].size or not image[background].size:
        return None
    bright = direct[signal] >= direct[signal].max() / 2
    noise = image[background].astype(float)
    if not bright.any() or not noise.std() > 0:
        return None
    return float((image[signal][bright].mean(dtype=float) - noise.mean()) / noise.std())


def contrast_scores(projections: Mapping[str, Mapping[str, np.ndarray]], regions: Regions, grid: Grid) -> Metrics:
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
