"""The store's rows as typed values. Each field is the column of that name."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from sqlite3 import Row
from typing import Any, TypeVar

from pa_tui.engine.model import Priority, State
from pa_tui.flags import Flag
from pa_tui.metrics import Metrics

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ScanRow:
    id: int
    name: str  # relative to the hot folder
    stamp: str | None  # of the file when it last held still
    folder: str | None  # the name of its results folder, once that is known
    arrived: float
    arriving: str | None  # while it is being written: a remark on that
    missing: bool
    notes: dict[str, Any]  # as in its notes file, with the unsaved edits applied
    unsaved_notes: list[dict[str, Any]] | None  # edits that have not reached that file yet
    state: State


@dataclass(frozen=True, slots=True)
class RunRow:
    id: int
    scan_id: int
    state: State
    automatic: bool  # caused by the file's arrival, and dropped if its data already have a result
    hidden: bool  # an automatic run of a scan that is probably unchanged
    priority: Priority
    turn: int  # rises whenever a run ends, so that the latest to end is known without a clock
    created: float
    stamp: str | None  # of the scan when the run started
    waiting_since: float | None
    crashes: int
    previewed: bool
    overrides: dict[str, Any]
    method: str
    subset: int | float | None
    stage: str
    fraction: float
    seconds_left: float | None
    interrupted: bool
    preview_version: int
    loss_version: int
    error: str
    result: Path | None
    fingerprint: str | None
    digest: str | None
    metrics: Metrics
    seconds: dict[str, float]
    flags: tuple[Flag, ...]
    superseded: bool
    outdated: bool
    starred: bool
    check_priority: int | None  # set while its self-check is due

    @property
    def number(self) -> int:
        from pa_tui.results.folders import run_number  # `status` need not wait for h5py

        return run_number(self.result.name) if self.result else 0

    @property
    def is_current(self) -> bool:
        return self.state == State.DONE and not self.superseded


@dataclass(frozen=True, slots=True)
class DiagnosticRow:
    id: int
    scan_id: int
    name: str
    arguments: dict[str, Any]
    overrides: dict[str, Any]


def _flags(text: str) -> tuple[Flag, ...]:
    """Each is [code, text]; version 1 of the store kept the text alone."""
    return tuple(Flag("", flag) if isinstance(flag, str) else Flag(*flag) for flag in json.loads(text))


JSON_COLUMNS = ("notes", "unsaved_notes", "overrides", "metrics", "seconds", "arguments")
DECODERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(JSON_COLUMNS, json.loads),
    **dict.fromkeys(("name", "folder"), os.fsdecode),
    "result": lambda value: Path(os.fsdecode(value)),
    "flags": _flags,
    "state": State,
    "priority": lambda value: Priority(max(value, Priority.FRONT)),
}


def decode(kind: Callable[..., T], row: Row) -> T:
    return kind(*(None if (value := row[name]) is None else convert(value) for name, convert in _columns(kind)))


def encode(column: str, value: Any) -> Any:
    if value is None:
        return None
    if column in JSON_COLUMNS:
        return json.dumps(value)
    if column in ("folder", "result"):
        return os.fsencode(value)
    if column == "flags":
        return json.dumps([[flag.code, flag] for flag in value])
    # SQLite refuses the lone surrogates that stand for a file name's undecodable bytes.
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


@cache
def _columns(kind: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    return [
        (field.name, DECODERS.get(field.name, bool if field.type is bool else lambda value: value))
        for field in fields(kind)
    ]
