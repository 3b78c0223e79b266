"""Calibration on simulated scanners with unknown errors, on a faster body, and with PA_TUI_DATA on measured scans."""

import os
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from scipy import ndimage

import pa_tui
from pa_tui.geometry import arrays
from tests.support.scanners import WAVELENGTH, FastBody, Trial

SEEDS = range(4000, 4050)  # no constant was chosen on these


def run(device: str) -> None:
    _scanners(device)
    _bodies(device)
    if "PA_TUI_DATA" in os.environ:
        _measured(Path(os.environ["PA_TUI_DATA"]), device)


def _timed(scan: pa_tui.Scan, **options: Any) -> tuple[Any, float]:
    start = perf_counter()
    return pa_tui.calibrate(scan, pictures=False, **options), perf_counter() - start


def _scanners(device: str) -> None:
    rows: dict[str, list[tuple[float, bool, bool, float]]] = {}
    for trial in map(Trial.draw, SEEDS):
        found, seconds = _timed(pa_tui.load(trial.traces, trial.stated | {"device": device}))
        errors = [max(trial.errors(candidate.settings)) for candidate in found.candidates]
        row = errors[0], min(errors) < 0.1, found.confident, seconds
        rows.setdefault(f"{trial.phantom}, {trial.array}", []).append(row)
    print(f"Errors are in wavelengths of {WAVELENGTH * 1e3:g} mm, and right is under 0.1 in both path and phase.")
    print(f"{'':<18}trials  first is right  among three  confident  but wrong  worst error  seconds")
    for label, results in rows.items():
        error, among, confident, seconds = (np.array(column) for column in zip(*results, strict=True))
        counts = f"{len(error):>6}{(error < 0.1).sum():>16}{among.sum():>13}{confident.sum():>11}"
        print(f"{label:<18}{counts}{(confident & (error >= 0.1)).sum():>11}{error.max():>13.3f}{median(seconds):>9.1f}")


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
    live, angles = np.r_[213:340, 0:129], (np.arange(256) - 127.5) * 0.34 / 40
    cylinder = np.fromfile(data / "cylinder_raw/mydata.d", "<f4", offset=12292).reshape(340, 3073)[live]
    tubes, arc = np.load(data / "tubes_arc/timeseries.npy")[0, 0], np.c_[np.sin(angles), -np.cos(angles), 0 * angles]
    bare = {"signal.sampling_rate_mhz": 40, "signal.band_mhz": [0.05, 7], "grid.fov_mm": [-16, 16, -16, 16, 0, 0]}
    scans = {
        "mouse": (data / "mouse_patato/test_data.hdf5", None, {}),
        "cylinder": (
            cylinder,
            arrays.ring(340, 0.0405)[live],
            bare | {"signal.speed_of_sound": 1489, "signal.filter": "hilbert"},
        ),
        "tubes": (tubes, 0.04 * arc, bare | {"signal.speed_of_sound": 1480, "signal.filter": "ubp"}),
    }
    print("\nMeasured scans. Sharpness is the fourth-power norm of the detail under 0.5 mm, over that as stated.")
    for name, (source, positions, stated) in scans.items():

        def load(settings: dict[str, Any]) -> pa_tui.Scan:
            return pa_tui.load(source, stated | {"device": device} | settings, positions=positions)  # noqa: B023

        for start, body in [({"array.radius_offset_mm": mm}, False) for mm in (-1, 1)] + [({}, True)] * (
            name == "mouse"
        ):
            found, seconds = _timed(load(start), body=body)
            best = found.candidates[0]
            before, after = (_sharpness(load(each)) / _sharpness(load({})) for each in (start, start | best.settings))
            print(f"{name}, {start or 'with a body'}: sharpness {before:.2f} to {after:.2f} in {seconds:.1f} s")
            print(f"    {'confident' if found.confident else found.notes[0]}")
            print(f"    agreement {[each.agreement for each in found.candidates]}, {best.settings}")


def _sharpness(scan: pa_tui.Scan) -> float:
    image = pa_tui.reconstruct(scan)
    plane = image.ubp[0].astype(float)
    return float(np.mean((plane - ndimage.gaussian_filter(plane, 0.25e-3 / image.grid.spacing)) ** 4) ** 0.25)
