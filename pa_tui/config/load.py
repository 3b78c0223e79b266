"""From a configuration file and overrides to `Settings`.

In rising order of priority: defaults, the file, the scan's profile, overrides. An override removes its key from
every profile, so that the order needs no bookkeeping and survives a trip through JSON.
"""

import json
import os
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from platformdirs import user_config_path
from pydantic import ValidationError

from pa_tui.config.keys import fields, flatten, known_key, tidy_value
from pa_tui.config.settings import Settings
from pa_tui.config.trust import distrust
from pa_tui.errors import SettingsError
from pa_tui.methods.registry import DEFAULT_METHOD, method_given

MAX_CONFIG_BYTES = 2**24
NOT_PER_SCAN = ("watch", "output", "engine", "device", "unmixing")
REPLACES = {"array.shape": "array.positions", "array.positions": "array.shape"}


def user_config() -> Path:
    return user_config_path("pa-tui") / "config.toml"


def find_config(explicit: Path | None = None) -> Path | None:
    candidates = (Path("config.toml"), user_config())
    return explicit or next((path for path in candidates if path.is_file()), None)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as overrides: a TOML value, or a bare word. No value means the default."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise SettingsError(f"--set {assignment}: write KEY=VALUE, such as signal.speed_of_sound=1500.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            overrides[key] = text or None
    return overrides


def load_settings(
    config: Path | None = None, overrides: Mapping[str, Any] | None = None, guarded: Collection[str] = ()
) -> Settings:
    """Settings from that file (None: built-in defaults), with overrides by dotted key.

    For a file that was found and not named, `guarded` lists the keys that it may set only if it can be trusted.
    """
    try:
        written, doubt = _read(config) if config else ({}, None)
        tables = _merged({}, written, config.absolute().parent, beats_profiles=False) if config else {}
        chosen = {key for key, value in flatten(tables) if value and key in guarded}
        if doubt and (refused := sorted(chosen - _outside_profiles(overrides or {}).keys())):
            raise SettingsError(
                f"it sets {refused[0]}, but {doubt}. Read it, and if it is right, name it with --config, "
                "or make it yours and run chmod go-w on it."
            )
        settings = _validate(tables)
    except SettingsError as error:
        raise SettingsError(f"{config}: {error}") from None
    return override(settings, overrides) if overrides else settings


def override(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Change settings by dotted key, for every profile too. None restores a default."""
    tables = _merged(settings.model_dump(exclude_unset=True), overrides, Path.cwd(), beats_profiles=True)
    given = [key for key, value in _outside_profiles(overrides).items() if value is not None]
    for table in (tables, *(profile for profile in tables.get("profiles", {}).values() if "method" in profile)):
        if (method := method_given(before := table.get("method", DEFAULT_METHOD), given)) != before:
            table["method"] = method
    return _validate(tables)


def run_overrides(settings: Settings, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The overrides that can differ between runs, in the one form in which they are stored.

    Keys are dotted and properly spelt, values are JSON, and paths are absolute.
    """
    values = dict(flatten(override(settings, overrides).model_dump(mode="json"))) if overrides else {}
    given = _outside_profiles(overrides)
    return {key: None if value is None else values[key] for key, value in given.items() if is_per_scan(key)}


def is_per_scan(key: str) -> bool:
    return key.partition(".")[0] not in NOT_PER_SCAN


def profile_for(settings: Settings, source: Path) -> str | None:
    """The first profile with a pattern that fits the scan's name, or the end of its path, in any letter case.

    A `*` stands for part of one name, and never crosses a `/`.
    """
    path = PurePosixPath(source.absolute().as_posix().lower())
    for name, profile in settings.profiles.items():
        if any(path.match(pattern.lower().strip("/") or "/") for pattern in profile["match"]):
            return name
    return None


def settings_for_scan(settings: Settings, source: Path) -> Settings:
    """The settings with that scan's profile applied, and no profiles left."""
    if not settings.profiles:
        return settings
    name = profile_for(settings, source)
    tables = settings.model_dump(exclude_unset=True, exclude={"profiles"})
    return _validate(tables if name is None else _with_profile(tables, settings.profiles[name]))


def _outside_profiles(overrides: Mapping[str, Any]) -> dict[str, Any]:
    return {known_key(key): value for key, value in flatten(overrides) if not key.lower().startswith("profiles")}


def _read(config: Path) -> tuple[dict[str, Any], str | None]:
    """Its tables, and why it cannot be trusted, if so."""
    try:
        with config.open("rb") as file:
            data, doubt = file.read(MAX_CONFIG_BYTES + 1), distrust(config, os.fstat(file.fileno()))
        if len(data) > MAX_CONFIG_BYTES:
            raise SettingsError("it is too large to be a configuration. Check --config.")
        return tomllib.loads("\n".join(data.decode(json.detect_encoding(data), "replace").splitlines())), doubt
    except OSError as error:
        raise SettingsError(f"{error.strerror}. Check the path, or write one with `pa-tui init`.") from None
    except (ValueError, RecursionError) as error:
        twice = "twice" in str(error) or "overwrite" in str(error)
        usual = "Text goes in straight quotes, paths take /, decimals take a point, and spaces are plain ones"
        raise SettingsError(f"not valid TOML: {error}. {'Give each table and key once' if twice else usual}.") from None


def _merged(tables: dict[str, Any], changes: Mapping[str, Any], folder: Path, beats_profiles: bool) -> dict[str, Any]:
    """Changes that beat the profiles also replace the other way of giving the geometry."""
    for typed, value in flatten(changes):
        head, _, rest = typed.partition(".")
        if head.lower() == "profiles":
            name, _, inner = rest.partition(".")
            _change_profile(tables.setdefault("profiles", {}).setdefault(name, {}), name, inner, value, folder)
            continue
        key = known_key(typed, "profiles.NAME.match")
        _put(tables, key, tidy_value(key, value, folder))
        if beats_profiles:
            rivals = [REPLACES[key]] if key in REPLACES and value and REPLACES[key] not in changes else []
            for rival in rivals:
                _put(tables, rival, None)
            for profile in tables.get("profiles", {}).values():
                for beaten in (key, *rivals):
                    _put(profile, beaten, None)
    return tables


def _change_profile(profile: dict[str, Any], name: str, typed: str, value: Any, folder: Path) -> None:
    try:
        if not typed:
            raise SettingsError("give each profile a table of its own, [profiles.NAME]")
        key = known_key(typed, "match")
        if not is_per_scan(key):
            raise SettingsError(f"{key} cannot differ between scans. Move it out of the profile.")
        if key == "match":
            profile[key] = [str(pattern) for pattern in (value if isinstance(value, list) else [value]) if pattern]
        else:
            _put(profile, key, tidy_value(key, value, folder))
    except SettingsError as error:
        raise SettingsError(f"profile {name}: {error}") from None


def _with_profile(tables: dict[str, Any], profile: Mapping[str, Any]) -> dict[str, Any]:
    changes = {key: value for key, value in flatten(profile) if key != "match"}
    for key in REPLACES.keys() & changes.keys():
        _put(tables, REPLACES[key], None)
    for key, value in changes.items():
        _put(tables, key, value)
    return tables


def _put(table: dict[str, Any], key: str, value: Any) -> None:
    *parents, name = key.split(".")
    for parent in parents:
        table = table.get(parent, {}) if value is None else table.setdefault(parent, {})
    if value is None:
        table.pop(name, None)
    else:
        table[name] = value


def _validate(tables: dict[str, Any]) -> Settings:
    """Every profile is tried too, so that a mistake in one shows now and not when its first scan arrives."""
    try:
        settings = Settings.model_validate(tables)
    except ValidationError as error:
        raise SettingsError(_explain(error)) from None
    for name, profile in settings.profiles.items():
        try:
            if not profile.get("match"):
                raise SettingsError('it fits no scan. Give it a file pattern, such as match = "*.mat".')
            _validate(_with_profile(settings.model_dump(exclude_unset=True, exclude={"profiles"}), profile))
        except SettingsError as error:
            raise SettingsError(f"profile {name}: {error}") from None
    return settings


def _explain(error: ValidationError) -> str:
    problems: dict[str, str] = {}
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        key = next((key for key in fields() if f"{place}.".startswith(f"{key}.")), None)
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if key is None:
            problems.setdefault(place, f"[{place}]: {cause}." if place else f"{cause}.")
            continue
        cause = "too few values" if problem["type"] == "missing" else cause.replace("Tuple", "the list")
        examples = fields()[key].examples
        example = f" For example, {key} = {json.dumps(examples[0])}." if examples else ""
        given = json.dumps(problem["input"], default=str, ensure_ascii=False)[:80]
        problems.setdefault(key, f"{key} = {given}: {cause.replace('valid tuple', 'list')}.{example}")
    return " ".join(problems.values())
