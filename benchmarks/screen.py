"""The viewer under load: `pa-tui watch` in truecolor, with 5,000 scans and a 256^3 result, in each way of drawing."""

import tempfile
import time
from pathlib import Path

import numpy as np

from pa_tui.engine.model import State
from pa_tui.simulate import Scene, write_ipasc, write_scan
from tests.support.engine import Harness, until, write_tiny
from tests.support.link import QUIET_S, RemoteTerminal

SCANS, LARGE, PRESSES, WATCH_S = 5000, 256, 30, 15
# Graphics, lines and columns. At 200 x 60 a volume has six panels, and otherwise two.
SCREENS = [("cells", 60, 200), ("cells", 36, 120), ("kitty", 48, 160), ("sixel", 48, 160), ("sixel", 60, 200)]
KEYS = {"slice": ".,", "view": "v", "contrast": ")(", "zoom": "+-", "scan": "kj"}
SLOW_LINK = 100_000  # bytes a second


def run(device: str) -> None:
    settings = f'device = "{device}"\nwatch.backlog = 0\nmetrics.self_check = 0'
    with tempfile.TemporaryDirectory() as home, Harness(Path(home), settings) as harness:
        old = write_tiny(harness.home / "old.h5", 0).read_bytes()
        for number in range(SCANS - 3):
            (harness.hot / f"old_{number:04d}.h5").write_bytes(old)
        harness.start()
        _write_film(harness.hot / "film.h5")
        harness.reaches("film.h5", State.DONE)
        large = _finished(harness, "large.h5", Scene(detectors=64, size=LARGE, noise=0.1))
        harness.client.reprocess([large], {"method": "zs-a2a", "zs_a2a.steps": 20})
        until(lambda: len(harness.files("large.h5")) == 2, seconds=1800)
        harness.reaches("large.h5", State.DONE)
        training = _finished(harness, "training.h5", Scene(detectors=128, size=96, noise=0.1))

        for graphics, lines, columns in SCREENS:
            print(f"{graphics} at {columns} x {lines}")
            began = time.perf_counter()
            with RemoteTerminal(harness.command("watch", "--graphics", graphics), lines, columns) as terminal:
                terminal.repaint()
                _row("first frame", f"{time.perf_counter() - began - QUIET_S:.2f} s", "1")
                _idle(terminal)
                _while_training(terminal, harness, training, 50 if graphics == "cells" else 100)
                _film(terminal)
                _row("peak memory", f"{terminal.peak_megabytes():.0f} MB", "300")


def _idle(terminal: RemoteTerminal) -> None:
    terminal.watch(3)
    cpu, output, _ = terminal.watch(WATCH_S)
    _row("idle", f"{cpu:.1%} of a core, {output / 1e3:.2f} kB/s", "2%, 0")


def _while_training(terminal: RemoteTerminal, harness: Harness, scan: int, target_ms: int) -> None:
    harness.client.reprocess([scan], {"method": "zs-a2a", "zs_a2a.steps": 100_000})
    until(lambda: terminal.watch(0.2) and (run := harness.runs("training.h5")[-1]).loss_version and not run.result)
    cpu, output, _ = terminal.watch(WATCH_S)
    _row("watching training", f"{cpu:.1%} of a core, {output / 1e3:.0f} kB/s", "300 kB/s")

    terminal.watch(1, "j.")
    for name, keys in KEYS.items():
        cpu = terminal.cpu_seconds()
        times = np.array([terminal.repaint(keys[press % len(keys)]) for press in range(PRESSES)]) * 1e3
        cpu = (terminal.cpu_seconds() - cpu) / PRESSES * 1e3
        median, worst = np.percentile(times, [50, 95])
        _row(f"key: {name}", f"{median:.0f} ms median, {worst:.0f} at 95%, {cpu:.0f} of CPU", str(target_ms))
    terminal.watch(8, "}")
    follows = np.median([terminal.repaint("{}"[press % 2]) for press in range(10)])
    _row("focus preview", f"{follows * 1e3:.0f} ms median", "300")
    terminal.watch(1, "\x1b")
    harness.client.cancel(scan)


def _film(terminal: RemoteTerminal) -> None:
    """If frames were queued, the link would fall further behind for as long as the film plays."""
    terminal.watch(2, "j")
    terminal.rate, start = SLOW_LINK, len(terminal.output)
    _, _, backlog = terminal.watch(WATCH_S, "F")
    frames = terminal.output.count(b"\x1b[6n", start)
    each = (len(terminal.output) - start) / frames / SLOW_LINK
    _row("film at 100 kB/s", f"{frames} frames of {each:.1f} s, at most {backlog:.1f} s behind", "one frame")


def _row(name: str, measured: str, target: str) -> None:
    print(f"  {name:19}{measured:48}target {target}", flush=True)


def _write_film(path: Path) -> None:
    """Noise, which compresses worst."""
    scene = Scene(array="ring", detectors=32, size=128)
    noise = np.random.default_rng(0).standard_normal((32, scene.samples, 1, 11), np.float32)
    write_ipasc(path, noise, scene.positions, scene.fov)


def _finished(harness: Harness, name: str, scene: Scene) -> int:
    write_scan(harness.hot / name, scene)
    return harness.reaches(name, State.DONE).id
