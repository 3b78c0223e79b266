"""What each worker does next: diagnostics, new scans' direct images, then runs and self-checks by priority."""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pa_tui.acquisition import Stamp
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.model import Priority
from pa_tui.engine.store.rows import DiagnosticRow, RunRow, ScanRow
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.engine.workers.messages import DiagnosticJob, ImageJob, Job, PreviewJob, RunJob, SelfCheckJob
from pa_tui.engine.workers.process import Assignment, WorkerProcess
from pa_tui.results import Notes

DIAGNOSTIC, PREVIEW = -1, 0  # ahead of every `Priority`
PREVIEWED_SCANS = 8  # only this many of the newest scans are worth being back-projected twice
LONG_S = 5.0  # an operator notices a wait of this length
LARGE_BYTES = 64 * 2**20  # a run first reads all of its file, so a larger one is previewed before that


class Choice(NamedTuple):
    kind: type[Job]
    priority: int
    row: RunRow | DiagnosticRow


class Scheduler:
    def __init__(self, store: Store, sync: Sync, live: LiveSettings) -> None:
        self._store, self._sync, self._live = store, sync, live
        self._numbers = itertools.count(1)

    def dispatch(self, workers: Sequence[WorkerProcess], may_read: bool, may_write: bool) -> None:
        """Diagnostics are answered regardless. Direct images need `may_read`, and all else `may_write` too."""
        self._store.release_waiting(time.monotonic())
        self._store.expire_diagnostics()
        usable = [worker for worker in workers if worker.ready and not worker.killed_for and not worker.retiring]
        while usable:
            busy = [each for worker in workers for each in worker.assignments]
            idle = any(not worker.assignments for worker in usable)
            choice = next(self._candidates(busy, idle, may_read, may_write), None)
            worker = choice and _worker_for(choice.priority, usable)
            if choice and not worker and may_read and may_write:
                choice, worker = next(self._overtakers(busy, usable), (None, None))
            if not (choice and worker):
                return
            if assignment := self._assign(choice):
                for earlier in worker.assignments if choice.kind is RunJob else ():
                    self._set_interrupted(earlier, True)
                worker.give(assignment)

    def resume(self, worker: WorkerProcess) -> None:
        if worker.assignments:
            self._set_interrupted(worker.assignments[-1], False)

    def is_stale(self, assignment: Assignment) -> bool:
        """The settings changed while it ran, perhaps to just what it lacked."""
        return assignment.settings_version != self._live.version

    def patience_left(self, run: RunRow) -> float:
        """Seconds for which an unfinished file is still waited for. An old scan's count from when it was written."""
        waited = time.monotonic() - run.waiting_since if run.waiting_since else 0
        if run.priority >= Priority.BACKLOG and (scan := self._store.scan(run.scan_id)) and scan.stamp:
            waited = max(waited, time.time() - Stamp.parse(scan.stamp).touched / 1e9)
        return self._live.settings.watch.patience_s - waited

    def _set_interrupted(self, assignment: Assignment, interrupted: bool) -> None:
        if isinstance(assignment.job, RunJob) and assignment.interrupted != interrupted:
            assignment.interrupted = interrupted
            self._store.set_interrupted(assignment.row_id, interrupted)

    def _candidates(self, busy: list[Assignment], idle: bool, may_read: bool, may_write: bool) -> Iterator[Choice]:
        store = self._store
        asked = {each.row_id for each in busy if isinstance(each.job, DiagnosticJob)}
        yield from (Choice(DiagnosticJob, DIAGNOSTIC, row) for row in store.open_diagnostics() if row.id not in asked)
        if not may_read:
            return
        queue = _free(store.queued(2 * len(busy) + 1), busy)
        unseen = [run for run in _free(store.queued(PREVIEWED_SCANS, Priority.NEW), busy) if not run.previewed]
        for run in unseen:
            # A run shows its direct image first anyway, so one that can start now without delaying another does.
            starts_now = idle and may_write and run.id == queue[0].id and (len(unseen) == 1 or run.method == "ubp")
            direct = starts_now and _size(store.scan(run.scan_id)) <= LARGE_BYTES
            yield Choice(RunJob, run.priority, run) if direct else Choice(PreviewJob, PREVIEW, run)
        if may_write:
            taken = {each.row_id for each in busy if isinstance(each.job, SelfCheckJob)}
            checks = [run for run in store.self_checks_due(len(busy) + 1) if run.id not in taken]
            work = [Choice(RunJob, run.priority, run) for run in queue[:1]]
            work += [Choice(SelfCheckJob, run.check_priority or Priority.CHORE, run) for run in checks[:1]]
            yield from sorted(work, key=lambda choice: choice.priority)

    def _overtakers(
        self, busy: list[Assignment], workers: Sequence[WorkerProcess]
    ) -> Iterator[tuple[Choice, WorkerProcess]]:
        """New scans that may interrupt a long run of their own priority, or a long one that an operator asked for.

        Every interrupted run keeps its memory. So only a later or a much smaller scan may, and once a worker has set
        a run aside, only a much smaller one.
        """
        store = self._store
        for worker in workers:
            top = worker.assignments[-1]
            run = store.run(top.row_id) if isinstance(top.job, RunJob) else None
            if run is None or _first_priority(worker) <= Priority.FRONT or not _is_long(run, top):
                continue
            none_set_aside = sum(each.priority <= Priority.NEW for each in worker.assignments) == 1
            for new in _free(store.queued(PREVIEWED_SCANS, Priority.NEW), busy):
                smaller = 2 * _size(store.scan(new.scan_id)) < _size(store.scan(run.scan_id))
                if smaller or (none_set_aside and (new.id > run.id or run.priority < Priority.NEW)):
                    yield Choice(RunJob, Priority.NEW, new), worker

    def _assign(self, choice: Choice) -> Assignment | None:
        """None if it was dealt with here."""
        (kind, priority, row), store, settings = choice, self._store, self._live.settings
        if (scan := store.scan(row.scan_id)) is None:
            store.answer(row.id, "That scan is no longer listed.")
            return None
        common: dict[str, Any] = {
            "number": next(self._numbers),
            "source": self._sync.source(scan),
            "settings": settings,
            "out": self._sync.paths.results,
            "overrides": row.overrides,
            "notes": None if self._sync.disk.reachable else Notes.model_validate(scan.notes),
        }
        job: Job
        if isinstance(row, DiagnosticRow):
            job = DiagnosticJob(**common, diagnostic=row.name, arguments=row.arguments)
        elif kind is not SelfCheckJob:
            job = self._image_job(kind, scan, row, common)
        elif row.is_current and row.result:
            job = SelfCheckJob(**common, result=row.result)
        else:
            store.end_self_check(row.id)
            return None
        crashes = row.crashes if isinstance(row, RunRow) else 0
        unseen = isinstance(row, RunRow) and kind is RunJob and priority == Priority.NEW and not row.previewed
        silence_limit = settings.engine.hung_after_s * 2**crashes
        return Assignment(job, row.id, scan.id, priority, silence_limit, self._live.version, shown=not unseen)

    def _image_job(self, kind: type[Job], scan: ScanRow, run: RunRow, common: dict[str, Any]) -> ImageJob:
        with self._store.transaction():
            self._sync.refresh(scan.id)
            if kind is RunJob:
                self._store.start(run.id, scan.stamp)
        stamp = scan.stamp if run.automatic else None
        accept_zeros = run.priority <= Priority.ASKED or not run.automatic or self.patience_left(run) <= 0
        if kind is RunJob:
            return RunJob(**common, stamp=stamp, accept_zeros=accept_zeros)
        identify = self._sync.disk.reachable and (run.hidden or _size(scan) <= LARGE_BYTES)
        return PreviewJob(**common, stamp=stamp, accept_zeros=accept_zeros, identify=identify)


def _free(runs: list[RunRow], busy: list[Assignment]) -> list[RunRow]:
    """Those that no worker has. Two automatic runs of one scan at once could each find that it has no result yet."""
    taken = {each.row_id for each in busy if not isinstance(each.job, DiagnosticJob)}
    scans = {each.scan_id for each in busy if isinstance(each.job, ImageJob) and each.job.stamp}
    return [run for run in runs if run.id not in taken and not (run.automatic and run.scan_id in scans)]


def _is_long(run: RunRow, assignment: Assignment) -> bool:
    return (time.monotonic() - assignment.given if run.seconds_left is None else run.seconds_left) > LONG_S


def _size(scan: ScanRow | None) -> int:
    return Stamp.parse(scan.stamp).size if scan and scan.stamp else 0


def _worker_for(priority: int, workers: Sequence[WorkerProcess]) -> WorkerProcess | None:
    """An idle one, else the one whose work is least urgent, if this is urgent enough to interrupt it."""
    if idle := [worker for worker in workers if not worker.assignments]:
        return idle[0]
    worker = max(workers, key=_first_priority)
    return worker if priority <= Priority.NEW and priority < _first_priority(worker) else None


def _first_priority(worker: WorkerProcess) -> int:
    """Until a new scan's run has shown its direct image, it is as urgent as a preview."""
    return min(assignment.priority if assignment.shown else PREVIEW for assignment in worker.assignments)
