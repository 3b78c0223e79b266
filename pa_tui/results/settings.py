"""Which settings a run takes, and whether two runs took the same."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from math import degrees
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pa_tui.acquisition import Acquisition, Stamp
from pa_tui.config import Settings, override, settings_for_scan
from pa_tui.config.keys import flatten
from pa_tui.config.scan import InputSettings
from pa_tui.errors import SettingsError
from pa_tui.methods.registry import METHODS
from pa_tui.results.notes import Annotations

INPUT_KEYS = {f"input.{name}" for name in InputSettings.model_fields} - {"input.extensions", "input.ignore"}
SCAN_KEYS = (*INPUT_KEYS, "array", "signal", "grid")
PLACEMENT_KEYS = (
    *INPUT_KEYS - {"input.keep_every", "input.drop_channels", "input.average_frames"},
    *("array", "signal.sampling_rate_mhz", "signal.delay_us", "signal.polarity", "grid.fov_mm"),
)


def resolve_settings(
    settings: Settings, source: Path, annotations: Annotations, overrides: Mapping[str, Any]
) -> Settings:
    """Each beats the one before: the settings, the scan's profile, what was accepted for it, the run's overrides."""
    accepted = {"signal.speed_of_sound": annotations.speed_of_sound} if annotations.speed_of_sound else {}
    return override(settings_for_scan(settings, source), {**annotations.calibration, **accepted, **overrides})


def shaping_keys(method: str) -> tuple[str, ...]:
    """The settings and tables that change that method's images."""
    return SCAN_KEYS + (METHODS[method].depends_on if method in METHODS else ())


def named_files(settings: Settings) -> dict[str, Path]:
    """The files whose content changes the images, by the setting that names each."""
    files = {"array.positions": settings.array.positions} if settings.array.positions else {}
    for key, finder in METHODS[settings.method].files.items():
        with suppress(SettingsError):  # the run fails with that cause
            files[key] = resolve_name(finder)(settings)
    return files


def settings_digest(settings: Settings) -> str:
    """A hash of all that shapes the images. Defaults are left out, so a new setting outdates nothing."""
    return _digest(settings, shaping_keys(settings.method), settings.method, named_files(settings))


def placement_digest(settings: Settings) -> str:
    """A hash of all that decides where the object lies in the image."""
    return _digest(settings, PLACEMENT_KEYS, "placement", named_files(settings))


def is_outdated(digest: str, created: float, settings: Settings) -> bool:
    """Whether these settings would give other images than the run with that digest has."""
    if digest == settings_digest(settings):
        return False
    # Format version 1 hashed the names of files and not their content, so their dates must tell.
    by_name = _digest(settings, shaping_keys(settings.method), settings.method, {})
    return digest != by_name or any(is_newer(path, created) for path in named_files(settings).values())


def is_newer(path: Path, created: float) -> bool:
    return not path.exists() or Stamp.of(path).modified / 1e9 > created


def _digest(settings: Settings, keys: tuple[str, ...], purpose: str, files: Mapping[str, Path]) -> str:
    include: dict[str, Any] = {}
    for table, _, name in (key.partition(".") for key in keys):
        include[table] = {*include.get(table, ()), name} if name else True
    dumped = settings.model_dump(mode="json", include=include, exclude_defaults=True)
    for key, path in files.items():
        table, _, name = key.partition(".")
        with suppress(OSError, KeyError):  # a file that is missing, or has no part in this digest
            dumped[table][name] = _content(path, Stamp.of(path))
    chosen = {key: value for key, value in dumped.items() if value}
    return hashlib.sha256(json.dumps([purpose, chosen], sort_keys=True).encode()).hexdigest()[:16]


@lru_cache(maxsize=64)
def _content(path: Path, stamp: Stamp) -> str:
    if not path.is_file():
        return str(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def describe_settings(settings: Settings, acquisition: Acquisition) -> dict[str, Any]:
    """What a result stores: the settings of the run, with the values that the scan supplied filled in."""
    layout, grid = acquisition.layout, acquisition.layout.grid
    described = settings.model_dump(mode="json", exclude={"watch", "output", "engine", "unmixing", "profiles"})
    described["signal"] |= {
        "sampling_rate_mhz": layout.sampling_rate / 1e6,
        "speed_of_sound": layout.speed_of_sound,
        "delay_us": layout.delay * 1e6,
        "filter": acquisition.filter,
        "phase_deg": round(degrees(acquisition.phase), 9),
        "body_outline": layout.body and layout.body.outline,
        "f_number": layout.f_number or settings.signal.f_number,
        "band_mhz": acquisition.band and [edge / 1e6 for edge in acquisition.band],
    }
    described["grid"] |= {
        "fov_mm": [round(edge * 1e3, 9) for edge in grid.edges],
        "spacing_mm": round(grid.spacing * 1e3, 12),
    }
    return described


def image_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a result's settings that affect its method's image, by dotted key."""
    used = shaping_keys(settings["method"])
    return {key: value for key, value in flatten(settings) if key in used or key.partition(".")[0] in used}
