"""Changing settings in a user's configuration file, and nothing else in it."""

import json
import os
import shutil
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from pa_tui.config.load import REPLACES, load_settings, profile_for
from pa_tui.errors import SettingsError
from pa_tui.files import partial_file, publish

ONE_SCANS_OWN = ("signal.body_outline",)  # a body lies differently each time, so every run finds its outline


def write_for_scans_like(source: Path, config: Path, values: Mapping[str, Any]) -> str:
    """Put those values, by dotted key, into the profile that fits the scan, or else at the top level.

    None removes a key. The file is created if need be. Returns where they went, in words.
    """
    target, exists = config.resolve(), config.exists()
    profile = profile_for(load_settings(config), source) if exists else None
    changes = {key: None if key in ONE_SCANS_OWN else value for key, value in values.items()}
    rivals = {REPLACES[key]: None for key, value in changes.items() if key in REPLACES and value}
    try:
        # A file that is replaced takes its writer's name and ignores its own permissions.
        if exists and (target.stat().st_uid != os.geteuid() or not os.access(target, os.W_OK)):
            raise SettingsError("it is read-only, or another user's")
        data = target.read_bytes() if exists else b""
        document = tomlkit.parse(data.decode(json.detect_encoding(data), "surrogateescape"))
        table = _child(document, "profiles")[profile] if profile else document
        for key, value in (rivals | changes).items():
            _put(table, key, value, dotted=bool(profile))
        with partial_file(target.parent) as partial:
            partial.write_text(tomlkit.dumps(document), "utf-8", "surrogateescape", newline="")
            load_settings(partial)
            if exists:
                shutil.copymode(target, partial)
            publish(partial, target)
    except (OSError, TOMLKitError, SettingsError) as error:
        lines = "; ".join(f"{key} = {json.dumps(value)}" for key, value in changes.items() if value is not None)
        cause = getattr(error, "strerror", None) or error
        raise SettingsError(f"{config} is unchanged, because it cannot be written: {cause}. Set {lines}") from None
    return f"profile {profile} of {config}" if profile else str(config)


def _put(table: MutableMapping[str, Any], key: str, value: Any, dotted: bool) -> None:
    """`dotted` writes a new table's key as `signal.filter = ...`, as profiles are usually written."""
    if (whole := _spelling(table, key)) in table:  # a key at the top, or a dotted one in quotes
        holder, name = table, whole
    else:
        section, _, name = key.partition(".")
        if _spelling(table, section) not in table:
            if value is not None and dotted and isinstance(table, Table):
                table.append(tomlkit.key([section, name]), value)
            elif value is not None:
                table[section] = {name: value}
            return
        holder = _child(table, section)
        name = _spelling(holder, name)
    if value is not None:
        holder[name] = value
    elif name in holder:
        del holder[name]


def _child(table: MutableMapping[str, Any], name: str) -> Any:
    return table[_spelling(table, name)]


def _spelling(table: Mapping[str, Any], name: str) -> str:
    """The user's own: letter case and hyphens do not matter in a key."""
    return next((typed for typed in table if typed.strip().lower().replace("-", "_") == name), name)
