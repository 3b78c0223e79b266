"""The few slices of a volume on which the verdict rests, so that its cost does not grow with the scan."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.recon.backproject import backproject
from pa_tui.recon.memory import upload

MOST, FEWEST, VOXELS = 16, 4, 1 << 19  # large slices count for more


@dataclass(frozen=True, eq=False)
class Slices:
    """Evenly spaced along the grid's thinnest axis. A plane is its own only slice."""

    axis: int  # of (z, y, x)
    indices: np.ndarray

    @classmethod
    def of(cls, grid: Grid) -> Self:
        depth = min(grid.shape)
        step = -(-depth // int(np.clip(VOXELS * depth // grid.size, FEWEST, MOST)))
        return cls(grid.shape.index(depth), np.arange(step // 2, depth, step))

    def backproject(self, traces: Tensor, layout: Layout) -> np.ndarray:
        """(..., slices, rows, columns) of (..., detectors, samples)."""
        grid = replace(layout.grid, **{"zyx"[self.axis]: layout.grid.axes[2 - self.axis][self.indices]})
        return backproject(traces, replace(layout, grid=grid)).movedim(self.axis - 3, -3).cpu().numpy()

    def take(self, volumes: Tensor, shifts: ArrayLike) -> np.ndarray:
        """(..., shifts, slices, rows, columns) of (..., z, y, x): the slices, moved along the axis by each shift."""
        volumes = volumes.movedim(self.axis - 3, -3)
        indices = np.add.outer(shifts, self.indices).clip(0, volumes.shape[-3] - 1)
        return volumes[..., upload(indices, volumes.device), :, :].cpu().numpy()
