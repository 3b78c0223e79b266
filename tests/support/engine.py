"""A real engine on a scratch folder, for the benchmarks and the tests."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from pa_tui import results
from pa_tui.config import Settings, load_settings
from pa_tui.engine.client import Client
from pa_tui.engine.model import RunSummary, ScanSummary, State
from pa_tui.engine.paths import Paths
from pa_tui.geometry import arrays
from pa_tui.simulate import write_ipasc

T = TypeVar("T")

DETECTORS, SAMPLES, RADIUS = 16, 256, 5e-3
CONFIG = """
method = "ubp"
watch.folder = "hot"
engine.store_folder = "state"
{extra}
[profiles.sweep]
match = "sweep_*"
input = {{ folder_as_scan = true }}
array = {{ shape = "ring", radius_mm = 5, elements = 16 }}
signal = {{ sampling_rate_mhz = 40, speed_of_sound = 1500 }}
grid = {{ fov_mm = [-0.8, 0.8, -0.8, 0.8, 0, 0], spacing_mm = 0.1 }}

[profiles.bare]
match = "bare_*"
array = {{ shape = "ring", radius_mm = 5 }}
signal = {{ sampling_rate_mhz = 40, speed_of_sound = 1500 }}
grid = {{ fov_mm = [-0.8, 0.8, -0.8, 0.8, 0, 0], spacing_mm = 0.1 }}
"""


def traces(seed: int, detectors: int = DETECTORS) -> np.ndarray:
    """Noise: every scan's image differs from every other's, and from that of any part of it."""
    return np.random.default_rng(seed).standard_normal((detectors, SAMPLES), np.float32)


def write_tiny(path: Path, seed: int, detectors: int = DETECTORS) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_ipasc(path, traces(seed, detectors), arrays.ring(detectors, RADIUS), [-8e-4, 8e-4, -8e-4, 8e-4, 0, 0])
    return path


def until(condition: Callable[[], T | None], seconds: float = 90, step: float = 0.02) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(step)
    return value


def process_stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on; none if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


def is_running(pid: int) -> bool:
    return process_stat(pid)[:1] not in ([], ["Z"])


class Harness:
    # A prefix for `start`. Root may read and write anywhere, so it gives up that power.
    UNPRIVILEGED = ("setpriv", "--bounding-set=-dac_override,-dac_read_search") if os.geteuid() == 0 else ()

    def __init__(self, home: Path, extra: str = "", environment: Mapping[str, str] | None = None) -> None:
        self.home, self.hot, self.config = home, home / "hot", home / "config.toml"
        self.environment = {**os.environ, **(environment or {})}
        self.hot.mkdir(parents=True, exist_ok=True)
        self.configure(extra)
        self.client = Client(Paths.of(self.settings))
        self.out = self.client.paths.results
        self.engine: subprocess.Popen[bytes] | None = None
        self._scans: dict[int, ScanSummary] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.client.close()

    @property
    def settings(self) -> Settings:
        return load_settings(self.config)

    def configure(self, extra: str) -> None:
        self.extra = extra
        room = "" if "min_free_gb" in extra else "output.min_free_gb = 0.01\n"
        self.config.write_text(CONFIG.format(extra=room + extra))

    def reconfigure(self, extra: str) -> None:
        """Returns once the running engine has taken it up."""
        before, version = self.config.read_text(), self.client.status().settings_version
        self.configure(extra)
        if self.config.read_text() != before:
            until(
                lambda: (
                    (now := self.client.status()).settings_version != version and now.listed and not now.config_error
                )
            )

    def log(self) -> str:
        return (self.home / "serve.log").read_text(errors="replace")

    def command(self, *arguments: str) -> list[str]:
        return [sys.executable, "-m", "pa_tui", *arguments, "--config", str(self.config)]

    def spawn(self, *arguments: str, prefix: Sequence[str] = ()) -> subprocess.Popen[bytes]:
        with (self.home / "serve.log").open("ab") as log:
            command = [*prefix, *self.command("serve", *arguments)]
            return subprocess.Popen(command, env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def start(self, prefix: Sequence[str] = ()) -> Self:
        """Returns once the engine has listed the folder."""
        engine = self.engine = self.spawn(prefix=prefix)
        until(lambda: engine.poll() is not None or ((now := self.client.status()).pid == engine.pid and now.listed))
        if engine.poll() is not None:
            raise RuntimeError(self.log())
        return self

    def stop(self, sign: int = signal.SIGTERM) -> int | None:
        if self.engine is None:
            return None
        self.engine.send_signal(sign)
        with suppress(subprocess.TimeoutExpired):
            self.engine.wait(30)
        self.engine.kill()
        return self.engine.wait()

    def empty(self) -> None:
        """Remove every scan and result, so that the same data are new again."""
        for path in [*self.out.glob("[!.]*"), *self.hot.iterdir()]:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() and not path.is_symlink() else path.unlink()

    def worker(self, other_than: int | None = None) -> int:
        """The pid of a worker that is ready."""
        workers = lambda: self.client.status().workers  # noqa: E731
        return until(lambda: next((each.pid for each in workers() if each.ready and each.pid != other_than), None))

    def scans(self) -> dict[str, ScanSummary]:
        changes = self.client.changes()
        if changes.reset:
            self._scans.clear()
        self._scans |= {scan.id: scan for scan in changes.scans}
        for scan_id in changes.removed:
            self._scans.pop(scan_id, None)
        return {scan.name: scan for scan in self._scans.values()}

    def reaches(self, name: str, *states: State) -> ScanSummary:
        try:
            return until(lambda: scan if (scan := self.scans().get(name)) and scan.state in states else None)
        except TimeoutError as error:
            error.add_note(f"{self.scans().get(name)}\n{self.log()[-3000:]}")
            raise

    def runs(self, name: str) -> list[RunSummary]:
        scan = self.scans().get(name)
        return self.client.runs(scan.id) if scan else []

    def files(self, name: str) -> list[Path]:
        return results.run_files(results.scan_folder(self.out, self.hot / name))
