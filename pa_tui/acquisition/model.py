"""A scan, understood: its own facts with the settings applied."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import numpy as np

from pa_tui.recon.layout import Layout


class Origin(StrEnum):
    FILE = "file"
    SETTING = "setting"
    ASSUMED = "assumed"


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
    flags: tuple[str, ...] = ()  # short warnings for the operator
    channels: np.ndarray | None = None  # the file's channel number of each detector
    axes: tuple[tuple[str, int], ...] = ()  # name and length of the file's axes
    geometry: str = ""  # the array in a few words
    digest: Callable[[], str] = str  # see `fingerprint`
