"""`pa-tui export`."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pa_tui.cli.options import JsonOption
from pa_tui.errors import PaTuiError, ResultError, SettingsError
from pa_tui.terminal.text import printable

SPELLINGS = {"nii": "nifti", "tif": "tiff"}
KeepersOption = Annotated[bool, typer.Option("--keepers", help="Only the runs that were starred in the viewer.")]


def export(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Result files, or results folders.")],
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", metavar="NAME", help="png, nifti, tiff, mat or csv. Repeatable. Default: all."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="Where exports go. Default: exports/ beside the results."),
    ] = None,
    keepers: KeepersOption = False,
    still: Annotated[bool, typer.Option("--still", help="The average of the frames that did not move.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write results as PNG, NIfTI, ImageJ TIFF and MAT, and a CSV table of the runs."""
    from pa_tui.export import FORMATS, export_result, export_table, find_runs
    from pa_tui.export.runs import is_keeper

    typed = ",".join(formats or FORMATS).lower().replace(",", " ").split()
    chosen = [SPELLINGS.get(name.lstrip("."), name.lstrip(".")) for name in typed]
    if wrong := [name for name in chosen or [""] if name not in FORMATS]:
        raise SettingsError(f"--format {wrong[0]!r} is not known. Choose from {', '.join(FORMATS)}.")
    images = [name for name in chosen if name != "csv"]

    folders = {
        run: (out or (path if path.is_dir() else path.parent) / "exports").absolute()
        for path in map(Path.resolve, paths)
        for run in find_runs(path)
        if not keepers or is_keeper(run)
    }
    if not folders:
        raise ResultError("None of those runs is a keeper. In the viewer, * stars one.")
    done = [
        _attempt(partial(export_result, run, to, images, still), run, as_json) for run, to in folders.items() if images
    ]
    if "csv" in chosen:
        table = next(iter(folders.values())) / "runs.csv"
        done.append(_attempt(lambda: [export_table(folders, table)], None, as_json))
    raise typer.Exit(0 if all(done) else 1)


def _attempt(write: Callable[[], list[Path]], run: Path | None, as_json: bool) -> bool:
    """Make one export and say how it went."""
    files, error = [], None
    try:
        files = write()
    except PaTuiError as failure:
        error = str(failure)
    except OSError as failure:
        error = f"{run or 'The table'} cannot be exported ({failure}). Free some space, or choose another --out."
    folder = min((file.parent for file in files), default=None)
    if error:
        print(printable(error), file=sys.stderr)
    if as_json:
        line = {
            "result": run,
            "status": "failed" if error else "done",
            "folder": folder,
            "files": files,
            "error": error,
        }
        print(json.dumps(line, default=str), flush=True)
    elif files:
        print(printable(folder if run else files[0]), flush=True)
    return error is None
