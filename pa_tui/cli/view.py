"""`pa-tui view`."""

from pathlib import Path
from typing import Annotated

import typer

from pa_tui.cli.engine import AsciiOption, GraphicsOption, require_terminal
from pa_tui.cli.options import ConfigOption, SetOption, SpectraOption, unmixing_from


def view(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="A results folder, or one scan's folder in it.")],
    ascii_only: AsciiOption = False,
    graphics: GraphicsOption = "auto",
    spectra: SpectraOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Look through results in the viewer. It needs neither their scans nor an engine."""
    from pa_tui.engine.archive import Archive
    from pa_tui.export import find_runs
    from pa_tui.ui import run_viewer

    unmixing = unmixing_from(config, assignments, spectra)
    results = results.resolve()
    runs = find_runs(results)
    require_terminal("To see results without one, use pa-tui export.")
    run_viewer(Archive(results if results.is_dir() else results.parent, runs, unmixing), ascii_only, graphics)
