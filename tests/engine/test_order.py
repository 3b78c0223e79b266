"""The order of work, with workers that only take note of what they are given."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from pa_tui.config import load_settings
from pa_tui.config.engine import EngineSettings
from pa_tui.engine.after_scan import AfterScan
from pa_tui.engine.disk import ResultsDisk
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.model import Priority
from pa_tui.engine.paths import Paths
from pa_tui.engine.scheduler import Scheduler
from pa_tui.engine.store.transitions import Record, Store
from pa_tui.engine.sync import Sync
from pa_tui.engine.workers.messages import Kind
from tests.support.engine import until


class Bench:
    def __init__(self, home):
        settings = load_settings(None, {"watch.folder": str(home / "hot"), "engine.store_folder": str(home)})
        self.paths = Paths.of(settings)
        self.paths.make_file(self.paths.store)
        self.store = Store(self.paths.store)
        live = LiveSettings(self.store, settings)
        sync = Sync(self.store, self.paths, ResultsDisk(self.paths, self.store), live)
        self.scheduler = Scheduler(self.store, sync, live)
        self.workers = []

    def close(self):
        self.store.close()

    def hire(self):
        assignments = []
        self.workers.append(
            SimpleNamespace(
                ready=True, killed_for=None, retiring=False, assignments=assignments, give=assignments.append
            )
        )

    def arrive(self, name, priority=Priority.NEW):
        scan_id = self.store.add_scan(name, 0)
        self.store.settle(scan_id, "-1 1 1 1", priority, time.time())
        return scan_id

    def dispatch(self):
        self.scheduler.dispatch(self.workers, True, True)
        return [
            [f"{assignment.job.kind.name.lower()} {assignment.job.source.name}" for assignment in each.assignments]
            for each in self.workers
        ]

    def finish(self):
        assignment = self.workers[0].assignments.pop()
        if assignment.job.kind == Kind.RUN:
            record = Record(
                self.paths.results / f"{assignment.row_id}.h5", time.time(), "", "", "zs-a2a", wants_check=True
            )
            self.store.finish(assignment.scan_id, record, assignment.row_id)
        else:
            self.store.edit_run(assignment.row_id, glanced=True, check_priority=None)


@pytest.fixture
def bench(tmp_path):
    with closing(Bench(tmp_path)) as bench:
        bench.hire()
        yield bench


def test_direct_images_then_requests_then_cleaning_then_self_checks_then_old_scans(bench):
    bench.arrive("old", Priority.BACKLOG)
    bench.store.ask(bench.arrive("asked", None), {})
    bench.arrive("first")
    bench.arrive("second")
    order = []
    while assignments := bench.dispatch()[0]:
        order += assignments
        bench.finish()
    assert order == [
        *("preview second", "preview first", "run asked", "run second", "run first"),
        *("self_check second", "self_check first", "self_check asked", "run old", "self_check old"),
    ]


def test_a_new_scan_interrupts_an_old_one_but_only_previews_past_another_new_one(bench):
    old = bench.arrive("old", Priority.BACKLOG)
    assert bench.dispatch() == [["run old"]]
    bench.arrive("first")
    assert bench.dispatch() == [["run old", "preview first"]]
    bench.finish()
    assert bench.dispatch() == [["run old", "run first"]]
    bench.arrive("second")
    assert bench.dispatch() == [["run old", "run first", "preview second"]]
    bench.finish()
    assert bench.dispatch() == [["run old", "run first"]]
    assert bench.store.runs(old)[0]["interrupted"]


def test_an_idle_worker_is_used_before_any_is_interrupted_and_the_least_urgent_gives_way(bench):
    bench.hire()
    bench.arrive("old", Priority.BACKLOG)
    bench.dispatch()
    new = bench.arrive("new")
    assert bench.dispatch() == [["run old"], ["run new"]]
    bench.store.ask(new, {})
    assert bench.dispatch() == [["run old", "run new"], ["run new"]]


@pytest.mark.parametrize(("command", "words"), [(("sleep", "600"), "status -9"), (("no-such-program",), "not start")])
def test_a_command_that_hangs_or_is_missing_is_reported_and_left_behind(bench, command, words):
    scan_id = bench.arrive("scan")
    bench.dispatch()
    bench.finish()
    hook = AfterScan(bench.store, bench.paths)
    settings = EngineSettings(after_scan=command, after_scan_timeout_s=0.1)
    assert words in until(lambda: hook.advance(settings) or hook.problem)
    assert not bench.store.runs(scan_id)[0]["hook_due"]
