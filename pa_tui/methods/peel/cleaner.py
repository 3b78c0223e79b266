"""Peeling as a cleaning method: the model's image plus that of the leftover traces, a frame at a time."""

from itertools import groupby
from statistics import fmean

import numpy as np
from torch import Tensor

from pa_tui.config import Settings
from pa_tui.errors import MethodError
from pa_tui.flags import NOT_PEELED, Flag
from pa_tui.geometry.layout import Layout
from pa_tui.methods.base import Batch, Cleaned, Cleaner
from pa_tui.methods.peel.arrays import GROUP
from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.fitting import Fit
from pa_tui.methods.peel.imaging import DenseArray
from pa_tui.progress import Tick, part_of
from pa_tui.recon.backproject import backproject_subsets

FITTED, IMAGED = 0.7, 0.95  # the progress after each part of a frame


class Peel(Cleaner):
    """It keeps the last frame's model, for the rest of that frame's wavelengths and as a start for the next frame."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._fit: Fit | None = None
        self._dense: DenseArray | None = None
        self._frame: int | None = None
        self._explained: list[float] = []  # of each frame

    def clean(self, batch: Batch, tick: Tick) -> Cleaned:
        if batch.layout.body:
            raise MethodError(
                "peel models one speed of sound, and this scan has a body with its own. "
                "Use zs-a2a or auto, or unset signal.body_speed_of_sound."
            )
        images, count, flags = batch.direct.clone(), len(batch.direct), set()
        if batch.layout.detectors < GROUP:
            return Cleaned(images, flags=(Flag(NOT_PEELED, f"not peeled: it takes {GROUP} detectors"),))
        frames = [frame for frame, _ in batch.places] or list(range(count))
        lit = batch.direct.flatten(1).any(1).tolist()
        for frame, members in groupby(range(count), frames.__getitem__):
            indices = list(members)
            rows = slice(indices[0], indices[-1] + 1)
            if not any(lit[rows]):  # no laser pulse, or a record that misses the grid
                continue
            # The curves on screen are those of the scan's first frame.
            part = part_of(_without_curves(tick) if self._explained else tick, rows.start / count, rows.stop / count)
            peeled = self._peel(batch.traces[rows], batch.layout, frame if batch.places else None, part)
            if peeled is None:
                flags.add(Flag(NOT_PEELED, "not peeled where the model predicted nothing"))
            else:
                images[rows] = peeled
        return Cleaned(images, metrics={"explained": fmean(self._explained or [0])}, flags=tuple(flags))

    def _peel(self, traces: Tensor, layout: Layout, frame: int | None, tick: Tick) -> Tensor | None:
        """The images of some wavelengths of one frame, or None where the model predicts nothing."""
        fit, fitting = self._fit, part_of(tick, 0, FITTED)
        if fit and not np.array_equal(fit.band.layout.positions, layout.positions):
            fit = None
        is_new, self._frame = not fit or frame is None or frame != self._frame, frame
        if fit:
            fit.tick, (white, scale) = fitting, fit.band.whitened(traces)
        if not fit or (is_new and not (fit.predicts and fit.follow(white))):
            fit = self._fit = Fit(Band(traces, layout), self.settings.seed)
            fit.tick, (white, scale), self._dense = fitting, fit.band.whitened(traces), None
            fit.learn(white, self.settings.peel.rounds)
        if is_new:
            self._explained.append(fit.explained if fit.predicts else 0)
        if not fit.predicts:
            return None

        band, (sources, amplitudes) = fit.band, fit.model.sources(white, learned_from=is_new)
        modelled = band.recorded(sources.sound(amplitudes), band.segments.starts, band.samples).mul_(scale)
        self._dense, fit.tick = self._dense or DenseArray(band), lambda *_: tick(FITTED)
        images = self._dense.image(sources, amplitudes, part_of(tick, FITTED, IMAGED)) * scale[..., None]
        leftover = backproject_subsets(band.leftover(traces, modelled), layout, None, part_of(tick, IMAGED, 1))[0]
        return leftover.add_(images)


def _without_curves(tick: Tick) -> Tick:
    return lambda fraction, losses=None, preview=None: tick(fraction)
