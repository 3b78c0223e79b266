"""A region's mean in every layer and frame: its time course, and its spectrum."""

from dataclasses import dataclass

import numpy as np

from pa_tui.analysis.layers import Layers
from pa_tui.analysis.regions import Region
from pa_tui.analysis.spectra import SO2


@dataclass(frozen=True, eq=False)
class Course:
    """Each is by layer: (frames, wavelengths) for the stored images and their envelope, and (frames,) for absorbers."""

    mean: dict[str, np.ndarray]
    std: dict[str, np.ndarray]
    voxels: dict[str, np.ndarray]  # how many were averaged. For sO2 they are the unmasked ones; with none it is NaN.


def measure_course(layers: Layers, region: Region, frames: range | None = None) -> Course:
    region.check_fits(layers.grid, layers.stack.name)
    box, mask = region.voxels(layers.grid)
    inside = None if mask.all() else np.flatnonzero(mask)
    parts: dict[str, list[tuple[np.ndarray, ...]]] = {}
    for block in layers.read(box, frames):
        rows = {name: images.reshape(*images.shape[:2], -1) for name, images in block.items()}
        rows = rows if inside is None else {name: each.take(inside, -1) for name, each in rows.items()}
        for name, values in layers.with_unmixed(rows).items():
            parts.setdefault(name, []).append(_statistics(values, masked=name == SO2))
    return Course(
        *({name: np.concatenate([part[k] for part in each]) for name, each in parts.items()} for k in range(3))
    )


def _statistics(values: np.ndarray, masked: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, deviation and count along the last axis. Masked values are NaN, and the others not negative."""
    count = np.full(values.shape[:-1], values.shape[-1])
    if masked:
        known = ~np.isnan(values)
        values, count = np.fmax(values, 0), np.count_nonzero(known, -1)
    with np.errstate(all="ignore"):
        mean = values.sum(-1) / count
        spread = values - mean.astype(np.float32)[..., None]
        if masked:
            spread *= known
        squares = np.vecdot(spread, spread)
        if ((squares < 1e-25) | (squares > 1e35)).any():  # some may have left float32's range
            squares = np.einsum("...i,...i", spread, spread, dtype=float)
        return mean, np.sqrt(squares / count), count
