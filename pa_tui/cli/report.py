"""`pa-tui report`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from pa_tui.cli.export import KeepersOption
from pa_tui.cli.options import ConfigOption, SetOption, SpectraOption, unmixing_from
from pa_tui.terminal.text import printable


def report(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="A results folder, or one scan's folder in it.")],
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE.html", help="Default: exports/report.html in RESULTS.")
    ] = None,
    day: Annotated[
        datetime | None,
        typer.Option("--day", formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Only that day's."),
    ] = None,
    keepers: KeepersOption = False,
    spectra: SpectraOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Write one self-contained HTML page of the scans: pictures, measurements, verdicts, notes, flags and settings."""
    from pa_tui.export import find_runs, write_report

    runs = find_runs(results)
    name = "report" + (f"-{day:%Y-%m-%d}" if day else "") + "-keepers" * keepers
    out = out or (results if results.is_dir() else results.parent) / "exports" / f"{name}.html"
    write_report(runs, out, keepers, day.date() if day else None, unmixing_from(config, assignments, spectra))
    typer.echo(printable(out.absolute()))
