"""A real scheduler and real worker processes, on loopback."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock

from pa_tui.batch import cluster
from pa_tui.batch.local import Task
from pa_tui.config import load_settings
from pa_tui.errors import SettingsError
from pa_tui.results import Result, edit_notes, read_notes, scan_folder, settings_digest
from pa_tui.simulate import Scene, write_scan

distributed = pytest.importorskip("distributed")

DIRECT = load_settings(None, {"method": "ubp", "device": "cpu"})


def scan(path, seed=0):
    write_scan(path, Scene(phantom="discs", array="ring", detectors=64, size=24, seed=seed))
    return path


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@pytest.fixture
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=0, processes=False, **options) as local:
        yield local


@pytest.fixture
def workers(scheduler, tmp_path_factory):
    """Started in another folder than the user's, as on a real cluster."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, "--host", "127.0.0.1"]
    command += ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--local-directory", "."]
    started = {
        name: subprocess.Popen([*command, "--name", name], cwd=tmp_path_factory.mktemp(name), stderr=subprocess.DEVNULL)
        for name in ("first", "second")
    }
    try:
        wait_for(lambda: len(scheduler.scheduler.workers) == 2)
        yield started
    finally:
        for process in started.values():
            process.kill()
            process.wait()


def test_a_lost_worker_costs_no_scan_and_a_second_command_repeats_nothing(scheduler, workers, tmp_path):
    out = tmp_path / "results"
    sources = [scan(tmp_path / f"scan{seed}.hdf5", seed) for seed in range(4)]
    (tmp_path / "broken.hdf5").write_bytes(b"not a scan")
    tasks = [Task(source, DIRECT, out) for source in [*sources, tmp_path / "broken.hdf5"]]

    # Holding one scan's claim keeps a worker inside that task until it is killed.
    (out / ".claims").mkdir(parents=True)
    claim = FileLock(out / ".claims" / f"{scan_folder(out, sources[0]).name}-{settings_digest(DIRECT)}")
    outcomes, members = [], list(scheduler.scheduler.workers.values())
    with ThreadPoolExecutor() as pool:
        with claim:
            running = pool.submit(
                lambda: [outcomes.append(o) for o in cluster.run_tasks(tasks, scheduler.scheduler_address)]
            )
            wait_for(lambda: len(outcomes) >= 2)
            (holder,) = wait_for(lambda: busy if len(busy := [w.name for w in members if w.processing]) == 1 else None)
            workers[holder].kill()
        running.result(timeout=120)

    assert sorted((o.source.name, o.status) for o in outcomes) == [
        ("broken.hdf5", "failed"),
        *((source.name, "done") for source in sources),
    ]
    results = sorted(out.glob("*/*.h5"))
    assert sorted(Result(path).source for path in results) == sources
    assert not list(out.glob(".*.partial"))

    command = [sys.executable, "-m", "pa_tui", "process", *(source.name for source in sources), "--method", "ubp"]
    command += ["--json", "--scheduler", scheduler.scheduler_address]
    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=120)
    lines = [json.loads(line) for line in again.stdout.splitlines()]
    assert sorted(Path(line["result"]) for line in lines) == results == sorted(out.glob("*/*.h5"))
    assert all(line["skipped"] and line["metrics"]["psnr"]["ubp"] > 0 for line in lines)


def test_only_the_same_samples_settings_and_reference_count_as_done(tmp_path):
    source, out = scan(tmp_path / "scan.hdf5"), tmp_path / "results"

    def skipped(**overrides):
        outcome = cluster.run_once(Task(source, DIRECT, out, overrides))
        assert outcome.error is None
        return outcome.skipped

    assert [skipped(), skipped()] == [False, True]
    assert [skipped(signal={"speed_of_sound": 1510}), skipped()] == [False, True]
    reference = {"reference": scan(tmp_path / "dense.hdf5")}
    assert [skipped(metrics=reference), skipped(metrics=reference)] == [False, True]
    scan(source, seed=1)
    assert [skipped(), skipped()] == [False, True]
    sorted(out.glob("*/*.h5"))[-1].write_bytes(b"damaged")
    assert not skipped()


def test_a_task_that_runs_twice_at_once_leaves_one_result(tmp_path):
    task = Task(scan(tmp_path / "scan.hdf5"), DIRECT, tmp_path / "results")
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(cluster.run_once, [task, task]))
    assert sorted(outcome.skipped for outcome in outcomes) == [False, True]
    assert len(list(task.out.glob("*/*.h5"))) == 1


def test_a_self_check_lost_with_its_worker_is_made_up(tmp_path):
    task = Task(scan(tmp_path / "scan.hdf5"), DIRECT, tmp_path / "results")
    first = cluster.run_once(task)
    with edit_notes(first.result.parent) as notes:
        notes.self_checks = {}
    second = cluster.run_once(task)
    assert second.skipped and second.metrics["psnr"] == first.metrics["psnr"]
    assert read_notes(first.result.parent).self_checks


def test_losing_the_scheduler_fails_the_waiting_scans_with_a_remedy(scheduler, tmp_path):
    tasks = [Task(tmp_path / "scan.hdf5", DIRECT, tmp_path / "results")]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lambda: list(cluster.run_tasks(tasks, scheduler.scheduler_address)))
        wait_for(lambda: scheduler.scheduler.tasks)
        scheduler.close()
        (outcome,) = running.result(timeout=120)
    assert "scheduler was lost" in outcome.error


def test_an_address_with_no_scheduler_is_wrong_usage(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(SettingsError, match=f"No Dask scheduler answers at {address}"):
            list(cluster.run_tasks([], address))
