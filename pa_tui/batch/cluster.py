"""Jobs spread over a Dask cluster whose machines share a file system.

Dask runs a task again when its worker is lost, even if the task had in fact finished. So the results folder decides
what is done, under a lock, and running a task twice is harmless.
"""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import TYPE_CHECKING
from uuid import uuid4

from filelock import FileLock

from pa_tui.acquisition import fingerprint, open_scan
from pa_tui.batch.local import Task, TaskResult, run_task
from pa_tui.config import Settings
from pa_tui.errors import PaTuiError, ResultError, SettingsError
from pa_tui.files import remove_leftovers
from pa_tui.results import Result, resolve_settings, run_files, scan_folder, settings_digest

if TYPE_CHECKING:
    from distributed import Future

CONNECT_SECONDS = 10
_one_task = threading.Lock()  # a task takes all of its process's cores or its GPU, and seeds global generators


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
                futures[client.submit(run_once, _resolved(task), key=f"scan-{uuid4().hex}")] = task
            except (PaTuiError, OSError) as error:
                yield TaskResult(task.source, error=str(error))
        for future in as_completed(futures, loop=client.loop):
            yield _outcome(future, futures.pop(future))
    finally:
        client.close()
    for out in {task.out for task in tasks}:
        remove_leftovers(out)


def run_once(task: Task) -> TaskResult:
    """What a worker runs: the task, unless the results folder has it already."""
    try:
        settings = resolve_settings(task.settings, task.source, task.out, task.overrides)
        claims = task.out / ".claims"
        claims.mkdir(parents=True, exist_ok=True)
        # A worker that is only cut off from the scheduler goes on working, and holds this until it is done.
        with _one_task, FileLock(claims / f"{scan_folder(task.out, task.source).name}-{settings_digest(settings)}"):
            result = _finished_run(task, settings)
            return run_task(task) if result is None else _complete(task, result)
    except (PaTuiError, OSError) as error:
        return TaskResult(task.source, error=str(error))


def _resolved(task: Task) -> Task:
    """The task with its settings worked out here, where relative paths mean what the user meant."""
    settings = resolve_settings(task.settings, task.source, task.out, task.overrides)
    speed = settings.signal.speed_of_sound  # repeated, or the worker would put the scan's accepted speed over it
    return Task(
        task.source.absolute(), settings, task.out.absolute(), {"signal.speed_of_sound": speed} if speed else {}
    )


def _finished_run(task: Task, settings: Settings) -> Result | None:
    """The latest run of the same samples, with the same settings and reference."""
    wanted = settings_digest(settings), settings.metrics.model_dump(mode="json")["reference"]
    samples = None
    for path in reversed(run_files(scan_folder(task.out, task.source))):
        with suppress(ResultError):  # a damaged result is not finished work
            result = Result(path)
            if (result.settings_digest, result.settings["metrics"]["reference"]) == wanted:
                samples = samples or fingerprint(open_scan(task.source, settings, weigh=False))
                if result.fingerprint == samples:
                    return result
    return None


def _complete(task: Task, result: Result) -> TaskResult:
    """A worker may be lost between a run and its self-check."""
    if "reference" not in TaskResult.already_done(task.source, result).metrics:
        from pa_tui.pipeline.self_check import self_check

        with suppress(PaTuiError):  # the result stands without it
            self_check(result.path, device=task.settings.device)
    return TaskResult.already_done(task.source, result)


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
