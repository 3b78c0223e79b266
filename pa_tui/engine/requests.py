"""What a viewer can ask of the engine. Each is stored as its name in `ACTIONS` and its fields as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Overrides = Mapping[str, Any]  # settings by dotted key, such as {"method": "peel", "zs_a2a.subset": 640}


@dataclass(frozen=True)
class Stop:
    pid: int | None  # so that a request that outlives one engine does not stop the next


@dataclass(frozen=True)
class Pause:
    paused: bool


@dataclass(frozen=True)
class Reprocess:
    scan_ids: list[int]
    variants: list[Overrides]


@dataclass(frozen=True)
class ProcessOld:
    pass


@dataclass(frozen=True)
class SetDefaults:
    overrides: Overrides


@dataclass(frozen=True)
class RunRequest:
    scan_id: int
    run_id: int | None  # None: all of the scan's runs that it applies to


class Cancel(RunRequest):
    pass


class Retry(RunRequest):
    pass


class MoveToFront(RunRequest):
    pass


@dataclass(frozen=True)
class Annotate:
    scan_id: int
    fields: dict[str, Any]  # of `results.notes.Annotations`
    run: str | None = None  # the file name of a run whose data are meant, if they may not be the current ones
    fingerprint: str | None = None  # or those data's own


@dataclass(frozen=True)
class PlaceRegions:
    scan_ids: list[int]
    placed: list[dict[str, Any]]  # the fields of each `analysis.regions.Region`
    removed: list[str]  # names


@dataclass(frozen=True)
class CarryRegions:
    scan_id: int  # scans that are written after this one get them
    regions: list[dict[str, Any]]


Request = Stop | Pause | Reprocess | ProcessOld | SetDefaults | RunRequest | Annotate | PlaceRegions | CarryRegions
ACTIONS: dict[type, str] = {
    Stop: "stop",
    Pause: "pause",
    Reprocess: "reprocess",
    ProcessOld: "process_old",
    SetDefaults: "set_defaults",
    Cancel: "cancel",
    Retry: "retry",
    MoveToFront: "move_to_front",
    Annotate: "edit_notes",
    PlaceRegions: "place_regions",
    CarryRegions: "carry_regions",
}
