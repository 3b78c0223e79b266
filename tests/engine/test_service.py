"""Engines from start to stop, and the commands around them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pa_tui
from benchmarks.soak import Soak
from pa_tui.engine import launch
from pa_tui.engine.configuration import Configuration
from pa_tui.engine.model import State
from pa_tui.results import edit_notes
from tests.support.engine import Harness, is_running, process_stat, until, write_tiny
from tests.support.tmux import Tmux


def call(command):
    return subprocess.run(command, capture_output=True, text=True, timeout=90, stdin=subprocess.DEVNULL)


def test_first_watch_of_old_scans_with_results_inside_it_and_two_workers(tmp_path, brisk):
    extra = 'watch.backlog = 2\noutput.folder = "hot/out"\nengine.devices = ["cpu", "cuda:99"]'
    with Harness(tmp_path, brisk + extra) as harness:
        for age in range(5):
            os.utime(write_tiny(harness.hot / f"{age}.hdf5", age), (1e9 - age, 1e9 - age))
        harness.start()
        (harness.hot / "4.hdf5").chmod(0o600)
        for name in ("0.hdf5", "1.hdf5"):
            harness.reaches(name, State.DONE)
        harness.client.retry(harness.reaches("3.hdf5", State.OLD).id)
        harness.reaches("3.hdf5", State.DONE)
        expected = {"0.hdf5": "done", "1.hdf5": "done", "2.hdf5": "old", "3.hdf5": "done", "4.hdf5": "old"}
        until(lambda: {name: scan.state for name, scan in harness.scans().items()} == expected)
        until(lambda: [each.ready for each in harness.client.status().workers] == [True, True])
        assert sorted(bool(each.notice) for each in harness.client.status().workers) == [False, True]

        started = harness.client.status().started
        harness.reconfigure(brisk + extra.replace(', "cuda:99"', ""))
        harness.client.paths.state.rename(tmp_path / "lost")
        until(lambda: (now := harness.client.status()).started > started and now.alive)
        until(lambda: {name: scan.state for name, scan in harness.scans().items()} == expected)
        harness.client.process_old()
        until(lambda: {scan.state for scan in harness.scans().values()} == {State.DONE})
        assert [len(harness.files(name)) for name in expected] == [1] * 5

        workers = harness.client.status().workers
        assert harness.stop(signal.SIGTERM) == 0
        assert not any(is_running(worker.pid) for worker in workers)
        assert "Stopped" in harness.client.paths.log.read_text()


def test_a_read_only_results_folder_holds_the_queue_which_moves_on_to_another(tmp_path, brisk):
    if Harness.UNPRIVILEGED and not (shutil.which("setpriv") and call([*Harness.UNPRIVILEGED, "true"]).returncode == 0):
        pytest.skip("nothing is read-only to root")
    with Harness(tmp_path, brisk) as harness:
        harness.start(Harness.UNPRIVILEGED).out.chmod(0o555)
        assert "read-only" in until(lambda: harness.client.status().hold)
        for seed in range(3):
            harness.reaches(write_tiny(harness.hot / f"held_{seed}.hdf5", seed).name, State.QUEUED)
        report = json.loads(call(harness.command("status", "--json")).stdout)
        assert (report["alive"], report["healthy"], report["queue"]) == (True, False, 3)
        assert report["problems"] == [report["hold"]]
        harness.reconfigure(brisk + 'output.folder = "elsewhere"\nwatch.backlog = 1')
        until(lambda: harness.client.status().counts == {"done": 3})
        assert len(list(tmp_path.glob("elsewhere/*/*.h5"))) == 3
        harness.out.chmod(0o755)


def test_two_starts_at_once_make_one_detached_engine_which_status_and_stop_find(tmp_path):
    with Harness(tmp_path) as harness:
        try:
            with ThreadPoolExecutor() as pool:
                clients = list(pool.map(launch.attach, [Configuration(harness.config, {}) for _ in range(2)]))
            pid = until(lambda: clients[0].status().pid)
            assert pid == clients[1].status().pid == os.getsid(pid)
            assert launch.attach(Configuration(harness.config, {})).notice is None
            assert '"peel"' in launch.attach(Configuration(harness.config, {"method": "peel"})).notice
            status = call(harness.command("status"))
            assert status.returncode == 0 and f"running, pid {pid}" in status.stdout
            until(lambda: len(children_of(os.getpid(), str(harness.config))) == 1)
        finally:
            stopped = call(harness.command("stop"))
        assert stopped.returncode == 0 and not harness.client.status().alive
        status = call(harness.command("status", "--json"))
        assert status.returncode == 1 and not json.loads(status.stdout)["alive"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["serve", "missing"], 1, "is not a folder"),
        (["serve", ".", "--out", "file/results"], 1, "--out"),
        (["watch", "."], 2, "needs a terminal"),
        ([], 2, "pa-tui demo"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, arguments, code, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "file").touch()
    done = call([sys.executable, "-m", "pa_tui", *arguments])
    assert done.returncode == code and words in done.stderr and "Traceback" not in done.stderr


def test_the_engine_loads_neither_torch_nor_textual():
    script = "import sys, pa_tui.engine.service; print(*{'torch', 'numba', 'textual'} & sys.modules.keys())"
    assert call([sys.executable, "-c", script]).stdout == "\n"


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_the_demo_processes_a_scan_and_a_hang_up_removes_it_all(tmp_path):
    command = [sys.executable, "-m", "pa_tui", "demo", "--method", "ubp"]
    with Tmux(command, 120, 36, {"TMPDIR": str(tmp_path)}) as terminal:
        terminal.wait_for("vessels_sphere")
        until(lambda: list(tmp_path.glob("*/scanner-results/*/run-001-ubp.h5")))
        family = [terminal.pid, *(children := children_of(terminal.pid))]
        family += [pid for child in children for pid in children_of(child)]
        assert len(family) == 4  # the viewer, the scanner, the engine and its worker
    until(lambda: not any(map(is_running, family)))
    assert not list(tmp_path.glob("pa-tui-demo-*"))


def test_a_short_soak(tmp_path):
    with Harness(tmp_path, "watch.poll_s = 0.2") as harness:
        soak = Soak(harness, seed=1)
        soak.run(scans=33, kills=3, outages=1, lost_stores=0)
        assert soak.verify() == []


def children_of(parent, mentioning=""):
    pids = [int(folder.name) for folder in Path("/proc").glob("[0-9]*")]
    children = [pid for pid in pids if process_stat(pid)[1:2] == [str(parent)] and is_running(pid)]
    return [pid for pid in children if mentioning in Path(f"/proc/{pid}/cmdline").read_text()]


def test_a_renamed_hot_folder_takes_its_results_folder_with_it(tmp_path, brisk):
    before = write_tiny(tmp_path / "monday" / "a.hdf5", 1)
    result = pa_tui.process(before, tmp_path / "monday-results", {"method": "ubp"})
    with edit_notes(result.path.parent) as notes:
        notes.note, notes.keeper = "keep me", result.path.name
    before.parent.rename(tmp_path / "hot")
    with Harness(tmp_path, brisk) as harness:
        scan = harness.start().reaches("a.hdf5", State.DONE)
        assert (scan.note, [(run.created, run.starred) for run in harness.runs("a.hdf5")]) == (
            "keep me",
            [(result.created, True)],
        )
