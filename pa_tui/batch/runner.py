"""Running tasks one after another, so that a GPU's failure in one costs the others nothing.

A CUDA fault can poison, crash or hang the process that holds the GPU. So on a machine with an NVIDIA driver the tasks
run in a child process, which is replaced after any such failure.
"""

import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection, Pipe

from pa_tui.batch.local import Task, TaskResult, run_task
from pa_tui.gpu import GpuHealth, describe_exit, has_driver
from pa_tui.imports import loading_libraries
from pa_tui.progress import Progress, Report, Stage, ignore

START_LIMIT_S = 600.0  # before its first report, a child may be compiling the kernels
EXIT_GRACE_S = 5.0


class ChildLost(Exception):
    """The child process crashed or hung."""


class TaskRunner:
    def __init__(self) -> None:
        self._isolate = has_driver()
        self._health: defaultdict[str, GpuHealth] = defaultdict(GpuHealth)
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._stage = Stage.READ

    def run(self, task: Task, report: Report = ignore) -> TaskResult:
        device = task.settings.device
        if device == "cpu" or not self._isolate:
            result, self._health[device], failed = run_and_observe(task, report, self._health[device])
            self._isolate |= failed
            return result
        try:
            return self._run_in_child(task, report, None)
        except ChildLost as lost:
            cause = f"Its process {lost}."
        try:  # if it was lost in the self-check, the run itself is on disk
            again = replace(task, skip_if_done=task.skip_if_done or self._stage == Stage.SELF_CHECK)
            result = self._run_in_child(again, report, cause)
        except ChildLost as lost:
            return TaskResult(task.source, error=f"{task.source.name}: its process {lost}, on the CPU too.")
        self._health[device] = self._health[device].after_failure(cause)  # now that the scan is known to be sound
        return replace(result, skipped=result.skipped and task.skip_if_done, notice=self._health[device].notice(device))

    def close(self) -> None:
        """A child whose pipe closes removes its unfinished result, and ends."""
        if self._child:
            (process, pipe), self._child = self._child, None
            pipe.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(EXIT_GRACE_S)
            process.kill()
            process.wait()

    def _run_in_child(self, task: Task, report: Report, gpu_failure: str | None) -> TaskResult:
        process, pipe = self._child = self._child or _start_child()
        device, limit, self._stage = task.settings.device, START_LIMIT_S, Stage.READ
        try:
            pipe.send((task, self._health[device], gpu_failure))
            while pipe.poll(None if gpu_failure else limit):
                if not isinstance(message := pipe.recv(), Progress):
                    result, self._health[device], failed = message
                    if failed:
                        self.close()
                    return result
                self._stage, limit = message.stage, task.settings.engine.hung_after_s
                report(message)
            process.kill()
            fate = f"hung for {limit:g} s"
        except (EOFError, ConnectionError):
            fate = describe_exit(process.wait())
        self.close()
        raise ChildLost(fate)


def run_and_observe(task: Task, report: Report, health: GpuHealth) -> tuple[TaskResult, GpuHealth, bool]:
    """Run it in this process. Also gives the GPU's record afterwards, and whether the GPU has failed here."""
    _load_pipeline()
    from pa_tui.pipeline.device import gpu_state

    state = gpu_state(task.settings.device)
    state.health = health
    return run_task(task, report), state.health, state.failed_here


@cache
def _load_pipeline() -> None:
    with loading_libraries():
        import_module("pa_tui.pipeline.run")


def _start_child() -> tuple[subprocess.Popen[bytes], Connection]:
    """Not through multiprocessing, which Dask's workers may not use."""
    ours, theirs = Pipe()
    with theirs:
        command = [sys.executable, "-P", "-m", "pa_tui.batch.child", str(theirs.fileno())]
        # In a group of its own, so that Ctrl-C is the parent's to handle.
        return subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, process_group=0), ours
