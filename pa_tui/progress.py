"""How long work reports to its caller."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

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


def ignore(progress: Progress) -> None:
    """The report of a caller who does not watch."""
