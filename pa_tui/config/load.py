"""From a configuration file and overrides to `Settings`."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_config_path
from pydantic import ValidationError

from pa_tui.config.settings import Settings
from pa_tui.errors import SettingsError


def find_config(explicit: Path | None = None) -> Path | None:
    candidates = (Path("config.toml"), user_config_path("pa-tui") / "config.toml")
    return explicit or next((path for path in candidates if path.is_file()), None)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as overrides: a TOML value, or a bare word."""
    overrides = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key.strip()] = text
    return overrides


def load_settings(config: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """Settings from that file (None: built-in defaults), with overrides by dotted key."""
    return _validate(tomllib.loads(config.read_text("utf-8-sig")) if config else {}, overrides or {})


def override(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    return _validate(settings.model_dump(exclude_unset=True), overrides)


def settings_for_scan(settings: Settings, source: Path) -> Settings:
    """The settings with that scan's profile applied."""
    return settings


def _validate(tables: dict[str, Any], overrides: Mapping[str, Any]) -> Settings:
    for key, value in overrides.items():
        *parents, name = key.split(".")
        table = tables
        for parent in parents:
            table = table.setdefault(parent, {})
        table[name] = value
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        raise SettingsError(str(error)) from None
