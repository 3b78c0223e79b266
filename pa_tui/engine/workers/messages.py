"""What the engine and its workers say to each other."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar

from pa_tui.config import Settings
from pa_tui.gpu import GpuHealth
from pa_tui.results import Notes


@dataclass(frozen=True, kw_only=True)
class Job:
    """A worker begins it at once, setting aside whatever it was doing."""

    name: ClassVar[str]  # in the log
    number: int
    source: Path
    settings: Settings
    out: Path
    overrides: dict[str, Any]
    notes: Notes | None = None  # the store's copy, if the results folder must not be touched
    # What became of the workers that had this job before:
    gpu_failure: str | None = None  # one was lost on a GPU, so the CPU does it
    cleaner_failure: str | None = None  # all were lost in the cleaner, so only the direct image is saved


@dataclass(frozen=True, kw_only=True)
class DiagnosticJob(Job):
    name = "diagnostic"
    diagnostic: str
    arguments: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ImageJob(Job):
    # An automatic run has the stamp that the file must still have, and is dropped if its data have a result.
    stamp: str | None
    accept_zeros: bool


@dataclass(frozen=True, kw_only=True)
class PreviewJob(ImageJob):
    """A run as far as its first direct image."""

    name = "preview"
    identify: bool  # whether to read all of the file first, to see whether its data are new


class RunJob(ImageJob):
    name = "run"


@dataclass(frozen=True, kw_only=True)
class SelfCheckJob(Job):
    name = "self-check"
    result: Path


@dataclass(frozen=True)
class CancelJob:
    job: int


@dataclass(frozen=True)
class Ready:
    """Sent when the worker has started, and again whenever any of this changes."""

    device: str  # a label
    notice: str | None
    on_gpu: bool
    health: GpuHealth
    needs_replacing: bool = False  # its GPU has failed at a job


@dataclass(frozen=True)
class Heartbeat:
    """The worker is alive, and at that job."""

    job: int | None
    memory: int


@dataclass(frozen=True)
class Advanced:
    job: int
    stage: str
    fraction: float
    seconds_left: float | None
    losses: dict[str, bytes]
    preview: tuple[str, bytes] | None


@dataclass(frozen=True)
class NewData:
    """The data in an automatic run's file have no result yet."""

    job: int


class Outcome(Enum):
    DONE = auto()
    UNCHANGED = auto()  # its data already have a result
    CANCELLED = auto()
    SCAN_CHANGED = auto()  # the scan changed or vanished meanwhile
    INCOMPLETE = auto()
    ENDS_IN_ZEROS = auto()
    DISK_FAILED = auto()  # the results disk is at fault
    NO_ROOM_YET = auto()  # for this result, though smaller ones may fit
    UNREADABLE = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Ended:
    job: int
    outcome: Outcome
    cause: str = ""
    log: str = ""
    result: Path | None = None
    arrays: bytes | None = None


@dataclass(frozen=True)
class Exited:
    """Not sent by the worker: its pipe closed."""


News = Ready | Heartbeat | Advanced | NewData | Ended | Exited
