"""A run's file as the analysis takes it. `Result` has these methods, and every interface measures through them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, compress
from pathlib import Path
from typing import Any, Self

import numpy as np

from pa_tui.acquisition import Stamp, open_scan
from pa_tui.analysis.courses import Course, measure_course
from pa_tui.analysis.layers import Envelope, Layers
from pa_tui.analysis.motion import FEWEST_FRAMES, Motion, measure_motion
from pa_tui.analysis.profiles import Profile, measure_profile
from pa_tui.analysis.regions import Region
from pa_tui.analysis.stack import Stack
from pa_tui.analysis.timeline import Timing
from pa_tui.config import Settings, load_settings
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.errors import PaTuiError
from pa_tui.flags import NOT_PEELED
from pa_tui.geometry.grid import VIEWS
from pa_tui.methods.registry import METHODS
from pa_tui.results.appearance import DepthView, resolve, shown_plane
from pa_tui.results.reader import ResultFile
from pa_tui.results.settings import is_newer

Spectra = Sequence[str | os.PathLike[str]] | str | os.PathLike[str]


class MeasuredFile(ResultFile):
    averaged: int = 0  # the frames in its one frame, if it is a `still_average`
    _held: dict[str, np.ndarray] | None = None  # that average's images, which stand in for the file's

    @property
    def source(self) -> Path:
        return self.stored_source

    def layers(self, kind: str = "ubp", settings: UnmixingSettings | None = None) -> Layers:
        depth_view, envelope = resolve(DepthView(), self), None
        if depth_view.envelope and self.depth_direction:
            of_plane = partial(shown_plane, result=self, view=self.grid.main_view, depth_view=depth_view)
            envelope = Envelope(of_plane, "zyx".index(self.depth_direction[1]))
        return Layers(self._stack(kind), settings or UnmixingSettings(), envelope, self._obstacle_to_unmixing(kind))

    def unmix(self, frame: int = 0, kind: str = "ubp", **unmixing: Any) -> dict[str, np.ndarray]:
        """Hb, HbO2, THb, sO2 and any other absorbers, each (z, y, x). sO2 runs from 0 to 1, and is NaN where masked.

        Fluence is not corrected. The keywords are the [unmixing] settings: `spectra`, `wavelengths_nm`, `threshold`.
        """
        return self.layers(kind, unmixing_settings(**unmixing)).unmix(frame)

    def measure(self, region: Region, kind: str = "ubp", **unmixing: Any) -> Course:
        """The region's mean in every layer and frame. The keywords are those of `unmix`."""
        return measure_course(self.layers(kind, unmixing_settings(**unmixing)).as_asked(), region)

    def profile(self, line: Region, frame: int = 0, kind: str = "ubp", **unmixing: Any) -> Profile:
        """Every layer along the line, with its width at half maximum. The keywords are those of `unmix`."""
        return measure_profile(self.layers(kind, unmixing_settings(**unmixing)).as_asked(), line, frame)

    @cached_property
    def motion(self) -> Motion:
        """Each frame's `shift_mm` from the usual position, and whether it `moved`."""
        views = (self.grid.main_view,) if self.grid.is_plane else ("xy", "xz")
        stacks = [(view, self._stack("ubp", "" if self.grid.is_plane else view)) for view in views]
        return measure_motion(stacks)

    def still_average(self) -> Self:
        """The same run with one frame, held in memory: the mean of the frames that did not move.

        A run with too few frames to tell is returned as it is.
        """
        if self.frames < FEWEST_FRAMES:
            return self
        still, held = ~self.motion.moved, {}
        for kind in self.volume_kinds:
            mean = np.zeros((1, len(self.wavelengths_nm), *self.grid.shape), np.float32)
            for frame in compress(chain.from_iterable(self._stack(kind).blocks()), still):
                mean += frame
            held[kind] = np.divide(mean, still.sum(), out=mean)
            held |= {f"projections/{kind}/{view}": mean.max(2 + VIEWS[view]) for view in self.grid.views}
        average = copy(self)
        average._held, average.frames, average.kinds, average.averaged = held, 1, self.volume_kinds, int(still.sum())
        average.timing = replace(self.timing, frame_times_s=self.timing.frame_times_s[still].mean(keepdims=True))
        average.frame_times_s = self.frame_times_s and average.timing.frame_times_s.tolist()
        del average.motion
        return average

    @cached_property
    def timing(self) -> Timing:
        times, first, written = self.frame_times_s, self.first_timestamp_s, self.scan_written
        if written is None:  # format version 1 began without times, so they come from the scan, if that is unchanged
            written = self.created
            with suppress(PaTuiError, OSError, ValueError):
                if not is_newer(self.source, self.created):
                    written = Stamp.of(self.source).written
                    scan = open_scan(self.source, Settings.model_validate(self.settings), weigh=False)
                    first = scan.first_timestamp_s
                    if scan.frames == self.frames and scan.frame_times_s is not None:
                        times = scan.frame_times_s.tolist()
        return Timing(np.array(times or ([0.0] if self.frames == 1 else [np.nan] * self.frames)), first, written)

    def _obstacle_to_unmixing(self, kind: str) -> str:
        name = self.stored_metrics.get("cleaned_by", self.method)
        if kind == "ubp":
            return ""
        if not (name in METHODS and METHODS[name].keeps_ratios):
            cause = f"{name} does not keep the ratios between wavelengths"
        elif self.method != name and any(flag.code == NOT_PEELED for flag in self.flags):
            cause = "some of its frames are ZS-A2A's, which does not keep the ratios between wavelengths"
        elif "verdict" not in self.stored_metrics:  # the peel of 0.1.0, which gave no verdicts
            cause = "an earlier peel cleaned each wavelength apart"
        else:
            return ""
        return f"{cause}. Unmix the direct image, or reprocess with peel."

    def _stack(self, kind: str, view: str = "") -> Stack:
        """With a view, of the projections."""
        name = self._dataset(kind, view)

        @contextmanager
        def open_images() -> Iterator[Any]:
            with self._open() as file:
                yield file[name]

        return Stack(str(self.path), kind, self.grid, self.frames, self.wavelengths_nm, open_images)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with super()._open() if self._held is None else nullcontext(self._held) as file:
            yield file


def unmixing_settings(
    spectra: Spectra = (), wavelengths_nm: Sequence[float | str] | None = None, threshold: float | None = None
) -> UnmixingSettings:
    """From the keywords of the Python calls."""
    paths = [spectra] if isinstance(spectra, str | os.PathLike) else spectra
    given = {
        "spectra": [os.fspath(path) for path in paths] or None,
        "wavelengths_nm": None if wavelengths_nm is None else list(wavelengths_nm),
        "threshold": threshold,
    }
    if all(value is None for value in given.values()):
        return UnmixingSettings()
    return load_settings(None, {"unmixing": given}).unmixing
