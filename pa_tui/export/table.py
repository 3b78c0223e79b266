"""A CSV with a row for every run."""

import csv
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from pa_tui.errors import ResultError
from pa_tui.export.cells import cell
from pa_tui.export.names import claim
from pa_tui.export.runs import find_runs
from pa_tui.results import Result, read_notes

SCORES = [(score, kind) for score in ("cnr", "psnr", "ssim") for kind in ("ubp", "clean")]
COLUMNS = (
    *("scan", "run", "created", "method", "subset", "detectors", "speed_of_sound"),
    *(f"{score}_{kind}" for score, kind in SCORES),
    *("reference", "seconds", "keeper", "superseded", "rejected", "note", "flags", "source", "result", "error"),
    "verdict",
)


def export_table(results: Path | Iterable[Path], csv_path: Path) -> Path:
    """List a results folder, or these runs. The table goes to `csv_path` or, if that is taken, to a numbered name."""
    runs = find_runs(results) if isinstance(results, Path) else results
    rows = [{column: cell(value) for column, value in _row(run).items()} for run in runs]
    path = claim(csv_path.with_suffix(""), lambda path: path.touch(exist_ok=False), csv_path.suffix)
    try:
        # Excel needs the mark to read UTF-8.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            table = csv.DictWriter(file, COLUMNS)
            table.writeheader()
            table.writerows(rows)
    except BaseException:
        path.unlink()
        raise
    return path


def _row(path: Path) -> dict[str, Any]:
    """As much as can be read: one damaged file does not cost the table."""
    row: dict[str, Any] = {"run": path.stem, "result": str(path.absolute())}
    try:
        run = Result(path)
        metrics = cast(dict[str, Any], run.metrics)
        row |= {
            "scan": run.source.name,
            "created": datetime.fromtimestamp(run.created).astimezone().isoformat(timespec="seconds"),
            "method": run.method,
            "speed_of_sound": run.settings["signal"]["speed_of_sound"],
            "seconds": run.seconds.get("total"),
            "flags": " | ".join(run.flags),
            "superseded": int(run.superseded),
            "source": str(run.source),
            **{name: metrics.get(name) for name in ("subset", "detectors", "reference", "verdict")},
            **{f"{score}_{kind}": metrics.get(score, {}).get(kind) for score, kind in SCORES},
        }
        read_notes(path.parent)  # a result opens beside damaged notes, but the table must say so
    except ResultError as error:
        return row | {"error": str(error)}
    return row | {"keeper": int(run.starred), "rejected": int(run.rejected), "note": run.note}
