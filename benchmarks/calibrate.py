"""How near calibration comes on simulated scanners with unknown errors, and how often it is confident but wrong."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import pa_tui
from pa_tui.geometry import arrays
from pa_tui.simulate import phantoms, pressure

FIRST_SEED, TRIALS = 1000, 50
RATE, SPEED = 40e6, 1500.0
WAVELENGTH = SPEED / 5e6  # at the top of the band of the simulator's absorbers
KINDS = (
    [(array, "vessels") for array in ("ring", "sphere", "bowl")] * 2
    + [("ring", "discs")] * 2
    + [("arc", "vessels"), ("bowl", "discs")]
)


@dataclass(frozen=True)
class Trial:
    """A scanner whose stated radius is up to 2 mm off, with a delay of up to 2 us and any phase."""

    array: str
    phantom: str
    traces: np.ndarray
    stated: dict[str, Any]
    radius_mm: float
    delay_us: float
    phase_deg: float

    @classmethod
    def draw(cls, seed: int) -> "Trial":
        rng, (array, kind) = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
        flat = array in ("ring", "arc")
        size, count = int(rng.choice([128, 200] if flat else [64, 96])), int(rng.choice([64, 128, 256]) * (2 - flat))
        phantom = phantoms.discs(size, 1e-4, rng) if kind == "discs" else phantoms.vessels(size, 1e-4, rng, flat)
        radius, delay, phase = rng.uniform(30, 60), rng.uniform(-2, 2), rng.uniform(-180, 180)
        stated = {"array.shape": array, "array.radius_mm": radius + rng.uniform(-2, 2)}
        if array == "arc":
            stated["array.span_deg"] = 180
            positions = arrays.arc(count, radius * 1e-3, 0, np.pi / (count - 1))
        else:
            positions = getattr(arrays, array)(count, radius * 1e-3)
        spectra = np.fft.rfft(pressure(phantom, positions, RATE, 2304, SPEED, delay * 1e-6))
        if rng.random() < 0.5:  # a resonant receiver
            spectra *= np.exp(-(((np.fft.rfftfreq(2304, 1 / RATE) - 3.5e6) / 1.2e6) ** 2) / 2)
        traces = np.fft.irfft(spectra * np.exp(1j * np.radians(phase)))
        traces += rng.normal(0, rng.choice([0, 0.01, 0.05]) * np.abs(traces).max(), traces.shape)
        half = size / 20
        stated |= {
            "signal.sampling_rate_mhz": RATE / 1e6,
            "signal.speed_of_sound": SPEED,
            "grid.fov_mm": [-half, half] * 2 + ([0, 0] if flat else [-half, half]),
        }
        return cls(array, kind, traces.astype(np.float32), stated, radius, delay, phase)

    def errors(self, found: dict[str, Any]) -> tuple[float, float]:
        """Of the path from the centre and of the phase, both in wavelengths."""
        values = self.stated | found
        time = (
            values["array.radius_mm"] * 1e-3 / values["signal.speed_of_sound"] - values.get("signal.delay_us", 0) / 1e6
        )
        path = SPEED * (time + self.delay_us / 1e6) - self.radius_mm * 1e-3
        phase = values.get("signal.phase_deg", 0) - 90 * (values.get("signal.filter") == "none")
        phase += 180 * (values.get("signal.polarity", 1) < 0) - self.phase_deg
        return abs(path) / WAVELENGTH, abs((phase + 180) % 360 - 180) / 360


def trials(seeds: range, device: str) -> Iterator[tuple[Trial, Any, float]]:
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            trial, source = Trial.draw(seed), Path(folder, f"{seed}.npy")
            np.save(source, trial.traces)
            scan, start = pa_tui.load(source, trial.stated | {"device": device}), perf_counter()
            yield trial, pa_tui.calibrate(scan, pictures=False), perf_counter() - start


def run(device: str) -> None:
    rows: dict[str, list[tuple[float, bool, bool, float]]] = {}
    for trial, found, seconds in trials(range(FIRST_SEED, FIRST_SEED + TRIALS), device):
        errors = [max(trial.errors(candidate.settings)) for candidate in found.candidates]
        rows.setdefault(f"{trial.phantom}, {trial.array}", []).append(
            (errors[0], min(errors) < 0.1, found.confident, seconds)
        )
    print(f"Errors are in wavelengths of {WAVELENGTH * 1e3:g} mm, and right is under 0.1 in both path and phase.")
    print(f"{'':<18}trials  first is right  among three  confident  but wrong  worst error  seconds")
    for label, results in rows.items():
        error, among, confident, seconds = (np.array(column) for column in zip(*results, strict=True))
        counts = f"{len(error):>6}{(error < 0.1).sum():>16}{among.sum():>13}{confident.sum():>11}"
        print(f"{label:<18}{counts}{(confident & (error >= 0.1)).sum():>11}{error.max():>13.3f}{median(seconds):>9.1f}")
