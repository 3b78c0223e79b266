"""A run's images of one kind, read a few frames at a time, so that a long series needs little memory."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from pa_tui.geometry.grid import Grid

Box = tuple[slice, slice, slice]
"""Voxels along z, y and x."""

WHOLE: Box = (slice(None),) * 3
VALUES_AT_ONCE = 1 << 19  # 2 MB, which the processor's cache still holds while they are worked on


def with_span(box: Box, axis: int, span: slice) -> Box:
    z, y, x = (span if place == axis else own for place, own in enumerate(box))
    return z, y, x


@dataclass(frozen=True, eq=False)
class Stack:
    name: str  # for messages
    kind: str  # "ubp" or "clean"
    grid: Grid
    frames: int
    wavelengths_nm: tuple[float | None, ...]
    # Gives what can be sliced as (frame, wavelength, z, y, x). Projections lack one axis, and are only read whole.
    open: Callable[[], AbstractContextManager[Any]]

    def blocks(self, box: Box = WHOLE, frames: range | None = None) -> Iterator[np.ndarray]:
        """The box in successive frames, as (frames, wavelengths, z, y, x)."""
        frames = range(self.frames) if frames is None else frames
        z, y, x = box
        # Whole rows lie together in the file, and one long read is quicker than many short ones.
        size = len(self.wavelengths_nm) * len(self.grid.z[z]) * len(self.grid.y[y]) * len(self.grid.x)
        count = max(1, VALUES_AT_ONCE // size)
        with self.open() as images:
            for first in range(0, len(frames), count):
                part = frames[first : first + count]
                yield images[part.start : part[-1] + 1 : part.step, :, z, y][..., x]

    def spread(self, most: int) -> range:
        """At most that many frames, evenly spread."""
        step = -(-self.frames // max(1, most))
        return range((self.frames - 1) % step // 2, self.frames, step)
