"""Settings: their types, defaults and loading."""

from pa_tui.config.load import find_config, load_settings, override, parse_assignments, profile_for, settings_for_scan
from pa_tui.config.settings import Settings

__all__ = [
    "Settings",
    "find_config",
    "load_settings",
    "override",
    "parse_assignments",
    "profile_for",
    "settings_for_scan",
]
