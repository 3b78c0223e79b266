"""A phantom under an array, written as an IPASC file."""

import os
import uuid
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, Self

import h5py
import numpy as np
from pydantic import Field, model_validator

from pa_tui.geometry import arrays
from pa_tui.simulate import phantoms
from pa_tui.simulate.phantoms import Phantom
from pa_tui.simulate.physiology import Physiology
from pa_tui.simulate.waves import pressure

SAMPLING_RATE = 40e6
NOISE_BAND = 5e6  # Hz
MOST_VALUES = 1 << 30


class Scene(Physiology):
    phantom: Literal["vessels", "discs", "pair"] = "vessels"
    array: Literal["ring", "sphere", "bowl"] = "sphere"
    detectors: int = Field(128, ge=2, le=65_536)
    size: int = Field(64, ge=8, le=1024)  # voxels along each edge of the field of view
    spacing_mm: float = Field(0.1, ge=0.02, le=2)
    radius_mm: float | None = Field(None, gt=0, le=500)  # unset: 40 for a ring, else 60
    noise: float = Field(0.0, ge=0)  # standard deviation, as a share of the traces' own
    frames: int = Field(1, ge=1)
    speed_of_sound: float = Field(1500.0, ge=300, le=7000)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.half_width * np.sqrt(2 if self.array == "ring" else 3) >= self.radius:
            raise ValueError("the field of view reaches the detectors; give a larger radius or a smaller size")
        if self.challenge_s is not None and not self.wavelengths_nm:
            raise ValueError("an oxygen challenge needs wavelengths; give some, such as 750,850")
        if self.frames * max(1, len(self.wavelengths_nm)) * self.detectors * self.samples > MOST_VALUES:
            raise ValueError("the scan would pass 4 GiB; ask for fewer frames or detectors")
        return self

    @property
    def radius(self) -> float:
        return (self.radius_mm or (40 if self.array == "ring" else 60)) * 1e-3

    @property
    def half_width(self) -> float:
        return self.size * self.spacing_mm * 1e-3 / 2

    @property
    def fov(self) -> list[float]:
        depth = 0.0 if self.array == "ring" else self.half_width
        return [-self.half_width, self.half_width, -self.half_width, self.half_width, -depth, depth]

    @property
    def samples(self) -> int:
        farthest = self.radius + np.sqrt(3) * self.half_width + (1 + self.breathing_mm) * 1e-3
        return int(np.ceil(farthest / self.speed_of_sound * SAMPLING_RATE / 128)) * 128

    @property
    def positions(self) -> np.ndarray:
        return getattr(arrays, self.array)(self.detectors, self.radius)


def make_phantom(scene: Scene) -> Phantom:
    """The scene's object. It does not depend on the detectors' number, so a denser scan shows the same one."""
    rng, cell = np.random.default_rng(scene.seed), scene.spacing_mm * 1e-3
    if scene.phantom == "discs":
        return phantoms.discs(scene.size, cell, rng)
    return getattr(phantoms, scene.phantom)(scene.size, cell, rng, flat=scene.array == "ring")


def write_scan(path: Path, scene: Scene) -> None:
    """Write the scene as an IPASC file. Every image has noise of its own, and `/simulation` holds the truth."""
    positions, phantom, rng = scene.positions, make_phantom(scene), np.random.default_rng([scene.seed, 1])
    shifts, absorption = scene.shifts_mm(scene.frames), scene.absorption(scene.frames).astype(np.float32)

    @cache
    def sounds(shift_mm: float) -> np.ndarray:
        parts = scene.parts(phantom, shift_mm)
        return np.array(
            [pressure(part, positions, SAMPLING_RATE, scene.samples, scene.speed_of_sound) for part in parts]
        )

    traces = np.empty((scene.detectors, scene.samples, absorption.shape[2], scene.frames), np.float32)
    deviation = scene.noise * np.tensordot(absorption[0], sounds(0), (0, 0)).std()
    for frame in range(scene.frames):
        for wavelength, clean in enumerate(np.tensordot(absorption[frame], sounds(shifts[frame]), (0, 0))):
            traces[:, :, wavelength, frame] = clean + deviation * _noise(clean.shape, rng) if scene.noise else clean
    extras = {"simulation/shift_mm": shifts} if scene.breathing_mm else {}
    if scene.frames > 1:
        extras["meta_data/measurement_timestamps"] = scene.times_s(scene.frames)
    if scene.wavelengths_nm:
        extras["meta_data/acquisition_wavelengths"] = np.array(scene.wavelengths_nm) * 1e-9
        extras["simulation/so2"] = scene.so2(scene.frames)
    write_ipasc(path, traces, positions, scene.fov, SAMPLING_RATE, scene.speed_of_sound, extras)


def _noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    spectrum = np.fft.rfft(rng.standard_normal(shape, np.float32))
    noise = np.fft.irfft(spectrum * (np.fft.rfftfreq(shape[-1], 1 / SAMPLING_RATE) < NOISE_BAND), shape[-1])
    return noise / noise.std()


def write_ipasc(
    path: Path,
    traces: np.ndarray,
    positions: np.ndarray,
    fov: Sequence[float],
    sampling_rate: float = SAMPLING_RATE,
    speed_of_sound: float = 1500.0,
    extras: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Traces are (detectors, samples[, wavelengths[, frames]]), and `extras` further datasets by their paths.

    The file appears whole, by a rename.
    """
    series = traces.reshape(traces.shape + (1,) * (4 - traces.ndim))
    facing = np.reshape(fov, (3, 2)).mean(1) - positions
    facing /= np.linalg.norm(facing, axis=1, keepdims=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with h5py.File(partial, "w", libver="v108") as file:
            file["binary_time_series_data"] = series
            file["meta_data/uuid"] = str(uuid.uuid4())
            file["meta_data/encoding"] = "UTF-8"
            file["meta_data/compression"] = "none"
            file["meta_data/data_type"] = str(series.dtype)
            file["meta_data/dimensionality"] = "time"
            file["meta_data/sizes"] = series.shape
            file["meta_data/ad_sampling_rate"] = float(sampling_rate)
            file["meta_data/speed_of_sound"] = float(speed_of_sound)
            file["meta_data_device/general/unique_identifier"] = "pa-tui simulator"
            file["meta_data_device/general/field_of_view"] = np.asarray(fov, float)
            file["meta_data_device/general/num_detectors"] = len(positions)
            file.update(extras or {})
            _write_detectors(file.create_group("meta_data_device/detectors"), positions, facing)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_detectors(parent: h5py.Group, positions: np.ndarray, facing: np.ndarray) -> None:
    """Write a group for each detector. h5py's high-level calls would take longer than the simulation itself."""
    triple = h5py.h5s.create_simple((3,))
    for index, vectors in enumerate(np.stack([positions, facing], axis=1).astype(float)):
        group = h5py.h5g.create(parent.id, b"%010d" % index)
        for name, vector in zip((b"detector_position", b"detector_orientation"), vectors, strict=True):
            h5py.h5d.create(group, name, h5py.h5t.IEEE_F64LE, triple).write(h5py.h5s.ALL, h5py.h5s.ALL, vector)
