"""How near the search for the speed of sound comes from 60 m/s off, and how fast the preview follows a nudge."""

import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from pa_tui.config import load_settings
from pa_tui.pipeline.diagnostics import run_diagnostic
from pa_tui.simulate import Scene, write_scan

SEEDS = range(1, 7)
SCENES = {
    "vessels, sphere of 128, 64^3": Scene(),
    "vessels, noisy bowl of 256, 64^3": Scene(array="bowl", detectors=256, noise=0.25),
    "discs, ring of 128, 128^2": Scene(phantom="discs", array="ring", size=128),
}
LARGE = Scene(array="bowl", detectors=1024, size=256)


def run(device: str) -> None:
    settings = load_settings(None, {"device": device, "grid.spacing_mm": LARGE.spacing_mm})

    def timed(name: str, source: Path, speed: float) -> tuple[dict, float]:
        start = perf_counter()
        return run_diagnostic(name, source, settings, {"speed": speed}), perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "scan.hdf5")
        for label, scene in SCENES.items():
            searches = []
            for seed in SEEDS:
                write_scan(source, scene.model_copy(update={"seed": seed}))
                searches.append(timed("focus", source, scene.speed_of_sound + 60 * (-1) ** seed))
            worst = max(abs(answer["best"] - scene.speed_of_sound) for answer, _ in searches)
            clear, seconds = sum(answer["clear"] for answer, _ in searches), median(time for _, time in searches)
            print(f"{label:<34}worst error {worst:.1f} m/s, clear on {clear} of {len(SEEDS)} seeds, {seconds:.1f} s")

        write_scan(source, LARGE)
        first, *nudges = (timed("plane", source, speed)[1] for speed in range(1490, 1520, 5))
        print(f"Preview plane, {LARGE.size}^3 x {LARGE.detectors}: first {first:.2f} s, a nudge {median(nudges):.3f} s")
