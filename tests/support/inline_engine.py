"""The engine's parts in the test's own process, a step at a time. There is no watcher, and workers only take notes."""

from pathlib import Path
from types import SimpleNamespace

from pa_tui.acquisition import Stamp, find_scans
from pa_tui.config import load_settings
from pa_tui.engine.client import Client
from pa_tui.engine.disk import ResultsDisk
from pa_tui.engine.intake import Intake
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.outcomes import Outcomes
from pa_tui.engine.paths import Paths
from pa_tui.engine.reconcile import Reconciler
from pa_tui.engine.request_handler import RequestHandler
from pa_tui.engine.scheduler import Scheduler
from pa_tui.engine.store.transitions import ResultColumns, Store
from pa_tui.engine.sync import Sync
from pa_tui.engine.watch.watcher import Arriving, Gone, Listing, Settled
from pa_tui.engine.workers import jobs
from pa_tui.progress import ignore


def result_columns(path, fingerprint="", wants_check=False):
    return ResultColumns(Path(path), 0, fingerprint, "", "ubp", None, {}, {}, {}, (), False, False, wants_check)


class InlineEngine:
    def __init__(self, home, settings=None, folder="hot"):
        places = {"watch.folder": home / folder, "output.folder": home / "out", "engine.store_folder": home / "state"}
        self.settings = load_settings(None, {"device": "cpu", **places, **(settings or {})})
        self.paths = Paths.of(self.settings)
        self.hot, self.out = self.paths.folder, self.paths.results
        self.hot.mkdir(exist_ok=True)
        self.paths.make_file(self.paths.store)
        self.store, self.client = Store(self.paths.store), Client(self.paths)
        self.live, self.disk = LiveSettings(self.store, self.settings), ResultsDisk(self.paths, self.store)
        self.sync = Sync(self.store, self.paths, self.disk, self.live)
        self.scheduler = Scheduler(self.store, self.sync, self.live)
        self.workers = []
        self._outcomes, self._intake = Outcomes(self.store, self.sync, self.scheduler), Intake(self.store, self.sync)
        self._requests = RequestHandler(self.store, self.sync, self.live, list)
        self._seen = {}

    def __enter__(self):
        self.add_worker()
        self.disk.check(0)
        self._seen = self._stamps()
        self._receive(Listing(self._seen, "/"))
        list(Reconciler(self.store, self.sync, self.settings.watch.backlog).everything())
        return self

    def __exit__(self, *_):
        for part in (self.client, self.store, self.disk):
            part.close()

    def add_worker(self):
        given = []
        self.workers.append(
            SimpleNamespace(ready=True, killed_for=None, retiring=False, assignments=given, give=given.append)
        )

    def look(self):
        """Take in what has changed in the hot folder, the viewer's requests, and the settings. Nothing is run."""
        before, self._seen = self._seen, self._stamps()
        for name in before.keys() - self._seen.keys():
            self._receive(Gone(name))
        for name, stamp in self._seen.items():
            if stamp != before.get(name):
                self._receive(Arriving(name, stamp))
                self._receive(Settled(name, stamp))
        self._requests.serve()
        for scan_id in self.store.scan_ids(with_runs=True):
            self.sync.update_labels(scan_id)

    def work(self, patient=True):
        """Look, and then do every job that there is. If `patient`, that includes those that are to wait first."""
        self.look()
        self.store.release_waiting(float("inf"))
        given = self.workers[0].assignments
        while self.scheduler.dispatch(self.workers, True, True) or given:
            assignment = given.pop()
            try:
                ended = jobs.do(assignment.job, "cpu", ignore, lambda news: self._outcomes.advanced(assignment, news))  # noqa: B023
            except Exception as error:
                ended = jobs.explain(assignment.job, error)
            self._outcomes.ended(assignment, ended)
            self.store.release_waiting(float("inf") if patient else 0)

    def scans(self):
        return {scan.name: scan for scan in self.store.changed_scans(0)[0]}

    def runs(self, name):
        return self.client.runs(self.scans()[name].id)

    def _stamps(self):
        return {str(path.relative_to(self.hot)): Stamp.of(path) for path in find_scans(self.hot, self.settings)}

    def _receive(self, event):
        news = []
        self._intake.receive(SimpleNamespace(settings=self.settings, await_settling=news.extend), event)
        for name in news:
            self._intake.receive(None, Settled(name, self._seen[name]) if name in self._seen else Gone(name))
        while self._intake.take_next():
            pass
