"""pa-tui on a machine that others keep busy: four spinning processes for each core."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.tmux import Tmux

SAMPLE = Path(__file__).parents[1] / "samples" / "vessels-sphere.hdf5"
CLEAN = f"""
import time, pa_tui
scan = pa_tui.load({str(SAMPLE)!r}, {{"device": "cpu"}})
pa_tui.reconstruct(scan)
began = time.perf_counter()
pa_tui.clean(scan, "zs-a2a")
print(time.perf_counter() - began)
"""
THREADS = {
    "as shipped": {},
    "one thread": {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"},
    "OpenMP's own spinning": {"GOMP_SPINCOUNT": "300000"},
}


@contextmanager
def busy(count: int) -> Iterator[None]:
    """Each in a session of its own, as other users' jobs are. They end by themselves after ten minutes."""
    spin = [sys.executable, "-c", "import time\nend = time.time() + 600\nwhile time.time() < end: pass"]
    processes = [subprocess.Popen(spin, start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def clean_seconds(environment: dict[str, str]) -> float:
    return float(subprocess.check_output([sys.executable, "-c", CLEAN], env=os.environ | environment))


def demo_seconds(device: str) -> tuple[float, float]:
    """From the start to the first loss curve and cleaned preview, and the slowest of five keys after that."""
    began = time.perf_counter()
    with Tmux([sys.executable, "-m", "pa_tui", "demo", "--set", f"device={device}"], 160, 48) as terminal:
        terminal.wait_for("consistency", "preview", seconds=300)
        cleaned, keys = time.perf_counter() - began, []
        for _ in range(5):
            pressed = time.perf_counter()
            terminal.press("n")
            terminal.wait_for("Note")
            keys.append(time.perf_counter() - pressed)
            terminal.press("Escape")
            time.sleep(1)
    return cleaned, max(keys)


def run(device: str) -> None:
    count = 4 * len(os.sched_getaffinity(0))
    idle, demo_idle = {name: clean_seconds(environment) for name, environment in THREADS.items()}, demo_seconds(device)
    with busy(count):
        for name, environment in THREADS.items():
            loaded = clean_seconds(environment)
            print(f"ZS-A2A, {name}: {idle[name]:.1f} s idle, {loaded:.1f} s beside {count} busy processes")
        for label, (cleaned, key) in (("idle", demo_idle), ("busy", demo_seconds(device))):
            print(f"The demo, {label}: a cleaned image after {cleaned:.1f} s; the slowest key took {key:.2f} s")
