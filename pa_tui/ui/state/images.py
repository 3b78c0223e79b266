"""One run's images and curves, from its result file or, before there is one, from the engine's previews."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pa_tui.analysis.layers import Layers
from pa_tui.analysis.spectra import HB, HBO2, SO2, THB
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.engine.client import Client
from pa_tui.engine.model import RunSummary
from pa_tui.engine.requests import Overrides
from pa_tui.errors import PaTuiError, ResultError
from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.progress import Preview
from pa_tui.results import Result
from pa_tui.results.appearance import DepthView, black_of, resolve, scan_scale, shown_plane, white_of
from pa_tui.ui.render.raster import Picture
from pa_tui.ui.state.display import DisplayOptions, ImageAddress
from pa_tui.ui.state.reads import Reads


class RunImages:
    """A run's pictures and loss curves. It reads projections and single slices, and a volume only to unmix it."""

    def __init__(self, client: Client, reads: Reads, run: RunSummary, still: bool = False) -> None:
        self.run, self.still = run, still
        self.result: Result | None = None
        self.error: ResultError | None = None
        self.losses: dict[str, np.ndarray] = {}
        self._client, self._reads = client, reads
        self._previews: dict[str, Preview] = {}
        self._preview_version = self._loss_version = 0
        self._previewed = self._charted = -np.inf
        self.picture = lru_cache(10)(self._picture)
        self.scale = lru_cache(8)(self._scale)
        self.depth_view = lru_cache(1)(self._depth_view)
        self.layers = lru_cache(2)(self._layers)
        self._unmixed = lru_cache(2)(self._unmix)
        self._wanted, self._unmixing = DepthView(), UnmixingSettings()
        if run.result:
            try:
                self.result = reads.read(run.result, _open_still if still else Result, run.result)
                self.losses = dict(self.result.losses)
            except ResultError as error:
                self.error = error

    def refresh(self, preview_interval: float) -> bool:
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
        self.scale.cache_clear()
        self.depth_view.cache_clear()
        self.layers.cache_clear()
        self._unmixed.cache_clear()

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

    def address(self, options: DisplayOptions, offset: int = 0) -> ImageAddress | None:
        if self.grid is None:
            return None
        address = options.address(self.grid, self.frames, len(self.wavelengths_nm), offset)
        if self.result is None:
            return ImageAddress(address.view)
        return (
            replace(address, absorber=options.absorber) if options.absorber and self._has(options.absorber) else address
        )

    def _has(self, absorber: str) -> bool:
        try:
            return absorber in self.layers("ubp").unmixed_names
        except ResultError:
            return True  # the picture then meets the same error, and shows it

    def configure(self, depth_view: DepthView, unmixing: UnmixingSettings) -> None:
        if (depth_view, unmixing) != (self._wanted, self._unmixing):
            self._wanted, self._unmixing = depth_view, unmixing
            self.release()

    def brightest(self, kind: str, address: ImageAddress, voxel: tuple[int, int, int]) -> int:
        """The depth of what a projection shows where that (z, y, x) voxel lies."""
        z, y, x = (slice(None) if axis == VIEWS[address.view] else slice(at, at + 1) for axis, at in enumerate(voxel))
        wavelength, path = None if address.absorber else address.wavelength, Path(self.run.result or "")
        return self._reads.read(path, self.layers(kind).brightest, (z, y, x), address.frame, wavelength)

    def _layers(self, kind: str) -> Layers:
        if self.result is None:
            raise self.error or ResultError("Layers come with the result.")
        return self._reads.read(self.result.path, self.result.layers, kind, self._unmixing)

    def _unmix(self, kind: str, frame: int, view: str | None, index: int | None) -> dict[str, dict[str, np.ndarray]]:
        """By view and absorber: one slice, or all the projections."""
        layers, path = self.layers(kind), Path(self.run.result or "")
        if view is None or index is None:
            return self._reads.read(path, layers.projections, frame)
        return {view: self._reads.read(path, layers.slice, frame, view, index)}

    def _absorber_picture(self, kind: str, address: ImageAddress, name: str) -> Picture:
        """sO2 lies over THb."""
        grid, view = self.layers(kind).grid, address.view
        found = self._unmixed(kind, address.frame, None if address.index is None else view, address.index)[view]
        values, saturation = (found[THB], found[SO2]) if name == SO2 else (found[name], None)
        return Picture(values, *grid.view_axes(view), view, address.index is None and not grid.is_plane, saturation)

    def _depth_view(self) -> DepthView:
        result = self.result
        return self._reads.read(result.path, resolve, self._wanted, result) if result else DepthView(envelope=False)

    def _picture(self, kind: str, address: ImageAddress, stored: bool = False) -> Picture | None:
        """`kind` is "ubp", "clean" or "removed". `stored` leaves out the envelope and gain. Raises `ResultError`."""
        if address.absorber:
            return self._absorber_picture(kind, address, address.absorber)
        depth_view = DepthView(envelope=False) if stored else self.depth_view()
        if (values := self._values(kind, address)) is None or (grid := self.grid) is None:
            return None
        if self.result and kind != "removed":
            values = shown_plane(values, self.result, address.view, depth_view)
        is_projection = address.index is None and not grid.is_plane and kind != "removed"
        return Picture(values, *grid.view_axes(address.view), address.view, is_projection)

    def _values(self, kind: str, address: ImageAddress) -> np.ndarray | None:
        if kind == "removed":
            direct, clean = self.picture("ubp", address), self.picture("clean", address)
            return direct.values - clean.values if direct and clean else None
        if self.result is None:
            return self._previews[kind].projections.get(address.view) if kind in self._previews else None
        if kind not in self.result.kinds:
            return None
        shot = address.frame, address.wavelength
        if address.index is None:
            return self._reads.read(self.result.path, self.result.projection, kind, address.view, *shot)
        return self._reads.read(self.result.path, self.result.slice, kind, address.view, address.index, *shot)

    def _scale(self, kind: str, absorber: str | None = None) -> tuple[float, float]:
        """The colour scale's black and white, for all frames and wavelengths. `kind` is "ubp" or "removed".

        Hb, HbO2 and the anatomy under sO2 share the scale of THb.
        """
        if absorber and self.result:
            layers, name = self.layers("ubp"), THB if absorber in (HB, HBO2, SO2) else absorber
            sampled = self._reads.read(self.result.path, layers.sampled, name)
            black = min(black_of(each, layers.grid) for each in sampled) if absorber not in (HB, HBO2) else 0
            return black, max(white_of(each, otherwise=0) for each in sampled) or 1.0
        if result := self.result:
            removed = kind == "removed" and "clean" in result.kinds
            return self._reads.read(result.path, scan_scale, result, self.depth_view(), removed)
        if self.grid is None or (picture := self.picture(kind, ImageAddress(self.grid.main_view))) is None:
            return 0.0, 1.0
        values = np.abs(picture.values) if kind == "removed" else picture.values
        return black_of(values, self.grid), white_of(values)


def _open_still(path: Path) -> Result:
    return Result(path).still_average()


class Diagnostic:
    def __init__(self, client: Client, name: str) -> None:
        self.answer: dict[str, np.ndarray] | None = None
        self.picture: Picture | None = None
        self.error: str | None = None
        self._client, self._name = client, name
        self._request: tuple[int, Mapping[str, Any], Overrides] | None = None
        self._request_id: int | None = None

    @property
    def pending(self) -> bool:
        return self._request_id is not None

    def ask(self, scan_id: int, arguments: Mapping[str, Any], overrides: Overrides) -> None:
        """Send the request, unless it is the same as the last."""
        if (scan_id, arguments, overrides) == self._request:
            return
        self.forget()
        self._request = scan_id, arguments, overrides
        try:
            self._request_id = self._client.diagnostic(scan_id, self._name, arguments, overrides)
        except PaTuiError as error:
            self.error = str(error)

    def forget(self) -> None:
        self.answer = self.picture = self.error = self._request = self._request_id = None

    def poll(self) -> bool:
        """Returns whether an answer or an error has just come."""
        if self._request_id is None:
            return False
        try:
            self.answer = self._client.diagnostic_result(self._request_id)
        except PaTuiError as error:
            self.error = str(error)
        if self.answer is None and self.error is None:
            return False
        self.picture, self._request_id = _picture(self._name, self.answer or {}), None
        return True


def _picture(name: str, answer: Mapping[str, np.ndarray]) -> Picture | None:
    if "sinogram" in answer:
        return Picture(np.abs(answer["sinogram"]), answer["time_us"], np.arange(len(answer["sinogram"])), None)
    if "image" in answer:
        # Vessels vary least. Inverting makes them bright, so they survive shrinking as in every other image.
        values = 100 - answer["image"] if name == "variation" else answer["image"]
        return Picture(values, answer["columns"], answer["rows"], str(answer["view"]), name == "variation")
    return None
