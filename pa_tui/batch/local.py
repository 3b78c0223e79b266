"""The unit of work of `pa-tui process`: one run of one scan, and its self-check."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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


@dataclass(frozen=True)
class TaskResult:
    source: Path
    result: Path | None = None
    metrics: Metrics = field(default_factory=lambda: Metrics())
    seconds: Mapping[str, float] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    error: str | None = None
    skipped: bool = False  # an earlier run already was this result

    @property
    def status(self) -> str:
        return "done" if self.error is None else "failed"


def run_task(
    task: Task, report: Report = ignore, finished: Callable[[Plan], Result | None] = lambda plan: None
) -> TaskResult:
    """Process and self-check one scan, unless `finished` finds its result. A scan that fails does so alone."""
    from pa_tui.pipeline.run import make_run
    from pa_tui.pipeline.self_check import self_check

    try:
        plan = plan_run(task.source, task.settings, task.out, task.overrides)
        earlier = finished(plan)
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


def _describe(error: Exception, source: Path) -> str:
    expected = isinstance(error, PaTuiError | OSError)
    cause = str(error) if expected else "".join(traceback.format_exception(error, limit=-3)).strip()
    return cause if source.name in cause else f"{source.name}: {cause}"
