"""Scans processed once, with no engine: the unit of work that `pa-tui process` runs here or on a cluster."""

import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pa_tui.config import Settings
from pa_tui.errors import Cancelled, PaTuiError
from pa_tui.progress import Report, ignore
from pa_tui.results import Result, read_notes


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
    metrics: Mapping[str, Any] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    error: str | None = None
    skipped: bool = False  # an earlier run already was this result

    @classmethod
    def already_done(cls, source: Path, result: Result) -> Self:
        scores = read_notes(result.path.parent).self_checks.get(result.path.name, {})
        return cls(source, result.path, result.metrics | scores, result.seconds, result.flags, skipped=True)

    @property
    def status(self) -> str:
        return "done" if self.error is None else "failed"


def run_task(task: Task, report: Report = ignore) -> TaskResult:
    """Process and self-check one scan. A scan that fails does so alone."""
    from pa_tui.pipeline.run import process
    from pa_tui.pipeline.self_check import self_check

    try:
        run = process(task.source, task.settings, task.out, report, overrides=task.overrides, live_previews=False)
    except Cancelled:
        raise
    except Exception as error:
        return TaskResult(task.source, error=_describe(error, task.source))
    try:
        scores = self_check(run.path, report)
    except Cancelled:
        raise
    except Exception as error:
        scores = {"reference": f"no self-check: {_describe(error, task.source)}"}
    return TaskResult(task.source, run.path, run.metrics | scores, run.seconds, run.flags)


def _describe(error: Exception, source: Path) -> str:
    expected = isinstance(error, PaTuiError | OSError)
    cause = str(error) if expected else "".join(traceback.format_exception(error, limit=-3)).strip()
    return cause if source.name in cause else f"{source.name}: {cause}"
