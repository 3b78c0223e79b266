"""One run in which the operator sees ZS-A2A's image first, and peel's replaces it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from pa_tui.config import Settings
from pa_tui.flags import NOT_PEELED, Flag
from pa_tui.methods.base import Batch, Cleaned, Cleaner
from pa_tui.methods.peel.cleaner import Peel
from pa_tui.methods.peel.estimate import estimate_seconds
from pa_tui.methods.zs_a2a.cleaner import ZsA2a
from pa_tui.progress import Tick, part_of
from pa_tui.recon.projections import first_projections, project_maxima

MOST_SECONDS = 60  # for peel, over the whole run: the subject is waiting in the scanner
ZS_A2A_SHARE = 0.4  # of the progress of the batch that trains


class Auto(Cleaner):
    guarded = False  # each of its two methods is

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._zs_a2a, self._peel = ZsA2a(settings), Peel(settings)
        self._obstacle: str | None = None  # once there is one it stays, so that a scan does not go back and forth
        self._cleaned_by = "zs-a2a"

    def subsets(self, detectors: int) -> np.ndarray | None:
        return self._zs_a2a.subsets(detectors)

    def clean(self, batch: Batch, tick: Tick) -> Cleaned:
        self._obstacle = self._obstacle or self._obstacle_to_peel(batch)
        if self._obstacle:
            return self._labelled(self._zs_a2a.run(batch, tick), f"ZS-A2A's image: {self._obstacle}")

        early = None
        if batch.pair is not None:  # ZS-A2A has yet to train. After that it runs only where peel gives nothing.
            early = self._zs_a2a.run(batch, part_of(tick, 0, ZS_A2A_SHARE))
            tick = _showing(early, batch, part_of(tick, ZS_A2A_SHARE, 1))
        peeled = self._peel.run(batch, tick)
        if early:  # the result holds ZS-A2A's losses, so it also says which subsets they came from
            peeled = replace(peeled, metrics=early.metrics | peeled.metrics, arrays={**early.arrays, **peeled.arrays})
        if peeled.metrics.get("explained"):
            self._cleaned_by = "peel"
        if all(flag.code != NOT_PEELED for flag in peeled.flags):
            return self._labelled(peeled)

        early = early or self._zs_a2a.run(batch, part_of(tick, 1, 1))
        if self._cleaned_by != "peel":
            return self._labelled(early, "ZS-A2A's image: peel predicted nothing")
        assert peeled.volumes is not None and early.volumes is not None
        unpeeled = (peeled.volumes == batch.direct).flatten(1).all(1)[:, None, None, None]
        mixed = replace(peeled, volumes=torch.where(unpeeled, early.volumes, peeled.volumes), flags=early.flags)
        return self._labelled(mixed, "ZS-A2A's image in frames where peel predicted nothing")

    def _obstacle_to_peel(self, batch: Batch) -> str | None:
        chosen = self.settings.zs_a2a
        if chosen.recipe == "published":
            return "zs_a2a.recipe asks for the published one"
        if chosen.target == "projections" and not batch.layout.grid.is_plane:
            return "peel cannot clean projections alone"
        if batch.layout.body:
            return "peel cannot model a body with its own speed of sound"
        if (seconds := estimate_seconds(batch, self.settings.peel.rounds)) > MOST_SECONDS:
            return f"peel would take about {seconds / 60:.0f} min on this device"
        return None

    def _labelled(self, cleaned: Cleaned, remark: str | None = None) -> Cleaned:
        flags = (*cleaned.flags, Flag(NOT_PEELED, remark)) if remark else cleaned.flags
        return replace(cleaned, metrics=cleaned.metrics | {"cleaned_by": self._cleaned_by}, flags=flags)


def _showing(early: Cleaned, batch: Batch, tick: Tick) -> Tick:
    """A tick that offers the finished early image as the preview, until it has been shown once."""
    shown = False

    def preview() -> Mapping[str, np.ndarray]:
        nonlocal shown
        shown = True
        assert early.volumes is not None
        return first_projections(project_maxima(early.volumes[:1], batch.layout.grid))

    return lambda fraction, losses=None, later=None: tick(fraction, losses, later or (None if shown else preview))
