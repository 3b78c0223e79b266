"""A scan as its file describes it (`Recording`), and with the settings applied (`Acquisition`)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from pa_tui.acquisition.containers.stored import Stored
from pa_tui.flags import Flag
from pa_tui.geometry.layout import Layout

MSOT_BAND = (5e3, 7e6)  # Hz: PATATO's standard band for iThera's scanners


class Origin(StrEnum):
    FILE = "file"
    SETTING = "setting"
    ASSUMED = "assumed"


@dataclass(frozen=True, eq=False)
class Recording:
    """What a file says about its scan, in SI units. A field is None if the file does not say."""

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
    times: np.ndarray | None = None  # s from any origin: one per frame or per pulse
    overall_gain: np.ndarray | None = None  # the three gains are factors that the samples already include
    element_gain: np.ndarray | None = None
    time_gain: np.ndarray | None = None
    impulse_response: np.ndarray | None = None  # time zero is its middle sample
    axes_origin: Origin | None = None  # given where the reader has already applied `input.axes`
    columns: int | None = None  # detectors in each file of a folder of positions
    concave: bool = False  # the instrument is known to face its centre of curvature
    mask_cell: np.ndarray | None = None  # k-Wave's grid step along x, y and z, where it stored no sensor mask
    filter: str | None = None
    band: tuple[float, float] | None = None
    flags: list[Flag] = field(default_factory=list)
    # Stored results rely on the fingerprint, so it takes these values in place of the fields of the same name.
    fingerprinted: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Acquisition:
    """A scan that is ready to reconstruct: every setting is applied, and every value is in SI units."""

    source: Path
    format: str
    layout: Layout  # of one frame
    frames: int
    samples: int
    wavelengths_nm: tuple[float | None, ...]
    read_frame: Callable[[int], np.ndarray]  # float32 (wavelengths, detectors, samples), divided by energy and gain
    filter: str  # "ubp", "hilbert" or "none"
    band: tuple[float, float] | None  # Hz
    stack_z: np.ndarray | None = None  # z of each frame, ascending, where the frames are the planes of one volume
    origins: Mapping[str, Origin] = field(default_factory=dict)  # "speed_of_sound", "sampling_rate", "geometry", ...
    flags: tuple[Flag, ...] = ()  # short warnings for the operator
    channels: np.ndarray | None = None  # the file's channel number of each detector
    axes: tuple[tuple[str, int], ...] = ()  # name and length of the file's axes
    geometry: str = ""  # the array in a few words
    phase: float = 0.0  # radians by which the receiver turns every frequency
    frame_times_s: np.ndarray | None = None  # of each frame, from the first pulse of the scan
    first_timestamp_s: float | None = None  # of that pulse, on the scanner's clock, whatever its origin
    time_factors: np.ndarray | None = None  # undo a time gain; applied by the filter, once the baseline is removed
    impulse_response: np.ndarray | None = None  # deconvolved by the filter; time zero is its middle sample
    digest: Callable[[], str] = str  # see `fingerprint`

    @property
    def filter_named(self) -> bool:
        """Whether a setting or the file's format names the filter."""
        return self.origins.get("filter") != Origin.ASSUMED


def in_seconds(timestamps: np.ndarray | None) -> np.ndarray | None:
    """iThera counts ticks of 100 ns since the year 1 (about 6e17), which converters may or may not turn to seconds."""
    return timestamps * 1e-7 if timestamps is not None and (timestamps > 1e16).any() else timestamps
