"""A results folder as a viewer sees it, with no engine and no scans. Only regions are written to it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from pa_tui.analysis.regions import Region, merged
from pa_tui.config import Settings
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.engine.client import Client
from pa_tui.engine.model import Changes, RunSummary, ScanSummary, State, Status
from pa_tui.engine.paths import Paths
from pa_tui.errors import EngineError, ResultError
from pa_tui.results import Result, edit_notes
from pa_tui.results.carrying import carry, read_carried
from pa_tui.shares import PATIENCE_S, Share

READ_ONLY = "This is a results folder, open for reading. To process or annotate, watch the scans' folder."


class Archive(Client):
    """It reads those runs once, and refuses every request but those about regions."""

    def __init__(self, folder: Path, runs: list[Path], unmixing: UnmixingSettings | None = None) -> None:
        super().__init__(Paths(folder, folder, folder))
        self.read_only, self._settings = True, Settings.model_validate({"unmixing": unmixing or {}})
        by_folder: dict[Path, list[Result]] = {}
        for path in runs:
            with suppress(ResultError):
                result = Result(path)
                by_folder.setdefault(path.parent, []).append(result)
        if unread := len(runs) - sum(map(len, by_folder.values())):
            self.notice = f"{unread} of {len(runs)} runs cannot be read. `pa-tui export --format csv` says why."
        numbers = {path: number for number, path in enumerate(runs, 1)}
        self._runs: dict[int, list[RunSummary]] = {}
        self._latest: dict[int, Result] = {}
        self._share = Share(PATIENCE_S)
        scans = []
        for scan_id, results in enumerate(by_folder.values(), 1):
            self._runs[scan_id] = [_run(result, numbers[result.path], scan_id) for result in results]
            self._latest[scan_id] = results[-1]
            scans.append(_scan(results, self._runs[scan_id][-1]))
        self._scans, self._changes = {scan.id: scan for scan in scans}, Changes(True, scans)

    def changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def runs(self, scan_id: int) -> list[RunSummary]:
        return self._runs[scan_id]

    def source(self, scan: ScanSummary) -> Path:
        return self._latest[scan.id].source

    def status(self) -> Status:
        return Status(results=str(self.folder), counts={State.DONE.value: len(self._runs)})

    def settings(self) -> Settings:
        return self._settings

    def place_regions(self, scan_ids: Iterable[int], placed: Iterable[Region], removed: Iterable[str] = ()) -> None:
        """If they cannot be saved, they still last until the viewer closes."""
        placed, removed, scans = list(placed), list(removed), [self._scans[scan_id] for scan_id in scan_ids]
        changed = [replace(scan, regions=merged(scan.regions, placed, removed)) for scan in scans]
        self._scans |= {scan.id: scan for scan in changed}
        self._changes = replace(self._changes, scans=[*self._changes.scans, *changed])

        def save() -> None:
            for result in (self._latest[scan.id] for scan in scans):
                with edit_notes(result.path.parent) as notes:
                    notes.place_regions(result.fingerprint, placed, removed)

        self._save(save)

    def carry_regions(self, scan_id: int, regions: Iterable[Region]) -> None:
        result = self._latest[scan_id]
        self._save(lambda: carry(result.path.parents[1], list(regions), result.timing.written))

    def carried_regions(self) -> tuple[Region, ...]:
        return next((read_carried(result.path.parents[1]).regions for result in self._latest.values()), ())

    def _save(self, write: Callable[[], None]) -> None:
        try:
            self._share.call(write)
        except OSError as error:
            raise EngineError(
                f"{self.folder} cannot be written ({error.strerror}). Copy it to a place of your own."
            ) from None

    def start_engine(self) -> None:
        raise EngineError(READ_ONLY)

    def _read(self, query: Any) -> None:
        return None

    def _write(self, insert: Any) -> NoReturn:
        raise EngineError(READ_ONLY)


def _run(result: Result, run_id: int, scan_id: int) -> RunSummary:
    return RunSummary(
        id=run_id,
        scan_id=scan_id,
        state=State.DONE,
        method=result.method,
        subset=result.metrics.get("subset"),
        overrides=result.overrides or {},
        stage="",
        fraction=1,
        seconds_left=None,
        interrupted=False,
        error="",
        result=result.path,
        created=result.created,
        metrics=result.metrics,
        seconds=result.seconds,
        flags=result.flags,
        superseded=result.superseded,
        outdated=False,
        starred=result.starred,
        checking=False,
        preview_version=0,
        loss_version=0,
    )


def _scan(results: list[Result], run: RunSummary) -> ScanSummary:
    latest, cnr = results[-1], run.metrics.get("cnr", {})
    return ScanSummary(
        id=run.scan_id,
        name=latest.source.name,
        state=State.DONE,
        detail="",
        arrived=results[0].scan_written or results[0].created,
        missing=False,
        run_id=run.id,
        stage="",
        fraction=1,
        cnr_ubp=cnr.get("ubp"),
        cnr_clean=cnr.get("clean"),
        flags=run.flags,
        outdated=False,
        note=latest.note,
        rejected=latest.rejected,
        keeper=next((result.path.name for result in results if result.starred), None),
        speed_of_sound=None,
        revision=0,
        verdict=run.metrics.get("verdict"),
        regions=tuple(latest.regions.values()),
    )
