"""One worker process, as the engine sees it."""

import logging
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Self

from pa_tui.config import Settings
from pa_tui.engine.model import WorkerStatus
from pa_tui.engine.workers.messages import CancelJob, Ended, Exited, Heartbeat, Job, News, Ready, RunJob
from pa_tui.gpu import GpuHealth, describe_exit, has_driver
from pa_tui.terminal.text import printable

log = logging.getLogger(__name__)

CANCEL_GRACE_S = 5.0
START_LIMIT_S = 600.0  # a first start compiles the kernels, perhaps on a busy machine


@dataclass
class Assignment:
    """A job that a worker has been given."""

    job: Job
    row_id: int  # of its run, or its diagnostic
    scan_id: int
    priority: int
    silence_limit: float
    settings_version: int
    shown: bool = False  # its direct image is on screen
    interrupted: bool = False
    cancelled: float | None = None
    given: float = field(default_factory=time.monotonic)


@dataclass
class PastFailures:
    """What the pool remembers from one worker to the next."""

    health: defaultdict[str, GpuHealth] = field(default_factory=lambda: defaultdict(GpuHealth))  # by device
    lost_jobs: dict[tuple[str, Path], Job] = field(default_factory=dict)  # by name and scan, with their failures


class WorkerProcess:
    def __init__(self, settings: Settings, post: Callable[[Self, News], None], past: PastFailures) -> None:
        """Call from the main thread: the kernel ends the worker when the thread that started it ends."""
        self.device, self._past = settings.device, past
        self.assignments: list[Assignment] = []  # each has interrupted the one before
        self.current: Assignment | None = None
        self.ready: Ready | None = None
        self.killed_for: str | None = None
        self.blameless = False
        self.retiring = False
        self._memory = 0
        self._last_message = self._current_since = time.monotonic()
        self._last_output: deque[str] = deque(maxlen=60)
        self._pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pa_tui.engine.workers.main", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,  # Ctrl-C is the engine's to handle
            )
        self._send((settings, past.health[self.device]))
        self._logger = threading.Thread(target=self._log_output, daemon=True)
        self._logger.start()
        threading.Thread(target=self._listen, args=[post], daemon=True).start()

    @property
    def status(self) -> WorkerStatus:
        health = self._past.health[self.device]
        device, notice = (
            (self.ready.device, self.ready.notice) if self.ready else (self.device, health.notice(self.device))
        )
        set_aside = bool(notice) and health.is_set_aside
        busy = bool(self.assignments)
        return WorkerStatus(self.process.pid, device, bool(self.ready), busy, self._memory, notice, set_aside)

    @property
    def needs_replacing(self) -> bool:
        return bool(self.ready and self.ready.needs_replacing)

    @property
    def gpu_is_due(self) -> bool:
        """It works on the CPU because its card was set aside, and that pause is over."""
        ready = self.ready
        return bool(ready and ready.notice and not ready.on_gpu and 0 < ready.health.retry_at <= time.time())

    @property
    def gpu_failure(self) -> str | None:
        """Why it died, if its GPU may be to blame. Being killed by someone else is no fault of a GPU's."""
        if self.blameless or (self.killed_for is None and self.process.poll() == -signal.SIGKILL):
            return None
        if self.ready:
            uses_gpu = self.ready.on_gpu and not (self.current and self.current.job.gpu_failure)
        else:
            uses_gpu = self.device != "cpu" and has_driver()
        return f"Its worker {self.cause_of_death}." if uses_gpu else None

    @property
    def last_output(self) -> str:
        return "\n".join(list(self._last_output))

    @property
    def cause_of_death(self) -> str:
        return self.killed_for or describe_exit(self.process.poll() or 0)

    def give(self, assignment: Assignment) -> None:
        if not self.assignments:
            self._last_message = time.monotonic()
        job = assignment.job
        if lost := self._past.lost_jobs.get((job.name, job.source)):
            assignment.job = replace(job, gpu_failure=lost.gpu_failure, cleaner_failure=lost.cleaner_failure)
        self.assignments.append(assignment)
        self._send(assignment.job)

    def try_differently(self, job: Job) -> None:
        """Have the failures in `job` passed to whichever worker is given it next."""
        self._past.lost_jobs[job.name, job.source] = job

    def cancel(self, assignment: Assignment) -> None:
        if assignment.cancelled is None:
            assignment.cancelled = time.monotonic()
            self._send(CancelJob(assignment.job.number))

    def assignment(self, number: int | None) -> Assignment | None:
        return next((assignment for assignment in self.assignments if assignment.job.number == number), None)

    def receive(self, news: News) -> None:
        self._last_message = time.monotonic()
        if isinstance(news, Ready):
            self.ready, self._past.health[self.device] = news, news.health
        elif isinstance(news, Ended) and (ended := self.assignment(news.job)):
            self._past.lost_jobs.pop((ended.job.name, ended.job.source), None)
        elif isinstance(news, Heartbeat):
            self._memory = news.memory
            if (assignment := self.assignment(news.job)) is not self.current:
                self.current, self._current_since = assignment, self._last_message

    @property
    def silent_s(self) -> float:
        """For how long it has said nothing about the work that it was given."""
        return time.monotonic() - self._last_message if self.assignments else 0

    def kill_if_stuck(self) -> None:
        now = time.monotonic()
        assignment = self.current or next(iter(self.assignments), None)
        limit = assignment.silence_limit if assignment else START_LIMIT_S
        cancelled = assignment.cancelled if assignment and isinstance(assignment.job, RunJob) else None
        if cancelled and now - max(cancelled, self._current_since) > CANCEL_GRACE_S:
            self.kill("did not stop when cancelled", blameless=True)
        elif (assignment or not self.ready) and now - self._last_message > limit:
            self.kill(f"hung for {limit:g} s")

    def kill(self, reason: str, blameless: bool = False) -> None:
        if self.killed_for is None:
            self.killed_for, self.blameless = reason, blameless
            self.process.kill()

    def _send(self, message: object) -> None:
        with suppress(OSError):  # `_listen` reports its death
            self._pipe.send(message)

    def _listen(self, post: Callable[[Self, News], None]) -> None:
        with suppress(EOFError, OSError):
            while True:
                post(self, self._pipe.recv())
        self.process.wait()
        self._logger.join(1)
        post(self, Exited())

    def _log_output(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as output:
            for line in output:
                self._last_output.append(text := line.decode(errors="replace").rstrip())
                log.info("worker %d: %s", self.process.pid, printable(text))
