"""The commented `config.toml`, written from the settings' own descriptions."""

import json
import textwrap
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from pa_tui.config.keys import fields
from pa_tui.terminal.text import printable

INTRODUCTION = """\
# Settings of pa-tui. Remove the "# " before a setting to change it; the value shown is its default, or an example
# where it has none. Units are in the names, and relative paths start at this file's folder.
# A setting here overrides what a scan says about itself, so leave alone what your scans supply.
"""
PROFILES = """\
# Profiles let one folder serve several instruments. A scan takes the first profile whose `match` fits its name (or,
# with a "/" in the pattern, the end of its path). Its settings beat those above, and --set beats both.
# [profiles.rotating]
# match = ["ring_*.txt", "ring_*.mat"]
# array.shape = "ring"
# array.radius_mm = 15.0
# signal.sampling_rate_mhz = 25.0
"""


def render_config(
    chosen: Mapping[str, Any] | None = None, remarks: Mapping[str, tuple[Any, str]] | None = None, preface: str = ""
) -> str:
    """The file's text. Settings not in `chosen` are commented out, with any value and note from `remarks`."""
    chosen, remarks = {"method": fields()["method"].default, **(chosen or {})}, remarks or {}
    blocks = [INTRODUCTION + _comment(preface)]
    tables = list(dict.fromkeys(map(_table, fields())))
    for table, keys in groupby(sorted(fields(), key=lambda key: tables.index(_table(key))), _table):
        entries = []
        for key in keys:
            field = fields()[key]
            value, note = remarks.get(key, (None, ""))
            shown = (chosen.get(key), value, field.default, *(field.examples or ()), "...")
            line = f"{key.rpartition('.')[2]} = {_toml(next(option for option in shown if option is not None))}"
            line = line if key in chosen else f"# {line}" + (f"  # {printable(note)}" if note else "")
            entries.append(f"{_comment(field.description or '')}{line}\n")
        blocks.append((f"[{table}]\n" if table else "") + "\n".join(entries))
    return "\n".join([*blocks, PROFILES])


def _table(key: str) -> str:
    return key.rpartition(".")[0]


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(printable(text), 116, break_on_hyphens=False))


def _toml(value: Any) -> str:
    """JSON's numbers, strings, booleans and arrays are valid TOML."""
    return json.dumps(value, default=str, ensure_ascii=False)
