"""One run, exported into a new folder."""

import json
import os
import shutil
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from pkgutil import resolve_name

import h5py

from pa_tui.errors import ResultError, SettingsError
from pa_tui.export.names import claim, description
from pa_tui.results import Result, read_notes, run_files, scan_folder
from pa_tui.results.folders import run_number, safe_name

WRITERS = {  # by name, since their libraries take longer to load than a measurement takes
    "png": "pa_tui.export.pictures:write_pngs",
    "nifti": "pa_tui.export.volumes:write_nifti",
    "tiff": "pa_tui.export.volumes:write_tiff",
    "mat": "pa_tui.export.volumes:write_mat",
}
IMAGE_FORMATS = tuple(WRITERS)
FORMATS = (*IMAGE_FORMATS, "csv")


def find_runs(path: Path) -> list[Path]:
    """A result file, the runs in a scan's folder, or those of every scan in a results folder."""
    if path.is_file() and not (run_number(path.name) or h5py.is_hdf5(path)):
        raise ResultError(f"{path} is not a pa-tui result. If it is a scan, run `pa-tui process` on it first.")
    if path.is_file():
        return [path if run_number(path.name) else Result(path).path]  # a scan given by mistake stops here
    if not path.is_dir():
        raise ResultError(f"{path} does not exist. Give a run-*.h5 file or a results folder.")
    runs = [run for folder in (path, *sorted(path.iterdir())) for run in run_files(folder)]
    if not runs and (beside := Path(f"{path.resolve()}-results")).is_dir():
        raise ResultError(f"{path} holds no results. Its results folder is {beside}.")
    if not runs:
        raise ResultError(
            f"{path} holds no results. Give a results folder, or run `pa-tui process` on the scans first."
        )
    return runs


def standing_run(runs: Iterable[Result]) -> Result:
    """The run that stands for a scan: its keeper, else its latest. One of the current data goes first."""
    return max(runs, key=lambda run: (not run.superseded, run.starred, run.created))


def chosen_runs(paths: Iterable[Path]) -> list[Result]:
    """Each file; and in each folder, every scan's standing run. A results folder's rejected scans are left out."""
    chosen = {}
    for path in paths:
        for folder, runs in groupby(find_runs(path), lambda run: run.parent):
            run = standing_run(map(Result, runs))
            if not (run.rejected and folder.parent == path):
                chosen[run.path.resolve()] = run
    if not chosen:
        raise ResultError("Every scan there was rejected. Name a scan's folder, or its result file.")
    return list(chosen.values())


def is_keeper(run: Path) -> bool:
    """Only starred runs are opened, so another's damage does not matter."""
    notes = read_notes(run.parent)
    return run.name in (notes.keeper, *(earlier.keeper for earlier in notes.earlier.values())) and Result(run).starred


def export_result(
    result: Path, folder: Path, formats: Iterable[str] = IMAGE_FORMATS, still: bool = False
) -> list[Path]:
    """Write the run into a new folder inside `folder`, and list the files. They appear all at once, or not at all.

    With `still`, the average of the frames that did not move takes the place of the frames.
    """
    formats = list(dict.fromkeys(formats))
    if unknown := [name for name in formats if name not in WRITERS]:
        raise SettingsError(f"There is no image format {unknown[0]!r}. Choose from {', '.join(WRITERS)}.")
    run = Result(result).still_average() if still else Result(result)
    name = f"{_scan_label(run)}_{run.path.stem[:100]}{'-still' * still}"
    partial = claim(folder / f".{name}", Path.mkdir, ".partial")
    try:
        for chosen in formats:
            resolve_name(WRITERS[chosen])(run, partial)
        _write_record(run, partial / "run.json")
        files = sorted(path.relative_to(partial) for path in partial.rglob("*") if path.is_file())
        finished = partial.replace(claim(folder / name, Path.mkdir))
    except BaseException:
        shutil.rmtree(partial, ignore_errors=True)
        raise
    return [finished / file for file in files]


def _scan_label(run: Result) -> str:
    """The scan's name. If another in the results folder has the same, its folder, ending and hash are added."""
    out = run.path.absolute().parent.parent
    stem, _, code = scan_folder(out, run.source).name.rpartition("-")
    namesakes = [name for name in os.listdir(out) if name.rpartition("-")[0].casefold() == stem.casefold()]  # noqa: PTH208
    if len(namesakes) < 2:
        return stem
    return f"{safe_name(f'{run.source.parent.name[-20:]}_{stem[:20]}{run.source.suffix}')}-{code[:6]}"


def _write_record(run: Result, path: Path) -> None:
    """What a reader needs to trust or repeat the images, once they have left the results folder."""
    record = {
        "source": str(run.source),
        "result": str(run.path.absolute()),
        "images": {kind: description(run, kind) for kind in run.kinds},
        "frames": run.frames,
        "averaged_frames": run.averaged or None,
        "frame_times_s": run.frame_times_s,
        "first_timestamp_s": run.first_timestamp_s,
        "wavelengths_nm": run.wavelengths_nm,
        "superseded": run.superseded,
        "flags": run.flags,
        "metrics": run.metrics,
        "settings": run.settings,
    }
    path.write_text(json.dumps(record, indent=2) + "\n", "utf-8")
