"""The voxels of an image. Arrays are (z, y, x); triples of coordinates are (x, y, z), in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

VIEWS = {"xy": 0, "xz": 1, "yz": 2}
"""Each view's name gives its columns, then its rows; the number is the (z, y, x) axis that it looks along."""


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """Voxel centres, ascending. They are evenly spaced, except that stacked frames keep their own z."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray

    @classmethod
    def from_fov(cls, fov: Sequence[float], spacing: float) -> Self:
        """Centre whole voxels between the outer edges `[x0, x1, y0, y1, z0, z1]`."""
        counts = voxel_counts(fov, spacing)
        centres = [(low + high) / 2 for low, high in zip(fov[::2], fov[1::2], strict=True)]
        return cls(*(c + (np.arange(n) - (n - 1) / 2) * spacing for c, n in zip(centres, counts, strict=True)))

    def __repr__(self) -> str:
        return f"<Grid of {len(self.x)} x {len(self.y)} x {len(self.z)} voxels, {self.spacing * 1e3:.3g} mm>"

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.x, self.y, self.z

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.z), len(self.y), len(self.x)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def centre(self) -> np.ndarray:
        return np.array([(axis[0] + axis[-1]) / 2 for axis in self.axes])

    @property
    def steps(self) -> np.ndarray:
        """Mean voxel size along x, y and z; an axis of one voxel takes the finest of the others."""
        steps = np.array([np.ptp(axis) / (len(axis) - 1) if len(axis) > 1 else np.nan for axis in self.axes])
        return np.nan_to_num(steps, nan=np.nanmin(steps) if self.size > 1 else 1e-4)

    @property
    def spacing(self) -> float:
        return float(self.steps.min())

    @property
    def edges(self) -> list[float]:
        """The outer edges, `[x0, x1, y0, y1, z0, z1]`. Both are equal on an axis of one voxel."""
        halves = [step / 2 * (len(axis) > 1) for axis, step in zip(self.axes, self.steps, strict=True)]
        return [
            float(edge)
            for axis, half in zip(self.axes, halves, strict=True)
            for edge in (axis[0] - half, axis[-1] + half)
        ]

    @property
    def is_plane(self) -> bool:
        return min(self.shape) == 1

    @property
    def main_view(self) -> str:
        """The view that shows a plane face on; "xy" for a volume."""
        return next((view for view, axis in VIEWS.items() if self.shape[axis] == 1), "xy")

    @property
    def views(self) -> tuple[str, ...]:
        return (self.main_view,) if self.is_plane else tuple(VIEWS)

    def lattice(self) -> np.ndarray:
        """(points, 3) spread evenly through the grid, seven along each axis."""
        places = [np.unique(axis[0] + (axis[-1] - axis[0]) * (np.arange(7) + 0.5) / 7) for axis in self.axes]
        return np.stack(np.meshgrid(*places), -1).reshape(-1, 3)

    def view_axes(self, view: str) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates of a view's columns and rows."""
        return getattr(self, view[0]), getattr(self, view[1])


def voxel_counts(fov: Sequence[float], spacing: float) -> list[int]:
    """Voxels along x, y and z, known before anything is allocated."""
    return [max(1, round(abs(high - low) / spacing)) for low, high in zip(fov[::2], fov[1::2], strict=True)]


def scale_bar_length(most: float) -> float:
    """The longest round length (1, 2 or 5 times a power of ten) that fits."""
    decade = 10 ** np.floor(np.log10(most))
    return float(max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= most))
