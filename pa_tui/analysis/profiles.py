"""The values along a line, and the width of their peak."""

from dataclasses import dataclass

import numpy as np

from pa_tui.analysis.layers import Layers
from pa_tui.analysis.regions import MM, Region
from pa_tui.analysis.spectra import SO2
from pa_tui.errors import AnalysisError

SAMPLES_PER_VOXEL = 4
MARGIN = 6  # voxels read around the line; a cubic spline feels less than 0.1 % of what lies further
END = 0.1  # of the line's length: what is averaged for a baseline
LEVEL = 0.1  # an end is level if the next such stretch differs from it by less than this share of the peak


@dataclass(frozen=True, eq=False)
class Profile:
    """By layer. The stored images and their envelope have a row, and a width, for each wavelength."""

    distance_mm: np.ndarray  # from the line's start
    values: dict[str, np.ndarray]
    fwhm_mm: dict[str, np.ndarray]  # NaN where the peak does not fall to half on both sides, and for sO2


def measure_profile(layers: Layers, line: Region, frame: int = 0) -> Profile:
    """A cubic spline gives the values between voxels. Straight lines would widen a thin vessel by up to a tenth."""
    from scipy.ndimage import map_coordinates  # takes 0.1 s, which only a profile needs

    grid = layers.grid
    if len(line.edges_mm) < 6 and len(grid.z) > 1:
        raise AnalysisError(f'Line "{line.name}" needs its z in {layers.stack.name}. Give x0,x1,y0,y1,z0,z1.')
    line.check_fits(grid, layers.stack.name)
    start, end = line.ends(grid).T
    length = float(np.linalg.norm(end - start))
    if length < grid.spacing * MM:
        raise AnalysisError(f'Line "{line.name}" is shorter than a voxel. It runs from (x0, y0) to (x1, y1).')
    distance = np.linspace(0, length, round(SAMPLES_PER_VOXEL * length / (grid.spacing * MM)) + 1)
    points = start + np.outer(distance / length, end - start)
    places = [np.interp(points[:, k], axis * MM, np.arange(len(axis))) for k, axis in enumerate(grid.axes)][::-1]
    z, y, x = (slice(max(0, int(each.min()) - MARGIN), int(each.max()) + MARGIN + 2) for each in places)
    inside = [each - span.start for each, span, count in zip(places, (z, y, x), grid.shape, strict=True) if count > 1]

    def along(image: np.ndarray) -> np.ndarray:
        return map_coordinates(image.squeeze(), inside, np.float32, mode="nearest")

    (block,) = layers.read((z, y, x), layers.one_frame(frame))
    sampled = {name: np.array([[along(image) for image in images[0]]]) for name, images in block.items()}
    values = {name: rows[0] for name, rows in layers.with_unmixed(sampled).items()}
    widths = {name: np.apply_along_axis(lambda row: fwhm(distance, row), -1, rows) for name, rows in values.items()}
    return Profile(distance, values, widths | ({SO2: np.array(np.nan)} if SO2 in widths else {}))


def fwhm(distance: np.ndarray, values: np.ndarray) -> float:
    """The full width of the highest peak, half-way up from the baseline.

    The baseline is the lower of the line's two ends, if that end is level and above zero, as in tissue. Else it is
    zero: an end that still slopes belongs to the peak, and a negative one is an artifact.
    """
    if not np.isfinite(values).all():
        return np.nan
    top, count = int(values.argmax()), max(1, round(END * len(values)))
    baseline, beside = min((side[:count].mean(), side[count : 2 * count].mean()) for side in (values, values[::-1]))
    if baseline < 0 or abs(beside - baseline) > LEVEL * (values[top] - baseline):
        baseline = 0
    half = (values[top] + baseline) / 2
    below = np.flatnonzero(values < half)
    if values[top] <= 0 or not len(below) or not below[0] < top < below[-1]:
        return np.nan
    left, right = below[below < top][-1], below[below > top][0]
    rise = np.interp(half, values[[left, left + 1]], distance[[left, left + 1]])
    return float(np.interp(half, values[[right, right - 1]], distance[[right, right - 1]]) - rise)
