"""What the engine tells its viewers. Names, notes and messages are outside text: show them through `printable`."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import Any

from pa_tui.analysis.regions import Region
from pa_tui.flags import Flag
from pa_tui.metrics import Metrics


class State(StrEnum):
    OLD = "old"  # a scan that was there before the first watch, and is only listed
    ARRIVING = "arriving"  # a scan that is still being written
    WAITING = "waiting"  # looked unfinished, and will be tried again by itself
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


AT_WORK = (State.RUNNING, State.QUEUED, State.WAITING)


class Priority(IntEnum):
    """Lower goes first, and up to NEW it interrupts higher. Diagnostics and previews precede them all."""

    FRONT = 1
    ASKED = 2
    NEW = 3
    SELF_CHECK = 4
    BACKLOG = 5
    CHORE = 6  # self-checks of old scans, and looking again at a file that is probably unchanged


@dataclass(frozen=True, slots=True)
class ScanSummary:
    """One row of the list. Progress and figures are those of run `run_id`: the one at work, else the latest."""

    id: int
    name: str  # relative to the hot folder
    state: State
    detail: str  # why it waits or failed
    arrived: float  # Unix time; for an old scan, when it was last written
    missing: bool  # no longer in the hot folder
    run_id: int | None
    stage: str  # a `progress.Stage`, or ""
    fraction: float
    cnr_ubp: float | None
    cnr_clean: float | None
    flags: tuple[Flag, ...]
    outdated: bool
    note: str
    rejected: bool
    keeper: str | None  # the file name of the starred run
    speed_of_sound: float | None  # accepted for this scan
    revision: int  # changes with anything about the scan or its runs
    verdict: str | None = None  # of the latest result
    fingerprint: str | None = None  # of the data in its file, once they have been read
    regions: tuple[Region, ...] = ()


@dataclass(frozen=True, slots=True)
class RunSummary:
    id: int
    scan_id: int
    state: State
    method: str
    subset: int | float | None  # ZS-A2A's setting; once done, `metrics["subset"]` has the count
    overrides: dict[str, Any]
    stage: str
    fraction: float
    seconds_left: float | None
    interrupted: bool  # running, but set aside for more urgent work
    error: str
    result: Path | None
    created: float
    metrics: Metrics  # as `Result.metrics` has them
    seconds: dict[str, float]
    flags: tuple[Flag, ...]
    superseded: bool  # the scan's file now holds other data
    outdated: bool  # the settings, or a file that they name, changed afterwards
    starred: bool
    checking: bool  # its self-check is still to come
    preview_version: int  # 0 until `Client.previews` has something
    loss_version: int


@dataclass(frozen=True)
class Changes:
    reset: bool = False  # forget every scan and id: `scans` is the whole list
    scans: list[ScanSummary] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.reset or self.scans or self.removed)


@dataclass(frozen=True)
class WorkerStatus:
    pid: int
    device: str  # a label, such as "H100" or "CPU"
    ready: bool = False
    busy: bool = False
    memory: int = 0  # bytes in use: the GPU's, or the process's
    notice: str | None = None  # why the GPU is not used, or how it last failed
    set_aside: bool = False  # its GPU keeps failing, and will be tried again later


@dataclass(frozen=True)
class Status:
    alive: bool = False
    responding: bool = False  # alive, with a recent heartbeat
    pid: int | None = None
    started: float = 0.0
    heartbeat: float = 0.0
    results: str = ""
    config: str | None = None
    listed: bool = False  # it has been through the hot folder once
    paused: bool = False
    folder_problem: str | None = None  # an outage of the hot folder
    hold: str | None = None  # why no run can start, such as a full disk
    config_error: str | None = None  # the last edit was refused, and the settings before it still apply
    notice: str | None = None  # anything else worth a line, such as a rebuilt store
    attention: tuple[str, ...] = ()  # anything else that needs a person
    passed_over_count: int = 0  # see `Client.passed_over`
    moved_to: tuple[str, ...] = ()  # the next `Paths`, once the engine leaves to follow a link
    free_bytes: int | None = None
    workers: tuple[WorkerStatus, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)  # scans by state
    queue: int = 0  # runs that are queued or waiting
    settings_version: int = 0  # changes with `Client.settings`

    @property
    def problems(self) -> list[str]:
        """What needs a person's attention."""
        if not self.responding:
            return ["The engine does not respond." if self.alive else "The engine is not running."]
        gpus = dict.fromkeys(worker.notice for worker in self.workers if worker.set_aside)
        return [
            problem
            for problem in (self.folder_problem, self.hold, self.config_error, *gpus, *self.attention)
            if problem
        ]
