"""A scan is its data, and a run is its settings: the viewer, the table, `process` and Python tell one story."""

import csv
import json
import os
import shutil
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import pa_tui
from pa_tui.batch.local import Task, run_task
from pa_tui.config import override
from pa_tui.engine.model import State
from pa_tui.export import export_result, export_table
from pa_tui.methods.registry import SUBSET_METHODS
from pa_tui.results import Result, read_notes, run_files
from tests.support.inline_engine import InlineEngine
from tests.support.scenes import brightest_mm, point, ring_traces, write_point

DIRECT = {"method": "ubp", "watch.patience_s": 0}
WIDE = (-1.6e-3, 0.0, -1.2e-3, 1.2e-3)
DATES = count(1_700_000_000)


def write(path, x_mm):
    """Each write has its own date, however coarse the file system's clock is."""
    os.utime(write_point(path, ring_traces(point(x_mm, -0.35))), (date := next(DATES), date))
    return path


def x_of(result):
    result = Result(result)
    return brightest_mm(result.volume("ubp"), result.grid)[0]


def table(out):
    with tempfile.TemporaryDirectory() as folder:
        text = export_table(out, Path(folder) / "runs.csv").read_text("utf-8-sig")
    return {Path(row["result"]): row for row in csv.DictReader(text.splitlines())}


def annotate(engine, name):
    scan, (run,) = engine.scans()[name], engine.runs(name)
    engine.client.set_note(scan.id, "mouse 1")
    engine.client.star(scan.id, run.result)
    engine.client.reject(scan.id)
    engine.client.accept_speed(scan.id, 1580)
    engine.work()


def annotations(scan):
    return scan.note, bool(scan.keeper), scan.rejected, scan.speed_of_sound


@pytest.fixture
def engine(tmp_path):
    with InlineEngine(tmp_path, DIRECT) as engine:
        write(engine.hot / "scan.h5", 0.55)
        engine.work()
        yield engine


@pytest.mark.parametrize("new_scan_first", [False, True])
def test_annotations_go_with_a_renamed_scan_and_new_data_under_its_name_get_none(engine, new_scan_first):
    annotate(engine, "scan.h5")
    made = engine.runs("scan.h5")[0].created
    away = (engine.hot / "scan.h5").rename(engine.hot / (".away" if new_scan_first else "mouse1.h5"))
    engine.work()
    write(engine.hot / "scan.h5", -0.55)
    engine.work()
    away.rename(engine.hot / "mouse1.h5")
    engine.work()

    (renamed,), (new,) = engine.runs("mouse1.h5"), engine.runs("scan.h5")
    assert annotations(engine.scans()["mouse1.h5"]) == ("mouse 1", True, True, 1580)
    assert (renamed.created, renamed.starred, renamed.superseded) == (made, True, False)
    assert annotations(engine.scans()["scan.h5"]) == ("", False, False, None)
    assert (x_of(new.result), Result(new.result).settings["signal"]["speed_of_sound"]) == (-0.55, 1500)
    assert {row["scan"]: row["note"] for row in table(engine.out).values()} == {"mouse1.h5": "mouse 1", "scan.h5": ""}


def test_a_copy_is_a_scan_of_its_own(engine):
    annotate(engine, "scan.h5")
    shutil.copy2(engine.hot / "scan.h5", engine.hot / "copy.h5")
    engine.work()
    assert [scan.note for scan in engine.scans().values()] == ["mouse 1", ""]
    (engine.hot / "scan.h5").unlink()
    os.utime(engine.hot / "copy.h5")
    engine.work()
    assert len(engine.runs("scan.h5")) == len(engine.runs("copy.h5")) == 1


def test_a_note_on_a_scan_that_cannot_be_read_follows_it_to_a_name_that_can(tmp_path):
    profile = {"match": "ring_*", "array.shape": "ring", "array.radius_mm": 8, "signal.sampling_rate_mhz": 40}
    with InlineEngine(tmp_path, DIRECT | {"profiles": {"ring": profile}}) as engine:
        np.save(engine.hot / "a.npy", ring_traces(point(0, 0)))
        engine.work()
        engine.client.set_note(engine.scans()["a.npy"].id, "liver")
        engine.work()
        (engine.hot / "a.npy").rename(engine.hot / "ring_a.npy")
        engine.work()
        assert {name: (scan.state, scan.note) for name, scan in engine.scans().items()} == {
            "ring_a.npy": ("done", "liver")
        }


def test_a_result_is_superseded_before_its_new_data_are_read_and_if_they_never_can_be(engine):
    (run,) = engine.runs("scan.h5")
    (engine.hot / "scan.h5").write_bytes((engine.hot / "scan.h5").read_bytes()[:9000])
    assert Result(run.result).superseded
    for step, state in ((engine.look, State.QUEUED), (engine.work, State.FAILED)):
        step()
        scan = engine.scans()["scan.h5"]
        assert (scan.state, scan.cnr_ubp, engine.runs("scan.h5")[0].superseded) == (state, None, True)
    (engine.hot / "scan.h5").unlink()
    assert table(engine.out)[run.result]["superseded"] == "1"


def test_a_note_typed_while_new_data_wait_is_theirs(engine):
    annotate(engine, "scan.h5")
    write(engine.hot / "scan.h5", -0.55)
    engine.look()
    engine.client.set_note(engine.scans()["scan.h5"].id, "mouse 2")
    engine.work()
    assert [row["note"] for row in table(engine.out).values()] == ["mouse 1", "mouse 2"]


def test_data_that_come_back_have_their_result_and_notes_again(engine):
    annotate(engine, "scan.h5")
    for x_mm in (-0.55, 0.55):
        write(engine.hot / "scan.h5", x_mm)
        engine.work()
    runs = engine.runs("scan.h5")
    assert (
        [run.superseded for run in runs]
        == [row["superseded"] == "1" for row in table(engine.out).values()]
        == [False, True]
    )
    assert (engine.scans()["scan.h5"].run_id, engine.scans()["scan.h5"].note) == (runs[0].id, "mouse 1")


def test_a_link_shows_the_scan_that_it_leads_to(engine, tmp_path):
    targets, link = (
        {x_mm: write(tmp_path / "archive" / f"{x_mm}.h5", x_mm) for x_mm in (1.05, -1.05)},
        engine.hot / "latest.h5",
    )
    for x_mm, note in ((1.05, ""), (-1.05, ""), (1.05, ""), (-1.05, "left")):
        link.unlink(missing_ok=True)
        link.symlink_to(targets[x_mm])
        engine.work()
        (run,), scan = engine.runs(link.name), engine.scans()[link.name]
        assert (x_of(run.result), run.superseded, scan.note) == (x_mm, False, note)
        if x_mm < 0:
            engine.client.set_note(scan.id, "left")
            engine.work()


def test_a_clock_that_steps_back_changes_no_order(engine, monkeypatch):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() - 3600)
    write(engine.hot / "scan.h5", -0.55)
    engine.work()
    monkeypatch.setattr(time, "time", lambda: now() - 7200)
    engine.client.reprocess([engine.scans()["scan.h5"].id], {"signal.filter": "hilbert"})
    engine.work()
    runs = engine.runs("scan.h5")
    assert [run.superseded for run in runs] == [True, False, False]
    assert engine.scans()["scan.h5"].run_id == runs[-1].id


def test_a_moved_hot_folder_keeps_the_notes_of_new_and_old_scans(tmp_path):
    write(tmp_path / "hot" / "old.h5", -0.55)
    with InlineEngine(tmp_path, DIRECT | {"watch.backlog": 0}) as engine:
        write(engine.hot / "new.h5", 0.55)
        engine.client.process_old()
        engine.work()
        for name in engine.scans():
            annotate(engine, name)
    engine.hot.rename(tmp_path / "2027")
    with InlineEngine(tmp_path, DIRECT, "2027") as engine:
        engine.work()
        assert [annotations(scan) for scan in engine.scans().values()] == [("mouse 1", True, True, 1580)] * 2
    assert sorted(row["source"] for row in table(engine.out).values()) == [
        str(engine.hot / "new.h5"),
        str(engine.hot / "old.h5"),
    ]


def test_moved_regions_give_one_cnr_everywhere_and_the_export_has_the_self_check(engine, tmp_path):
    scan, (before,) = engine.scans()["scan.h5"], engine.runs("scan.h5")
    engine.client.set_cnr_boxes(scan.id, replace(read_notes(before.result.parent).regions, background=WIDE))
    engine.work()
    (run,) = engine.runs("scan.h5")
    (record,) = export_result(run.result, tmp_path / "exports", [])
    assert (
        run.metrics
        == Result(run.result).metrics | {"regions": run.metrics["regions"]}
        == json.loads(record.read_text())["metrics"]
    )
    assert float(table(engine.out)[run.result]["cnr_ubp"]) == pytest.approx(run.metrics["cnr"]["ubp"], 1e-5)
    assert run.metrics["cnr"] != before.metrics["cnr"] and "self-check" in run.metrics["reference"]


def test_a_rebuilt_store_knows_each_runs_overrides(tmp_path):
    with InlineEngine(tmp_path, DIRECT) as engine:
        source = write(engine.hot / "scan.h5", 0.55)
        engine.work()
        engine.client.reprocess([engine.scans()["scan.h5"].id], {"Signal.Filter": "HILBERT"})
        engine.work()
    swept = {"method": "zs-a2a", "zs_a2a.subset": 20, "zs_a2a.steps": 3}
    run_task(Task(source, engine.settings, engine.out, swept | {"output.folder": str(engine.out)}))
    shutil.rmtree(engine.paths.state)
    with InlineEngine(tmp_path, DIRECT) as engine:
        engine.work()
        assert [run.overrides for run in engine.runs("scan.h5")] == [{}, {"signal.filter": "hilbert"}, swept]
        assert not any(run.outdated for run in engine.runs("scan.h5"))


@pytest.mark.parametrize("method", SUBSET_METHODS)
def test_a_queued_run_shows_its_subset_size(engine, method):
    engine.client.reprocess([engine.scans()["scan.h5"].id], {"method": method, "zs_a2a.subset": 0.5})
    engine.look()
    assert engine.runs("scan.h5")[-1].subset == 0.5


def test_a_setting_for_all_lapses_however_it_was_spelt(engine):
    engine.client.set_defaults({"Signal.Delay-us": 1.0})
    engine.look()
    assert engine.client.defaults() == {"signal.delay_us": 1.0}
    engine.live.load(override(engine.settings, {"signal.delay_us": 2}))
    assert (engine.client.defaults(), engine.client.settings().signal.delay_us) == ({}, 2)


def test_a_subfolder_that_is_renamed_and_renamed_back_keeps_its_results_and_its_old_scans(tmp_path):
    write(tmp_path / "hot" / "day1" / "old.h5", -0.55)
    with InlineEngine(tmp_path, DIRECT | {"watch.backlog": 0}) as engine:
        write(engine.hot / "day1" / "new.h5", 0.55)
        engine.work()
        annotate(engine, "day1/new.h5")
        for before, after in (("day1", "day2"), ("day2", "day1")):
            (engine.hot / before).rename(engine.hot / after)
            engine.work()
            shown = {name: (scan.state, scan.note) for name, scan in engine.scans().items()}
            assert shown == {f"{after}/old.h5": ("old", ""), f"{after}/new.h5": ("done", "mouse 1")}


def test_a_note_stays_with_the_data_that_the_operator_saw(engine):
    seen = engine.scans()["scan.h5"]
    write(engine.hot / "scan.h5", -0.55)
    engine.work()
    engine.client.set_note(seen.id, "mouse 1", seen.fingerprint)
    engine.work()
    assert [row["note"] for row in table(engine.out).values()] == ["mouse 1", ""]


def test_a_note_on_a_truncated_scan_stays_when_the_rest_arrives(tmp_path):
    with InlineEngine(tmp_path, {"method": "ubp"}) as engine:
        whole = write(tmp_path / "whole.h5", 0.55).read_bytes()
        (engine.hot / "scan.h5").write_bytes(whole[:9000])
        engine.work(patient=False)
        engine.client.set_note(engine.scans()["scan.h5"].id, "slow copy")
        engine.look()
        (engine.hot / "scan.h5").write_bytes(whole)
        engine.work()
        assert [row["note"] for row in table(engine.out).values()] == ["slow copy"]


NAMES = st.sampled_from(["a.h5", "b.h5", "c.h5"])
DATA = st.sampled_from([-1.05, -0.55, 0.55, 1.05])  # where the point lies, which tells the data apart
FILTERS = st.sampled_from(["ubp", "hilbert"])


class Histories(RuleBasedStateMachine):
    """The model: which data each file holds, what was noted about each set of data, and how many runs it has."""

    @initialize()
    def start(self):
        self.cleanup = ExitStack()
        self.home = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.running = self.cleanup.enter_context(ExitStack())
        self.files, self.notes, self.runs, self.filter = {}, {}, {}, "ubp"
        self.restart(lose_store=False)

    def teardown(self):
        if hasattr(self, "cleanup"):
            self.cleanup.close()

    @rule(lose_store=st.booleans())
    def restart(self, lose_store):
        self.running.close()
        if lose_store:
            shutil.rmtree(self.home / "state")
        chosen = DIRECT | {"signal.filter": self.filter, "metrics.self_check": 0}
        self.engine = self.running.enter_context(InlineEngine(self.home, chosen))

    @rule(name=NAMES, data=DATA)
    def arrive_or_rescan(self, name, data):
        if data not in self.files.values() or self.files.get(name) == data:  # a copy is a scan of its own
            write(self.engine.hot / name, data)
            self.files[name] = data
            self.runs.setdefault(data, 1)

    @rule(name=NAMES, to=NAMES)
    def rename(self, name, to):
        if name in self.files:
            (self.engine.hot / name).replace(self.engine.hot / to)
            self.files[to] = self.files.pop(name)

    @rule(name=NAMES, note=st.sampled_from(["", "liver", "moved"]), rejected=st.booleans(), boxes=st.booleans())
    def annotate(self, name, note, rejected, boxes):
        if name in self.files:
            client, scan = self.engine.client, self.engine.scans()[name]
            (*_, run) = (run for run in self.engine.runs(name) if not run.superseded)
            client.set_note(scan.id, note)
            client.reject(scan.id, rejected)
            client.star(scan.id, run.result)
            if boxes:
                client.set_cnr_boxes(scan.id, replace(read_notes(run.result.parent).regions, background=WIDE))
            self.notes[self.files[name]] = note, rejected, run.created

    @rule(chosen=FILTERS)
    def change_a_setting(self, chosen):
        self.filter = chosen
        self.restart(lose_store=False)

    @rule(name=NAMES, chosen=FILTERS, in_python=st.booleans())
    def reprocess(self, name, chosen, in_python):
        if name in self.files:
            self.runs[self.files[name]] += 1
            if in_python:
                pa_tui.process(self.engine.hot / name, self.engine.out, {"method": "ubp", "signal.filter": chosen})
                self.restart(lose_store=False)
            else:
                self.engine.client.reprocess([self.engine.scans()[name].id], {"signal.filter": chosen})

    @precondition(lambda self: self.files)
    @invariant()
    def every_interface_agrees_with_the_model(self):
        self.engine.work()
        rows, scans = table(self.engine.out), self.engine.scans()
        assert len(rows) == sum(self.runs.values()) == sum(len(self.engine.runs(name)) for name in scans)
        for name, data in self.files.items():
            scan, runs = scans[name], self.engine.runs(name)
            assert (scan.state, scan.note, scan.rejected) == ("done", *self.notes.get(data, ("", False))[:2])
            assert sum(not run.superseded for run in runs) == self.runs[data]
            assert {run.result for run in runs} == set(run_files(self.engine.client.results_folder(scan)))
            for run in runs:
                self.check(run, rows[run.result], name, data)

    def check(self, run, row, name, data):
        result, own = Result(run.result), x_of(run.result)
        note, rejected, keeper = self.notes.get(own, ("", False, None))
        assert run.superseded == result.superseded == int(row["superseded"]) == (own != data)
        assert run.starred == result.starred == int(row["keeper"]) == (run.created == keeper)
        assert (result.note, result.rejected) == (row["note"], int(row["rejected"])) == (note, rejected)
        assert result.source.name == row["scan"] == name
        assert run.metrics["cnr"] == result.metrics["cnr"]
        assert float(row["cnr_ubp"]) == pytest.approx(run.metrics["cnr"]["ubp"], 1e-5)
        assert run.outdated == (not run.overrides and result.settings["signal"]["filter"] != self.filter)


TestHistories = Histories.TestCase
TestHistories.settings = settings(
    max_examples=12, stateful_step_count=20, phases=[Phase.generate]
)  # shrinking takes minutes
