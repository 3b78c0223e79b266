"""From a worker's messages, or its death, to the store."""

import logging
import time
from dataclasses import replace

from pa_tui.engine.disk import lack_of_room_in
from pa_tui.engine.model import State
from pa_tui.engine.scheduler import Scheduler
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.engine.workers.messages import Advanced, DiagnosticJob, Ended, NewData, Outcome, RunJob, SelfCheckJob
from pa_tui.engine.workers.process import Assignment, WorkerProcess
from pa_tui.progress import Stage
from pa_tui.terminal.text import printable

log = logging.getLogger(__name__)

RETRY_S, LONGEST_RETRY_S = 1.0, 60.0


class Outcomes:
    def __init__(self, store: Store, sync: Sync, scheduler: Scheduler) -> None:
        self._store, self._sync, self._scheduler = store, sync, scheduler

    def advanced(self, assignment: Assignment, news: Advanced | NewData) -> None:
        store, run_id = self._store, assignment.row_id
        with store.transaction():
            if isinstance(news, NewData):
                self._sync.refresh(assignment.scan_id)
                store.reveal(run_id)
                return
            store.advance(run_id, news.stage, news.fraction, news.seconds_left)
            if news.losses:
                store.add_losses(run_id, news.losses)
            if news.preview:
                assignment.shown = True
                store.add_preview(run_id, *news.preview)

    def ended(self, assignment: Assignment, news: Ended) -> None:
        store, job, run_id = self._store, assignment.job, assignment.row_id
        if isinstance(job, DiagnosticJob):
            error = None if news.outcome == Outcome.DONE else news.cause or "It was stopped."
            store.answer(run_id, error, news.arrays)
            return
        if news.outcome != Outcome.DONE or isinstance(job, RunJob):
            words = f"{job.name} {news.outcome.name.lower()}: {news.result or news.cause}".strip(": ")
            log.info("%s: %s", printable(job.source), printable(words))
            store.add_log(run_id, f"{words}\n{news.log}")
        if news.outcome == Outcome.DISK_FAILED:
            self._sync.disk.refused(news.cause)
        with store.transaction():
            if news.result:
                self._sync.finish(assignment.scan_id, news.result, run_id)
                return
            self._sync.refresh(assignment.scan_id)  # the job may have brought a renamed scan's results over
            if not isinstance(job, SelfCheckJob):
                self._ended_without_result(assignment, news)
            elif news.outcome not in (Outcome.DISK_FAILED, Outcome.SCAN_CHANGED):
                store.end_self_check(run_id)

    def exited(self, worker: WorkerProcess, tries: int, at_fault: bool) -> None:
        """Only the job that it was at is charged with a try. What it had finished is found in the results folder."""
        store = self._store
        cause = f"The worker {worker.cause_of_death}"
        log.warning("%s (pid %d)", cause, worker.process.pid)
        if refusal := lack_of_room_in(worker.last_output):  # HDF5 may not survive a failed write
            self._sync.disk.refused(refusal)
            at_fault = False
        run_ids = [each.row_id for each in worker.assignments if isinstance(each.job, RunJob)]
        with store.transaction():
            self._sync.recover([run for run in map(store.run, run_ids) if run])
            for each in worker.assignments:
                if each is not worker.current or not at_fault or each.cancelled is not None:
                    if isinstance(each.job, RunJob):
                        store.add_log(each.row_id, f"{cause}, through no fault of this run.")
                elif worker.gpu_failure:  # it is not charged with a try
                    worker.try_differently(replace(each.job, gpu_failure=worker.gpu_failure))
                    if not isinstance(each.job, DiagnosticJob):
                        store.add_log(each.row_id, f"{cause} on the GPU. The CPU is next.\n{worker.last_output}")
                else:
                    self._charge(worker, each, cause, tries)
            for run_id in run_ids:
                store.requeue(run_id)

    def _charge(self, worker: WorkerProcess, assignment: Assignment, cause: str, tries: int) -> None:
        store, job = self._store, assignment.job
        if isinstance(job, DiagnosticJob):
            store.answer(assignment.row_id, f"{cause}.")
            return
        run = store.run(assignment.row_id)
        if run is None or (run.state == State.DONE) != isinstance(job, SelfCheckJob):
            return
        store.count_crash(run.id)
        store.add_log(run.id, f"{cause} (try {run.crashes + 1} of {tries}).\n{worker.last_output}")
        if run.crashes + 1 < tries:
            return
        if isinstance(job, SelfCheckJob):
            store.end_self_check(run.id)
            return
        name = job.source.relative_to(self._sync.paths.folder)
        failure = f"{name}: {cause.lower()}; gave up after {tries} tries. See the log, then retry."
        if run.stage == Stage.CLEAN and not job.cleaner_failure:
            worker.try_differently(replace(job, cleaner_failure=failure))
        else:
            worker.try_differently(replace(job, gpu_failure=None, cleaner_failure=None))  # a retry starts afresh
            store.fail(run.id, failure)

    def _ended_without_result(self, assignment: Assignment, news: Ended) -> None:
        store = self._store
        if (run := store.run(assignment.row_id)) is None:
            return
        patience = self._scheduler.patience_left(run) if run.automatic else 0
        waited = time.monotonic() - (run.waiting_since or time.monotonic())
        match news.outcome:
            case Outcome.DONE:
                store.set_previewed(run.id)
            case Outcome.UNCHANGED:
                store.drop(run.id)
            case Outcome.CANCELLED:
                store.requeue(run.id)  # does nothing unless it was retried meanwhile
            case Outcome.DISK_FAILED:
                store.set_previewed(run.id)
                store.requeue(run.id)
            case Outcome.NO_ROOM_YET:
                store.wait(run.id, news.cause, min(max(RETRY_S, waited), LONGEST_RETRY_S))
            case Outcome.SCAN_CHANGED:
                store.wait(run.id, news.cause, RETRY_S, anew=True)
            case Outcome.ENDS_IN_ZEROS:
                store.wait(run.id, news.cause, patience)
            case Outcome.INCOMPLETE if patience > 0:
                store.wait(run.id, news.cause, min(max(RETRY_S, waited), patience))
            case Outcome.UNREADABLE if run.automatic and run.waiting_since is None:
                store.wait(run.id, news.cause, RETRY_S)  # a share's hiccup looks just like a bad file
            case _ if self._scheduler.is_stale(assignment):
                store.requeue(run.id)
            case _:
                store.fail(run.id, news.cause)
