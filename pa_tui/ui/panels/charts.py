"""The charts of the measuring screen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from rich.text import Text

from pa_tui.analysis.colours import LEAST_SO2_SPAN
from pa_tui.analysis.motion import Motion
from pa_tui.analysis.profiles import Profile
from pa_tui.analysis.regions import Region
from pa_tui.analysis.spectra import SO2
from pa_tui.analysis.timeline import Timing, joined_course, start_times
from pa_tui.terminal.plots import COLOURS, number, plot
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.panels.base import Line, Panel
from pa_tui.ui.state.readings import Reading
from pa_tui.ui.theme import MUTED

Curve = tuple[np.ndarray, np.ndarray]
WORKING = "Measuring…"


@dataclass(frozen=True)
class Shown:
    """The layer and frame on screen."""

    frame: int
    wavelength: int
    nm: float | None
    absorber: str | None

    @property
    def name(self) -> str:
        return printable(self.absorber or (f"{self.nm:g} nm" if self.nm else "Signal"))

    @property
    def title(self) -> str:
        return f"{SO2} in %" if self.absorber == SO2 else self.name

    @property
    def factor(self) -> int:
        return 100 if self.absorber == SO2 else 1

    @property
    def least_span(self) -> float:
        return LEAST_SO2_SPAN if self.absorber == SO2 else 0

    def text(self, value: float) -> str:
        if self.absorber == SO2:
            return "masked" if np.isnan(value) else f"{value:.1%}"
        return "unknown" if np.isnan(value) else number(value)

    def pick(self, by_layer: Mapping[str, np.ndarray], spectral: str, frame: tuple[int, ...] = ()) -> np.ndarray:
        """This layer's part of a course or a profile."""
        return by_layer[self.absorber][frame] if self.absorber else by_layer[spectral][*frame, self.wavelength]


@dataclass(frozen=True)
class Chart:
    title: str
    curves: Mapping[str, Curve] = field(default_factory=dict)  # their order gives their colours
    subtitle: str = ""
    message: str = ""  # in place of curves
    least_span: float = 0

    @property
    def topic(self) -> str:
        """Which chart it is, whatever it shows now."""
        return "course" if " over " in self.title else self.title.partition(":")[0]


class ChartPanel(Panel):
    def __init__(self) -> None:
        super().__init__(self._lines, "")
        self.chart, self.ascii_only = Chart(""), False
        self._plotted: object = None

    def _lines(self, width: int, height: int) -> Sequence[Line]:
        chart = self.chart
        self.title, self.subtitle = chart.title, chart.subtitle
        if not any(np.isfinite(y).any() for _, y in chart.curves.values()):
            self._plotted, message = None, chart.message or "Nothing to plot: the signal is too weak there."
            return [Text.assemble(" ", line) for line in Text(message, MUTED).wrap(self.app.console, max(1, width - 2))]
        key = (
            [(name, x.tobytes(), y.tobytes()) for name, (x, y) in chart.curves.items()],
            width,
            height,
            self.ascii_only,
        )
        if key == self._plotted:
            return self.lines
        self._plotted = key
        return list(
            plot(
                chart.curves,
                width,
                height,
                ascii_only=self.ascii_only,
                legend=self.ascii_only,
                least_span=chart.least_span,
            ).split()
        )


def colour(index: int) -> str:
    """Of the curve at that place in a chart, and so of its region."""
    return f"color({COLOURS[index % len(COLOURS)]})"


def why_none(answers: Sequence[object]) -> str:
    errors = (labels.paragraphs(str(each)) for each in answers if isinstance(each, Exception))
    return next(errors, WORKING if None in answers else "")


def _nothing() -> Curve:
    return np.zeros(0), np.zeros(0)


def frames_chart(readings: Mapping[str, Reading | Exception | None], shown: Shown, kept: np.ndarray | None) -> Chart:
    """Over one scan's frames. `kept` marks the frames to plot, if not all."""
    curves, unit = {name: _nothing() for name in readings}, "s"
    for name, reading in readings.items():
        if isinstance(reading, Reading):
            values = reading.values(shown.absorber, shown.wavelength, shown.nm)
            times, unit = reading.timing.axis()
            if values is not None:
                curves[name] = times[kept].ravel(), values[kept].ravel() * shown.factor
    title = f"{shown.title} over the {'still ' * (kept is not None)}frames"
    return Chart(
        title,
        curves,
        "seconds" if unit == "s" else "frames: no timestamps",
        why_none([*readings.values()]),
        shown.least_span,
    )


def scans_chart(series: Mapping[str, Sequence[Reading | Exception | None]], shown: Shown, carried: bool) -> Chart:
    answers = [each for readings in series.values() for each in readings]
    # A run's readings may each hold their own copy of its timing, which must count once.
    timings = {_identity(each.timing): each.timing for each in answers if isinstance(each, Reading)}
    starts, clock = start_times([*timings.values()])
    start_of, curves, counts = dict(zip(timings, starts, strict=True)), {}, [0]
    for name, readings in series.items():
        parts = [
            each.timing.placed(start_of[_identity(each.timing)], values * shown.factor)
            for each in readings
            if isinstance(each, Reading)
            and (values := each.values(shown.absorber, shown.wavelength, shown.nm)) is not None
        ]
        curves[name] = joined_course(parts) if parts else _nothing()
        counts.append(len(parts))
    title = f"{shown.title} over {max(counts)} scan{'s' * (max(counts) != 1)}"
    if left_out := max(map(len, series.values()), default=0) - max(counts):
        title += "…" if None in answers else f", without {left_out} that differ"
    subtitle = f"seconds, by {clock}" if max(counts) > 1 or carried else "c carries the regions to the next scans"
    return Chart(title, curves, subtitle, why_none(answers), shown.least_span)


def _identity(timing: Timing) -> tuple[float, float | None, float]:
    return timing.written, timing.first_timestamp_s, timing.duration


def spectrum_chart(readings: Mapping[str, Reading | Exception | None], shown: Shown) -> Chart:
    curves, unit = {name: _nothing() for name in readings}, "nm"
    for name, reading in readings.items():
        if isinstance(reading, Reading):
            known = all(reading.wavelengths_nm)
            places = np.array(reading.wavelengths_nm if known else range(1, len(reading.wavelengths_nm) + 1), float)
            order, unit = places.argsort(kind="stable"), "nm" if known else "by number: wavelengths unknown"
            curves[name] = places[order], reading.course.mean[reading.spectral][shown.frame, order]
    return Chart("Spectrum", curves, unit, why_none([*readings.values()]))


def profile_chart(
    line: Region, profile: Profile | Exception | None, shown: Shown, spectral: str, names: Sequence[str]
) -> Chart:
    """The line's place among those names gives its colour."""
    if not isinstance(profile, Profile):
        return Chart("Profile", message=why_none([profile]))
    curve = profile.distance_mm, shown.pick(profile.values, spectral) * shown.factor
    return Chart(
        f"Profile: {width_text(profile, shown, spectral)}",
        dict.fromkeys(names, _nothing()) | {line.name: curve},
        f"{shown.title}, by mm",
    )


def width_text(profile: Profile, shown: Shown, spectral: str) -> str:
    """sO2 has no peak, so it gives the width of the anatomy under it."""
    width = profile.fwhm_mm["THb"] if shown.absorber == SO2 else shown.pick(profile.fwhm_mm, spectral)
    return "no whole peak" if np.isnan(width) else f"{'THb ' * (shown.absorber == SO2)}FWHM {width:.3g} mm"


def motion_chart(answer: tuple[Motion, Timing] | Exception | None) -> Chart:
    if not isinstance(answer, tuple):
        return Chart("Motion", message=why_none([answer]))
    motion, (times, unit) = answer[0], answer[1].axis()
    moved = (np.flatnonzero(motion.moved) + 1).tolist()
    curves = {"shift in mm": (times, motion.shift_mm), "limit": (times, motion.limit_mm)}
    subtitle = (
        f"mm by {unit}; m leaves out frames {' '.join(map(str, moved[:60]))}"
        if moved
        else f"mm by {unit}; m averages them"
    )
    return Chart(f"Motion: {motion.summary}", curves, subtitle)
