"""A GPU's failure costs time, never the image: in real engine workers, in `process`, and on a cluster."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import pa_tui
from pa_tui.engine.model import State
from pa_tui.results import Result
from tests.support.engine import Harness, is_running, until, write_tiny
from tests.support.pretend_gpu.comparing import device_of, difference
from tests.support.pretend_gpu.machine import PretendMachine

# Each new process would spend a second on the start-up check, which has its own tests.
NO_STARTUP_CHECK = {"pa_tui.pipeline.startup_check": {"CHECKS": {}}}
PRETEND, FAILED = "Pretend sm_90", "done on the CPU because the GPU failed"


def result_of(harness, name):
    harness.reaches(name, State.DONE)
    (path,) = harness.files(name)
    return Result(path)


def status(harness):
    return json.loads(subprocess.run(harness.command("status", "--json"), capture_output=True, check=True).stdout)


def test_the_engine_replaces_workers_sets_the_card_aside_and_tries_it_again(tmp_path):
    pause = {"pa_tui.gpu": {"FAILURES_ALLOWED": 2, "FIRST_PAUSE_S": 1e9, "LONGEST_PAUSE_S": 12}}
    machine = PretendMachine(tmp_path / "machine", constants=NO_STARTUP_CHECK | pause)
    with Harness(tmp_path, "watch.settle_s = 0.1\nengine.tries = 1", machine.environment) as harness:
        first = harness.start().worker()
        machine.fail("_accumulate", "poison")
        poisoned = result_of(harness, write_tiny(harness.hot / "poisoned.hdf5", 0).name)
        assert poisoned.flags == (f"{FAILED}: CUDA error: an illegal memory access was encountered",)
        until(lambda: not is_running(first))
        harness.worker(other_than=first)
        assert "illegal memory access" in harness.client.status().workers[-1].notice
        assert not harness.client.status().problems

        machine.fail("_accumulate", "crash")
        write_tiny(harness.hot / "crashed.hdf5", 0)
        (problem,) = until(lambda: harness.client.status().problems)
        assert "set aside until" in problem and "Segmentation fault" in problem
        assert status(harness)["problems"] == [problem]
        crashed = result_of(harness, "crashed.hdf5")
        assert crashed.flags == (f"{FAILED}: Its worker crashed (Segmentation fault)",)

        until(lambda: [each.device for each in harness.client.status().workers] == [PRETEND])
        sound = result_of(harness, write_tiny(harness.hot / "sound.hdf5", 0).name)
        assert (device_of(sound), sound.flags) == (PRETEND, ())
        until(lambda: harness.client.status().workers[0].notice is None)
    assert np.array_equal(poisoned.volume("ubp"), crashed.volume("ubp"))
    assert difference(sound.volume("ubp"), crashed.volume("ubp")) < 1e-3


def process(machine, home, *arguments):
    command = [sys.executable, "-m", "pa_tui", "process", "scans", "--method", "ubp", "--json", *arguments]
    done = subprocess.run(command, cwd=home, env=os.environ | machine.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [Result(json.loads(line)["result"]) for line in done.stdout.splitlines()], done.stderr


def test_process_replaces_a_process_that_crashes_or_hangs(tmp_path):
    machine = PretendMachine(tmp_path / "machine", constants=NO_STARTUP_CHECK)
    for seed, how in enumerate(["crash", "hang"]):
        write_tiny(tmp_path / "scans" / f"{seed}.hdf5", seed)
        machine.fail("median", how)
    (crashed, hung), said = process(machine, tmp_path, "--set", "engine.hung_after_s=3")
    assert crashed.flags == (f"{FAILED}: Its process crashed (Segmentation fault)",)
    assert hung.flags == (f"{FAILED}: Its process hung for 3 s",)
    assert "The CPU did some work at which the GPU failed" in said
    assert len(list(tmp_path.glob("results/*/*.h5"))) == 2


def test_a_poisoned_process_on_a_cluster_fails_no_other_scan(tmp_path):
    distributed = pytest.importorskip("distributed")
    machine = PretendMachine(tmp_path / "machine", constants=NO_STARTUP_CHECK)
    for seed in range(5):
        write_tiny(tmp_path / "scans" / f"{seed}.hdf5", seed)
    machine.fail("median", "poison")
    with distributed.LocalCluster(
        n_workers=0, processes=False, host="127.0.0.1", dashboard_address=None, protocol="tcp"
    ) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--host", "127.0.0.1"]
        command += ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--local-directory", str(tmp_path)]
        with subprocess.Popen(command, env=os.environ | machine.environment, stderr=subprocess.DEVNULL) as worker:
            try:
                results, said = process(machine, tmp_path, "--scheduler", local.scheduler_address)
            finally:
                worker.kill()
    assert len(on_cpu := [result for result in results if device_of(result) != PRETEND]) == 1 and len(results) == 5
    assert any(flag.startswith(FAILED) for flag in on_cpu[0].flags) and "illegal memory access" in said
    assert len(machine.launches()) == 2
    until(lambda: not any(map(is_running, machine.launches())), 30)


def test_the_mouse_is_imaged_and_cleaned_on_the_gpu_and_also_when_it_fails_in_training(real_data, tmp_path):
    """It takes minutes: the default method ends with peel, whose kernels run here one thread at a time."""
    machine, mouse = PretendMachine(tmp_path / "machine"), real_data / "mouse_patato/test_data.hdf5"
    with Harness(tmp_path, environment=machine.environment) as harness:
        harness.config.write_text('watch.folder = "hot"\nengine.store_folder = "state"\n')
        worker = harness.start().worker()
        checked = machine.launches()[worker]

        def cleaned(name):
            shutil.copy(mouse, harness.hot / name)
            until(lambda: [run for run in harness.runs(name) if run.result], 1800, 0.5)
            return result_of(harness, name)

        sound = cleaned("sound.hdf5")
        launched = machine.launches()[worker] - checked
        machine.fail("graph", after=100)
        faulted = cleaned("faulted.hdf5")
        assert harness.worker(other_than=worker)
    assert device_of(sound) == PRETEND and launched["_accumulate"] and launched["_scatter"] and launched["graph"] > 100
    assert [flag for flag in faulted.flags if flag not in sound.flags] == [
        f"{FAILED}: CUDA error: an illegal memory access was encountered"
    ]
    expected = pa_tui.reconstruct(pa_tui.load(mouse, {"device": "cpu"})).ubp
    assert difference(faulted.volume("ubp"), expected) < 1e-5
    assert difference(sound.volume("ubp"), expected) < 1e-3
    assert difference(sound.volume("clean"), faulted.volume("clean")) < 0.05
    assert not np.array_equal(sound.volume("clean"), sound.volume("ubp"))
