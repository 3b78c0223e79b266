"""What the engine and its workers say to each other."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from pa_tui.config import Settings


class Kind(Enum):
    DIAGNOSTIC = auto()
    PREVIEW = auto()  # a run as far as its direct image, which writes nothing
    RUN = auto()
    SELF_CHECK = auto()


@dataclass(frozen=True)
class Job:
    """A worker begins it at once, setting aside whatever it was doing."""

    number: int
    kind: Kind
    source: Path
    settings: Settings
    out: Path
    overrides: dict[str, Any] = field(default_factory=dict)
    signature: str | None = None  # the scan must still have it
    if_changed: bool = False  # do nothing if the latest result is of the same data
    accept_zeros: bool = False
    result: Path | None = None  # to self-check
    diagnostic: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Cancel:
    job: int


@dataclass(frozen=True)
class Ready:
    device: str
    notice: str | None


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
    job: int
    fingerprint: str


class Outcome(Enum):
    DONE = auto()
    UNCHANGED = auto()
    CANCELLED = auto()
    SCAN_CHANGED = auto()  # the scan changed or vanished meanwhile
    INCOMPLETE = auto()
    ENDS_IN_ZEROS = auto()
    NO_ROOM = auto()  # the results disk is at fault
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
