"""`demo`: the whole product on a simulated scanner."""

import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from pa_tui.cli.engine import AsciiOption, GraphicsOption, require_terminal, stop_engine
from pa_tui.cli.options import MethodOption, SetOption, overrides_from

CONFIG = """
watch.folder = "scanner"
output.min_free_gb = 0.05
engine.store_folder = "state"
pat_adn.checkpoint = "ring16-demo"

[profiles.ring16]
match = "ring16_*"
method = "pat-adn"
signal.filter = "hilbert"
"""
ENDINGS = (signal.SIGHUP, signal.SIGTERM, signal.SIGINT)


def demo(
    assignments: SetOption = None,
    method: MethodOption = None,
    ascii_only: AsciiOption = False,
    graphics: GraphicsOption = "auto",
) -> None:
    """Try everything on a simulated scanner, in a temporary folder. Quitting stops and removes it all."""
    from pa_tui.engine import launch
    from pa_tui.engine.client import Client
    from pa_tui.engine.configuration import Configuration

    require_terminal("To work without one, use pa-tui simulate and pa-tui process.")
    for ending in ENDINGS:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pa-tui-demo-")))
        (home / "scanner").mkdir()
        (home / "config.toml").write_text(CONFIG)
        configuration = Configuration(home / "config.toml", overrides_from(assignments, method=method))
        client = Client(configuration.paths, partial(launch.start, configuration))
        client.demo = True
        command = [sys.executable, "-P", "-m", "pa_tui.cli.demo_scanner", str(home / "config.toml")]
        with (home / "scanner.log").open("w") as log:
            scanner = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0)
        cleanup.callback(scanner.wait)
        cleanup.callback(scanner.kill)
        cleanup.callback(stop_engine, client)
        try:
            launch.start(configuration, tied=True)

            from pa_tui.ui import run_viewer

            run_viewer(client, ascii_only=ascii_only, graphics=graphics)
        finally:
            for ending in ENDINGS:  # a closing terminal sends more than one
                signal.signal(ending, signal.SIG_IGN)
