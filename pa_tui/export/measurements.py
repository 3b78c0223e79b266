"""Measurements of one run or many, as the rows of a table."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pa_tui.analysis.courses import measure_course
from pa_tui.analysis.layers import Layers
from pa_tui.analysis.motion import FEWEST_FRAMES, check_enough_frames
from pa_tui.analysis.profiles import measure_profile
from pa_tui.analysis.regions import Region
from pa_tui.analysis.spectra import SO2
from pa_tui.analysis.timeline import start_times
from pa_tui.analysis.unmixing import CAUTION
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.errors import AnalysisError, SettingsError
from pa_tui.export.cells import cell
from pa_tui.export.names import claim
from pa_tui.export.runs import chosen_runs
from pa_tui.progress import ignore
from pa_tui.results import Result
from pa_tui.results.measured import unmixing_settings

Row = tuple[Any, ...]
_SHOT = ("region", "frame", "time_s", "layer", "wavelength_nm")
COLUMNS = {
    "means": ("scan", *_SHOT, "mean", "std", "voxels", "image", "run"),
    "profiles": ("scan", *_SHOT, "distance_mm", "value", "fwhm_mm", "image", "run"),
    "motion": ("scan", "frame", "time_s", "shift_mm", "limit_mm", "moved", "run"),
}


@dataclass(frozen=True)
class Question:
    table: str = "means"  # one of `COLUMNS`
    regions: Sequence[Region] = ()  # none: those that are kept with each scan
    kept: Mapping[Path, Sequence[Region]] = field(default_factory=dict)  # by result, in place of what is saved
    kind: str = "ubp"
    frame: int | None = None  # None: all
    still: bool = False  # the average of the frames that did not move, in place of the frames
    unmixing: UnmixingSettings = field(default_factory=UnmixingSettings)


def measure(
    results: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    regions: Sequence[Region] = (),
    table: str = "means",
    kind: str = "ubp",
    frame: int | None = None,
    still: bool = False,
    **unmixing: Any,
) -> list[dict[str, Any]]:
    """The rows that `pa-tui measure` prints for those result files or folders. An empty cell is None."""
    paths = [results] if isinstance(results, str | os.PathLike) else results
    question = Question(table, regions, kind=kind, frame=frame, still=still, unmixing=unmixing_settings(**unmixing))
    return [dict(zip(COLUMNS[table], row, strict=True)) for row in rows(chosen_runs(map(Path, paths)), question)]


def save_tables(run: Path, question: Question, frame: int, wanted: Path) -> list[Path]:
    """Save the means of the regions in `question.kept`; and that run's motion, and its profiles in that frame.

    Each table that has rows gets a new file, whose name starts as `wanted`.
    """
    own, paths = Result(run), []
    shapes = {region.shape for regions in question.kept.values() for region in regions}
    tables = {
        "means": [*map(Result, question.kept)] if shapes - {"line"} else [],
        "profiles": [own] if "line" in shapes else [],
        "motion": [own] if own.frames >= FEWEST_FRAMES else [],
    }
    for table, results in tables.items():
        if not results:
            continue
        text, only = io.StringIO(), frame if table == "profiles" and not question.still else None
        write_csv(text, table, rows(results, replace(question, table=table, frame=only)))
        paths.append(claim(Path(f"{wanted}_{table}"), lambda path: path.touch(exist_ok=False), ".csv"))
        paths[-1].write_text(text.getvalue(), "utf-8-sig")  # Excel needs the mark to read UTF-8
    if not paths:
        raise AnalysisError("There is nothing to save. Place a region first.")
    return paths


def write_csv(file: TextIO, table: str, table_rows: Iterable[Row]) -> None:
    writer, text = csv.writer(file, lineterminator="\n"), lru_cache(64)(cell)
    writer.writerow(COLUMNS[table])
    writer.writerows(
        [f"{each:.9g}" if type(each) is float else text(each) if type(each) is str else each for each in row]
        for row in table_rows
    )


def rows(results: Sequence[Result], question: Question, remark: Callable[[str], None] = ignore) -> Iterator[Row]:
    """In order of time, which runs from the first scan's first pulse. `remark` is told what a reader should know."""
    if question.table not in COLUMNS:
        raise SettingsError(f'There is no table "{question.table}". Choose from {", ".join(COLUMNS)}.')
    names = [region.name for region in question.regions]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise SettingsError(f'Two regions are named "{twice}". Give each a name of its own.')
    if question.still and question.frame is not None:
        raise SettingsError("The mean of the still frames is one image, so it has no frame to choose.")
    results = _measurable(results, question, remark)
    starts, clock = start_times([result.timing for result in results])
    if len(results) > 1:
        remark(f"The scans are placed in time by {clock}.")
    make = {"means": _means, "profiles": _profiles, "motion": _motion}[question.table]
    for index in starts.argsort(kind="stable"):
        result = results[index]
        for flag in result.flags:
            remark(f"{result.source.name}: {flag}")
        if (question.still or question.table == "motion") and result.frames >= FEWEST_FRAMES:
            remark(f"{result.source.name}: {result.motion.summary}")
            result = result if question.table == "motion" else result.still_average()
        times = _listed((starts[index] + result.timing.frame_times_s).round(6))
        if None in times:
            remark(f"{result.source.name} has no timestamps. Set signal.frame_interval_s, and reprocess it.")
        for row in make(result, question, times, remark):
            yield result.source.name, *row, result.path.name


def _measurable(results: Sequence[Result], question: Question, remark: Callable[[str], None]) -> list[Result]:
    """The runs that the question fits. If it fits none, it is refused before any work is done."""
    found, refusals = [], []
    for result in results if question.table == "motion" else _with_regions(results, question):
        try:
            if question.table == "motion":
                check_enough_frames(result.frames, str(result.path))
            else:
                for region in _regions(result, question):
                    region.check_fits(result.grid, str(result.path))
            found.append(result)
        except AnalysisError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    for each in refusals:
        remark(f"Left out: {each}")
    return found


def _with_regions(results: Sequence[Result], question: Question) -> list[Result]:
    found = [result for result in results if _regions(result, question)]
    if not found:
        lines = question.table == "profiles"
        raise AnalysisError(
            f"There is no {'line' if lines else 'box or ellipse'} to measure in {results[0].path}"
            f"{' or the other runs' * (len(results) > 1)}. Give --{'line' if lines else 'region'} NAME=x0,x1,y0,y1 "
            "in mm, or place one in the viewer with I."
        )
    return found


def _regions(result: Result, question: Question) -> list[Region]:
    regions = question.regions or question.kept.get(result.path, [*result.regions.values()])
    return [region for region in regions if (region.shape == "line") == (question.table == "profiles")]


def _means(result: Result, question: Question, times: list[Any], remark: Callable[[str], None]) -> Iterator[Row]:
    layers, frames = _layers(result, question, remark)
    for region in _regions(result, question):
        course = measure_course(layers, region, frames)
        if SO2 in course.voxels and not course.voxels[SO2].any():
            remark(
                f'sO2 is masked in "{region.name}": its signal is weak. See unmixing.threshold and unmixing.spectra.'
            )
        for layer, mean in course.mean.items():
            for nm, where in _wavelengths(result, mean[0]):
                columns = (_listed(each[layer].T[where]) for each in (course.mean, course.std, course.voxels))
                for frame, *values in zip(frames, *columns, strict=True):
                    yield (
                        region.name,
                        None if result.averaged else frame,
                        times[frame],
                        layer,
                        nm,
                        *values,
                        question.kind,
                    )


def _profiles(result: Result, question: Question, times: list[Any], remark: Callable[[str], None]) -> Iterator[Row]:
    layers, frames = _layers(result, question, remark)
    for line in _regions(result, question):
        for frame in frames:
            profile = measure_profile(layers, line, frame)
            shot = line.name, None if result.averaged else frame, times[frame]
            for layer, widths in profile.fwhm_mm.items():
                for nm, where in _wavelengths(result, widths):
                    (width,) = _listed(np.atleast_1d(widths[where]))
                    for point in zip(_listed(profile.distance_mm), _listed(profile.values[layer][where]), strict=True):
                        yield *shot, layer, nm, *point, width, question.kind


def _motion(result: Result, question: Question, times: list[Any], remark: Callable[[str], None]) -> Iterator[Row]:
    motion = result.motion
    for frame, figures in enumerate(
        zip(*map(_listed, (motion.shift_mm, motion.limit_mm, 1 * motion.moved)), strict=True)
    ):
        if question.frame in (None, frame):
            yield frame, times[frame], *figures


def _layers(result: Result, question: Question, remark: Callable[[str], None]) -> tuple[Layers, range]:
    layers = result.layers(question.kind, question.unmixing).as_asked()
    if layers.unmixer:
        remark(f"Unmixed layers: {CAUTION}.")
    elif len(result.wavelengths_nm) > 1 or question.unmixing.spectra:
        remark(f"{result.source.name} is not unmixed: {layers.refusal}")
    return layers, range(result.frames) if question.frame is None else layers.one_frame(question.frame)


def _wavelengths(result: Result, figures: np.ndarray) -> list[tuple[float | None, tuple[int, ...]]]:
    """Each wavelength of a layer's figures, with its index. An absorber has one figure, and no wavelength."""
    return [(nm, (index,)) for index, nm in enumerate(result.wavelengths_nm)] if figures.ndim else [(None, ())]


def _listed(values: np.ndarray) -> list[Any]:
    return [None if each != each else each for each in values.tolist()]
