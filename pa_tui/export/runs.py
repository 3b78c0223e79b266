"""One run, exported into a new folder."""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from pa_tui.errors import ResultError, SettingsError
from pa_tui.export.names import claim, description
from pa_tui.export.pictures import write_pngs
from pa_tui.export.volumes import write_mat, write_nifti, write_tiff
from pa_tui.results import Result, read_notes, run_files, scan_folder
from pa_tui.results.folders import run_number, safe_name

WRITERS = {"png": write_pngs, "nifti": write_nifti, "tiff": write_tiff, "mat": write_mat}
IMAGE_FORMATS = tuple(WRITERS)
FORMATS = (*IMAGE_FORMATS, "csv")


def find_runs(path: Path) -> list[Path]:
    """A result file, the runs in a scan's folder, or those of every scan in a results folder."""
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


def is_keeper(run: Path) -> bool:
    """Only starred runs are opened, so another's damage does not matter."""
    notes = read_notes(run.parent)
    return run.name in (notes.keeper, *(earlier.keeper for earlier in notes.earlier.values())) and Result(run).starred


def export_result(result: Path, folder: Path, formats: Iterable[str] = IMAGE_FORMATS) -> list[Path]:
    """Write the run into a new folder inside `folder`, and list the files. They appear all at once, or not at all."""
    formats = list(dict.fromkeys(formats))
    if unknown := [name for name in formats if name not in WRITERS]:
        raise SettingsError(f"There is no image format {unknown[0]!r}. Choose from {', '.join(WRITERS)}.")
    run = Result(result)
    name = f"{_scan_label(run)}_{run.path.stem[:100]}"
    partial = claim(folder / f".{name}", Path.mkdir, ".partial")
    try:
        for chosen in formats:
            WRITERS[chosen](run, partial)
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
        "wavelengths_nm": run.wavelengths_nm,
        "superseded": run.superseded,
        "flags": run.flags,
        "metrics": run.metrics,
        "settings": run.settings,
    }
    path.write_text(json.dumps(record, indent=2) + "\n", "utf-8")
