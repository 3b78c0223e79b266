"""Tasks spread over a Dask cluster whose machines share a file system.

Dask runs a task again when its worker is lost, even if the task had in fact finished. So the results folder decides
what is done, under a lock, and running a task twice is harmless. A worker that is only cut off from the
scheduler goes on working, and holds that lock until it is done.
"""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING
from uuid import uuid4

from pa_tui.batch.local import Task, TaskResult
from pa_tui.batch.runner import TaskRunner
from pa_tui.config.load import run_overrides
from pa_tui.errors import PaTuiError, SettingsError

if TYPE_CHECKING:
    from distributed import Future

CONNECT_SECONDS = 10
_one_task = threading.Lock()  # a task takes all of its process's cores or its GPU, and seeds global generators
_runner = cache(TaskRunner)  # one for each worker process


def run_tasks(tasks: Sequence[Task], address: str) -> Iterator[TaskResult]:
    """An outcome for every task, in the order in which they end."""
    try:
        from distributed import Client, as_completed
        from distributed.comm import resolve_address
    except ImportError:
        raise SettingsError("--scheduler needs Dask. In pa-tui's source folder: pip install '.[cluster]'") from None
    try:
        resolve_address(address)  # a Client that is given a malformed address also fails noisily as it is collected
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` printed."
        ) from None
    try:
        if not client.nthreads():
            logging.getLogger(__name__).warning("Waiting: no worker has joined %s yet.", address)
        futures = {}
        for task in tasks:
            try:
                futures[client.submit(run_once, _portable(task), key=f"scan-{uuid4().hex}")] = task
            except (PaTuiError, OSError) as error:
                yield TaskResult(task.source, error=str(error))
        for future in as_completed(futures, loop=client.loop):
            yield _outcome(future, futures.pop(future))
    finally:
        client.close()


def run_once(task: Task) -> TaskResult:
    """What a worker runs: the task, unless the results folder has it already."""
    with _one_task:
        return _runner().run(replace(task, skip_if_done=True))


def _portable(task: Task) -> Task:
    """The task with its paths made absolute here, where they mean what the user meant."""
    return Task(
        task.source.absolute(), task.settings, task.out.absolute(), run_overrides(task.settings, task.overrides)
    )


def _outcome(future: "Future", task: Task) -> TaskResult:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        cause = "every worker that tried it was lost. If they ran out of memory, raise their --memory-limit"
    except CancelledError:
        cause = "the scheduler was lost. Run the same command again: finished scans are skipped"
    except Exception as error:  # whatever a worker raised
        cause = f"its worker failed ({error!r}). Check that every machine has this version of pa-tui"
    return TaskResult(task.source, error=f"{task.source.name}: {cause}.")
