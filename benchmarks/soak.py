"""Scans arrive in every way while processes are killed and the folder comes and goes. Each must end with one result."""

import hashlib
import heapq
import io
import os
import pty
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from pa_tui.engine.model import State
from pa_tui.geometry import arrays
from pa_tui.pipeline.run import process
from pa_tui.results import Result
from pa_tui.simulate import write_ipasc
from tests.support.engine import Harness, is_running, traces, until, write_tiny

TOO_LARGE = "too_large.hdf5"
CLOCK = """
import pathlib, time
real, step = time.time, pathlib.Path(__file__).with_name("step")
time.time = lambda: real() + float(step.read_text())
"""  # a sitecustomize.py for the engine and its workers
TABLE_SCAN = "signal.sampling_rate_mhz = 40, grid.fov_mm = [-0.8, 0.8, -0.8, 0.8, 0, 0]"
STALL_S = 1.0  # longer than a file takes to settle, so that the engine meets it unfinished
Steps = Iterator[float]
"""A scan being written. It yields the seconds until its next step."""


class Scanner:
    """Writes many scans at once, and goes on writing during an outage, as a scanner on the far side of a share does."""

    def __init__(self, harness: Harness) -> None:
        self.root = harness.hot
        self.sent: dict[str, str] = {}  # the way that each scan came
        self.digests: dict[str, str] = {}  # of each file as the scanner left it
        self._scratch = harness.home / "scratch.hdf5"
        self._due: list[tuple[float, int, Steps]] = []
        self._ways: list[Callable[[int], Steps]] = [
            *(self.plain, self.slow, self.stalled, self.preallocated, self.in_passes, self.renamed),
            *(self.temporary_name, self.new_subfolder, self.file_by_file, self.replaced, self.written_back),
            *(self.renamed_later, self.name_reused),
        ]

    def send(self, number: int, delay: float) -> None:
        heapq.heappush(self._due, (time.monotonic() + delay, number, self._ways[number % len(self._ways)](number)))

    def work(self) -> bool:
        """Take the steps that are due, and say whether all are taken."""
        while self._due and self._due[0][0] <= time.monotonic():
            _, number, steps = heapq.heappop(self._due)
            if (delay := next(steps, None)) is not None:
                heapq.heappush(self._due, (time.monotonic() + delay, number, steps))
        return not self._due

    def plain(self, number: int) -> Steps:
        self.write(self._name("plain", number), self._bytes(number))
        yield 0

    def slow(self, number: int) -> Steps:
        name, data = self._name("slow", number), self._bytes(number)
        with (self.root / name).open("wb", buffering=0) as file:
            for start in range(0, len(data), 4096):
                file.write(data[start : start + 4096])
                yield 0.1
        self.write(name, b"", "ab")

    def stalled(self, number: int) -> Steps:
        name, data = self._name("stalled", number), self._bytes(number)
        self.write(name, data[:9000])
        yield STALL_S
        self.write(name, data[9000:], "ab")

    def preallocated(self, number: int) -> Steps:
        name, buffer = self._name("bare_preallocated", number, ".npy"), io.BytesIO()
        np.save(buffer, traces(number))
        data = buffer.getvalue()
        self.write(name, data[:9000].ljust(len(data), b"\0"))
        yield STALL_S
        self.write(name, data, "r+b")

    def in_passes(self, number: int) -> Steps:
        name = self._name("passes", number)
        for index, part in enumerate(("meta_data", "meta_data_device", "binary_time_series_data")):
            yield STALL_S * (index == 2)
            with h5py.File(write_tiny(self._scratch, number)) as whole, h5py.File(self.root / name, "a") as file:
                whole.copy(part, file)
        self.write(name, b"", "ab")

    def renamed(self, number: int) -> Steps:
        name = self._name("renamed", number)
        write_tiny(self._scratch, number).rename(self.root / name)
        self.write(name, b"", "ab")
        yield 0

    def temporary_name(self, number: int) -> Steps:
        name = self._name("temporary", number)
        (self.root / f"{name}.part").write_bytes(self._bytes(number))
        yield STALL_S
        (self.root / f"{name}.part").rename(self.root / name)
        self.write(name, b"", "ab")

    def new_subfolder(self, number: int) -> Steps:
        name = f"day_{number}/mouse/scan.hdf5"
        self.sent[name] = "subfolder"
        self.write(name, self._bytes(number))
        yield 0

    def file_by_file(self, number: int) -> Steps:
        name = self._name("sweep", number, "")
        for position, trace in enumerate(traces(number)):
            buffer = io.BytesIO()
            np.save(buffer, trace)
            self.write(f"{name}/{position}.npy", buffer.getvalue())
            yield 0.05

    def replaced(self, number: int) -> Steps:
        name = self._name("replaced", number)
        self.write(name, self._bytes(number + 10**6))
        yield 2 * STALL_S
        self.write(name, self._bytes(number))

    def written_back(self, number: int) -> Steps:
        name = self._name("written_back", number)
        self.write(name, self._bytes(number))
        yield 2 * STALL_S
        with h5py.File(self.root / name, "a") as file:
            file["recons/image"] = np.ones((8, 8))
        self.write(name, b"", "ab")

    def renamed_later(self, number: int) -> Steps:
        before = f"unnamed_{number}.hdf5"
        self.write(before, self._bytes(number))
        yield 3 * STALL_S
        self._rename(before, self._name("named", number))

    def name_reused(self, number: int) -> Steps:
        name = self._name("reused", number)
        self.write(name, self._bytes(number + 10**6))
        yield 3 * STALL_S
        self._rename(name, self._name("moved_aside", number))
        self.write(name, self._bytes(number))

    def too_large(self) -> None:
        """Its result would take 13 TB."""
        series = np.tile(traces(0)[:2, :64, None, None], (1, 1, 1, 100_000)).astype(np.int8)
        write_ipasc(self._scratch, series, arrays.ring(2, 5e-3), [-0.016, 0.016] * 3)
        self.write(TOO_LARGE, self._scratch.read_bytes())

    def _rename(self, name: str, to: str) -> None:
        (self.root / name).rename(self.root / to)
        self.digests[to] = self.digests.pop(name)

    def _name(self, way: str, number: int, suffix: str = ".hdf5") -> str:
        self.sent[name := f"{way}_{number}{suffix}"] = way
        return name

    def _bytes(self, seed: int) -> bytes:
        return write_tiny(self._scratch, seed).read_bytes()

    def write(self, name: str, data: bytes, mode: str = "wb") -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(data)
        self.digests[name] = _digest(path)


class Soak:
    def __init__(self, harness: Harness, seed: int) -> None:
        self.harness, self.scanner, self.random = harness, Scanner(harness), random.Random(seed)
        self.faults: Counter[str] = Counter()
        (clock := harness.home / "clock").mkdir()
        (clock / "sitecustomize.py").write_text(CLOCK)
        (clock / "step").write_text("0")
        harness.environment["PYTHONPATH"] = str(clock)
        self._table, self._mirrored = harness.home / "table.csv", False
        self.edit_coordinates()
        array = f'array = {{positions = "{self._table}", unit = "m"}}'
        harness.configure(f'{harness.extra}\nprofiles.table = {{match = "table.npy", {array}, {TABLE_SCAN}}}')

    def run(self, scans: int, kills: int, outages: int, lost_stores: int) -> None:
        victims = [self.kill_worker, self.kill_engine, self.kill_viewer, self.kill_worker, self.kill_engine]
        faults = [victims[index % len(victims)] for index in range(kills)]
        faults += [self.outage] * outages + [self.lose_store, self.step_clock, self.edit_coordinates] * lost_stores
        self.random.shuffle(faults)
        self.harness.start()
        self.scanner.too_large()
        np.save(buffer := io.BytesIO(), traces(10**7))
        self.scanner.write("table.npy", buffer.getvalue())
        for numbers, fault in zip(np.array_split(np.arange(scans), len(faults)), faults, strict=True):
            if self.random.random() < 0.8:  # else it strikes during the recovery from the one before
                self._meanwhile(self._has_caught_up)
            for number in numbers:
                self.scanner.send(int(number), self.random.uniform(0, 0.3))
            self._meanwhile(lambda: False, self.random.uniform(0, 3 * STALL_S))
            self._meanwhile(self._is_busy, 1)
            self._meanwhile(lambda: False, self.random.uniform(0, 0.05))
            fault()
            self.faults[fault.__name__] += 1
        until(self.scanner.work)
        self._drain()

    def kill_worker(self) -> None:
        alive = lambda: [each.pid for each in self.harness.client.status().workers if is_running(each.pid)]  # noqa: E731
        pid = until(alive)[0]
        os.kill(pid, signal.SIGKILL)
        until(lambda: pid not in [each.pid for each in self.harness.client.status().workers])

    def kill_engine(self) -> None:
        workers = self.harness.client.status().workers
        self.harness.stop(signal.SIGKILL)
        until(lambda: not any(is_running(worker.pid) for worker in workers), 10)  # no orphan
        self._meanwhile(lambda: False, 0.3)
        self.harness.start()

    def kill_viewer(self) -> None:
        """Its terminal is never read."""
        ours, theirs = pty.openpty()
        viewer = subprocess.Popen(self.harness.command("watch"), stdin=theirs, stdout=theirs, stderr=theirs)
        self._meanwhile(lambda: False, self.random.uniform(0.5, 3))
        viewer.kill()
        viewer.wait()
        os.close(ours)
        os.close(theirs)

    def step_clock(self) -> None:
        """An hour forwards or back, as when a wrong clock is corrected."""
        step = self.harness.home / "clock" / "step"
        step.with_suffix(".new").write_text(str(float(step.read_text()) + self.random.choice([-3600, 3600])))
        step.with_suffix(".new").replace(step)

    def edit_coordinates(self) -> None:
        self._mirrored = not self._mirrored
        np.savetxt(self._table.with_suffix(".new"), arrays.ring(16, 5e-3) * (1, 1 - 2 * self._mirrored, 1))
        self._table.with_suffix(".new").replace(self._table)

    def outage(self) -> None:
        self.scanner.root = self.harness.hot.rename(self.harness.home / "away")
        self._meanwhile(lambda: self.harness.client.status().folder_problem is not None)
        self._meanwhile(lambda: False, self.random.uniform(0, 2))
        self.scanner.root = self.scanner.root.rename(self.harness.hot)

    def lose_store(self) -> None:
        started = self.harness.client.status().started
        self.harness.client.paths.store.unlink()
        self._meanwhile(lambda: self.harness.client.status().started not in (0, started))

    def verify(self) -> list[str]:
        """Judged by the files, against a run of each finished scan in this process."""
        harness, problems = self.harness, []
        for name, way in self.scanner.sent.items():
            clean = Result(process(harness.hot / name, harness.settings, harness.home / "clean").path)
            made = [Result(path) for path in harness.files(name)]
            right = [each for each in made if np.array_equal(each.volume("ubp"), clean.volume("ubp"))]
            current = [run.result for run in harness.runs(name) if not run.superseded]
            if len(right) != 1 or right != made[-1:] or current != [right[0].path]:
                problems.append(f"{name}: {len(right)} right results of {len(made)}, and the store has {current}")
            elif len(made) > 1 + (way == "replaced"):
                problems.append(f"{name}: it was processed while unfinished")
            problems += [f"{each.path} has no picture" for each in made if not each.path.with_suffix(".png").exists()]
        if "TB" not in harness.scans()[TOO_LARGE].detail or harness.scans()[TOO_LARGE].state != State.FAILED:
            problems.append(f"the scan that is too large: {harness.scans()[TOO_LARGE]}")
        (table,), clean = (
            harness.runs("table.npy"),
            process(harness.hot / "table.npy", harness.settings, harness.home / "clean"),
        )
        if table.outdated == np.array_equal(Result(table.result).volume("ubp"), clean.volume("ubp")):
            problems.append(f"table.npy is wrongly marked: {table}")
        if strangers := harness.scans().keys() - self.scanner.sent.keys() - {TOO_LARGE, "table.npy"}:
            problems.append(f"taken for scans: {sorted(strangers)}")
        if leftovers := list(harness.out.glob(".*.partial")):
            problems.append(f"unfinished files: {leftovers}")
        found = {str(path.relative_to(harness.hot)): _digest(path) for path in harness.hot.rglob("*") if path.is_file()}
        if found != self.scanner.digests:
            problems.append("the hot folder is not as the scanner left it")
        return problems

    def _has_caught_up(self) -> bool:
        """Only then does the engine meet scans while they are unfinished."""
        status = self.harness.client.status()
        return any(worker.ready for worker in status.workers) and status.counts.get("queued", 0) < 3

    def _is_busy(self) -> bool:
        return any(worker.busy for worker in self.harness.client.status().workers)

    def _meanwhile(self, condition: Callable[[], bool], seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self.scanner.work()
            time.sleep(0.005)

    def _drain(self) -> None:
        """Until nothing has been left to do for longer than a change takes to be noticed."""
        watch = self.harness.settings.watch
        quiet_s, last_work = 2 * watch.poll_s + watch.settle_s + 0.5, time.monotonic()

        def is_quiet() -> bool:
            nonlocal last_work
            status, states = self.harness.client.status(), {scan.state for scan in self.harness.scans().values()}
            ready = status.workers and all(worker.ready and not worker.busy for worker in status.workers)
            if not ready or status.folder_problem or states - {State.DONE, State.FAILED}:
                last_work = time.monotonic()
            return time.monotonic() - last_work > quiet_s

        until(is_quiet, 900)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def run(device: str, seed: int = 1) -> None:
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as home, Harness(Path(home), f'device = "{device}"') as harness:
        soak = Soak(harness, seed)
        soak.run(scans=1000, kills=100, outages=6, lost_stores=2)
        problems = soak.verify()
        superseded = sum(len(harness.files(name)) - 1 for name in soak.scanner.sent)
    faults = ", ".join(f"{count} x {name.replace('_', ' ')}" for name, count in sorted(soak.faults.items()))
    print(f"Soak, seed {seed}: {len(soak.scanner.sent)} scans in {time.monotonic() - began:.0f} s; {faults}")
    print(f"  {superseded} superseded results, {len(problems)} problems", *problems, sep="\n  ")
    if problems:
        raise SystemExit(1)
