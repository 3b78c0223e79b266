"""One worker for each device, kept alive, and replaced when its GPU fails."""

import logging
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

from pa_tui.config import Settings
from pa_tui.engine.workers.messages import News
from pa_tui.engine.workers.process import PastFailures, WorkerProcess

log = logging.getLogger(__name__)

LONGEST_BACKOFF_S = 60


class Pool:
    def __init__(self, post: Callable[[WorkerProcess, News], None]) -> None:
        self.workers: list[WorkerProcess] = []
        self._post, self._past = post, PastFailures()
        self._failed_starts: dict[str, tuple[int, float, str]] = {}  # by device: how many, the next try, the cause

    @property
    def problem(self) -> str | None:
        """Why a worker will not start. Once may be chance."""
        return next((cause for count, _, cause in self._failed_starts.values() if count > 1), None)

    def maintain(self, settings: Settings) -> None:
        """A worker that is to be replaced, or whose device is no longer listed, finishes its work first."""
        devices = dict.fromkeys(settings.engine.devices or [settings.device])
        staying = [worker for worker in self.workers if not (worker.needs_replacing or worker.gpu_is_due)]
        for worker in self.workers:
            # While a card that was set aside is tried again, the worker on the CPU stays in service.
            relieved = worker.gpu_is_due and any(each.ready and each.device == worker.device for each in staying)
            worker.retiring = worker.device not in devices or worker.needs_replacing or relieved
            if worker.retiring and not worker.assignments:
                worker.kill("was no longer needed", blameless=True)
            elif worker.ready:
                self._failed_starts.pop(worker.device, None)
            worker.kill_if_stuck()
        self._failed_starts = {device: each for device, each in self._failed_starts.items() if device in devices}
        for device in devices.keys() - {worker.device for worker in staying}:
            if time.monotonic() >= self._failed_starts.get(device, (0, 0, ""))[1]:
                self.workers.append(
                    WorkerProcess(settings.model_copy(update={"device": device}), self._post, self._past)
                )
                log.info("Started worker %d on %s", self.workers[-1].process.pid, device)

    def remove(self, worker: WorkerProcess) -> None:
        self.workers.remove(worker)
        health = self._past.health[worker.device]
        if (failure := worker.gpu_failure) and not health.is_set_aside:
            self._past.health[worker.device] = health.after_failure(failure, set_aside=not worker.ready)
        elif not worker.ready and not worker.blameless:
            count = self._failed_starts.get(worker.device, (0, 0, ""))[0] + 1
            last_line = worker.last_output.rpartition("\n")[2]
            cause = f"The worker for {worker.device} {worker.cause_of_death} as it started. {last_line}".strip()
            self._failed_starts[worker.device] = count, time.monotonic() + min(count**2 - 1, LONGEST_BACKOFF_S), cause

    def close(self) -> None:
        """Killing is safe at any moment: a result appears whole, by a rename, or not at all."""
        for worker in self.workers:
            worker.kill("was stopped", blameless=True)
        for worker in self.workers:
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(5)
