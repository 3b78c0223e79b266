"""Peeling as a cleaning method: the model's image plus that of the leftover traces, and then ZS-A2A."""

from dataclasses import replace
from statistics import fmean

import torch
from torch import Tensor

from pa_tui.config import Settings
from pa_tui.flags import Flag
from pa_tui.methods.base import Batch, Cleaned, Cleaner
from pa_tui.methods.peel.arrays import GROUP, Arrays
from pa_tui.methods.peel.fitting import peel
from pa_tui.methods.zs_a2a.cleaner import ZsA2a
from pa_tui.progress import Tick, part_of
from pa_tui.recon.backproject import backproject_subsets

PEELED, IMAGED = 0.8, 0.85  # the progress after each part


class Peel(Cleaner):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._finisher = ZsA2a(settings)
        self._explained: list[float] = []

    def clean(self, batch: Batch, tick: Tick) -> Cleaned:
        cleaned = self._finisher.clean(self._peeled(batch, tick), part_of(tick, IMAGED, 1))
        if batch.layout.detectors < GROUP:
            return replace(cleaned, flags=(Flag("not_peeled", f"not peeled: it takes {GROUP} detectors"),))
        flags = () if all(self._explained) else (Flag("not_peeled", "not peeled where the model predicted nothing"),)
        return replace(cleaned, metrics=cleaned.metrics | {"explained": fmean(self._explained)}, flags=flags)

    def _peeled(self, batch: Batch, tick: Tick) -> Batch:
        """The batch with fewer streaks in its images. Both subset images hold the whole model."""
        subsets = self._finisher.subsets(batch.layout.detectors)
        leftover, modelled = batch.traces.clone(), torch.zeros_like(batch.direct)
        if batch.layout.detectors >= GROUP:
            self._move_to_model(leftover, modelled, batch, part_of(tick, 0, PEELED))
        images = backproject_subsets(leftover, batch.layout, subsets, part_of(tick, PEELED, IMAGED)).add_(modelled)
        return replace(batch, traces=leftover, direct=images[0], pair=None if subsets is None else images[1:])

    def _move_to_model(self, leftover: Tensor, modelled: Tensor, batch: Batch, tick: Tick) -> None:
        arrays, count = Arrays(batch.layout, leftover.shape[-1], leftover.device), len(leftover)
        for index in range(count):
            # The curves on screen are those of the scan's first image.
            part = part_of(_without_curves(tick) if self._explained else tick, index / count, (index + 1) / count)
            peeled = peel(leftover[index], arrays, self.settings.peel.rounds, part)
            self._explained.append(peeled.explained if peeled else 0)
            if peeled:
                leftover[index, :, arrays.span] -= peeled.traces
                modelled[index] = peeled.image


def _without_curves(tick: Tick) -> Tick:
    return lambda fraction, losses=None, preview=None: tick(fraction)
