"""The store's transitions in any order, with a viewer that follows them."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from pa_tui.config import load_settings
from pa_tui.engine.client import Client
from pa_tui.engine.model import Priority, State
from pa_tui.engine.paths import Paths
from pa_tui.engine.store import database
from pa_tui.engine.store.transitions import Store
from pa_tui.errors import EngineError
from tests.support.inline_engine import result_columns

NAMES = st.sampled_from(["a.h5", os.fsdecode(b"b\xff.h5")])
PICK = st.integers(0, 5)


def new_paths(home):
    paths = Paths(home / "hot", home / "results", home / "state")
    paths.make_file(paths.store)
    return paths


class Transitions(RuleBasedStateMachine):
    """The model: each scan's data, the jobs that a worker has in hand, and the results on disk."""

    def __init__(self):
        super().__init__()
        self.home = tempfile.TemporaryDirectory()
        self.paths = new_paths(Path(self.home.name))
        self.store, self.client = Store(self.paths.store), Client(self.paths)
        self.data, self.disk, self.in_hand, self.listed = {}, {}, {}, {}
        self.writes = 0

    def teardown(self):
        """Left alone, everything ends, and a scan that nobody gave up on has a current result of its last data."""
        for run_id in list(self.in_hand):
            self.complete(run_id)
        for _ in range(3):
            self.store.release_waiting(float("inf"))
            for run_id in self.ids("state = 'queued'"):
                self.begin(run_id)
                self.complete(run_id)
        assert self.ids("state IN ('queued', 'running', 'waiting')") == []
        for scan_id, data in self.data.items():
            if not self.ids(f"scan_id = {scan_id} AND automatic AND state IN ('failed', 'cancelled')"):
                assert any(run.fingerprint == data for run in self.store.runs(scan_id))
        self.client.close()
        self.store.close()
        self.home.cleanup()

    def ids(self, where="1"):
        return [run_id for (run_id,) in self.store.rows(f"SELECT id FROM runs WHERE {where} ORDER BY id")]

    def begin(self, run_id):
        run = self.store.run(run_id)
        self.store.start(run_id, self.store.scan(run.scan_id).stamp)
        self.in_hand[run_id] = run, self.data[run.scan_id]

    def complete(self, run_id, received=True):
        run, data = self.in_hand.pop(run_id)
        scan_id, made = run.scan_id, self.disk.setdefault(run.scan_id, [])
        if data != self.data[scan_id]:
            self.store.wait(run_id, "changed while it was read", 1)
        elif run.automatic and any(each.fingerprint == data for each in made):
            self.store.drop(run_id)
        else:
            self.store.reveal(run_id)
            made.append(result_columns(f"{scan_id}/run-{len(made)}-ubp.h5", data))
            if not received:
                self.store.finish(scan_id, made[-1])
            self.store.finish(scan_id, made[-1], run_id)

    @rule(name=NAMES, data=st.sampled_from("xy"))
    def file_is_written(self, name, data):
        scan_id = self.store.add_scan(name, 0)
        self.store.scan_arriving(scan_id)
        self.data[scan_id], self.writes = data, self.writes + 1
        self.store.scan_settled(scan_id, str(self.writes), None)
        self.store.take_in(scan_id, Priority.NEW, 0)

    @rule(name=NAMES)
    def file_goes_and_returns(self, name):
        if scan := self.store.scan_named(name):
            before = self.ids()
            self.store.scan_gone(scan.id)
            self.viewer_has_the_whole_list()
            self.store.scan_settled(scan.id, scan.stamp, None)
            assert self.ids() == before

    @rule(name=NAMES)
    def operator_asks(self, name):
        if scan := self.store.scan_named(name):
            self.store.ask(scan.id, {})

    @rule(pick=PICK, action=st.sampled_from(["cancel", "retry", "move_to_front"]))
    def operator_intervenes(self, pick, action):
        if shown := self.ids("NOT hidden"):
            getattr(self.store, action)(shown[pick % len(shown)], *[Priority.ASKED] * (action == "retry"))

    @rule(pick=PICK)
    def worker_begins(self, pick):
        self.store.release_waiting(float("inf"))
        busy = {run.scan_id for run, _ in self.in_hand.values() if run.automatic}
        runs = [self.store.run(run_id) for run_id in self.ids("state = 'queued'") if run_id not in self.in_hand]
        if runs := [run for run in runs if not (run.automatic and run.scan_id in busy)]:
            self.begin(runs[pick % len(runs)].id)

    @precondition(lambda self: self.in_hand)
    @rule(pick=PICK, outcome=st.sampled_from(["done", "found first", "wait", "fail", "die"]))
    def worker_ends(self, pick, outcome):
        run_id = list(self.in_hand)[pick % len(self.in_hand)]
        if outcome in ("done", "found first"):
            self.complete(run_id, received=outcome == "done")
            return
        del self.in_hand[run_id]
        if outcome == "wait":
            self.store.wait(run_id, "truncated", 1)
        elif outcome == "fail":
            self.store.fail(run_id, "unreadable \udcff")
        else:
            self.store.requeue(run_id)

    @rule()
    def engine_restarts(self):
        self.store.close()
        self.store = Store(self.paths.store)
        self.in_hand.clear()
        for run_id in self.ids("state = 'running'"):
            self.store.requeue(run_id)

    @invariant()
    def each_result_is_one_run(self):
        for scan_id, made in self.disk.items():
            done = {run.result: run for run in self.client.runs(scan_id) if run.state == State.DONE}
            assert len(self.ids(f"scan_id = {scan_id} AND state = 'done'")) == len(done) == len(made)

    @invariant()
    def arrivals_alone_never_repeat_a_result(self):
        for scan_id in self.data:
            runs = self.store.runs(scan_id)
            assert sum(run.automatic and run.state != State.DONE for run in runs) <= 1
            if all(run.automatic for run in runs):
                made = [record.fingerprint for record in self.disk.get(scan_id, [])]
                assert len(set(made)) == len(made)

    @invariant()
    def only_runs_in_hand_are_running(self):
        assert set(self.ids("state = 'running'")) <= self.in_hand.keys()

    @invariant()
    def viewer_has_the_whole_list(self):
        changes = self.client.changes()
        self.listed |= {scan.id: scan for scan in changes.scans}
        self.listed = {scan_id: scan for scan_id, scan in self.listed.items() if scan_id not in changes.removed}
        with closing(Client(self.paths)) as newcomer:
            assert self.listed == {scan.id: scan for scan in newcomer.changes().scans}
        assert not self.client.changes()


TestTransitions = Transitions.TestCase
TestTransitions.settings = settings(max_examples=30, stateful_step_count=30)


def test_a_store_from_a_newer_release_is_refused_and_left_alone(tmp_path):
    paths = new_paths(tmp_path)
    with closing(sqlite3.connect(paths.store)) as connection:
        connection.execute(f"PRAGMA user_version = {database.SCHEMA_VERSION + 1}")
    before = paths.store.read_bytes()
    with pytest.raises(EngineError, match="newer pa-tui"):
        Store(paths.store)
    assert paths.store.read_bytes() == before


def test_a_later_release_upgrades_the_store_in_place(tmp_path, monkeypatch):
    paths = new_paths(tmp_path)
    with closing(Store(paths.store)) as store:
        store.add_scan("kept.h5", 0)
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, "ALTER TABLE scans ADD COLUMN colour TEXT"))
    monkeypatch.setattr(database, "SCHEMA_VERSION", database.SCHEMA_VERSION + 1)
    with closing(Store(paths.store)) as store:
        assert store.rows("SELECT name, colour FROM scans")[0][:] == (b"kept.h5", None)
        assert store.value("PRAGMA user_version") == database.SCHEMA_VERSION


def test_a_viewer_outlasts_its_store(tmp_path):
    paths = new_paths(tmp_path)
    with closing(Client(paths)) as client:
        for name in ("first.h5", "second.h5"):
            assert not client.changes()
            paths.make_file(paths.store)
            with closing(Store(paths.store)) as store:
                store.add_scan(name, 0)
                changes = client.changes()
                assert changes.reset and [scan.name for scan in changes.scans] == [name]
            for file in paths.state.iterdir():
                file.unlink()
        with pytest.raises(EngineError, match="did not reach"):
            client.pause()


@pytest.mark.parametrize("shared", [False, True])
def test_the_store_is_private_unless_a_folder_is_named_to_share(tmp_path, monkeypatch, shared):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    tmp_path.chmod(0o770)
    paths = Paths.of(
        load_settings(None, {"watch.folder": "hot", "engine.store_folder": str(tmp_path) if shared else None})
    )
    paths.make_file(paths.store)
    with closing(Store(paths.store)):
        assert paths.state.is_relative_to(tmp_path)
        assert {file.stat().st_mode & 0o777 for file in paths.state.iterdir()} == {0o660 if shared else 0o600}
