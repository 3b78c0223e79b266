"""CPU time and bytes for one 120 x 36 panel in each way of drawing, and for a report of 200 scans."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from rich.console import Console

import pa_tui
from pa_tui.export import find_runs, write_report
from pa_tui.results.appearance import white_of
from pa_tui.simulate import Scene, write_scan
from pa_tui.terminal import protocols
from pa_tui.ui.overlay import KITTY_COLOURS, SIXEL_COLOURS
from pa_tui.ui.render.cells import Drawing, draw
from pa_tui.ui.render.palette import ColourDepth, palette
from pa_tui.ui.render.pixels import paint
from pa_tui.ui.render.raster import Picture

COLUMNS, LINES, CELL, SCANS = 40, 20, (9, 18), 200


def run(device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        write_scan(home / "scan.h5", Scene(array="ring", detectors=64, size=256, noise=0.3))
        settings = {"device": device, "method": "zs-a2a", "zs_a2a.steps": 2, "metrics.self_check": 0}
        result = pa_tui.process(home / "scan.h5", home / "one", settings)
        values = result.projection("ubp", "xy")
        picture = Picture(values, *result.grid.view_axes("xy"), "xy", is_projection=False)
        drawing = Drawing(picture, white_of(values), palette(ColourDepth.TRUECOLOR, "hot"))
        console = Console(color_system="truecolor")
        size = COLUMNS * CELL[0], LINES * CELL[1]
        _time("cells", lambda: "".join(line.render(console) for line in draw(drawing, COLUMNS, LINES)))
        _time("sixel", lambda: protocols.sixel(paint(drawing, *size, SIXEL_COLOURS)[0]))
        _time("kitty", lambda: protocols.kitty(paint(drawing, *size, KITTY_COLOURS)[0], 1, COLUMNS, LINES))

        for number in range(SCANS):
            shutil.copytree(result.path.parent, home / "results" / f"scan-{number:010d}")
        began = time.process_time()
        write_report(find_runs(home / "results"), home / "report.html")
        megabytes = (home / "report.html").stat().st_size / 1e6
        print(f"report {time.process_time() - began:6.1f} s of CPU, {megabytes:.1f} MB   targets 10, 20")


def _time(name: str, encode: Callable[[], str]) -> None:
    seconds = []
    for _ in range(9):
        began = time.process_time()
        sent = len(encode().encode())
        seconds.append(time.process_time() - began)
    print(f"{name:6} {np.median(seconds) * 1e3:6.1f} ms of CPU, {sent / 1e3:.0f} kB")
