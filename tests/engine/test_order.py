"""The order of work, with workers that only take note of what they are given."""

import time

import pytest

from pa_tui.config.engine import EngineSettings
from pa_tui.engine.after_scan import AfterScan
from pa_tui.engine.model import Priority
from pa_tui.engine.workers.messages import RunJob
from tests.support.engine import until
from tests.support.inline_engine import InlineEngine, result_columns


class Bench(InlineEngine):
    def arrive(self, name, priority=Priority.NEW, size=1):
        scan_id = self.store.add_scan(name, 0)
        self.store.scan_settled(scan_id, f"-1 {size} 1 1", None)
        if priority:
            self.store.take_in(scan_id, priority, time.time())
        return scan_id

    def dispatch(self):
        self.scheduler.dispatch(self.workers, True, True)
        return [[f"{each.job.name} {each.job.source.name}" for each in worker.assignments] for worker in self.workers]

    def finish(self):
        done = self.workers[0].assignments.pop()
        if isinstance(done.job, RunJob):
            self.store.finish(done.scan_id, result_columns(f"run-{done.row_id}-ubp.h5", wants_check=True), done.row_id)
        else:
            self.store.set_previewed(done.row_id)
            self.store.end_self_check(done.row_id)


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as bench:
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
        *("self-check second", "self-check first", "self-check asked", "run old", "self-check old"),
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
    assert bench.store.runs(old)[0].interrupted


def test_a_large_file_is_previewed_before_all_of_it_is_read(bench):
    bench.arrive("large", size=2**30)
    assert bench.dispatch() == [["preview large"]]
    assert not bench.workers[0].assignments[0].job.identify


def test_an_idle_worker_is_used_before_any_is_interrupted_and_the_least_urgent_gives_way(bench):
    bench.add_worker()
    bench.arrive("old", Priority.BACKLOG)
    bench.dispatch()
    new = bench.arrive("new")
    assert bench.dispatch() == [["run old"], ["run new"]]
    bench.store.ask(new, {})
    assert bench.dispatch() == [["run old", "run new"], ["run new"]]


@pytest.mark.parametrize(("command", "words"), [(("sleep", "600"), "status -9"), (("no-such-program",), "not start")])
def test_a_command_that_hangs_or_is_missing_is_reported_and_left_behind(bench, command, words):
    bench.arrive("scan")
    bench.dispatch()
    bench.finish()
    hook = AfterScan(bench.store, bench.paths)
    settings = EngineSettings(after_scan=command, after_scan_timeout_s=0.1)
    assert words in until(lambda: hook.advance(settings) or hook.problem)
    assert bench.store.next_after_scan() is None
