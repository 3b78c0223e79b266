"""How long work reports to its caller."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

import numpy as np

from pa_tui.geometry.grid import Grid


class Stage(StrEnum):
    READ = "read"
    FILTER = "filter"
    BACKPROJECT = "backproject"
    CLEAN = "clean"
    SCORE = "score"
    WRITE = "write"
    SELF_CHECK = "self_check"


@dataclass(frozen=True)
class Preview:
    """The first frame before its result is on disk. A "clean" preview in mid-training is approximate."""

    kind: str  # "ubp" or "clean"
    projections: Mapping[str, np.ndarray]  # by the names in `grid.views`
    grid: Grid


@dataclass(frozen=True)
class Progress:
    stage: Stage
    fraction: float  # of the whole run, 0 to 1, never decreasing
    step: int = 0  # the training step that `losses` belong to
    losses: Mapping[str, float] = field(default_factory=dict)
    preview: Preview | None = None


Report = Callable[[Progress], None]
"""Called between frames, slabs and training steps. It may block, or raise `Cancelled`."""


class Tick(Protocol):
    """The callback of all long work. Call it at least twice a second: it may block, or raise `Cancelled`."""

    def __call__(
        self,
        fraction: float,
        losses: Mapping[str, float] | None = None,
        preview: Callable[[], Mapping[str, np.ndarray]] | None = None,
    ) -> None:
        """`fraction` is of this piece of work. `losses` adds one step to the named curves.

        `preview` gives the first image's projections as they stand; it is called only when someone is due to see them.
        """


def part_of(tick: Tick, start: float, end: float) -> Tick:
    """The tick of one part of the work."""
    return lambda fraction, losses=None, preview=None: tick(start + (end - start) * fraction, losses, preview)


def ignore(*_: object, **__: object) -> None:
    """The `Report` or `Tick` of a caller who does not watch."""
