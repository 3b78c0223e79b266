"""The named boxes, ellipses and lines that users measure in."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from pa_tui.analysis.stack import Box
from pa_tui.errors import AnalysisError, SettingsError
from pa_tui.geometry.grid import Grid

Shape = Literal["box", "ellipse", "line"]
MM = 1e3
ROUNDING_MM = 1e-6  # an edge that is typed on a voxel's centre includes that voxel
LONGEST_NAME = 60


@dataclass(frozen=True)
class Region:
    """`edges_mm` is x0, x1, y0, y1, and z0, z1 unless it reaches through all of z.

    An ellipse fills that box, and is an ellipsoid in a volume. A line runs from (x0, y0, z0) to (x1, y1, z1).
    """

    name: str
    edges_mm: tuple[float, ...]
    shape: Shape = "box"

    def __post_init__(self) -> None:
        object.__setattr__(self, "edges_mm", tuple(map(float, self.edges_mm)))
        if not 0 < len(self.name.strip()) <= LONGEST_NAME:
            raise SettingsError(f"A region needs a name of 1 to {LONGEST_NAME} characters, not {self.name[:80]!r}.")
        if len(self.edges_mm) not in (4, 6) or not all(abs(edge) < 1e6 for edge in self.edges_mm):
            raise SettingsError(f'Region "{self.name}" needs four or six numbers, in mm: x0,x1,y0,y1[,z0,z1].')
        if self.shape not in ("box", "ellipse", "line"):
            raise SettingsError(f'Region "{self.name}" cannot be a {self.shape}. Choose box, ellipse or line.')

    @classmethod
    def parse(cls, text: str, shape: Shape = "box") -> Self:
        """From NAME=x0,x1,y0,y1[,z0,z1]."""
        name, _, numbers = text.rpartition("=")
        words = re.split(r"\s*[,;]\s*|\s+", numbers.replace("\u2212", "-").strip(" []()"))
        try:
            edges = tuple(map(float, words))
        except ValueError:
            edges = ()
        if not name.strip() or not edges:
            raise SettingsError(f'"{text}" is not a region. Write NAME=x0,x1,y0,y1[,z0,z1], with plain numbers in mm.')
        return cls(name.strip(), edges, shape)

    def ends(self, grid: Grid) -> np.ndarray:
        """(3, 2): its edges along x, y and z in mm, as they were given."""
        return np.reshape((*self.edges_mm, grid.z[0] * MM, grid.z[-1] * MM)[:6], (3, 2))

    def seen_in(self, view: str, grid: Grid) -> tuple[float, float, float, float]:
        """Its first and second edge along that view's columns, and then along its rows, in metres."""
        (x0, x1), (y0, y1) = self.ends(grid)[["xyz".index(name) for name in view]] / MM
        return x0, x1, y0, y1

    def fits(self, grid: Grid) -> bool:
        return not self._misses(grid)

    def check_fits(self, grid: Grid, image: str) -> None:
        """A line must lie wholly in the grid, and any other region partly."""
        if axes := self._misses(grid):
            axis, limits = axes[0], _limits(grid)
            (low, high), (first, last) = self.ends(grid)[axis], limits[axis]
            own = getattr(grid, "xyz"[axis]) * MM
            held = f"is the plane {'xyz'[axis]} = {own[0]:g}" if len(own) == 1 else f"runs from {first:g} to {last:g}"
            raise AnalysisError(
                f'Region "{self.name}" lies outside the grid of {image}: its {"xyz"[axis]} runs from {low:g} to '
                f"{high:g} mm, and the image {held}. Give x0,x1,y0,y1[,z0,z1] in mm, in the image's coordinates"
                f"{f', such as x0,x1,{own[0]:g},{own[0]:g},z0,z1' * (axis == 1 and len(own) == 1)}."
            )

    def voxels(self, grid: Grid) -> tuple[Box, np.ndarray]:
        """The box around the voxels whose centres it holds, and their mask in that box. If none, the nearest one."""
        spans, offsets = [], []
        for centres, (low, high) in zip((axis * MM for axis in grid.axes), np.sort(self.ends(grid)), strict=True):
            inside = np.flatnonzero((centres >= low - ROUNDING_MM) & (centres <= high + ROUNDING_MM))
            inside = inside if len(inside) else np.abs(centres - (low + high) / 2).argmin(keepdims=True)
            spans.append(slice(int(inside[0]), int(inside[-1]) + 1))
            curved = self.shape == "ellipse" and len(centres) > 1 and len(spans) <= len(self.edges_mm) // 2
            radius = (high - low) / 2 + ROUNDING_MM if curved and (len(inside) > 1 or high > low) else np.inf
            offsets.append(((centres[inside] - (low + high) / 2) / radius) ** 2)
        reach = offsets[2][:, None, None] + offsets[1][:, None] + offsets[0]
        return (spans[2], spans[1], spans[0]), reach <= max(1, reach.min())

    def _misses(self, grid: Grid) -> list[int]:
        (low, high), (first, last) = np.sort(self.ends(grid)).T, _limits(grid).T
        missed = (low < first) | (high > last) if self.shape == "line" else (high < first) | (low > last)
        return np.flatnonzero(missed).tolist()


def _limits(grid: Grid) -> np.ndarray:
    """(3, 2): the outer edges in mm. A plane counts as one voxel thick."""
    halves = grid.steps * MM / 2 + ROUNDING_MM
    limits = [(axis[0] * MM - half, axis[-1] * MM + half) for axis, half in zip(grid.axes, halves, strict=True)]
    return np.round(limits, 5)


def merged(kept: Iterable[Region], placed: Iterable[Region], removed: Collection[str] = ()) -> tuple[Region, ...]:
    """The kept regions without the removed ones. One that is placed replaces its namesake, or comes last."""
    by_name = {region.name: region for region in kept if region.name not in removed}
    return tuple((by_name | {region.name: region for region in placed}).values())
