"""No scan holds up the others, nothing is silently missing, and a share may hang."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pa_tui
from pa_tui.engine.client import Client
from pa_tui.engine.configuration import Configuration
from pa_tui.engine.lock import OtherHostError
from pa_tui.engine.model import State
from pa_tui.geometry import arrays
from pa_tui.pipeline import imaging
from pa_tui.results import Result, needs, read_notes
from pa_tui.simulate import write_ipasc
from tests.support.engine import Harness, traces, until, write_tiny
from tests.support.inline_engine import InlineEngine

DIRECT = {"method": "ubp", "metrics.self_check": 0}
ENDLESS = {"method": "zs-a2a", "zs_a2a.steps": 100_000}


def write_frames(path, frames, half_width=8e-4):
    series = np.stack([traces(frame % 20) for frame in range(frames)], -1)[:, :, None]
    write_ipasc(path, series, arrays.ring(16, 5e-3), [-half_width, half_width] * 2 + [0, 0])
    return path


def status(harness, *arguments):
    return json.loads(subprocess.run(harness.command("status", "--json", *arguments), capture_output=True).stdout)


@pytest.fixture
def disk(monkeypatch):
    """The results disk's size, in MB, as a run finds it."""
    megabytes = SimpleNamespace(total=10, free=10)
    sizes = lambda out: SimpleNamespace(total=megabytes.total * 1e6, free=megabytes.free * 1e6)  # noqa: E731
    monkeypatch.setattr(needs, "_disk_usage", sizes)
    return megabytes


def test_a_result_that_can_never_fit_fails_alone_and_at_once(tmp_path, disk):
    with InlineEngine(tmp_path, DIRECT | {"output.min_free_gb": 0.008}) as engine:
        write_tiny(engine.hot / "older.h5", 1)
        write_frames(engine.hot / "big.h5", 200, half_width=3.2e-3)
        engine.work()
        big = engine.scans()["big.h5"]
        assert (big.state, engine.scans()["older.h5"].state) == ("failed", "done")
        assert all(words in big.detail for words in ("big.h5", "200 images", "3.28 MB", "2 MB", "grid.spacing_mm"))


def test_a_result_that_would_use_the_reserve_waits_while_smaller_ones_go_on(tmp_path, disk):
    disk.free = 4
    with InlineEngine(tmp_path, DIRECT | {"output.min_free_gb": 0.002}) as engine:
        write_tiny(engine.hot / "older.h5", 1)
        write_frames(engine.hot / "big.h5", 200, half_width=3.2e-3)
        engine.work(patient=False)
        big = engine.scans()["big.h5"]
        assert (big.state, engine.scans()["older.h5"].state, "3.28 MB" in big.detail) == ("waiting", "done", True)
        disk.free = 6
        engine.work()
        assert engine.scans()["big.h5"].state == "done"


def test_a_grid_too_large_for_memory_is_refused_from_its_header(tmp_path):
    grid = ["--set", "grid.fov_mm=[-0.8,0.8,-0.8,0.8,-0.8,0.8]", "--set", "grid.spacing_mm=0.0016"]
    answer = subprocess.run(
        [sys.executable, "-m", "pa_tui", "process", write_tiny(tmp_path / "a.h5", 1), *grid],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30)),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    said = answer.stdout + answer.stderr
    assert "1000 x 1000 x 1000" in said and "6.44 GB" in said and "grid.spacing_mm" in said and "Traceback" not in said


def test_memory_that_runs_out_all_the_same_gets_a_plain_error(tmp_path):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(pa_tui.PaTuiError, match=r"a\.h5.*memory.*spacing_mm"):
        patch.setattr(imaging, "reconstruct", lambda *_, **__: torch.empty(1 << 50))
        pa_tui.process(write_tiny(tmp_path / "a.h5", 1), tmp_path / "out", DIRECT)


def test_a_growing_file_keeps_one_result_and_its_note_but_a_rescan_keeps_both(tmp_path):
    with InlineEngine(tmp_path, DIRECT) as engine:
        for frames in (2, 5, 9):
            write_frames(engine.hot / "growing.h5", frames)
            engine.work()
            if frames == 2:
                engine.client.set_note(engine.scans()["growing.h5"].id, "wash-in")
                engine.work()
        (run,) = engine.runs("growing.h5")
        assert (Result(run.result).frames, engine.scans()["growing.h5"].note) == (9, "wash-in")
        assert len(list(engine.out.glob("*/run-*"))) == 2  # with its picture

        series = np.stack([traces(frame + 100) for frame in range(12)], -1)[:, :, None]
        write_ipasc(engine.hot / "growing.h5", series, arrays.ring(16, 5e-3), [-8e-4, 8e-4] * 2 + [0, 0])
        engine.work()
        assert [run.superseded for run in engine.runs("growing.h5")] == [True, False]


def test_a_second_hot_folder_on_the_same_results_keeps_its_backlog(tmp_path):
    for folder in ("monday", "tuesday"):
        for number in range(4):
            write_tiny(tmp_path / folder / f"{number}.h5", len(folder) * 10 + number)
        with InlineEngine(tmp_path, DIRECT | {"watch.backlog": 1}, folder) as engine:
            engine.work()
            assert engine.store.counts() == {"done": 1, "old": 3}


def test_a_new_scan_is_finished_ahead_of_a_long_run(harness):
    scan = harness.reaches(write_tiny(harness.hot / "long.hdf5", 1).name, State.DONE)
    harness.client.reprocess([scan.id], ENDLESS)
    harness.reaches(scan.name, State.RUNNING)
    harness.reaches(write_tiny(harness.hot / "next.hdf5", 2).name, State.DONE)
    assert harness.runs(scan.name)[-1].state == State.RUNNING


def test_results_that_others_add_and_delete_are_noticed(harness):
    scan = harness.reaches(write_tiny(harness.hot / "shared.hdf5", 3).name, State.DONE)
    added = pa_tui.process(harness.hot / scan.name, harness.out, {"method": "ubp", "signal.filter": "none"})
    until(lambda: [run.result for run in harness.runs(scan.name)][1:] == [added.path])
    until(lambda: not any(run.checking for run in harness.runs(scan.name)))
    shutil.rmtree(added.path.parent)
    until(lambda: [run.state for run in harness.runs(scan.name)] == [State.DONE] and harness.files(scan.name))


def test_what_is_passed_over_is_listed_with_its_reason(harness):
    reasons = {
        "~5mm.h5": "temporary",
        "movie.mp4": "input.extensions",
        "lost.h5": "leads nowhere",
        "pipe.h5": "regular",
    }
    for name in ("~5mm.h5", "movie.mp4"):
        write_tiny(harness.hot / name, 4)
    (harness.hot / "lost.h5").symlink_to("nowhere.h5")
    os.mkfifo(harness.hot / "pipe.h5")
    until(lambda: harness.client.passed_over().keys() == reasons.keys())
    report = status(harness)
    assert report["healthy"] and all(reasons[each["name"]] in each["reason"] for each in report["passed_over"])
    (harness.hot / "~5mm.h5").rename(harness.hot / "5mm.h5")
    until(lambda: "~5mm.h5" not in harness.client.passed_over())


def test_a_worker_that_stalls_needs_a_person(harness, configure):
    configure("engine.hung_after_s = 4")
    os.kill(worker := harness.worker(), signal.SIGSTOP)
    try:
        write_tiny(harness.hot / "stalled.hdf5", 5)
        until(lambda: any("silent" in problem for problem in harness.client.status().problems))
    finally:
        os.kill(worker, signal.SIGCONT)
    harness.reaches("stalled.hdf5", State.DONE)
    until(lambda: not harness.client.status().problems)


def test_a_results_share_that_hangs_stops_neither_the_engine_nor_the_direct_images(harness):
    """Opening a pipe blocks as a hung share does."""
    scan = harness.reaches(write_tiny(harness.hot / "hung.hdf5", 6).name, State.DONE)
    until(lambda: not harness.runs(scan.name)[0].checking)
    folder = harness.client.results_folder(scan)
    saved = (folder / "notes.json").read_bytes()
    os.mkfifo(folder / "pipe")
    (folder / "pipe").replace(folder / "notes.json")
    try:
        harness.client.set_note(scan.id, "typed meanwhile")
        assert "does not answer" in until(lambda: harness.client.status().hold)
        write_tiny(harness.hot / "meanwhile.hdf5", 7)
        until(lambda: any(run.preview_version for run in harness.runs("meanwhile.hdf5")))
        assert harness.client.status().responding and harness.scans()[scan.name].note == "typed meanwhile"
    finally:
        with (folder / "notes.json").open("wb") as pipe:
            (folder / "whole").write_bytes(saved)
            (folder / "whole").replace(folder / "notes.json")
            pipe.write(saved)
    harness.reaches("meanwhile.hdf5", State.DONE)
    until(lambda: read_notes(folder).note == "typed meanwhile")


def test_a_second_host_is_sent_to_the_first_and_opens_no_store(harness, monkeypatch):
    host = socket.gethostname()
    monkeypatch.setattr(socket, "gethostname", lambda: "login-2")
    with pytest.raises(OtherHostError, match=f"ssh -t {host}"):
        Configuration(harness.config, {})
    assert not Client(harness.client.paths).status().results


def test_an_unreadable_subfolder_needs_a_person_and_a_link_that_moves_on_is_followed(tmp_path, brisk):
    for day in ("day1", "day2"):
        (tmp_path / day).mkdir()
    (tmp_path / "hot").symlink_to("day1")
    write_tiny(tmp_path / "day1" / "locked" / "a.hdf5", 1).parent.chmod(0o644)
    with Harness(tmp_path, brisk) as harness:
        harness.start(Harness.UNPRIVILEGED)
        assert "locked" in until(lambda: harness.client.status().problems)[0]
        (tmp_path / "next").symlink_to("day2")
        (tmp_path / "next").replace(tmp_path / "hot")
        write_tiny(tmp_path / "day2" / "b.hdf5", 2)
        until(lambda: harness.client.status() and "b.hdf5" in harness.scans())
        assert harness.reaches("b.hdf5", State.DONE) and harness.client.folder == tmp_path / "day2"
        assert status(harness)["healthy"] and list((tmp_path / "day2-results").glob("b-*/*.h5"))
