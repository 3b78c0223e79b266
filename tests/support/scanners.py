"""Simulated scanners whose errors are known, and measured ones, for the tests and the benchmark of calibration."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

import pa_tui
from pa_tui.geometry import arrays
from pa_tui.geometry.body import Body
from pa_tui.simulate import Phantom, phantoms, pressure
from tests.support.scenes import traces_through

RATE, SPEED = 40e6, 1500.0
WAVELENGTH = SPEED / 5e6  # at the top of the band of the simulator's absorbers
KINDS = (
    [(array, "vessels") for array in ("ring", "sphere", "bowl")] * 2
    + [("ring", "discs")] * 2
    + [("half ring", "vessels"), ("bowl", "discs")]
)
MEASURED = "mouse", "cylinder", "tubes"
SPANS = {"half ring": 180, "third of a ring": 120}


@dataclass(frozen=True)
class Trial:
    """A scanner whose stated radius is up to 2 mm off, with a delay of up to 2 us and any phase.

    A linear probe has a speed up to 4 % off instead, and in half the trials a delay of up to 1 us.
    """

    array: str
    phantom: str
    traces: np.ndarray
    stated: dict[str, Any]
    radius_mm: float  # for a linear probe, the depth of the field's centre
    delay_us: float
    phase_deg: float

    @classmethod
    def draw(cls, seed: int, kind: tuple[str, str] | None = None) -> "Trial":
        rng, (array, shapes) = np.random.default_rng(seed), kind or KINDS[seed % len(KINDS)]
        flat = array not in ("sphere", "bowl")
        size, count = int(rng.choice([128, 200] if flat else [64, 96])), int(rng.choice([64, 128, 256]) * (2 - flat))
        phantom, half = _phantom(shapes, size, flat, rng), size / 20
        radius, delay, phase = rng.uniform(30, 60), rng.uniform(-2, 2), rng.uniform(-180, 180)
        stated = {
            "signal.sampling_rate_mhz": RATE / 1e6,
            "signal.speed_of_sound": SPEED,
            "grid.fov_mm": [-half, half] * 2 + ([0, 0] if flat else [-half, half]),
        }
        if array == "linear":
            radius, delay, pitch = half + radius / 6, delay / 2 * (seed % 2), 32 / (count := max(count, 128))
            phantom = replace(phantom, centres=phantom.centres[:, [0, 2, 1]] + [0, 0, radius * 1e-3])
            positions, stated["grid.fov_mm"][2:] = (
                arrays.linear(count, pitch * 1e-3),
                [0, 0, radius - half, radius + half],
            )
            stated |= {"array.shape": array, "array.pitch_mm": pitch, "signal.speed_of_sound": rng.uniform(1440, 1560)}
        elif span := SPANS.get(array):
            positions = arrays.arc(count, radius * 1e-3, 0, np.radians(span) / (count - 1))
            stated |= {"array.shape": "arc", "array.span_deg": span, "array.radius_mm": radius + rng.uniform(-2, 2)}
        else:
            positions = getattr(arrays, array)(count, radius * 1e-3)
            stated |= {"array.shape": array, "array.radius_mm": radius + rng.uniform(-2, 2)}
        spectra = np.fft.rfft(pressure(phantom, positions, RATE, 2304, SPEED, delay * 1e-6))
        if rng.random() < 0.5:  # a resonant receiver
            spectra *= np.exp(-(((np.fft.rfftfreq(2304, 1 / RATE) - 3.5e6) / 1.2e6) ** 2) / 2)
        traces = np.fft.irfft(spectra * np.exp(1j * np.radians(phase)))
        traces += rng.normal(0, rng.choice([0, 0.01, 0.05]) * np.abs(traces).max(), traces.shape)
        return cls(array, shapes, traces.astype(np.float32), stated, radius, delay, phase)

    def errors(self, found: dict[str, Any]) -> tuple[float, float]:
        """Of the path from the centre and of the phase, both in wavelengths."""
        values = self.stated | found
        radius = values.get("array.radius_mm", self.radius_mm)
        time = radius * 1e-3 / values["signal.speed_of_sound"] - values.get("signal.delay_us", 0) / 1e6
        path = SPEED * (time + self.delay_us / 1e6) - self.radius_mm * 1e-3
        phase = values.get("signal.phase_deg", 0) - 90 * (values.get("signal.filter") == "none")
        phase += 180 * (values.get("signal.polarity", 1) < 0) - self.phase_deg
        return abs(path) / WAVELENGTH, abs((phase + 180) % 360 - 180) / 360


def _phantom(shapes: str, size: int, flat: bool, rng: np.random.Generator) -> Phantom:
    if shapes == "points":  # as wires that cross the plane
        count = rng.integers(3, 20)
        return Phantom(rng.uniform(-0.4e-4, 0.4e-4, (count, 3)) * [size, size, 0], rng.uniform(0.3, 1, count))
    return phantoms.discs(size, 1e-4, rng) if shapes == "discs" else phantoms.vessels(size, 1e-4, rng, flat)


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


def measured(data: Path, name: str, settings: dict[str, Any]) -> pa_tui.Scan:
    """One of `MEASURED`, with its stated geometry and filter, and those settings on top."""
    if name == "mouse":
        return pa_tui.load(data / "mouse_patato/test_data.hdf5", settings)
    bare = {"signal.sampling_rate_mhz": 40, "signal.band_mhz": [0.05, 7], "grid.fov_mm": [-16, 16, -16, 16, 0, 0]}
    if name == "cylinder":
        live, stated = np.r_[213:340, 0:129], {"signal.speed_of_sound": 1489, "signal.filter": "hilbert"}
        traces = np.fromfile(data / "cylinder_raw/mydata.d", "<f4", offset=12292).reshape(340, 3073)[live]
        return pa_tui.load(traces, bare | stated | settings, positions=arrays.ring(340, 0.0405)[live])
    angles, stated = (np.arange(256) - 127.5) * 0.34 / 40, {"signal.speed_of_sound": 1480, "signal.filter": "ubp"}
    positions = 0.04 * np.c_[np.sin(angles), -np.cos(angles), 0 * angles]
    return pa_tui.load(np.load(data / "tubes_arc/timeseries.npy")[0, 0], bare | stated | settings, positions=positions)


def sharpness(scan: pa_tui.Scan) -> float:
    """The fourth-power norm of the direct image's detail under 0.5 mm."""
    image = pa_tui.reconstruct(scan)
    plane = image.ubp[0].astype(float)
    return float(np.mean((plane - ndimage.gaussian_filter(plane, 0.25e-3 / image.grid.spacing)) ** 4) ** 0.25)
