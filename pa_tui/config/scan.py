"""Settings that say how a scan is understood."""

from typing import Literal

from pydantic import Field

from pa_tui.config.base import Section


class SignalSettings(Section):
    sampling_rate_mhz: float | None = Field(None, gt=0, description="Sampling rate.")
    speed_of_sound: float | None = Field(None, gt=0, description="Speed of sound in m/s.")
    delay_us: float | None = Field(None, description="Time of the first sample after the laser pulse.")
    filter: Literal["ubp", "hilbert", "none"] | None = Field(None, description="Trace filter.")
    band_mhz: tuple[float, float] | None = Field(None, description="Band-pass, [low, high].")


class GridSettings(Section):
    fov_mm: tuple[float, float, float, float, float, float] | None = Field(None, description="Outer edges.")
    spacing_mm: float | None = Field(None, gt=0, description="Voxel size.")
