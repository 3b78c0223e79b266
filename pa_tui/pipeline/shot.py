"""One laser shot as calibration looks at it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pa_tui.acquisition import Acquisition
from pa_tui.errors import ScanError
from pa_tui.geometry.body import Body
from pa_tui.geometry.layout import Layout
from pa_tui.geometry.surface import fit_surface
from pa_tui.pipeline.batches import Shots
from pa_tui.recon.calibration.body import can_find_body, find_outline
from pa_tui.recon.calibration.receiver import BULK, bulk_phase, suits_ubp
from pa_tui.recon.calibration.search import Fit, Search
from pa_tui.recon.calibration.views import Views
from pa_tui.recon.preview import thin


class Shot:
    """The first of `shots`, on one device, under any filter."""

    def __init__(self, acquisition: Acquisition, shots: Shots, device: torch.device) -> None:
        self.acquisition, self._shots, self._device = acquisition, shots.only(0), device

    def filtered(self, kind: str, phase: float) -> tuple[Tensor, Layout]:
        traces, layout = self._shots.filtered(replace(self.acquisition, filter=kind, phase=phase), self._device)
        return traces[0], layout

    def views(self, detectors: int = 512) -> Views:
        """From at most that many detectors, which alone are filtered."""
        shots, layout = self._shots, self.acquisition.layout
        kept = thin(layout.select(shots.usable), detectors)
        some = replace(shots, raw=shots.raw[:, kept], usable=np.flatnonzero(shots.usable)[kept])
        return Views(*Shot(self.acquisition, some, self._device).filtered("none", 0), fit_surface(layout.positions))

    def suitable_filter(self, search: Search, fit: Fit, phase: float) -> str:
        """Either "ubp", or "none" to stand for both filters that take no derivative."""

        def focused(kind: str, turn: float) -> tuple[Tensor, Layout]:
            traces, layout = self.filtered(kind, turn)
            return traces, fit.correction.applied(layout, search.views.surface.centre)

        return "ubp" if suits_ubp(search, focused, phase, self._bulk(search)) else "none"

    def phase_of_bulk(self, search: Search) -> float | None:
        """The receiver's phase, to a quarter turn, if a body fills a ring or a wide arc."""
        has_bulk = search.opposed and search.dimensions == 2 and self._bulk(search) > BULK
        return bulk_phase(self._without_high_pass().filtered) if has_bulk else None

    def _bulk(self, search: Search) -> float:
        """Even a high-pass at 50 kHz takes most of a body's energy, and yet leaves a picture of its inside."""
        band = self.acquisition.band
        return (self._without_high_pass().views() if band and band[0] else search.views).bulk

    def _without_high_pass(self) -> "Shot":
        band = self.acquisition.band
        return Shot(replace(self.acquisition, band=band and (0, band[1])), self._shots, self._device)

    def body(self, speed: float) -> Body | None:
        """The body of that speed, with its outline found from this shot."""
        search = Search(self.views())
        if not can_find_body(search):
            raise ScanError(
                f"{self.acquisition.source.name}: a body's outline can be found only inside a ring or a wide arc. "
                "Give signal.body_outline, or unset signal.body_speed_of_sound."
            )
        return find_outline(search, speed)
