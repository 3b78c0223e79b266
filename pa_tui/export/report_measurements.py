"""The measurements in a report: a scan's regions, lines and motion, and the regions' courses over all scans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pa_tui.analysis.colours import LEAST_SO2_SPAN
from pa_tui.analysis.courses import Course, measure_course
from pa_tui.analysis.layers import Layers
from pa_tui.analysis.motion import FEWEST_FRAMES
from pa_tui.analysis.profiles import measure_profile
from pa_tui.analysis.spectra import HB, HBO2, SO2, THB
from pa_tui.analysis.timeline import Timing, joined_course, start_times
from pa_tui.errors import AnalysisError
from pa_tui.export.markup import WIDTH, Curve, chart, paragraphs, table
from pa_tui.results import Result
from pa_tui.terminal.plots import number

MOST_NAMED_FRAMES = 30
SO2_TITLE = "sO2 in %"


@dataclass(frozen=True, eq=False)
class Measured:
    html: str
    timing: Timing
    trends: dict[str, dict[str, np.ndarray]]  # by the chart's title and the region's name: a value for each frame


def measure_scan(run: Result, layers: Layers) -> Measured:
    courses, charts, problems, timing = {}, [], [], run.timing
    for region in run.regions.values():
        try:
            if region.shape != "line":
                courses[region.name] = measure_course(layers, region)
                continue
            profile = measure_profile(layers, region)
        except AnalysisError as error:
            problems.append(str(error))
            continue
        values, width = profile.values[layers.spectral][0], profile.fwhm_mm[layers.spectral][0]
        about = "no peak" if np.isnan(width) else f"{width:.3g} mm at half maximum"
        charts.append(chart(f"Profile: {about}", "mm", {region.name: (profile.distance_mm, values)}))
    trends = dict(_trends(run, layers, courses))
    times, unit = timing.axis()
    if run.frames > 1:
        charts += [_course(title, unit, {name: (times, y) for name, y in by.items()}) for title, by in trends.items()]
    if courses and len(run.wavelengths_nm) > 1 and all(run.wavelengths_nm):
        nm, order = np.array(run.wavelengths_nm, float), np.argsort(np.array(run.wavelengths_nm, float))
        spectra = {name: (nm[order], each.mean[layers.spectral][0, order]) for name, each in courses.items()}
        charts.append(chart("Spectrum, first frame", "nm", spectra))
    if run.frames >= FEWEST_FRAMES:
        motion, moved = run.motion, (np.flatnonzero(run.motion.moved) + 1).tolist()
        curves = {"shift": (times, motion.shift_mm), "limit": (times, motion.limit_mm)}
        charts.append(chart(f"Motion in mm: {motion.summary}", unit, curves))
        named = ", ".join(map(str, moved[:MOST_NAMED_FRAMES])) + " and more" * (len(moved) > MOST_NAMED_FRAMES)
        problems += [f"Frames that moved: {named}."] * bool(moved)
    return Measured(_means(run, layers, courses) + "".join(charts) + paragraphs(problems, "flag"), timing, trends)


def over_the_scans(scans: Sequence[Measured]) -> str:
    """A section with the course of every region that several scans share."""
    scans = [scan for scan in scans if scan.trends]
    starts, clock = start_times([scan.timing for scan in scans])
    parts: dict[str, dict[str, list[tuple[np.ndarray, np.ndarray]]]] = {}
    for start, scan in zip(starts, scans, strict=True):
        for title, by_name in scan.trends.items():
            for name, values in by_name.items():
                parts.setdefault(title, {}).setdefault(name, []).append(scan.timing.placed(start, values))
    html = ""
    for title, by_region in parts.items():
        curves: dict[str, Curve] = {name: joined_course(each) for name, each in by_region.items() if len(each) > 1}
        html += _course(title, "s", curves, width=440)
    remark = paragraphs([f"The scans are placed in time by {clock}."], "small")
    return html and f"<section><h2>Over the scans</h2>{html}{remark}</section>"


def _course(title: str, unit: str, curves: dict[str, Curve], width: int = WIDTH) -> str:
    return chart(title, unit, curves, width, LEAST_SO2_SPAN if title == SO2_TITLE else 0)


def _trends(run: Result, layers: Layers, courses: dict[str, Course]) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """sO2, THb and any dyes; or the first wavelength of a scan that is not unmixed."""
    if not courses:
        return
    for layer in (name for name in layers.unmixed_names if name not in (HB, HBO2)):
        factor, title = (100, SO2_TITLE) if layer == SO2 else (1, layer)
        yield title, {name: factor * course.mean[layer] for name, course in courses.items()}
    if THB not in layers.unmixed_names:
        title = f"Mean at {nm:g} nm" if (nm := run.wavelengths_nm[0]) else "Mean"
        yield title, {name: course.mean[layers.spectral][:, 0] for name, course in courses.items()}


def _means(run: Result, layers: Layers, courses: dict[str, Course]) -> str:
    if not courses:
        return ""
    rows = []
    for name, course in courses.items():
        region, first = run.regions[name], {layer: values[0] for layer, values in course.mean.items()}
        cells = [f"{first[layer]:.1%}" if layer == SO2 else number(first[layer]) for layer in layers.unmixed_names]
        cells = cells or [*map(number, first[layers.spectral])]
        where = f"{region.shape} {', '.join(f'{edge:.4g}' for edge in region.edges_mm)}"
        rows.append([name, where, *("masked" if cell == "nan%" else cell for cell in cells)])
    names = layers.unmixed_names or [f"{nm:g} nm" if nm else "mean" for nm in run.wavelengths_nm]
    return table([f"Direct image{', frame 1' * (run.frames > 1)}", "Edges in mm", *names], rows)
