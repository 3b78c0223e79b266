"""From a worker's news, or its death, to the store."""

import logging
import os
import time

from pa_tui.engine.disk import lack_of_room_in
from pa_tui.engine.model import State
from pa_tui.engine.scheduler import Scheduler
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.engine.workers.messages import Advanced, Ended, Kind, NewData, Outcome
from pa_tui.engine.workers.process import Assignment, WorkerProcess
from pa_tui.errors import ResultError
from pa_tui.terminal.text import printable

log = logging.getLogger(__name__)

RETRY_S = 1.0


class Outcomes:
    def __init__(self, store: Store, sync: Sync, scheduler: Scheduler) -> None:
        self._store = store
        self._sync = sync
        self._scheduler = scheduler

    def advance(self, assignment: Assignment, news: Advanced | NewData) -> None:
        store = self._store
        if isinstance(news, NewData):
            store.data_changed(assignment.row_id, news.fingerprint)
            return
        with store.transaction():
            progress = {"stage": news.stage, "fraction": news.fraction, "seconds_left": news.seconds_left}
            store.edit_run(assignment.row_id, [State.RUNNING], error="", **progress)
            if news.losses:
                store.add_losses(assignment.row_id, news.losses)
            if news.preview:
                assignment.shown = True
                store.add_preview(assignment.row_id, *news.preview)

    def ended(self, assignment: Assignment, news: Ended) -> None:
        store, kind = self._store, assignment.job.kind
        if kind == Kind.DIAGNOSTIC:
            failed = news.outcome != Outcome.DONE
            store.answer(
                assignment.row_id, (news.cause or "The diagnostic was stopped.") if failed else None, news.arrays
            )
            return
        if news.outcome != Outcome.DONE or kind == Kind.RUN:
            words = f"{kind.name.lower()} {news.outcome.name.lower()}: {news.result or news.cause}".strip(": ")
            log.info("%s: %s", printable(assignment.job.source), printable(words))
            store.add_log(assignment.row_id, f"{words}\n{news.log}")
        if news.outcome == Outcome.NO_ROOM:
            self._sync.disk.refused(news.cause)
        with store.transaction():
            if kind == Kind.SELF_CHECK:
                self._checked(assignment, news)
            else:
                self._ran(assignment, news)

    def exited(self, worker: WorkerProcess, tries: int, at_fault: bool) -> None:
        """Only the job that it was at is charged with a try. What it had finished is found in the results folder."""
        store = self._store
        cause = f"The worker {worker.cause_of_death}"
        log.warning("%s (pid %d)", cause, worker.process.pid)
        if refusal := lack_of_room_in(worker.last_output):  # HDF5 may not survive a failed write
            self._sync.disk.refused(refusal)
            at_fault = False
        with store.transaction():
            self._sync.recover(
                [assignment.row_id for assignment in worker.assignments if assignment.job.kind == Kind.RUN]
            )
            for assignment in worker.assignments:
                if assignment is worker.current and at_fault and assignment.cancelled is None:
                    self._charge(assignment, cause, worker.last_output, tries)
                elif assignment.job.kind == Kind.RUN:
                    store.add_log(assignment.row_id, f"{cause}, through no fault of this run.")
                if assignment.job.kind == Kind.RUN:
                    store.requeue(assignment.row_id)

    def _charge(self, assignment: Assignment, cause: str, last_output: str, tries: int) -> None:
        store = self._store
        if assignment.job.kind == Kind.DIAGNOSTIC:
            store.answer(assignment.row_id, f"{cause}.")
            return
        run = store.run(assignment.row_id)
        if run is None or (run["state"] == State.DONE) != (assignment.job.kind == Kind.SELF_CHECK):
            return
        store.edit_run(assignment.row_id, crashes=run["crashes"] + 1)
        store.add_log(assignment.row_id, f"{cause} (try {run['crashes'] + 1} of {tries}).\n{last_output}")
        if run["crashes"] + 1 < tries:
            return
        if assignment.job.kind == Kind.SELF_CHECK:
            store.edit_run(assignment.row_id, check_priority=None)
        else:
            name = os.fsdecode(run["name"])
            store.fail(
                assignment.row_id, f"{name}: {cause.lower()}; gave up after {tries} tries. See the log, then retry."
            )

    def _checked(self, assignment: Assignment, news: Ended) -> None:
        if news.outcome not in (Outcome.NO_ROOM, Outcome.SCAN_CHANGED):
            self._store.edit_run(assignment.row_id, check_priority=None)
            self._sync.mirror_notes(assignment.scan_id)

    def _ran(self, assignment: Assignment, news: Ended) -> None:
        store, run_id = self._store, assignment.row_id
        if news.result:
            try:
                self._sync.finish(assignment.scan_id, news.result, run_id)
            except (ResultError, OSError) as error:
                store.fail(run_id, f"The result was written but cannot be read back: {error}")
            return
        if (run := store.run(run_id)) is None:
            return
        patience = self._scheduler.patience_left(run) if run["automatic"] else 0
        match news.outcome:
            case Outcome.DONE:
                store.edit_run(run_id, glanced=True)
            case Outcome.UNCHANGED:
                store.data_unchanged(run_id)
            case Outcome.CANCELLED:
                store.requeue(run_id)  # does nothing unless it was retried meanwhile
            case Outcome.NO_ROOM:
                store.edit_run(run_id, glanced=True)
                store.requeue(run_id)
            case Outcome.SCAN_CHANGED:
                store.wait(run_id, news.cause, RETRY_S)
                store.edit_run(run_id, waiting_since=None)
            case Outcome.ENDS_IN_ZEROS:
                store.wait(run_id, news.cause, patience)
            case Outcome.INCOMPLETE if patience > 0:
                waited = time.time() - (run["waiting_since"] or time.time())
                store.wait(run_id, news.cause, min(max(RETRY_S, waited), patience))
            case Outcome.UNREADABLE if run["automatic"] and run["waiting_since"] is None:
                store.wait(run_id, news.cause, RETRY_S)  # a share's hiccup looks just like a bad file
            case _ if self._scheduler.is_stale(assignment):
                store.requeue(run_id)
            case _:
                store.fail(run_id, news.cause)
