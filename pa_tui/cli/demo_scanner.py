"""The demonstration's scanner: a process that writes scans into a hot folder, no faster than they are processed."""

import itertools
import signal
import sys
import time
from pathlib import Path
from typing import Any

from pa_tui.config import load_settings
from pa_tui.engine.client import Client
from pa_tui.engine.lifetime import end_with_parent
from pa_tui.engine.paths import Paths
from pa_tui.simulate import Scene, write_scan

CHALLENGE: dict[str, Any] = {"wavelengths_nm": (700, 760, 850), "challenge_s": 12, "breathing_mm": 0.3}
PROGRAMME = (
    ("vessels_sphere", Scene(array="sphere", detectors=192, size=96, seed=9)),
    ("ring16_discs", Scene(phantom="discs", array="ring", detectors=16, size=128, radius_mm=40, seed=2)),
    ("vessels_bowl", Scene(array="bowl", detectors=256, size=96, noise=0.1, seed=13)),
    ("vessels_ring", Scene(array="ring", detectors=128, size=192, noise=0.1, seed=4)),
    ("oxygen_challenge", Scene(array="ring", detectors=128, size=128, noise=0.3, seed=5, frames=24, **CHALLENGE)),
)
SCANS = 40  # so that a forgotten demonstration does not fill the disk
REST_S = 8  # to look at a finished image before the next one takes its place


def run(paths: Paths) -> None:
    client = Client(paths)
    for number, (name, scene) in zip(range(1, SCANS + 1), itertools.cycle(PROGRAMME)):
        seed = scene.seed + (number - 1) // len(PROGRAMME)
        write_scan(paths.folder / f"{name}_{number:03d}.hdf5", scene.model_copy(update={"seed": seed}))
        while not _has_caught_up(client, number):
            time.sleep(0.5)
        time.sleep(REST_S)


def _has_caught_up(client: Client, scans: int) -> bool:
    counts = client.status().counts
    return sum(counts.values()) >= scans and not counts.keys() & {"arriving", "queued", "running"}


if __name__ == "__main__":
    end_with_parent(signal.SIGKILL)
    run(Paths.of(load_settings(Path(sys.argv[1]))))
