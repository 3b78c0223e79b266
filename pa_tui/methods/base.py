"""What the pipeline gives a cleaning method, and what it expects back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from pa_tui.config import Settings
from pa_tui.flags import Flag
from pa_tui.geometry.layout import Layout
from pa_tui.metrics import Metrics
from pa_tui.progress import Tick


@dataclass(frozen=True)
class Batch:
    """Frames and wavelengths that share their usable detectors, all on the working device."""

    traces: Tensor  # (images, detectors, samples), filtered
    layout: Layout
    filter: str
    direct: Tensor  # (images, z, y, x)
    pair: Tensor | None = None  # (2, images, z, y, x), from the subsets that the method asked for


@dataclass(frozen=True)
class Cleaned:
    """A batch's cleaned images, on the scale of its direct ones. A later batch's metrics replace an earlier one's."""

    volumes: Tensor | None  # (images, z, y, x); None where only the projections were cleaned
    projections: Mapping[str, Tensor] = field(default_factory=dict)  # in that case: (images, rows, columns) by view
    metrics: Metrics = field(default_factory=lambda: Metrics())
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)  # stored in the result as datasets
    flags: tuple[Flag, ...] = ()


class Cleaner:
    """One instance cleans one scan, a batch at a time. The first batch is drawn from across the whole scan."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def subsets(self, detectors: int) -> np.ndarray | None:
        """A (2, detectors) mask, if the next batch should bring the images of those two subsets."""
        return None

    def clean(self, batch: Batch, tick: Tick) -> Cleaned:
        raise NotImplementedError

    def self_check_obstacle(self, views: int) -> str | None:
        """Why a score on an array thinned to that many views would say nothing about this method, if so."""
        return None
