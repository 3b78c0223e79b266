"""Unmixing beside PATATO (the `bench` extra), the key that shows sO2, and a time course over 2,000 frames."""

import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import pa_tui
from benchmarks.peer_process import fastest
from benchmarks.peers import run_peer
from pa_tui.engine.archive import Archive
from pa_tui.simulate import Scene, write_scan
from pa_tui.ui.app import Viewer
from pa_tui.ui.render.palette import ColourDepth

TWO, TEN = (750, 850), (700, 730, 750, 760, 770, 800, 820, 840, 850, 880)
PLANE = {"array": "ring", "size": 333, "spacing_mm": 0.075, "noise": 0.3}
CASES = {
    "333^2, 2 wavelengths": Scene(wavelengths_nm=TWO, **PLANE),
    "333^2, 10 wavelengths, 8 frames": Scene(wavelengths_nm=TEN, frames=8, **PLANE),
    "128^3, 2 wavelengths": Scene(wavelengths_nm=TWO, size=128),
}
FRAMES = 2000
# A child's peak memory starts at its parent's, so the command reports its own.
MEASURE = """
import atexit, sys
from pa_tui.cli import main
atexit.register(lambda: print(*(line for line in open("/proc/self/status") if "VmHWM" in line), file=sys.stderr))
main()
"""


def run(device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, results = Path(folder), []
        for name, scene in CASES.items():
            write_scan(scan := home / f"{len(results)}.h5", scene)
            results.append(pa_tui.process(scan, home, {"method": "ubp", "metrics.self_check": 0, "device": device}))
            print(name)
            _beside_patato(results[-1], home)
            seconds, _ = fastest(lambda: pa_tui.Result(results[-1].path).unmix(), 3)
            print(f"  Result.unmix {seconds * 1e3:8.1f} ms, from the file")
            print(f"  the key %    {asyncio.run(_switch(results[-1])) * 1e3:8.1f} ms to its first repaint, at 160 x 48")
        series = _lengthened(results[0], home / "series")
        print(f"{FRAMES} frames of 333^2 at 2 wavelengths, through `pa-tui measure`")
        _command("a box of 2 mm", series, "--region", "a=-1,1,-1,1")
        _command("an ellipse of 10 mm", series, "--ellipse", "a=-5,5,-5,5")
        _command("the whole image", series, "--region", "a=-99,99,-99,99")
        _command("motion", series, "--table", "motion")


def _beside_patato(result: pa_tui.Result, home: Path) -> None:
    layers = result.layers()
    images, unmixer, weakest = np.concatenate([*layers.stack.blocks()]), layers.require_unmixer(), layers.weakest
    ours, found = fastest(lambda: unmixer.unmix(images, weakest), 9)
    print(f"  pa-tui       {ours * 1e3:8.2f} ms, from images in memory to all four layers")
    np.savez(home / "case.npz", images=images, wavelengths=np.array(result.wavelengths_nm))
    if obstacle := run_peer("patato-unmix", "cpu", home / "case.npz", home / "answer.npz"):
        print(f"  PATATO       skipped: {obstacle}")
        return
    with np.load(home / "answer.npz") as theirs:
        seconds, gap = float(theirs["seconds"]), np.nanmax(np.abs(theirs["image"].clip(0, 1) - found["sO2"]))
    print(f"  PATATO       {seconds * 1e3:8.2f} ms; pa-tui is {seconds / ours:.1f}x as fast; sO2 within {gap:.4f}")


async def _switch(result: pa_tui.Result) -> float:
    """With nothing cached: the median of three viewers."""
    seconds = []
    for _ in range(3):
        viewer = Viewer(Archive(result.path.parent, [result.path]))
        viewer.model.options.depth, viewer.model.options.colour_map = ColourDepth.TRUECOLOR, "hot"
        async with viewer.run_test(size=(160, 48)) as pilot:
            await pilot.pause(0.5)
            screen, began = viewer.screen, time.perf_counter()
            row = next(row for row, action in enumerate(screen.ACTIONS) if action.label == "%")
            screen.action_do(row, 0)
            while "sO2" not in screen.direct[0].title:
                await asyncio.sleep(0.005)
            viewer.console.render_lines(screen._compositor.render_full_update())
            seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))


def _lengthened(result: pa_tui.Result, folder: Path) -> Path:
    folder.mkdir()
    path = Path(shutil.copy(result.path, folder))
    with h5py.File(path, "r+") as file:
        frame = file.pop("ubp")[0]
        frames = file.create_dataset("ubp", (FRAMES, *frame.shape), np.float32, fill_time="never")
        for number in range(FRAMES):
            frames[number] = frame
        file.attrs["details"] = json.dumps(json.loads(file.attrs["details"]) | {"frame_times_s": [*range(FRAMES)]})
    return path


def _command(name: str, *arguments: object) -> None:
    command = [sys.executable, "-c", MEASURE, "measure", *map(str, arguments)]
    seconds, done = fastest(lambda: subprocess.run(command, capture_output=True, text=True, check=True), 2)
    print(f"  {name:20}{seconds:5.2f} s, {int(done.stderr.split()[-2]) / 1e3:.0f} MB")
