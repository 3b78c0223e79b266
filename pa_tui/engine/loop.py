"""The engine's loop. It alone changes scans and runs in the store; watchers and workers post messages to it."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from pa_tui.engine.after_scan import AfterScan
from pa_tui.engine.configuration import Configuration
from pa_tui.engine.intake import Intake
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.model import Priority, State, Status
from pa_tui.engine.outcomes import Outcomes
from pa_tui.engine.reconcile import Reconciler
from pa_tui.engine.request_handler import RequestHandler
from pa_tui.engine.scheduler import Scheduler
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.engine.watch.results_watcher import ResultsWatcher
from pa_tui.engine.watch.watcher import Watcher
from pa_tui.engine.workers.messages import (
    Advanced,
    DiagnosticJob,
    Ended,
    Exited,
    ImageJob,
    NewData,
    News,
    Outcome,
    RunJob,
)
from pa_tui.engine.workers.pool import Pool
from pa_tui.engine.workers.process import WorkerProcess
from pa_tui.results.needs import NO_ROOM_YET
from pa_tui.shares import PATIENCE_S

log = logging.getLogger(__name__)

TICK_S = 0.04  # how soon a request is noticed
ROUND_S = 0.5
SLICE_S = 0.05  # of chores, between ticks
NOTICE_S = 600
STALLED_S = 30  # of silence from a worker at a job; a first compilation on a busy machine takes less
MOST_PASSED_OVER = 1000
EXHAUSTED = object()


class Engine:
    """Lasts as long as its store and its results folder do."""

    def __init__(self, configuration: Configuration, store: Store, sync: Sync, live: LiveSettings, notice: str | None):
        self.stopped = False
        self._configuration = configuration
        self._store, self._sync, self._live = store, sync, live
        self._notice = notice
        self._started = time.time()
        self._news: SimpleQueue[tuple[Any, Any]] = SimpleQueue()
        self._chores: deque[Iterator[None]] = deque()
        self._reviewed = live.version
        self._counted: tuple[int, dict[str, int], int] = -1, {}, 0
        self._without_room: list[str] = []
        self._folder_problem: str | None = None
        self._intake = Intake(store, sync)
        self._scheduler = Scheduler(store, sync, live)
        self._outcomes = Outcomes(store, sync, self._scheduler)
        self._requests = RequestHandler(store, sync, live, self._chores.append)
        self._after_scan = AfterScan(store, sync.paths)
        self._pool = Pool(self._post)
        self._watcher = self._new_watcher()
        self._results_watcher = ResultsWatcher(sync.paths.results, self._post)
        self._passed_over: dict[str, str] | None = None
        self._link_target = sync.paths.folder  # where watch.folder leads now
        self._moved_to: tuple[str, ...] = ()

    def run(self, goes_on: Callable[[], bool], keep_lock: Callable[[], None]) -> None:
        """Returns when `goes_on` says no, when a viewer asks (`stopped`), or when another engine must take over."""
        store = self._store
        try:
            self._begin()
            next_round, seen_version, busy = 0.0, None, False
            while goes_on() and not self.stopped:
                received = self._receive(0 if busy else TICK_S)
                version, due = store.outside_writes(), time.monotonic() >= next_round
                if due:
                    next_round = time.monotonic() + ROUND_S
                    keep_lock()
                    if not self._round():
                        return
                if due or received or busy or version != seen_version:
                    seen_version = version
                    busy = self._step()
                    self._publish()
        finally:
            self._watcher.close()
            self._results_watcher.close()
            self._after_scan.close()
            self._pool.close()

    def _begin(self) -> None:
        self._publish()
        self._store.restart_waits()
        self._watcher.start()
        self._results_watcher.start()
        self._pool.maintain(self._live.settings)
        interrupted = self._store.running()
        with self._store.transaction():
            self._sync.recover(interrupted)
            for run in interrupted:
                self._store.requeue(run.id)
        if self._live.changed_while_down:
            self._chores.append(self._retry_failed())

    def _post(self, sender: WorkerProcess | Watcher | ResultsWatcher, news: object) -> None:
        self._news.put((sender, news))

    def _receive(self, wait: float) -> bool:
        received, deadline = False, time.monotonic() + wait + SLICE_S
        with suppress(Empty):
            while time.monotonic() < deadline:
                sender, news = self._news.get(timeout=0 if received else wait)
                received = True
                if sender is self._watcher:
                    self._intake.receive(sender, news)
                elif sender is self._results_watcher:
                    self._chores.append(self._reconciler().folders(news))
                elif isinstance(sender, WorkerProcess):
                    self._receive_from_worker(sender, news)
        return received

    def _receive_from_worker(self, worker: WorkerProcess, news: News) -> None:
        worker.receive(news)
        if isinstance(news, Exited):
            self._pool.remove(worker)
            at_fault = not worker.blameless and self._watcher.problem is None and self._sync.disk.reachable
            self._outcomes.exited(worker, self._live.settings.engine.tries, at_fault)
            self._pool.maintain(self._live.settings)
        elif isinstance(news, Advanced | NewData) and (assignment := worker.assignment(news.job)):
            self._outcomes.advanced(assignment, news)
        elif isinstance(news, Ended) and (assignment := worker.assignment(news.job)):
            worker.assignments.remove(assignment)
            worker.current = None
            self._outcomes.ended(assignment, news)
            self._scheduler.resume(worker)
            if news.outcome == Outcome.SCAN_CHANGED:
                self._watcher.await_settling([str(assignment.job.source.relative_to(self._sync.paths.folder))])

    def _round(self) -> bool:
        if self._configuration.refresh():
            if self._configuration.paths != self._sync.paths:
                return False
            self._live.load(self._configuration.loaded)
            self._restart_watcher()
        elif not self._watcher.is_alive():
            self._restart_watcher()
        if self._sync.disk.check(self._live.settings.output.min_free_gb):
            self._chores.append(self._reconciler().everything())
        self._sync.retry_deferred()
        for worker in self._pool.workers if self._sync.disk.share.hangs else ():
            if worker.silent_s > PATIENCE_S:  # another can still show direct images
                worker.kill("was stuck on the results disk", blameless=True)
        self._pool.maintain(self._live.settings)
        if (passed_over := self._watcher.passed_over) != self._passed_over:
            self._passed_over = passed_over
            self._store.set("passed_over", dict(islice(passed_over.items(), MOST_PASSED_OVER)))
        if (problem := self._watcher.problem) != self._folder_problem:
            log.warning("%s", problem or "The hot folder is back")
            self._folder_problem = problem
        return not (self._store.is_replaced() or self._leaves_for_link())

    def _leaves_for_link(self) -> bool:
        """If the watched path is a link that has moved on, follow it once this folder's new scans are done."""
        if self._link_target == self._sync.paths.folder or (self._store.urgent_count() and not self._watcher.problem):
            return False
        self._configuration.follow_link()
        paths = self._configuration.paths
        self._moved_to = tuple(map(str, (paths.folder, paths.results, paths.state)))
        self._publish()
        return True

    def _reconciler(self) -> Reconciler:
        return Reconciler(self._store, self._sync, self._live.settings.watch.backlog)

    def _poll_link_and_named_files(self) -> None:
        """Called in the watcher's thread, since these paths may lie on a share that hangs."""
        self._live.look_at_files()
        if (given := self._live.settings.watch.folder) and (
            target := Path(os.path.realpath(given.expanduser()))
        ).is_dir():
            self._link_target = target

    def _new_watcher(self) -> Watcher:
        return Watcher(
            self._sync.paths,
            self._live.settings,
            self._post,
            self._store.get("hot_mount", "/"),
            self._poll_link_and_named_files,
        )

    def _restart_watcher(self) -> None:
        self._intake.has_listed = False
        self._watcher.close()
        self._watcher = self._new_watcher()
        self._watcher.start()

    def _step(self) -> bool:
        """Says whether chores are left."""
        self._requests.serve()
        self.stopped = self._requests.stopping == os.getpid()
        if self._reviewed != self._live.version:
            self._reviewed = self._live.version
            self._chores += [self._retry_failed(), self._review_all()]
        self._follow_requests()
        busy = self._do_chores()
        may_read = not self._store.get("paused") and self._intake.has_listed and self._watcher.problem is None
        self._scheduler.dispatch(self._pool.workers, may_read, self._sync.disk.problem is None)
        self._after_scan.advance(self._live.settings.engine)
        return busy

    def _do_chores(self) -> bool:
        """Scans that have settled come first, then the long chores in turn."""
        deadline = time.monotonic() + SLICE_S
        while time.monotonic() < deadline:
            if not self._intake.take_next():
                if not (self._chores and self._intake.has_listed):
                    return False
                self._chores.rotate()
                if next(self._chores[0], EXHAUSTED) is EXHAUSTED:
                    self._chores.popleft()
        return True

    def _follow_requests(self) -> None:
        """Tell the workers of cancelled runs and replaced diagnostics, and shield a run that was moved to the front."""
        for worker in self._pool.workers:
            for each in worker.assignments:
                if isinstance(each.job, DiagnosticJob):
                    if each.row_id not in {row.id for row in self._store.open_diagnostics()}:
                        worker.cancel(each)
                elif isinstance(each.job, ImageJob):
                    run = self._store.run(each.row_id)
                    if run is None or run.state != (State.RUNNING if isinstance(each.job, RunJob) else State.QUEUED):
                        worker.cancel(each)
                    else:
                        each.priority = min(each.priority, run.priority)

    def _retry_failed(self) -> Iterator[None]:
        """New settings may be just what a scan failed for want of. Its file has been waited for already."""
        for run in self._store.runs_worth_retrying():
            self._store.retry(run.id, max(run.priority, Priority.NEW), waited=True)
            yield

    def _review_all(self) -> Iterator[None]:
        for scan_id in self._store.scan_ids(with_runs=True):
            self._sync.update_labels(scan_id)
            yield
        self._live.save_files()

    def _needing_a_person(self) -> Iterator[str]:
        for name, cause in islice(self._watcher.unreadable.items(), 1):
            yield f"{name} in the hot folder cannot be read: {cause}. Its scans are missed until it can."
        yield from self._without_room
        for worker in self._pool.workers:
            if worker.silent_s > min(STALLED_S, self._live.settings.engine.hung_after_s / 4):
                yield f"The worker (pid {worker.process.pid}) is silent. It is replaced after engine.hung_after_s."
        if self._link_target != self._sync.paths.folder:
            yield f"The watched link now leads to {self._link_target}, which is watched once the queue here is done."
        if self._after_scan.problem:
            yield self._after_scan.problem

    def _publish(self) -> None:
        store, disk = self._store, self._sync.disk
        if self._counted[0] != store.revision:
            self._counted = store.revision, store.counts(), store.queue_length()
            self._without_room = [run.error for run in store.waiting_for(NO_ROOM_YET)[:1]]
        notice = self._notice if time.time() - self._started < NOTICE_S else None
        status = Status(
            pid=os.getpid(),
            started=self._started,
            heartbeat=time.time(),
            results=str(self._sync.paths.results),
            config=str(self._configuration.path) if self._configuration.path else None,
            listed=self._intake.has_listed,
            paused=store.get("paused", False),
            folder_problem=self._watcher.problem,
            hold=disk.problem or self._pool.problem,
            config_error=self._configuration.error,
            notice=self._sync.notice or notice,
            attention=tuple(self._needing_a_person()),
            passed_over_count=len(self._passed_over or ()),
            moved_to=self._moved_to,
            free_bytes=disk.free,
            workers=tuple(worker.status for worker in self._pool.workers),
            counts=self._counted[1],
            queue=self._counted[2],
            settings_version=self._live.version,
        )
        store.set("status", asdict(status))
