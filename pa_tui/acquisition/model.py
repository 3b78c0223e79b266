"""A scan as its file describes it (`Recording`), and with the settings applied (`Acquisition`)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import numpy as np

from pa_tui.acquisition.containers.stored import Stored
from pa_tui.flags import Flag
from pa_tui.geometry.layout import Layout

MSOT_BAND = (5e4, 7e6)  # Hz: the default for iThera's scanners


class Origin(StrEnum):
    FILE = "file"
    SETTING = "setting"
    ASSUMED = "assumed"


@dataclass(frozen=True, eq=False)
class Recording:
    """A file's own account of a scan, in SI units. None: the file does not say."""

    format: str
    data: Stored
    axes: tuple[str, ...] | None = None  # of `data`, out of frame, wavelength, detector and time
    positions: np.ndarray | None = None  # (detectors, 3)
    sampling_rate: float | None = None
    speed_of_sound: float | np.ndarray | None = None  # one number or a map
    delay: float | None = None
    fov: np.ndarray | None = None  # [x0, x1, y0, y1, z0, z1]
    wavelengths_nm: np.ndarray | None = None
    energy: np.ndarray | None = None  # to divide by: one per pulse, wavelength varying fastest
    z: np.ndarray | None = None  # of each frame
    axes_origin: Origin | None = None  # given where the reader has already applied `input.axes`
    columns: int | None = None  # detectors in each file of a folder of positions
    filter: str = "ubp"
    band: tuple[float, float] | None = None
    flags: list[Flag] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Acquisition:
    """Every setting is already applied, and every value is in SI units."""

    source: Path
    format: str
    layout: Layout  # of one frame
    frames: int
    samples: int
    wavelengths_nm: tuple[float | None, ...]
    read_frame: Callable[[int], np.ndarray]  # float32 (wavelengths, detectors, samples), energy-corrected
    filter: str  # "ubp", "hilbert" or "none"
    band: tuple[float, float] | None  # Hz
    stack_z: np.ndarray | None = None  # z of each frame, ascending, where the frames are the planes of one volume
    origins: Mapping[str, Origin] = field(default_factory=dict)  # "speed_of_sound", "sampling_rate", "geometry", ...
    flags: tuple[Flag, ...] = ()  # short warnings for the operator
    channels: np.ndarray | None = None  # the file's channel number of each detector
    axes: tuple[tuple[str, int], ...] = ()  # name and length of the file's axes
    geometry: str = ""  # the array in a few words
    digest: Callable[[], str] = str  # see `fingerprint`
