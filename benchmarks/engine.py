"""How soon the engine notices a scan, what it costs at rest, and whether its memory grows."""

import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from pa_tui.engine.model import State
from pa_tui.simulate import Scene, write_scan
from tests.support.engine import Harness, process_stat, until, write_tiny

OLD_SCANS = 20_000
IDLE_S = 20
PAST_ARRIVAL = (State.QUEUED, State.RUNNING, State.DONE)


def run(device: str) -> None:
    for measure in (large_folder, memory, during_training):
        with tempfile.TemporaryDirectory() as home, Harness(Path(home), f'device = "{device}"') as harness:
            measure(harness, device)


def large_folder(harness: Harness, device: str) -> None:
    data = write_tiny(harness.home / "model.hdf5", 0).read_bytes()
    for number in range(OLD_SCANS):
        (harness.hot / f"old_{number:05d}.hdf5").write_bytes(data if number >= OLD_SCANS - 200 else b"")
    began = time.perf_counter()
    harness.start()
    until(lambda: len(harness.scans()) == OLD_SCANS)
    print(f"First watch of {OLD_SCANS:,} old scans, until a client has them all: {time.perf_counter() - began:.2f} s")

    until(lambda: harness.client.status().counts.get("done") == harness.settings.watch.backlog)
    for events in ("true", "false"):
        harness.reconfigure(f'device = "{device}"\nwatch.events = {events}')
        time.sleep(3)
        delays = [_pick_up(harness, f"events_{events}_{number}.hdf5") for number in range(10)]
        print(
            f"Picked up {'with events' if events == 'true' else 'by polling'}, from the last write: "
            f"median {statistics.median(delays):.2f} s, longest of 10 {max(delays):.2f} s"
        )

    harness.reconfigure(f'device = "{device}"')
    time.sleep(5)
    pids = [harness.client.status().pid or 0, harness.worker()]
    before = [_cpu_seconds(pid) for pid in pids]
    time.sleep(IDLE_S)
    engine, worker = ((_cpu_seconds(pid) - used) / IDLE_S for pid, used in zip(pids, before, strict=True))
    print(f"Idle there: the engine uses {engine:.1%} of a core, and its worker {worker:.1%}")

    began = time.perf_counter()
    subprocess.run(harness.command("status", "--json"), check=True, capture_output=True)
    print(f"`pa-tui status --json` there: {time.perf_counter() - began:.2f} s")

    harness.client.process_old()
    until(lambda: harness.client.status().queue > OLD_SCANS / 2)
    began = time.perf_counter()
    _pick_up(harness, "urgent.hdf5")
    harness.reaches("urgent.hdf5", State.DONE)
    print(
        f"A new scan's result, behind {harness.client.status().queue:,} old ones: {time.perf_counter() - began:.2f} s"
    )


def memory(harness: Harness, device: str) -> None:
    pids = [harness.start().client.status().pid or 0, harness.worker()]
    used = []
    for start, stop in ((0, 100), (100, 1100)):
        for batch in range(start, stop, 20):
            for number in range(batch, batch + 20):
                write_tiny(harness.hot / f"{number}.hdf5", number)
            until(lambda sent=batch + 20: harness.client.status().counts == {"done": sent})
        time.sleep(5)
        used.append([int(process_stat(pid)[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6 for pid in pids])
    for name, before, after in zip(("engine", "worker"), *used, strict=True):
        print(f"Memory of the {name}, after 100 scans: {before:.1f} MB; after 1,000 more: {after / before - 1:+.1%}")


def during_training(harness: Harness, device: str) -> None:
    write_scan(harness.hot / "long.hdf5", Scene(detectors=256, size=96))
    scan = harness.start().reaches("long.hdf5", State.DONE)
    harness.client.reprocess([scan.id], {"method": "zs-a2a", "zs_a2a.steps": 100_000})
    until(lambda: harness.runs(scan.name)[-1].loss_version)
    write_scan(harness.hot / "new.hdf5", Scene(detectors=256, size=96, seed=1))
    began = time.perf_counter()
    until(lambda: [run for run in harness.runs("new.hdf5") if run.preview_version])
    print(f"While a run trains, a new scan's direct image (96^3 x 256): {time.perf_counter() - began:.2f} s")
    began = time.perf_counter()
    harness.client.cancel(scan.id)
    until(lambda: "run cancelled" in harness.log())
    print(f"From cancelling that run until the worker has dropped it: {time.perf_counter() - began:.2f} s")


def _pick_up(harness: Harness, name: str) -> float:
    source = write_tiny(harness.home / "next.hdf5", 1)
    time.sleep(random.random())  # anywhere in the polling period
    shutil.copyfile(source, harness.hot / name)
    began = time.perf_counter()
    harness.reaches(name, *PAST_ARRIVAL)
    return time.perf_counter() - began


def _cpu_seconds(pid: int) -> float:
    return sum(map(int, process_stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")
