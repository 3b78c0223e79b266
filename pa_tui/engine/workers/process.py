"""One worker process, as the engine sees it."""

import logging
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Pipe
from typing import Self

from pa_tui.config import Settings
from pa_tui.engine.model import WorkerStatus
from pa_tui.engine.workers.messages import CancelJob, Exited, Heartbeat, Job, News, Ready, RunJob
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


class WorkerProcess:
    def __init__(self, settings: Settings, post: Callable[[Self, News], None]) -> None:
        """Call from the main thread: the kernel ends the worker when the thread that started it ends."""
        self.device = settings.device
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
        self._send(settings)
        self._logger = threading.Thread(target=self._log_output, daemon=True)
        self._logger.start()
        threading.Thread(target=self._listen, args=[post], daemon=True).start()

    @property
    def status(self) -> WorkerStatus:
        device, notice = (self.ready.device, self.ready.notice) if self.ready else (self.device, None)
        return WorkerStatus(self.process.pid, device, bool(self.ready), bool(self.assignments), self._memory, notice)

    @property
    def last_output(self) -> str:
        return "\n".join(list(self._last_output))

    @property
    def cause_of_death(self) -> str:
        code = self.process.poll() or 0
        if self.killed_for:
            return self.killed_for
        if code == -signal.SIGKILL:
            return "was killed, perhaps for want of memory"
        return f"crashed ({signal.strsignal(-code)})" if code < 0 else f"crashed (exit status {code})"

    def give(self, assignment: Assignment) -> None:
        if not self.assignments:
            self._last_message = time.monotonic()
        self.assignments.append(assignment)
        self._send(assignment.job)

    def cancel(self, assignment: Assignment) -> None:
        if assignment.cancelled is None:
            assignment.cancelled = time.monotonic()
            self._send(CancelJob(assignment.job.number))

    def assignment(self, number: int | None) -> Assignment | None:
        return next((assignment for assignment in self.assignments if assignment.job.number == number), None)

    def receive(self, news: News) -> None:
        self._last_message = time.monotonic()
        if isinstance(news, Ready):
            self.ready = news
        elif isinstance(news, Heartbeat):
            self._memory = news.memory
            if (assignment := self.assignment(news.job)) is not self.current:
                self.current, self._current_since = assignment, self._last_message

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
