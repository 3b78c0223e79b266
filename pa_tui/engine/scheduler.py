"""What each worker does next: diagnostics, new scans' direct images, then runs and self-checks by priority."""

import itertools
import json
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from sqlite3 import Row
from typing import Any

from pa_tui.acquisition.discovery import Stamp
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.model import Priority, State
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.engine.workers.messages import Job, Kind
from pa_tui.engine.workers.process import Assignment, WorkerProcess

DIAGNOSTIC, PREVIEW = -1, 0  # ahead of every `Priority`
PREVIEWS = 8  # only this many of the newest scans are worth being back-projected twice
DIAGNOSTIC_LIFE_S = 600

READY = "FROM runs JOIN scans ON scans.id = scan_id WHERE NOT missing AND arriving IS NULL"


class Scheduler:
    def __init__(self, store: Store, sync: Sync, live: LiveSettings) -> None:
        self._store = store
        self._sync = sync
        self._live = live
        self._numbers = itertools.count(1)

    def dispatch(self, workers: Sequence[WorkerProcess], may_read: bool, may_write: bool) -> None:
        """Diagnostics are answered regardless. Direct images need `may_read`, and all else `may_write` too."""
        self._store.release_waiting(time.time())
        self._store.execute("DELETE FROM probes WHERE created < ?", time.time() - DIAGNOSTIC_LIFE_S)
        usable = [worker for worker in workers if worker.ready and not worker.killed_for and not worker.retiring]
        while usable:
            busy = [assignment for worker in workers for assignment in worker.assignments]
            idle = any(not worker.assignments for worker in usable)
            choice = next(self._candidates(busy, idle, may_read, may_write), None)
            if choice is None or (worker := _worker_for(choice[1], usable)) is None:
                return
            if assignment := self._prepare(*choice):
                for earlier in worker.assignments if assignment.job.kind == Kind.RUN else ():
                    self._set_interrupted(earlier, True)
                worker.give(assignment)

    def resume(self, worker: WorkerProcess) -> None:
        if worker.assignments:
            self._set_interrupted(worker.assignments[-1], False)

    def _set_interrupted(self, assignment: Assignment, interrupted: bool) -> None:
        if assignment.job.kind == Kind.RUN and assignment.interrupted != interrupted:
            assignment.interrupted = interrupted
            self._store.edit_run(assignment.row_id, [State.RUNNING], interrupted=interrupted)

    def _candidates(
        self, busy: list[Assignment], idle: bool, may_read: bool, may_write: bool
    ) -> Iterator[tuple[Kind, int, Row]]:
        rows = self._store.rows
        diagnostics = {assignment.row_id for assignment in busy if assignment.job.kind == Kind.DIAGNOSTIC}
        for diagnostic in rows("SELECT * FROM probes WHERE NOT answered ORDER BY id"):
            if diagnostic["id"] not in diagnostics:
                yield Kind.DIAGNOSTIC, DIAGNOSTIC, diagnostic
        if not may_read:
            return
        taken = {assignment.row_id for assignment in busy if assignment.job.kind != Kind.DIAGNOSTIC}
        # Two automatic runs of one scan at once could each find that it has no result yet.
        scans = {assignment.scan_id for assignment in busy if assignment.job.signature}

        def queued(clause: str, *values: int) -> list[Row]:
            runs = rows(f"SELECT runs.* {READY} AND runs.state = 'queued' {clause}", *values)
            return [
                run for run in runs if run["id"] not in taken and not (run["automatic"] and run["scan_id"] in scans)
            ]

        queue = queued("ORDER BY priority, rank LIMIT ?", 2 * len(busy) + 1)
        newest = queued("AND priority = ? ORDER BY rank LIMIT ?", Priority.NEW, PREVIEWS)
        unseen = [run for run in newest if not run["glanced"]]
        for run in unseen:
            # A run shows its direct image first anyway, so one that can start now without delaying another does.
            direct = idle and may_write and run["id"] == queue[0]["id"] and (len(unseen) == 1 or run["method"] == "ubp")
            yield (Kind.RUN, run["priority"], run) if direct else (Kind.PREVIEW, PREVIEW, run)
        if not may_write:
            return
        sql = f"SELECT runs.* {READY} AND check_priority IS NOT NULL ORDER BY check_priority, runs.id DESC LIMIT ?"
        checks = [run for run in rows(sql, len(busy) + 1) if run["id"] not in taken]
        work = [(Kind.RUN, run["priority"], run) for run in queue[:1]]
        work += [(Kind.SELF_CHECK, run["check_priority"], run) for run in checks[:1]]
        yield from sorted(work, key=lambda choice: choice[1])

    def _prepare(self, kind: Kind, priority: int, row: Row) -> Assignment | None:
        """None if it was dealt with here."""
        store, settings = self._store, self._live.settings
        if (scan := store.scan(row["scan_id"])) is None:
            store.answer(row["id"], "That scan is no longer listed.")
            return None
        extra: dict[str, Any]
        if kind == Kind.DIAGNOSTIC:
            extra = {"diagnostic": row["name"], "arguments": json.loads(row["arguments"])}
        elif kind == Kind.SELF_CHECK:
            if row["superseded"]:
                store.edit_run(row["id"], check_priority=None)
                return None
            extra = {"result": Path(os.fsdecode(row["result"]))}
        else:
            extra = self._prepare_run(kind, scan, row)
        job = Job(
            next(self._numbers),
            kind,
            self._sync.source(scan),
            settings,
            self._sync.paths.results,
            json.loads(row["overrides"]),
            **extra,
        )
        crashes = 0 if kind == Kind.DIAGNOSTIC else row["crashes"]
        shown = kind != Kind.RUN or priority != Priority.NEW or bool(row["glanced"])
        return Assignment(job, row["id"], scan["id"], priority, settings.engine.hung_after_s * 2**crashes, shown)

    def _prepare_run(self, kind: Kind, scan: Row, run: Row) -> dict[str, Any]:
        with self._store.transaction():
            if run["automatic"]:
                self._sync.adopt(scan["id"])
            self._sync.review(scan["id"])
            if kind == Kind.RUN:
                self._store.start(run["id"])
        if not run["automatic"]:
            return {"accept_zeros": True}
        return {
            "signature": scan["signature"],
            "if_changed": bool(self._store.value("SELECT if_changed FROM runs WHERE id = ?", run["id"])),
            "accept_zeros": run["priority"] <= Priority.ASKED or self.patience_left(run) <= 0,
        }

    def is_stale(self, assignment: Assignment) -> bool:
        """The settings changed while it ran, perhaps to just what it lacked."""
        return assignment.job.settings is not self._live.settings

    def patience_left(self, run: Row) -> float:
        """An old scan has had its time already."""
        since = run["waiting_since"] or time.time()
        if run["priority"] >= Priority.BACKLOG:
            signature = self._store.value("SELECT signature FROM scans WHERE id = ?", run["scan_id"])
            since = min(since, Stamp.parse(signature).touched / 1e9)
        return since + self._live.settings.watch.patience_s - time.time()


def _worker_for(priority: int, workers: Sequence[WorkerProcess]) -> WorkerProcess | None:
    """An idle one, else the one whose work is least urgent, if this is urgent enough to interrupt it."""
    if idle := [worker for worker in workers if not worker.assignments]:
        return idle[0]
    worker = max(workers, key=_urgency)
    return worker if priority <= Priority.NEW and priority < _urgency(worker) else None


def _urgency(worker: WorkerProcess) -> int:
    """Until a new scan's run has shown its direct image, it is as urgent as a glance."""
    return min(assignment.priority if assignment.shown else PREVIEW for assignment in worker.assignments)
