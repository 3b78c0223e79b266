"""From a file to its result on disk, warm, through Python, `process` and the hot folder; and the memory it takes."""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import torch

from pa_tui.config import load_settings
from pa_tui.engine.model import State
from pa_tui.pipeline.device import choose_device
from pa_tui.pipeline.run import process
from pa_tui.simulate import Scene, write_scan
from tests.support.engine import Harness, until

FRAMES = Scene(array="ring", size=333, detectors=256, spacing_mm=0.075, noise=0.1)
SMALL = [FRAMES, FRAMES.model_copy(update={"frames": 100}), Scene(size=64), Scene(size=101, detectors=300)]
HEADLINE = {"cpu": Scene(size=128, detectors=512), "cuda": Scene(size=256, detectors=1024, array="bowl")}
LARGE = {"cpu": Scene(size=256, detectors=1024, array="bowl"), "cuda": Scene(size=512, detectors=1024)}


def run(device: str) -> None:
    chosen = choose_device(device)
    kind = chosen.torch.type
    print(f"{chosen.label}, default settings. Memory is the peak so far.")
    with tempfile.TemporaryDirectory() as home:
        for number, scene in enumerate([*SMALL, HEADLINE[kind], LARGE[kind]]):
            write_scan(scan := Path(home, f"{number}.hdf5"), scene)
            in_python(scan, scene, device, repeats=1 if scene is LARGE[kind] else 2)
        headline = Path(home, f"{len(SMALL)}.hdf5")
        on_the_command_line(headline, device)
        in_the_hot_folder(headline, device)


def in_python(scan: Path, scene: Scene, device: str, repeats: int) -> None:
    settings, out = load_settings(None, {"device": device, "grid.spacing_mm": scene.spacing_mm}), scan.parent / "out"
    result = min((process(scan, settings, out) for _ in range(repeats)), key=lambda each: each.seconds["total"])
    seconds, method = result.seconds, result.metrics["cleaned_by"]
    shutil.rmtree(out)
    memory = f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    if torch.cuda.is_initialized():
        memory += f", {torch.cuda.max_memory_reserved(choose_device(device).torch) / 1e9:.2f} GB on the GPU"
    shape = f"{scene.frames} x {scene.size}^2" if scene.array == "ring" else f"{scene.size}^3"
    stages = "  ".join(f"{stage} {value:.2f}" for stage, value in seconds.items())
    print(f"  {shape:>11}, {scene.detectors:>4} detectors, by {method}: {stages} s; {memory}", flush=True)


def on_the_command_line(scan: Path, device: str) -> None:
    options = ["--json", "--set", f"device={device}", "--set", "metrics.self_check=0"]
    start = perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "pa_tui", "process", scan, *options], cwd=scan.parent, capture_output=True, check=True
    )
    own = json.loads(done.stdout)["seconds"]["total"]
    print(f"  `process`, from a cold start: {perf_counter() - start:.2f} s, of which the run is {own:.2f} s")


def in_the_hot_folder(scan: Path, device: str) -> None:
    with Harness(scan.parent / "harness", f'device = "{device}"\nmetrics.self_check = 0') as harness:
        harness.config.write_text(harness.config.read_text().replace('"ubp"', '"auto"'))
        harness.start().worker()
        for name in ("warm-up.hdf5", "timed.hdf5"):
            shutil.copy(scan, harness.hot / name)
            start = perf_counter()
            until(lambda: any(run.result or run.preview_version for run in harness.runs(name)))  # noqa: B023
            direct = perf_counter() - start
            listed = harness.reaches(name, State.DONE)
        print(f"  hot folder, from the last write: direct image {direct:.2f} s, result {perf_counter() - start:.2f} s")
        first, start = harness.runs(name)[0].id, perf_counter()
        harness.client.reprocess([listed.id], {"zs_a2a.subset": 0.6})
        until(
            lambda: any(
                run.result or "clean" in harness.client.previews(run.id)
                for run in harness.runs(name)
                if run.id != first
            )
        )
        preview = perf_counter() - start
        until(lambda: len(harness.files(name)) == 2)
        print(f"  another subset size: first cleaned preview {preview:.2f} s, result {perf_counter() - start:.2f} s")
