"""What the pipeline gives a cleaning method, and what it expects back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pa_tui.config import Settings
from pa_tui.flags import Flag
from pa_tui.geometry.layout import Layout
from pa_tui.methods.guard import Guard
from pa_tui.metrics import Metrics
from pa_tui.progress import Tick
from pa_tui.recon.projections import project_maxima


@dataclass(frozen=True)
class Batch:
    """Frames and wavelengths that share their usable detectors, all on the working device."""

    traces: Tensor  # (images, detectors, samples), filtered
    layout: Layout
    filter: str
    direct: Tensor  # (images, z, y, x)
    pair: Tensor | None = None  # (2, images, z, y, x), from the subsets that the method asked for
    places: Sequence[tuple[int, int]] = ()  # each image's (frame, wavelength); unset: each is a frame of its own
    run_size: tuple[int, int] = (1, 1)  # the frames and wavelengths of the whole run


@dataclass(frozen=True)
class Cleaned:
    """A batch's cleaned images, on the scale of its direct ones. A later batch's metrics replace an earlier one's."""

    volumes: Tensor | None  # (images, z, y, x); None where only the projections were cleaned
    projections: Mapping[str, Tensor] = field(default_factory=dict)  # in that case: (images, rows, columns) by view
    metrics: Metrics = field(default_factory=lambda: Metrics())
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)  # stored in the result as datasets
    flags: tuple[Flag, ...] = ()


class Cleaner:
    """One instance cleans one scan, a batch at a time. The first batch is drawn from across the whole scan.

    A method implements `clean`. Callers use `run`, which puts the alias guard behind it.
    """

    guarded = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._guards: dict[bytes, Guard] = {}  # by the usable detectors' positions

    def subsets(self, detectors: int) -> np.ndarray | None:
        """A (2, detectors) mask, if the next batch should bring the images of those two subsets."""
        return None

    def clean(self, batch: Batch, tick: Tick) -> Cleaned:
        raise NotImplementedError

    def self_check_obstacle(self, views: int) -> str | None:
        """Why a score on an array thinned to that many views would say nothing about this method, if so."""
        return None

    def run(self, batch: Batch, tick: Tick) -> Cleaned:
        """The method's images and previews, with what the array sampled properly left as it was."""
        if not self.guarded:
            return self.clean(batch, tick)
        guard = self.guard(batch)
        cleaned = self.clean(batch, _with_guarded_previews(tick, guard, batch))
        cleaned = replace(cleaned, metrics=cleaned.metrics | {"strength": guard.strength})
        if cleaned.volumes is not None:
            return replace(cleaned, volumes=guard.volumes(cleaned.volumes, batch.direct))
        direct = project_maxima(batch.direct, batch.layout.grid)
        views = {view: guard.projections(images, direct[view], view) for view, images in cleaned.projections.items()}
        return replace(cleaned, projections=views)

    def guard(self, batch: Batch) -> Guard:
        """The first batch that shows anything sets the guard for all that have the same detectors."""
        key = batch.layout.positions.tobytes()
        if key not in self._guards or self._guards[key].blank:
            self._guards[key] = Guard(batch.layout, batch.direct)
        return self._guards[key]


def _with_guarded_previews(tick: Tick, guard: Guard, batch: Batch) -> Tick:
    """A volume's previews are projections, which cannot be filtered as the volume will be. They only fade."""
    grid = batch.layout.grid

    def guarded(preview: Callable[[], Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        shown, views = preview(), {}
        for view, direct in project_maxima(batch.direct[0], grid).items():
            clean = torch.tensor(shown[view], dtype=direct.dtype, device=direct.device)
            image = guard.projections(clean, direct, view) if grid.is_plane else direct.lerp(clean, guard.strength)
            views[view] = image.cpu().numpy()
        return views

    return lambda fraction, losses=None, preview=None: tick(
        fraction, losses, partial(guarded, preview) if preview else None
    )
