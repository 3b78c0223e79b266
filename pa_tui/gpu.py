"""What is known of a GPU without torch: the driver's list of cards, and a card's record of failures."""

import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pa_tui.flags import Flag

FAILURES_ALLOWED = 3  # in a row. One may be a cosmic ray, or another user's job.
FIRST_PAUSE_S, LONGEST_PAUSE_S = 60.0, 1800.0
DRIVER_TIMEOUT_S = 15


@dataclass(frozen=True)
class GpuHealth:
    """It outlives the process that held the GPU: a replacement starts from its predecessor's record."""

    failures: int = 0  # since the last run that succeeded
    cause: str = ""  # of the latest, as a sentence
    retry_at: float = 0.0  # by the wall clock, which all processes share

    def after_failure(self, cause: str, *, set_aside: bool = False) -> Self:
        """The card is set aside once it keeps failing, or at once if asked. Each further failure doubles the pause."""
        failures = max(self.failures + 1, FAILURES_ALLOWED if set_aside else 0)
        if failures < FAILURES_ALLOWED:
            return type(self)(failures, cause)
        pause = min(FIRST_PAUSE_S * 2 ** min(failures - FAILURES_ALLOWED, 16), LONGEST_PAUSE_S)
        return type(self)(failures, cause, time.time() + pause)

    @property
    def is_set_aside(self) -> bool:
        return time.time() < self.retry_at

    def notice(self, device: str) -> str | None:
        gpu = "the GPU" if device == "auto" else device
        if self.is_set_aside:
            until = time.strftime("%H:%M", time.localtime(self.retry_at))
            return f"Working on the CPU: {gpu} failed, and is set aside until {until}. {self.cause}"
        return f"The CPU did some work at which {gpu} failed. {self.cause}" if self.failures else None


@dataclass(frozen=True)
class GpuInfo:
    name: str
    driver: str  # its version, such as "580.65.06"
    capability: int  # 75 for sm_75
    memory_gb: float


@dataclass(frozen=True)
class Check:
    """One line of `pa-tui doctor`."""

    name: str
    ok: bool
    detail: str  # what was found, and if it is not `ok`, what to do


def has_driver() -> bool:
    return Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None


def list_cards() -> list[GpuInfo]:
    """The machine's NVIDIA cards, even those that torch cannot use. Raises `OSError` if the driver does not say."""
    command = [
        "nvidia-smi",
        "--query-gpu=name,driver_version,compute_cap,memory.total",
        "--format=csv,noheader,nounits",
    ]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=DRIVER_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise OSError(f"no answer in {DRIVER_TIMEOUT_S} s") from None
    rows = [line.rsplit(", ", 3) for line in answer.stdout.splitlines()]
    if answer.returncode or not rows or any(len(row) != 4 for row in rows):
        raise OSError((answer.stdout + answer.stderr).strip().partition("\n")[0].rstrip(".") or "it lists no card")
    return [
        GpuInfo(name, driver, round(10 * _number(capability)), _number(mebibytes) / 1024)
        for name, driver, capability, mebibytes in rows
    ]


def describe_error(error: BaseException) -> str:
    """Its first line, as a sentence. CUDA's errors go on with paragraphs of advice on debugging."""
    return (str(error).strip().partition("\n")[0] or type(error).__name__).rstrip(".") + "."


def describe_exit(status: int) -> str:
    """What became of a process that ended with this `Popen.returncode`."""
    if status == -signal.SIGKILL:
        return "was killed, perhaps for want of memory"
    return f"crashed ({signal.strsignal(-status)})" if status < 0 else f"crashed (exit status {status})"


def failure_flag(cause: str) -> Flag:
    return Flag("gpu_failed", f"done on the CPU because the GPU failed: {cause.rstrip('.')}")


def _number(field: str) -> float:
    return 0.0 if field.startswith("[") else float(field)  # such as "[N/A]"
