"""The worker process. It holds the device, and knows nothing of the store.

Urgent work is done inside the progress callback of the work that it interrupts, which then goes on where it was.
"""

import contextvars
import ctypes
import faulthandler
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from pa_tui.engine.lifetime import end_with_parent, leave_deleted_folder
from pa_tui.imports import loading_libraries

if __name__ == "__main__":
    end_with_parent(signal.SIGKILL)  # before the slow imports
    # The operator's keys then preempt training, which still gets a fair share of a busy machine. Threads inherit it.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

with loading_libraries():
    import numpy as np
    import torch

    from pa_tui.config import Settings
    from pa_tui.engine.store.blobs import pack_preview
    from pa_tui.engine.workers import jobs
    from pa_tui.engine.workers.messages import Advanced, CancelJob, Heartbeat, ImageJob, Job, News, Ready
    from pa_tui.errors import Cancelled
    from pa_tui.gpu import GpuHealth
    from pa_tui.pipeline.device import CPU, avoiding_gpus, gpu_state, release_memory
    from pa_tui.pipeline.run import warm_up
    from pa_tui.progress import Progress, Stage

REPORT_S = 0.1
IDLE_S = 3.0


class Meter:
    """Gathers a run's progress between messages."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.sent = 0.0
        self.stage = ""
        self.losses: dict[str, list[float]] = defaultdict(list)
        self._pace: tuple[float, float] | None = None  # the time and fraction at which training began

    def advance(self, job: int, progress: Progress) -> Advanced:
        elapsed, left = time.monotonic() - self.began, None
        if self._pace is None and self.losses:
            self._pace = elapsed, progress.fraction
        since, start = self._pace or (0.0, 0.0)
        if progress.fraction - start > 0.02:
            left = (elapsed - since) * (1 - progress.fraction) / (progress.fraction - start)
        losses = {name: np.array(values, "<f4").tobytes() for name, values in self.losses.items()}
        self.losses.clear()
        preview = (progress.preview.kind, pack_preview(progress.preview)) if progress.preview else None
        return Advanced(job, str(progress.stage), progress.fraction, left, losses, preview)


class Worker:
    def __init__(self, pipe: Connection, settings: Settings, health: GpuHealth) -> None:
        self._pipe = pipe
        self._arrived = threading.Condition()
        self._waiting: list[Job] = []  # the last is the most urgent
        self._cancelled: set[int] = set()
        threading.Thread(target=self._listen, daemon=True).start()
        self._name, self._gpu = settings.device, gpu_state(settings.device)
        self._gpu.health = health
        self._device = warm_up(settings)
        # A card that is set aside is tried again by a new worker, which may crash or hang at no job's expense.
        self._set_aside_for = self._gpu.health.cause if self._device.flags else None
        if self._device.torch != CPU:
            torch.cuda.set_device(self._device.torch)
        self._announced: Ready | None = None

    def serve(self) -> None:
        while True:
            self._heartbeat(None)
            with self._arrived:
                rested = not self._arrived.wait_for(lambda: self._waiting, IDLE_S)
            if rested:
                self._release_memory()
                self._heartbeat(None)
                with self._arrived:
                    self._arrived.wait_for(lambda: self._waiting)
            self._do(self._waiting.pop())

    def _listen(self) -> None:
        while True:
            try:
                message = self._pipe.recv()
            except (EOFError, OSError):
                os._exit(0)
            with self._arrived:
                if isinstance(message, CancelJob):
                    self._cancelled.add(message.job)
                else:
                    self._waiting.append(message)
                self._arrived.notify()

    def _do(self, job: Job) -> None:
        leave_deleted_folder()
        self._heartbeat(job.number)
        meter = Meter()
        try:
            with avoiding_gpus(job.gpu_failure or self._set_aside_for):
                ended = jobs.do(job, self._name, partial(self._report, job, meter), self._send)
        except Exception as error:  # one bad scan must not take the others with it
            ended = jobs.explain(job, error)
        self._announce()
        self._cancelled.discard(job.number)
        self._send(ended)

    def _report(self, job: Job, meter: Meter, progress: Progress) -> None:
        for name, value in progress.losses.items():
            meter.losses[name].append(value)
        cleaning_begins, meter.stage = progress.stage == Stage.CLEAN != meter.stage, progress.stage
        if progress.preview or cleaning_begins or time.monotonic() - meter.sent > REPORT_S:
            meter.sent = time.monotonic()
            self._heartbeat(job.number)
            if isinstance(job, ImageJob):
                self._send(meter.advance(job.number, progress))
        while self._waiting and job.number not in self._cancelled:
            paused = time.monotonic()
            self._interrupt(self._waiting.pop())
            meter.began += time.monotonic() - paused
            self._heartbeat(job.number)
        if job.number in self._cancelled:
            raise Cancelled

    def _interrupt(self, job: Job) -> None:
        """Neither job's result may depend on the other: not through gradient mode, random numbers or piece sizes."""
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(self._device.torch.type, enabled=False),
            torch.random.fork_rng([]),  # no method draws random numbers on a GPU
        ):
            contextvars.Context().run(self._do, job)

    def _release_memory(self) -> None:
        release_memory()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)

    def _heartbeat(self, job: int | None) -> None:
        self._announce()
        device = self._device.torch
        self._send(Heartbeat(job, _resident_bytes() if device == CPU else torch.cuda.memory_reserved(device)))

    def _announce(self) -> None:
        """The engine hears of a failure at once, so that a new worker starts while this one finishes on the CPU."""
        device, health, on_gpu = self._device, self._gpu.health, self._device.torch != CPU
        notice = health.notice(self._name) if on_gpu else device.notice
        ready = Ready(device.label, notice, on_gpu, health, needs_replacing=on_gpu and self._gpu.failed_here)
        if ready != self._announced:
            self._send(ready)
            self._announced = ready

    def _send(self, news: News) -> None:
        try:
            self._pipe.send(news)
        except OSError:
            os._exit(0)  # the engine is gone


def _resident_bytes() -> int:
    statm = Path("/proc/self/statm")
    return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") if statm.exists() else 0


if __name__ == "__main__":
    faulthandler.enable()
    connection = Connection(int(sys.argv[1]))
    Worker(connection, *connection.recv()).serve()
