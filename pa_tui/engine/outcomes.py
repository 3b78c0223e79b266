"""From a worker's news, or its death, to the store."""

import logging
import os
import time

from pa_tui.engine.disk import lack_of_room_in
from pa_tui.engine.model import State
from pa_tui.engine.scheduler import Scheduler
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Ledger
from pa_tui.engine.workers.messages import Advance, Ended, Kind, NewData, Outcome
from pa_tui.engine.workers.process import Task, Worker
from pa_tui.errors import ResultError
from pa_tui.terminal.text import printable

log = logging.getLogger(__name__)

RETRY_S = 1.0


class Outcomes:
    def __init__(self, store: Store, ledger: Ledger, scheduler: Scheduler) -> None:
        self._store = store
        self._ledger = ledger
        self._scheduler = scheduler

    def advance(self, task: Task, news: Advance | NewData) -> None:
        store = self._store
        if isinstance(news, NewData):
            store.data_changed(task.row_id, news.fingerprint)
            return
        with store.transaction():
            progress = {"stage": news.stage, "fraction": news.fraction, "seconds_left": news.seconds_left}
            store.edit_run(task.row_id, [State.RUNNING], error="", **progress)
            if news.losses:
                store.add_losses(task.row_id, news.losses)
            if news.preview:
                task.shown = True
                store.add_preview(task.row_id, *news.preview)

    def ended(self, task: Task, news: Ended) -> None:
        store, kind = self._store, task.job.kind
        if kind == Kind.PROBE:
            failed = news.outcome != Outcome.DONE
            store.answer(task.row_id, (news.cause or "The probe was stopped.") if failed else None, news.arrays)
            return
        if news.outcome != Outcome.DONE or kind == Kind.RUN:
            words = f"{kind.name.lower()} {news.outcome.name.lower()}: {news.result or news.cause}".strip(": ")
            log.info("%s: %s", printable(task.job.source), printable(words))
            store.add_log(task.row_id, f"{words}\n{news.log}")
        if news.outcome == Outcome.NO_ROOM:
            self._ledger.disk.refused(news.cause)
        with store.transaction():
            if kind == Kind.SELF_CHECK:
                self._checked(task, news)
            else:
                self._ran(task, news)

    def died(self, worker: Worker, tries: int, at_fault: bool) -> None:
        """Only the job that it was at is charged with a try. What it had finished is found in the results folder."""
        store = self._store
        cause = f"The worker {worker.cause_of_death}"
        log.warning("%s (pid %d)", cause, worker.process.pid)
        if refusal := lack_of_room_in(worker.last_words):  # HDF5 may not survive a failed write
            self._ledger.disk.refused(refusal)
            at_fault = False
        with store.transaction():
            self._ledger.recover([task.row_id for task in worker.tasks if task.job.kind == Kind.RUN])
            for task in worker.tasks:
                if task is worker.current and at_fault and task.cancelled is None:
                    self._charge(task, cause, worker.last_words, tries)
                elif task.job.kind == Kind.RUN:
                    store.add_log(task.row_id, f"{cause}, through no fault of this run.")
                if task.job.kind == Kind.RUN:
                    store.requeue(task.row_id)

    def _charge(self, task: Task, cause: str, last_words: str, tries: int) -> None:
        store = self._store
        if task.job.kind == Kind.PROBE:
            store.answer(task.row_id, f"{cause}.")
            return
        run = store.run(task.row_id)
        if run is None or (run["state"] == State.DONE) != (task.job.kind == Kind.SELF_CHECK):
            return
        store.edit_run(task.row_id, crashes=run["crashes"] + 1)
        store.add_log(task.row_id, f"{cause} (try {run['crashes'] + 1} of {tries}).\n{last_words}")
        if run["crashes"] + 1 < tries:
            return
        if task.job.kind == Kind.SELF_CHECK:
            store.edit_run(task.row_id, check_priority=None)
        else:
            name = os.fsdecode(run["name"])
            store.fail(task.row_id, f"{name}: {cause.lower()}; gave up after {tries} tries. See the log, then retry.")

    def _checked(self, task: Task, news: Ended) -> None:
        if news.outcome not in (Outcome.NO_ROOM, Outcome.DISTURBED):
            self._store.edit_run(task.row_id, check_priority=None)
            self._ledger.mirror_notes(task.scan_id)

    def _ran(self, task: Task, news: Ended) -> None:
        store, run_id = self._store, task.row_id
        if news.result:
            try:
                self._ledger.finish(task.scan_id, news.result, run_id)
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
            case Outcome.DISTURBED:
                store.wait(run_id, news.cause, RETRY_S)
                store.edit_run(run_id, waiting_since=None)
            case Outcome.ENDS_IN_ZEROS:
                store.wait(run_id, news.cause, patience)
            case Outcome.INCOMPLETE if patience > 0:
                waited = time.time() - (run["waiting_since"] or time.time())
                store.wait(run_id, news.cause, min(max(RETRY_S, waited), patience))
            case Outcome.UNREADABLE if run["automatic"] and run["waiting_since"] is None:
                store.wait(run_id, news.cause, RETRY_S)  # a share's hiccup looks just like a bad file
            case _ if self._scheduler.is_stale(task):
                store.requeue(run_id)
            case _:
                store.fail(run_id, news.cause)
