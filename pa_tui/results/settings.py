"""Which settings a run takes, and whether two runs took the same."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pa_tui.config import Settings, override, settings_for_scan
from pa_tui.config.scan import InputSettings
from pa_tui.results.folders import scan_folder
from pa_tui.results.notes import read_notes

if TYPE_CHECKING:
    from pa_tui.acquisition import Acquisition

INPUT_KEYS = set(InputSettings.model_fields) - {"extensions", "ignore"}  # those two only choose the files
SCAN_KEYS = {"input": INPUT_KEYS, "array": True, "signal": True, "grid": True}
METHOD_KEYS: dict[str, dict[str, Any]] = {
    "ubp": {},
    "zs-a2a": {"seed": True, "zs_a2a": True},
    "pat-adn": {"pat_adn": {"checkpoint"}},
    "peel": {"seed": True, "zs_a2a": True, "peel": True},
}


def resolve_settings(
    settings: Settings, source: Path, out: Path, overrides: Mapping[str, Any] | None = None
) -> Settings:
    """Each beats the one before: the settings, the scan's profile, its accepted speed of sound, the run's overrides."""
    speed = read_notes(scan_folder(out, source)).speed_of_sound
    accepted = {"signal.speed_of_sound": speed} if speed else {}
    return override(settings_for_scan(settings, source), {**accepted, **(overrides or {})})


def settings_digest(settings: Settings) -> str:
    """A hash of the settings that shape the images. Defaults are left out, so a new setting outdates nothing."""
    return _digest(settings, SCAN_KEYS | METHOD_KEYS[settings.method], settings.method)


def placement_digest(settings: Settings) -> str:
    """A hash of the settings that decide where the object lies in the image."""
    signal = {"sampling_rate_mhz", "delay_us", "polarity"}
    order = INPUT_KEYS - {"keep_every", "drop_channels", "average_frames"}
    return _digest(settings, {"input": order, "array": True, "signal": signal, "grid": {"fov_mm"}}, "placement")


def _digest(settings: Settings, keys: dict[str, Any], purpose: str) -> str:
    chosen = {
        key: value
        for key, value in settings.model_dump(mode="json", include=keys, exclude_defaults=True).items()
        if value
    }
    return hashlib.sha256(json.dumps([purpose, chosen], sort_keys=True).encode()).hexdigest()[:16]


def describe_settings(settings: Settings, acquisition: "Acquisition") -> dict[str, Any]:
    """What a result stores: the settings of the run, with the values that the scan supplied filled in."""
    layout, grid = acquisition.layout, acquisition.layout.grid
    described = settings.model_dump(mode="json", exclude={"watch", "output", "engine", "profiles"})
    described["signal"] |= {
        "sampling_rate_mhz": layout.sampling_rate / 1e6,
        "speed_of_sound": layout.speed_of_sound,
        "delay_us": layout.delay * 1e6,
        "filter": acquisition.filter,
        "band_mhz": acquisition.band and [edge / 1e6 for edge in acquisition.band],
    }
    margins = [grid.spacing / 2 if len(axis) > 1 else 0 for axis in grid.axes]
    edges = [
        edge for axis, margin in zip(grid.axes, margins, strict=True) for edge in (axis[0] - margin, axis[-1] + margin)
    ]
    described["grid"] |= {
        "fov_mm": [round(edge * 1e3, 9) for edge in edges],
        "spacing_mm": round(grid.spacing * 1e3, 12),
    }
    return described
