"""Peeling as a cleaning method: the model's image plus that of the leftover traces, a frame at a time."""

from itertools import groupby
from statistics import fmean

from torch import Tensor

from pa_tui.config import Settings
from pa_tui.errors import MethodError
from pa_tui.flags import Flag
from pa_tui.methods.base import Batch, Cleaned, Cleaner
from pa_tui.methods.peel.arrays import GROUP
from pa_tui.methods.peel.band import Band, normalised, peaks
from pa_tui.methods.peel.fitting import Fit
from pa_tui.methods.peel.imaging import DenseArray
from pa_tui.methods.peel.solver import power, ratio
from pa_tui.progress import Tick, part_of
from pa_tui.recon.backproject import backproject_subsets

NOT_PEELED = "not_peeled"  # the code of the flag on a batch in which a frame was left as its direct image
FITTED, IMAGED = 0.7, 0.95  # the progress after each part of a frame


class Peel(Cleaner):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._explained: list[float] = []

    def clean(self, batch: Batch, tick: Tick) -> Cleaned:
        if batch.layout.body:
            raise MethodError(
                "peel models one speed of sound, and this scan has a body with its own. "
                "Use zs-a2a or auto, or unset signal.body_speed_of_sound."
            )
        images, count, failed = batch.direct.clone(), len(batch.direct), False
        if batch.layout.detectors < GROUP:
            return Cleaned(images, flags=(Flag(NOT_PEELED, f"not peeled: it takes {GROUP} detectors"),))
        frames = [frame for frame, _ in batch.places] or list(range(count))
        for _, members in groupby(range(count), frames.__getitem__):
            indices = list(members)
            rows = slice(indices[0], indices[-1] + 1)
            # The curves on screen are those of the scan's first frame.
            part = part_of(_without_curves(tick) if self._explained else tick, rows.start / count, rows.stop / count)
            if (peeled := self._peel(batch.traces[rows], batch, part)) is not None:
                images[rows] = peeled
            failed |= peeled is None
        flags = (Flag(NOT_PEELED, "not peeled where the model predicted nothing"),) if failed else ()
        return Cleaned(images, metrics={"explained": fmean(self._explained)}, flags=flags)

    def _peel(self, traces: Tensor, batch: Batch, tick: Tick) -> Tensor | None:
        band = Band(traces, batch.layout)
        fit = Fit(band, self.settings.seed)
        fit.tick = part_of(tick, 0, FITTED)
        white = band.whitened(normalised(traces))
        level = ratio(power(white).sum((1, 2), keepdim=True), band.window.sum()).sqrt()
        white *= ratio(level.new_ones(()), level)
        start = fit.learn(white, self.settings.peel.rounds)
        self._explained.append(fit.explained if fit.predicts else 0)
        if not fit.predicts:
            return None
        amplitudes, scale = fit.solve(white, start), level * peaks(traces)
        images = DenseArray(band).image(fit.model, amplitudes, part_of(tick, FITTED, IMAGED)) * scale[..., None]
        modelled = band.recorded(fit.model.sound(amplitudes), band.segments.starts, band.samples) * scale
        return (
            images
            + backproject_subsets(band.leftover(traces, modelled), batch.layout, None, part_of(tick, IMAGED, 1))[0]
        )


def _without_curves(tick: Tick) -> Tick:
    return lambda fraction, losses=None, preview=None: tick(fraction)
