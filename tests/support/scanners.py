"""Simulated scanners whose errors are known, for the tests and the benchmark of calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import pa_tui
from pa_tui.geometry import arrays
from pa_tui.geometry.body import Body
from pa_tui.simulate import phantoms, pressure
from tests.support.scenes import traces_through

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


class FastBody:
    """25 points, the first near the rim, in an oval body that is 4 % faster than the water."""

    def __init__(self, seed: int, radius_mm: float = 40, skin: int = 0) -> None:
        rng = np.random.default_rng(seed)
        radii = rng.uniform(7.5e-3, 8.5e-3), rng.uniform(6e-3, 7e-3)
        self.body = body = Body(1.04 * SPEED, tuple(rng.uniform(-5e-4, 5e-4, 2)), radii, rng.uniform(-1, 1))
        inside = np.sqrt(np.r_[0.85, rng.uniform(0, 0.85, 24)]) * np.exp(2j * np.pi * rng.random(25))
        places = np.r_[inside, np.exp(2j * np.pi * np.linspace(0, 1, skin, endpoint=False))]
        points = np.linalg.solve(body.to_circle, [places.real, places.imag]).T + body.centre
        points, ring = np.pad(points, ((0, 0), (0, 1))), arrays.ring(192, radius_mm * 1e-3)
        self.uniform, self.traces = (
            traces_through(each, points, ring, round(40 * radius_mm) + 64) for each in (None, body)
        )
        self.stated = {"array.shape": "ring", "array.radius_mm": radius_mm, "grid.fov_mm": [-9.6, 9.6] * 2 + [0, 0]}
        self.stated |= {"signal.sampling_rate_mhz": RATE / 1e6, "signal.speed_of_sound": SPEED, "signal.filter": "ubp"}
        self._rim, self._half = points[0] * 1e3, 0.3 if skin else 0.6  # mm; the window leaves the skin out

    def width(self, settings: dict[str, Any]) -> float:
        """Of the point at the rim, from its area at half height, over its width in a uniform medium."""
        (x, y, _), half = self._rim, self._half
        close = self.stated | {"grid.fov_mm": [x - half, x + half, y - half, y + half, 0, 0], "grid.spacing_mm": 0.01}
        scans = pa_tui.load(self.traces, close | settings), pa_tui.load(self.uniform, close)
        own, uniform = ((image > image.max() / 2).sum() for image in (pa_tui.reconstruct(scan).ubp for scan in scans))
        return float(np.sqrt(own / uniform))
