"""Calibration on simulated scanners with unknown errors, on a faster body, and with PA_TUI_DATA on measured scans."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import pa_tui
from tests.support.scanners import MEASURED, WAVELENGTH, FastBody, Trial, measured, sharpness

SEEDS = range(9500, 9520)  # no constant was chosen on these
KINDS = [
    *((array, phantom) for array in ("ring", "sphere", "bowl") for phantom in ("vessels", "discs")),
    *(
        (array, phantom)
        for array in ("half ring", "third of a ring", "linear")
        for phantom in ("points", "discs", "vessels")
    ),
]


def run(device: str) -> None:
    _scanners(device)
    _bodies(device)
    if "PA_TUI_DATA" in os.environ:
        _measured(Path(os.environ["PA_TUI_DATA"]), device)


def _timed(scan: pa_tui.Scan, **options: Any) -> tuple[Any, float]:
    start = perf_counter()
    return pa_tui.calibrate(scan, pictures=False, **options), perf_counter() - start


def _scanners(device: str) -> None:
    print(f"Errors are in wavelengths of {WAVELENGTH * 1e3:g} mm, and right is under 0.1 in both path and phase.")
    print(f"{'':<26}trials  first is right  among three  confident  but wrong  median error  worst  seconds")
    for array, phantom in KINDS:
        results = []
        for trial in (Trial.draw(seed, (array, phantom)) for seed in SEEDS):
            found, seconds = _timed(pa_tui.load(trial.traces, trial.stated | {"device": device}))
            errors = [max(trial.errors(candidate.settings)) for candidate in found.candidates]
            results.append((errors[0], min(errors) < 0.1, found.confident, seconds))
        error, among, confident, times = (np.array(column) for column in zip(*results, strict=True))
        counts = f"{len(error):>6}{(error < 0.1).sum():>16}{among.sum():>13}{confident.sum():>11}"
        errors_text = f"{(confident & (error >= 0.1)).sum():>11}{median(error):>14.3f}{error.max():>7.2f}"
        print(f"{f'{phantom}, {array}':<26}{counts}{errors_text}{median(times):>9.1f}", flush=True)


def _bodies(device: str) -> None:
    print("\nA body 4 % faster than the water: a point's width at the rim, over that in a uniform medium")
    for seed in SEEDS[:6]:
        scene = FastBody(seed, skin=(skin := 240 * (seed % 2)))
        found, seconds = _timed(pa_tui.load(scene.traces, scene.stated | {"device": device}))
        best = found.candidates[0].settings
        widths, speed = (scene.width({}), scene.width(best)), best.get("signal.body_speed_of_sound")
        print(
            f"skin of {skin:>3} points: {widths[0]:.2f} as stated, {widths[1]:.2f} at {speed} m/s, in {seconds:.1f} s"
        )


def _measured(data: Path, device: str) -> None:
    print("\nMeasured scans. Sharpness is the fourth-power norm of the detail under 0.5 mm, over that as stated.")
    for name in MEASURED:
        stated = sharpness(measured(data, name, on := {"device": device}))
        starts = [({"array.radius_offset_mm": mm}, False) for mm in (-1, 1)] + [({}, True)] * (name == "mouse")
        for start, body in starts:
            found, seconds = _timed(scan := measured(data, name, on | start), body=body)
            best = found.candidates[0]
            before, after = (
                sharpness(scan) / stated,
                sharpness(measured(data, name, on | start | best.settings)) / stated,
            )
            print(f"{name}, {start or 'with a body'}: sharpness {before:.2f} to {after:.2f} in {seconds:.1f} s")
            print(f"    {'confident' if found.confident else found.notes[0]}")
            print(f"    agreement {[each.agreement for each in found.candidates]}, {best.settings}")
    command = [Path(sys.executable).with_name("pa-tui"), "calibrate", data / "mouse_patato/test_data.hdf5"]
    start_time = perf_counter()
    subprocess.run(
        [*command, "--set=array.radius_offset_mm=1", f"--set=device={device}"], capture_output=True, check=True
    )
    print(f"pa-tui calibrate on the mouse, start-up included: {perf_counter() - start_time:.1f} s")
