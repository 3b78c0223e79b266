"""The unit of work of `pa-tui process`: one run of one scan, and its self-check."""

import traceback
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from pa_tui.config import Settings
from pa_tui.errors import Cancelled, PaTuiError
from pa_tui.flags import Flag
from pa_tui.metrics import Metrics
from pa_tui.progress import Report, ignore
from pa_tui.results import Result
from pa_tui.results.plan import Plan, plan_run


@dataclass(frozen=True)
class Task:
    source: Path
    settings: Settings
    out: Path
    overrides: Mapping[str, Any] = field(default_factory=dict)  # they beat the scan's profile
    skip_if_done: bool = False


@dataclass(frozen=True)
class TaskResult:
    source: Path
    result: Path | None = None
    metrics: Metrics = field(default_factory=lambda: Metrics())
    seconds: Mapping[str, float] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    error: str | None = None
    skipped: bool = False  # an earlier run already was this result
    notice: str | None = None  # why a GPU went unused

    @property
    def status(self) -> str:
        return "done" if self.error is None else "failed"


def run_task(task: Task, report: Report = ignore) -> TaskResult:
    """Process and self-check one scan, in this process. A scan that fails does so alone."""
    from pa_tui.pipeline.device import choose_device

    notice = choose_device(task.settings.device).notice
    with ExitStack() as claim:
        return replace(_run(task, report, claim), notice=notice)


def _run(task: Task, report: Report, claim: ExitStack) -> TaskResult:
    from pa_tui.pipeline.run import make_run
    from pa_tui.pipeline.self_check import self_check

    try:
        plan = plan_run(task.source, task.settings, task.out, task.overrides)
        earlier = _claim_or_find(plan, claim) if task.skip_if_done else None
        result = earlier or make_run(plan, report, live_previews=False)
    except Cancelled:
        raise
    except Exception as error:
        return TaskResult(task.source, error=_describe(error, task.source))
    try:
        scores = self_check(result.path, report, task.settings.device)
    except Cancelled:
        raise
    except Exception as error:
        scores = {"reference": f"no self-check: {_describe(error, task.source)}"}
    return TaskResult(
        task.source, result.path, result.metrics | scores, result.seconds, result.flags, skipped=bool(earlier)
    )


def _claim_or_find(plan: Plan, claim: ExitStack) -> Result | None:
    """Wait for any other process that has this task, and give its result if it has left one."""
    claims = plan.folder.parent / ".claims"
    claims.mkdir(parents=True, exist_ok=True)
    claim.enter_context(FileLock(claims / f"{plan.folder.name}-{plan.digest}"))
    return next(filter(plan.repeats, plan.results()), None)


def _describe(error: Exception, source: Path) -> str:
    expected = isinstance(error, PaTuiError | OSError)
    cause = str(error) if expected else "".join(traceback.format_exception(error, limit=-3)).strip()
    return cause if source.name in cause else f"{source.name}: {cause}"
