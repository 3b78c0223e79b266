"""What the pipeline gives a cleaning method, and what it expects back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from pa_tui.config import Settings
from pa_tui.geometry.layout import Layout


@dataclass(frozen=True)
class Batch:
    """Frames and wavelengths that share their usable detectors, all on the working device."""

    traces: Tensor  # (images, detectors, samples), filtered
    layout: Layout
    filter: str
    direct: Tensor  # (images, z, y, x)
    pair: Tensor | None = None  # (2, images, z, y, x), from the subsets that the method asked for


class Tick(Protocol):
    """Call it at least twice a second: it is where long work yields, and it may raise `Cancelled`."""

    def __call__(
        self,
        fraction: float,
        losses: Mapping[str, float] | None = None,
        preview: Callable[[], Mapping[str, np.ndarray]] | None = None,
    ) -> None:
        """`fraction` is of this batch. `losses` adds one step to the named curves.

        `preview` gives the first image's projections as they stand; it is called only when someone is due to see them.
        """


def part_of(tick: Tick, start: float, end: float) -> Tick:
    """The tick of one part of the work."""
    return lambda fraction, losses=None, preview=None: tick(start + (end - start) * fraction, losses, preview)


class Cleaner:
    """One instance cleans one scan, a batch at a time. The first batch is drawn from across the whole scan."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.details: dict[str, Any] = {}  # stored in the result's metrics
        self.arrays: dict[str, np.ndarray] = {}  # stored in the result as datasets
        self.flags: list[str] = []  # short warnings, shown beside the image

    def subsets(self, detectors: int) -> np.ndarray | None:
        """A (2, detectors) mask, if the next batch should bring the images of those two subsets."""
        return None

    def clean(self, batch: Batch, tick: Tick) -> Tensor:
        """The cleaned (images, z, y, x), on the direct images' scale."""
        raise NotImplementedError

    def clean_projections(self, batch: Batch, tick: Tick) -> dict[str, Tensor] | None:
        """The cleaned (images, rows, columns) by view, if these settings ask for them in place of the volumes."""
        return None

    def self_check_obstacle(self, views: int) -> str | None:
        """Why a score on an array thinned to that many views would say nothing about this method, if so."""
        return None
