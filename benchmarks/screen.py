"""The viewer under load: `pa-tui watch` at 200 x 60 in truecolor, with 5,000 scans and a 256^3 result."""

import os
import pty
import select
import subprocess
import tempfile
import termios
import time
from pathlib import Path

import numpy as np

from pa_tui.engine.model import State
from pa_tui.simulate import Scene, write_scan
from tests.support.engine import Harness, until, write_tiny

SCANS, SIZE = 5000, (60, 200)
KEYS = {"slice": ".,", "view": "v", "contrast": ")(", "zoom": "+-", "scan": "kj"}
IMAGE_BYTES = 8000  # more than any repaint of progress alone
QUIET_S = 0.03


class Terminal:
    """Reads as fast as the viewer writes, and counts."""

    def __init__(self, command: list[str]) -> None:
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, SIZE)
        environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self.viewer = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment)
        os.close(slave)

    def repaint(self, key: str = "") -> float:
        """Seconds from a key to the last byte of the images that it changes."""
        began = last = time.perf_counter()
        os.write(self._master, key.encode())
        received = 0
        while chunk := self._read(30 if received < IMAGE_BYTES else QUIET_S):
            received += chunk
            last = time.perf_counter() if chunk > IMAGE_BYTES / 8 else last
        return last - began

    def watch(self, seconds: float, keys: str = "") -> tuple[float, float]:
        """The share of a core, and bytes a second."""
        os.write(self._master, keys.encode())
        cpu, end, received = self.cpu_seconds(), time.monotonic() + seconds, 0
        while (left := end - time.monotonic()) > 0:
            received += self._read(left)
        return (self.cpu_seconds() - cpu) / seconds, received / seconds

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.viewer.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def peak_megabytes(self) -> float:
        return int(Path(f"/proc/{self.viewer.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def close(self) -> None:
        self.viewer.kill()
        self.viewer.wait()
        os.close(self._master)

    def _read(self, timeout: float) -> int:
        return len(os.read(self._master, 1 << 20)) if select.select([self._master], [], [], timeout)[0] else 0


def run(device: str) -> None:
    settings = f'device = "{device}"\nwatch.backlog = 0\nmetrics.self_check = 0'
    with tempfile.TemporaryDirectory() as home, Harness(Path(home), settings) as harness:
        old = write_tiny(harness.home / "old.h5", 0).read_bytes()
        for number in range(SCANS - 2):
            (harness.hot / f"old_{number:04d}.h5").write_bytes(old)
        harness.start()
        large = _finished(harness, "large.h5", Scene(detectors=64, size=256, noise=0.1))
        harness.client.reprocess([large], {"method": "zs-a2a", "zs_a2a.steps": 20})
        until(lambda: len(harness.files("large.h5")) == 2, seconds=1800)
        harness.reaches("large.h5", State.DONE)

        began = time.perf_counter()
        terminal = Terminal(harness.command("watch", "--graphics", "cells"))
        try:
            terminal.repaint()
            print(f"first frame        {time.perf_counter() - began - QUIET_S:6.2f} s     target 1")
            print(f"  of CPU time      {terminal.cpu_seconds():6.2f} s")
            _measure(terminal, harness)
        finally:
            terminal.close()


def _measure(terminal: Terminal, harness: Harness) -> None:
    terminal.watch(3)
    cpu, output = terminal.watch(15)
    print(f"idle               {cpu:6.1%} of a core, {output / 1e3:.2f} kB/s   targets 2%, 1")

    training = _finished(harness, "training.h5", Scene(detectors=128, size=96, noise=0.1))
    harness.client.reprocess([training], {"method": "zs-a2a", "zs_a2a.steps": 100_000})
    until(lambda: terminal.watch(0.2) and harness.runs("training.h5")[-1].loss_version)
    cpu, output = terminal.watch(15)
    print(f"watching training  {cpu:6.1%} of a core, {output / 1e3:.0f} kB/s   target 150")

    terminal.watch(1, "j.")
    for name, keys in KEYS.items():
        cpu = terminal.cpu_seconds()
        times = np.array([terminal.repaint(keys[press % len(keys)]) for press in range(30)]) * 1e3
        cpu = (terminal.cpu_seconds() - cpu) / len(times) * 1e3
        median, worst = np.percentile(times, [50, 95])
        print(f"key: {name:13} {median:6.0f} ms median, {worst:.0f} at 95%, {cpu:.0f} of CPU   target 50")
    terminal.watch(8, "}")
    follows = np.median([terminal.repaint("{}"[press % 2]) for press in range(10)])
    print(f"focus preview      {follows * 1e3:6.0f} ms median   target 300")
    print(f"peak memory        {terminal.peak_megabytes():6.0f} MB    target 300")


def _finished(harness: Harness, name: str, scene: Scene) -> int:
    write_scan(harness.hot / name, scene)
    return harness.reaches(name, State.DONE).id
