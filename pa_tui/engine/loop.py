"""The engine's loop. It alone changes the store; the watcher and the workers post their news to it."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from queue import Empty, SimpleQueue
from typing import Any

from pa_tui.engine.after_scan import Hook
from pa_tui.engine.configuration import Configuration
from pa_tui.engine.intake import Intake
from pa_tui.engine.live_settings import Tuning
from pa_tui.engine.model import Priority, State, Status
from pa_tui.engine.outcomes import Outcomes
from pa_tui.engine.requests import Requests
from pa_tui.engine.scheduler import Scheduler
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Ledger
from pa_tui.engine.watch.watcher import Watcher
from pa_tui.engine.workers.messages import Advance, Died, Ended, Kind, NewData, News, Outcome
from pa_tui.engine.workers.pool import Crew
from pa_tui.engine.workers.process import Worker

log = logging.getLogger(__name__)

TICK_S = 0.04  # how soon a request is noticed
ROUND_S = 0.5
SLICE_S = 0.05  # of chores, between ticks
NOTICE_S = 600
DONE = object()


class Engine:
    """Lasts as long as its store and its results folder do."""

    def __init__(self, configuration: Configuration, store: Store, ledger: Ledger, tuning: Tuning, notice: str | None):
        self.stopped = False
        self._configuration = configuration
        self._store, self._ledger, self._tuning = store, ledger, tuning
        self._notice = notice
        self._started = time.time()
        self._news: SimpleQueue[tuple[Any, Any]] = SimpleQueue()
        self._chores: deque[Iterator[None]] = deque()
        self._reviewed = tuning.version
        self._counted: tuple[int, dict[str, int], int] = -1, {}, 0
        self._folder_problem: str | None = None
        self._intake = Intake(store, ledger)
        self._scheduler = Scheduler(store, ledger, tuning)
        self._outcomes = Outcomes(store, ledger, self._scheduler)
        self._requests = Requests(store, ledger, tuning, self._chores.append)
        self._hook = Hook(store, ledger.place)
        self._crew = Crew(self._post)
        self._watcher = self._new_watcher()

    def run(self, goes_on: Callable[[], bool], keep_lock: Callable[[], None]) -> None:
        """Returns when `goes_on` says no, when a viewer asks (`stopped`), or when another engine must take over."""
        store = self._store
        try:
            self._begin()
            next_round, seen_version, busy = 0.0, None, False
            while goes_on() and not self.stopped:
                heard = self._hear(0 if busy else TICK_S)
                version, due = store.value("PRAGMA data_version"), time.monotonic() >= next_round
                if due:
                    next_round = time.monotonic() + ROUND_S
                    keep_lock()
                    if not self._round():
                        return
                if due or heard or busy or version != seen_version:
                    seen_version = version
                    busy = self._step()
                    self._publish()
        finally:
            self._watcher.close()
            self._hook.close()
            self._crew.dismiss()

    def _begin(self) -> None:
        self._publish()
        self._watcher.start()
        self._crew.tend(self._tuning.settings)
        interrupted = [run_id for (run_id,) in self._store.rows("SELECT id FROM runs WHERE state = 'running'")]
        with self._store.transaction():
            self._ledger.recover(interrupted)
            for run_id in interrupted:
                self._store.requeue(run_id)
        if self._tuning.changed_while_down:
            self._chores.append(self._retry_failed())

    def _post(self, sender: Worker | Watcher, news: object) -> None:
        self._news.put((sender, news))

    def _hear(self, wait: float) -> bool:
        heard, deadline = False, time.monotonic() + wait + SLICE_S
        with suppress(Empty):
            while time.monotonic() < deadline:
                sender, news = self._news.get(timeout=0 if heard else wait)
                heard = True
                if sender is self._watcher:
                    self._intake.hear(sender, news)
                elif isinstance(sender, Worker):
                    self._hear_worker(sender, news)
        return heard

    def _hear_worker(self, worker: Worker, news: News) -> None:
        worker.hear(news)
        if isinstance(news, Died):
            self._crew.bury(worker)
            at_fault = not worker.blameless and self._watcher.problem is None
            self._outcomes.died(worker, self._tuning.settings.engine.tries, at_fault)
            self._crew.tend(self._tuning.settings)
        elif isinstance(news, Advance | NewData) and (task := worker.task(news.job)):
            self._outcomes.advance(task, news)
        elif isinstance(news, Ended) and (task := worker.task(news.job)):
            worker.tasks.remove(task)
            worker.current = None
            self._outcomes.ended(task, news)
            self._scheduler.resume(worker)
            if news.outcome == Outcome.DISTURBED:
                self._watcher.await_settling([str(task.job.source.relative_to(self._ledger.place.folder))])

    def _round(self) -> bool:
        if self._configuration.refresh():
            if self._configuration.place != self._ledger.place:
                return False
            self._tuning.load(self._configuration.loaded)
            self._restart_watcher()
        elif not self._watcher.is_alive():
            self._restart_watcher()
        if self._ledger.disk.check(self._tuning.settings.output.min_free_gb):
            self._chores.append(self._ledger.reconcile())
        self._ledger.save_notes()
        self._crew.tend(self._tuning.settings)
        if (problem := self._watcher.problem) != self._folder_problem:
            log.warning("%s", problem or "The hot folder is back")
            self._folder_problem = problem
        return not self._store.is_replaced()

    def _new_watcher(self) -> Watcher:
        return Watcher(self._ledger.place, self._tuning.settings, self._post, self._store.get("hot_mount", "/"))

    def _restart_watcher(self) -> None:
        self._intake.has_listed = False
        self._watcher.close()
        self._watcher = self._new_watcher()
        self._watcher.start()

    def _step(self) -> bool:
        """Says whether chores are left."""
        self._requests.serve()
        self.stopped = self._requests.stopping == os.getpid()
        if self._reviewed != self._tuning.version:
            self._reviewed = self._tuning.version
            self._chores += [self._retry_failed(), self._ledger.review_all()]
        self._follow_requests()
        busy = self._do_chores()
        may_read = not self._store.get("paused") and self._intake.has_listed and self._watcher.problem is None
        self._scheduler.dispatch(self._crew.workers, may_read, self._ledger.disk.problem is None)
        self._hook.advance(self._tuning.settings.engine)
        return busy

    def _do_chores(self) -> bool:
        """Scans that have settled come first, then the long tasks in turn."""
        deadline = time.monotonic() + SLICE_S
        while time.monotonic() < deadline:
            if not self._intake.catch_up():
                if not (self._chores and self._intake.has_listed):
                    return False
                self._chores.rotate()
                if next(self._chores[0], DONE) is DONE:
                    self._chores.popleft()
        return True

    def _follow_requests(self) -> None:
        """Tell the workers of cancelled runs and replaced probes, and shield a run that was moved to the front."""
        for worker in self._crew.workers:
            for task in worker.tasks:
                if task.job.kind == Kind.PROBE:
                    if not self._store.row("SELECT 1 FROM probes WHERE id = ?", task.row_id):
                        worker.cancel(task)
                elif task.job.kind != Kind.SELF_CHECK:
                    run = self._store.run(task.row_id)
                    if run is None or run["state"] != (State.RUNNING if task.job.kind == Kind.RUN else State.QUEUED):
                        worker.cancel(task)
                    else:
                        task.priority = min(task.priority, run["priority"])

    def _retry_failed(self) -> Iterator[None]:
        """New settings may be just what a scan failed for want of."""
        sql = """
            SELECT id, priority, waiting_since FROM runs AS failed WHERE state IN ('failed', 'waiting')
            AND (automatic OR NOT EXISTS (SELECT 1 FROM runs WHERE scan_id = failed.scan_id AND state = 'done'))
            ORDER BY id DESC
        """
        for run_id, priority, waited in self._store.rows(sql):
            self._store.retry(run_id, Priority(max(priority, Priority.NEW)))
            self._store.edit_run(run_id, [State.QUEUED], waiting_since=waited)  # the file has had its time
            yield

    def _publish(self) -> None:
        store, disk = self._store, self._ledger.disk
        if self._counted[0] != store.revision:
            rows = store.rows("SELECT state, count(*) AS scans FROM scans WHERE listed = 1 GROUP BY state")
            counts = {row["state"]: row["scans"] for row in rows}
            queue = store.value(
                "SELECT count(*) FROM runs JOIN scans ON scans.id = scan_id "
                "WHERE runs.state IN ('queued', 'waiting') AND NOT hidden AND NOT missing"
            )
            self._counted = store.revision, counts, queue
        notice = self._notice if time.time() - self._started < NOTICE_S else None
        status = Status(
            pid=os.getpid(),
            started=self._started,
            heartbeat=time.time(),
            results=str(self._ledger.place.results),
            config=str(self._configuration.path) if self._configuration.path else None,
            listed=self._intake.has_listed,
            paused=store.get("paused", False),
            folder_problem=self._watcher.problem,
            hold=disk.problem or self._crew.problem,
            config_error=self._configuration.error,
            notice=self._hook.problem or self._watcher.notice or self._ledger.notice or notice,
            free_bytes=disk.free,
            workers=tuple(worker.status for worker in self._crew.workers),
            counts=self._counted[1],
            queue=self._counted[2],
            settings_version=self._tuning.version,
        )
        store.set("status", asdict(status))
