"""Settings by dotted key, as people type them."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin
from unicodedata import category

from pydantic.fields import FieldInfo

from pa_tui.config.settings import Settings
from pa_tui.errors import SettingsError
from pa_tui.methods.registry import METHODS
from pa_tui.section import Section


@cache
def fields(model: type[Section] = Settings, prefix: str = "") -> dict[str, FieldInfo]:
    """Every setting outside the profiles, in the order of its declaration."""
    found: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            found |= fields(type(field.default), f"{prefix}{name}.")
        elif name != "profiles":
            found[prefix + name] = field
    return found


def flatten(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tables.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def known_key(typed: str, *extra: str) -> str:
    """The key in its proper spelling, or an error that names the nearest one."""
    key, keys = typed.strip().lower().replace("-", "_"), [*fields(), *extra]
    if key in keys:
        return key
    if inside := [known for known in keys if known.startswith(f"{key}.")]:
        raise SettingsError(f"{typed} is a table of settings. Set one of its keys, such as {inside[0]}.")
    if whole := next((known for known in keys if key.endswith(f".{known}")), None):
        table, _, name = whole.rpartition(".")
        place = f"under [{table}]" if table else "at the top, before any [table]"
        raise SettingsError(f"{whole} is written inside [{key.removesuffix(f'.{whole}')}]. Put {name} {place}.")
    # A right name under the wrong table is the commonest slip, so names count for more than tables.
    name = key.rpartition(".")[2]
    names = get_close_matches(name, {known.rpartition(".")[2] for known in keys}, 1, 0.85)
    pool = [known for known in keys if known.rpartition(".")[2] in names] or [k for k in keys if k.startswith(key)]
    raise SettingsError(f"unknown setting {typed}. Did you mean {get_close_matches(key, pool or keys, 1, 0)[0]}?")


def tidy_value(key: str, value: Any, folder: Path) -> Any:
    """Normalise a typed value: make paths absolute, choices lower case, and names that look like numbers text."""
    annotation = fields()[key].annotation
    kinds = (annotation, *get_args(annotation))
    if get_origin(annotation) is tuple and Path in kinds and isinstance(value, list | tuple):
        return [tidy_value(key, path, folder) for path in value]
    if isinstance(value, str) and ("\ufffd" in value or "\0" in value):
        raise SettingsError(f"{key} holds characters that are not UTF-8 text. Save the file as UTF-8.")
    if isinstance(value, str | int | Path) and (Path in kinds or str in kinds):
        value = str(value)
    if not isinstance(value, str):
        return value
    if key == "device" or any(get_origin(kind) is Literal for kind in kinds):
        return value.strip().lower()
    if Path in kinds or any(key in method.files for method in METHODS.values()):
        if any(category(character) == "Cc" for character in value):
            raise SettingsError(f"{key} holds a control character. Write paths with / or in single quotes.")
        try:
            path = folder / Path(value).expanduser()
            return str(path) if Path in kinds or path.is_file() else value
        except (OSError, RuntimeError) as error:
            raise SettingsError(f"{key} = {value} is not a usable path: {error}") from None
    return value
