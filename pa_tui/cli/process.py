"""`pa-tui process`."""

import json
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from pa_tui.cli.options import (
    ConfigOption,
    JsonOption,
    MethodOption,
    OutOption,
    SetOption,
    overrides_from,
    settings_from,
)
from pa_tui.errors import SettingsError
from pa_tui.terminal.text import printable

if TYPE_CHECKING:
    from pa_tui.batch.local import Task, TaskResult
    from pa_tui.config import Settings

VERDICT_COLOURS = {"better": "green", "worse": "red"}


def process(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Scans, or folders that hold scans.")],
    config: ConfigOption = None,
    assignments: SetOption = None,
    out: OutOption = None,
    method: MethodOption = None,
    as_json: JsonOption = False,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A dense scan, or its result, for PSNR and SSIM.")
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(metavar="SIZES", help="A run for each subset size, such as 400,448 or 60%,0.78.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")
    ] = None,
) -> None:
    """Process scans once, with no engine."""
    from pa_tui.batch.local import Task
    from pa_tui.config import override
    from pa_tui.files import remove_leftovers

    overrides = overrides_from(assignments, out, method)
    if reference:
        overrides["metrics.reference"] = str(reference.absolute())
    settings = settings_from(config, assignments, out, method, writes_to=("output.folder",))
    folder = (settings.output.folder or Path("results")).absolute()
    settings = override(settings, overrides | {"output.folder": str(folder)})
    _check_named_files(settings)
    variants = [{}] if sweep is None else _sweep(sweep, settings)
    sources = _find(paths, settings)
    tasks = [Task(source, settings, folder, overrides | variant) for source in sources for variant in variants]

    if scheduler:
        from pa_tui.batch.cluster import run_tasks
    failed, notices = 0, set()
    for outcome in run_tasks(tasks, scheduler) if scheduler else _run_here(tasks):
        failed += outcome.error is not None
        if outcome.notice and outcome.notice not in notices:
            notices.add(outcome.notice)
            typer.echo(printable(outcome.notice), err=True)
        typer.echo("\n".join(_summary(outcome)), err=True)
        if as_json:
            typer.echo(json.dumps(asdict(outcome) | {"status": outcome.status}, default=str))
    remove_leftovers(folder)
    if len(tasks) > 1:
        typer.echo(f"{len(tasks) - failed} done, {failed} failed", err=True)
    raise typer.Exit(1 if failed else 0)


def _check_named_files(settings: "Settings") -> None:
    """What would fail every scan alike is wrong usage."""
    from pa_tui.config.keys import flatten
    from pa_tui.methods.registry import METHODS

    for key, find_file in METHODS[settings.method].files.items():
        if dict(flatten(settings.model_dump()))[key] or not settings.profiles:
            resolve_name(find_file)(settings)
    if (reference := settings.metrics.reference) and not reference.exists():
        raise SettingsError(f"The reference {reference} does not exist. Give a dense scan or its result file.")


def _sweep(sizes: str, settings: "Settings") -> list[dict[str, Any]]:
    from pa_tui.config import override
    from pa_tui.methods.registry import SUBSET_METHODS
    from pa_tui.methods.zs_a2a.settings import parse_subsets

    variants = [{"zs_a2a.subset": size} for size in parse_subsets(sizes)]
    if any(override(settings, variant).method not in SUBSET_METHODS for variant in variants):
        raise SettingsError(
            f"{settings.method} has no subset size to sweep. Use --method {' or '.join(SUBSET_METHODS)}."
        )
    return variants


def _find(paths: list[Path], settings: "Settings") -> list[Path]:
    """A path that does not exist is kept, to fail as a scan of its own."""
    from pa_tui.acquisition.discovery import find_scans, why_no_scans

    sources: dict[str, Path] = {}
    reference = settings.metrics.reference and settings.metrics.reference.resolve()
    for path in paths:
        found = [scan for scan in find_scans(path, settings) if scan == path or scan.resolve() != reference]
        if not found:
            raise SettingsError(why_no_scans(path))
        for scan in found:
            sources.setdefault(os.path.realpath(scan), scan.absolute())
    return list(sources.values())


def _run_here(tasks: list["Task"]) -> Iterator["TaskResult"]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    from pa_tui.batch.runner import TaskRunner

    console = Console(stderr=True)
    label = TextColumn("{task.fields[name]}  {task.description:<11}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with closing(TaskRunner()) as runner:
        for number, task in enumerate(tasks, 1):
            with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
                row = bar.add_task("", total=1, name=f"{number}/{len(tasks)} {printable(task.source.name)}")
                outcome = runner.run(task, lambda now: bar.update(row, completed=now.fraction, description=now.stage))  # noqa: B023
            yield outcome


def _summary(outcome: "TaskResult") -> Iterator[str]:
    if outcome.error is not None:
        yield from map(printable, f"failed  {outcome.error}".split("\n"))
        return
    metrics, parts = cast(dict[str, Any], outcome.metrics), []
    if "cleaned_by" in metrics:
        parts.append(f"by {metrics['cleaned_by']}")
    if "subset" in metrics and metrics.get("cleaned_by") != "peel":
        parts.append(f"subset {metrics['subset']}/{metrics['detectors']}")
    for name, digits in (("cnr", 1), ("psnr", 1), ("ssim", 3)):
        if values := [f"{value:.{digits}f}" for kind in ("ubp", "clean") if (value := metrics.get(name, {}).get(kind))]:
            parts.append(f"{name.upper()} {' -> '.join(values)}")
    parts.append("already done" if outcome.skipped else f"{outcome.seconds['total']:.2f} s")
    yield printable(f"done    {outcome.source.name}  {'  '.join(parts)}")
    if verdict := metrics.get("verdict"):
        yield f"        {typer.style(verdict, VERDICT_COLOURS.get(verdict))}: {printable(metrics['verdict_reason'])}"
    references = [f"PSNR and SSIM: {metrics['reference']}"] if "reference" in metrics else []
    for line in (*references, *(f"! {flag}" for flag in outcome.flags), outcome.result):
        yield f"        {printable(line)}"
