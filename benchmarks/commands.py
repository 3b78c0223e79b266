"""How soon the light commands answer, start-up included."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.peer_process import fastest
from pa_tui.simulate import Scene, write_scan


def run(device: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        commands = ["--help", "status ."]
        for detectors in (256, 1024, 8192):
            write_scan(Path(home, f"{detectors}-detectors.hdf5"), Scene(detectors=detectors, size=16))
            commands.append(f"inspect {detectors}-detectors.hdf5")
        for command in commands:
            call = [sys.executable, "-m", "pa_tui", *command.split()]
            seconds, _ = fastest(partial(subprocess.run, call, cwd=home, capture_output=True), 5)
            print(f"  pa-tui {command:<32}{seconds:.2f} s")
