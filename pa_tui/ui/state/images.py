"""One run's images and curves, from its result file or, before there is one, from the engine's previews."""

import time
from functools import lru_cache

import numpy as np

from pa_tui.engine.client import Client
from pa_tui.engine.model import RunSummary
from pa_tui.errors import ResultError
from pa_tui.geometry.grid import Grid
from pa_tui.progress import Preview
from pa_tui.results import Result
from pa_tui.ui.render.raster import Picture
from pa_tui.ui.state.viewing import Cut, Viewing

WHITE_QUANTILE = 0.9995  # a few hot pixels must not dim the rest


class RunImages:
    """Reads projections and single slices, never a volume."""

    def __init__(self, client: Client, run: RunSummary) -> None:
        self.run = run
        self.result: Result | None = None
        self.error: str | None = None
        self.losses: dict[str, np.ndarray] = {}
        self._client = client
        self._previews: dict[str, Preview] = {}
        self._preview_version = self._loss_version = 0
        self._previewed = self._charted = -np.inf
        self.picture = lru_cache(10)(self._picture)
        self.white = lru_cache(12)(self._white)
        if run.result:
            try:
                self.result = Result(run.result)
                self.losses = dict(self.result.losses)
            except ResultError as error:
                self.error = str(error)

    def catch_up(self, preview_interval: float) -> bool:
        """Fetch newer previews and losses, no more often than a slow link can repaint them."""
        if self.run.result:
            return False
        now, before = time.monotonic(), (self._preview_version, self._loss_version)
        due = now - self._previewed >= preview_interval or "clean" not in self._previews
        if due and self.run.preview_version != self._preview_version:
            self._previews = self._client.previews(self.run.id)
            self._preview_version, self._previewed = self.run.preview_version, now
            self.release()
        if self.run.loss_version != self._loss_version and now - self._charted >= 0.35:
            self.losses = self._client.losses(self.run.id)
            self._loss_version, self._charted = self.run.loss_version, now
        return before != (self._preview_version, self._loss_version)

    def release(self) -> None:
        self.picture.cache_clear()
        self.white.cache_clear()

    @property
    def grid(self) -> Grid | None:
        source = self.result or self._previews.get("ubp")
        return source.grid if source else None

    @property
    def frames(self) -> int:
        return self.result.frames if self.result else 1

    @property
    def wavelengths_nm(self) -> tuple[float | None, ...]:
        return tuple(self.result.wavelengths_nm) if self.result else (None,)

    def cut(self, viewing: Viewing, turn: int = 0) -> Cut | None:
        if self.grid is None:
            return None
        cut = viewing.cut(self.grid, self.frames, len(self.wavelengths_nm), turn)
        return cut if self.result else Cut(cut.view)

    def _picture(self, kind: str, cut: Cut) -> Picture | None:
        """`kind` is "ubp", "clean" or "removed". Raises `ResultError`."""
        values, grid = self._values(kind, cut), self.grid
        return None if values is None or grid is None else Picture(values, *grid.view_axes(cut.view), cut.view)

    def _values(self, kind: str, cut: Cut) -> np.ndarray | None:
        if kind == "removed":
            direct, clean = self.picture("ubp", cut), self.picture("clean", cut)
            return np.abs(direct.values - clean.values) if direct and clean else None
        if self.result is None:
            return self._previews[kind].projections.get(cut.view) if kind in self._previews else None
        if kind not in self.result.kinds:
            return None
        if cut.index is None:
            return self.result.projection(kind, cut.view, cut.frame, cut.wavelength)
        return self.result.slice(kind, cut.view, cut.index, cut.frame, cut.wavelength)

    def _white(self, kind: str, frame: int, wavelength: int) -> float:
        """From the main projection, so that every view and slice shares one scale and an empty slice looks empty."""
        picture = self.picture(kind, Cut(self.grid.main_view, None, frame, wavelength)) if self.grid else None
        return white_of(picture.values) if picture else 1.0


def white_of(values: np.ndarray, quantile: float = WHITE_QUANTILE) -> float:
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    return next((float(top) for top in (np.quantile(finite, quantile), finite.max()) if top > 0), 1.0)
