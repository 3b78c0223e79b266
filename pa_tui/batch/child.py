"""The process in which a `TaskRunner` has its tasks run. It ends when the pipe closes."""

import math
import os
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from pa_tui.batch.runner import run_and_observe
from pa_tui.errors import Cancelled
from pa_tui.pipeline.device import avoiding_gpus
from pa_tui.progress import Progress, Stage

REPORT_S = 0.1


def serve(pipe: Connection) -> None:
    sent_at, sent_stage = -math.inf, Stage.READ

    def report(progress: Progress) -> None:
        nonlocal sent_at, sent_stage
        if progress.stage != sent_stage or time.monotonic() - sent_at > REPORT_S:
            sent_at, sent_stage = time.monotonic(), progress.stage
            try:
                pipe.send(Progress(progress.stage, progress.fraction))
            except ConnectionError:
                raise Cancelled from None

    with suppress(EOFError, ConnectionError, Cancelled):
        while True:
            task, health, gpu_failure = pipe.recv()
            with avoiding_gpus(gpu_failure):
                pipe.send(run_and_observe(task, report, health))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
    os._exit(0)  # tearing down a poisoned CUDA context can abort, or hang
