"""The viewer. It alone imports Textual, and it imports neither torch nor numba."""

import os
import sys
from typing import TYPE_CHECKING

from pa_tui.errors import PaTuiError
from pa_tui.imports import loading_libraries

if TYPE_CHECKING:
    from pa_tui.engine.client import Client


def run_viewer(client: "Client", ascii_only: bool = False, graphics: str = "auto") -> None:
    """Run the viewer on that engine's client until the operator quits or the terminal closes."""
    for stale in ("COLUMNS", "LINES"):  # where a shell exports them, they would override every resize
        os.environ.pop(stale, None)
    ascii_only = ascii_only or not sys.stdout.encoding.lower().startswith("utf")
    with loading_libraries():
        from pa_tui.terminal.graphics import detect
        from pa_tui.ui.app import Viewer, forgiving_output

        viewer = Viewer(client, ascii_only, None if ascii_only else detect(graphics))
    with forgiving_output():
        viewer.run()
    if viewer.return_code:
        raise PaTuiError("The viewer stopped on the fault above. The engine and the results are not affected.")
