"""Whether this machine is ready for scans. The checks come one at a time, and one that fails does not stop the rest."""

import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

import pa_tui
from pa_tui.config import Settings, find_config, load_settings
from pa_tui.engine.paths import Paths
from pa_tui.errors import PaTuiError, SettingsError
from pa_tui.gpu import Check, describe_error, has_driver
from pa_tui.methods.registry import METHODS
from pa_tui.simulate import Scene, make_phantom, write_scan

LIBRARIES = ("torch", "numba", "numpy", "h5py", "textual")
SCENE = Scene(array="ring", detectors=32, size=48, radius_mm=20)  # sparse, so that each method has work to do
SHIPPED_FILES = {"pat_adn.checkpoint": "ring16-demo"}  # for the methods that need a file
MOST_MISPLACED_M = 3e-4  # the brightest pixel from the nearest absorber: three pixels
MOST_DIFFERENT = 0.15  # a GPU's image from the CPU's: training in bfloat16 takes a slightly different path
SMALLEST_TERMINAL = (80, 24)
REPORT_IT = "Please report this, with the output of pa-tui doctor --json."


def run_checks(config: Path | None, overrides: Mapping[str, Any]) -> Iterator[Check]:
    python = f"Python {platform.python_version()} on {platform.platform()}"
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    yield Check("system", True, f"pa-tui {pa_tui.__version__}, {python}; {libraries}")
    try:
        config = find_config(config)
        settings = load_settings(config, overrides)
        yield Check("settings", True, str(config.absolute()) if config else "The defaults: there is no config.toml.")
    except SettingsError as error:
        settings = load_settings()
        yield Check("settings", False, str(error))
    yield _attempt("folders", lambda: _folders(settings))
    yield _terminal()
    try:
        import pa_tui.api as _  # noqa: F401
    except Exception as error:  # a broken installation raises anything
        yield Check("torch", False, f"{describe_error(error)} Install pa-tui again, in a new virtual environment.")
        return
    yield from _devices_and_methods(settings)


def _devices_and_methods(settings: Settings) -> Iterator[Check]:
    import torch

    from pa_tui.pipeline.device import CPU, choose_device
    from pa_tui.pipeline.requirements import OLDEST_DRIVER, check_requirements
    from pa_tui.pipeline.startup_check import load_cpu_kernel

    names = [name for name in settings.engine.devices or [settings.device] if name != "cpu"]
    if names == ["auto"] and not has_driver() and not torch.cuda.is_available():
        names, advice = [], f"An NVIDIA card needs driver {OLDEST_DRIVER[13]} or newer."
        yield Check("driver", True, f"No NVIDIA driver, so the CPU does the work. {advice}")
    elif not names:
        yield Check("driver", True, "Not needed: the settings choose the CPU.")
    else:
        yield from check_requirements()

    load_cpu_kernel()
    gpus = []
    for name in names:
        start, device = time.perf_counter(), choose_device(name)
        gpus += [] if device.torch == CPU else [str(device.torch)]
        passed = (
            f"{device.torch}, {device.label}: every kernel agrees with the CPU ({time.perf_counter() - start:.1f} s)"
        )
        yield Check("start-up check", device.notice is None, device.notice or passed)

    with tempfile.TemporaryDirectory(prefix="pa-tui-doctor-") as folder:
        write_scan(scan := Path(folder, "vessels.hdf5"), SCENE)
        for method in sorted(METHODS, key=lambda name: METHODS[name].cleaner is not None):
            yield _attempt(method, lambda: _method(scan, method, gpus))  # noqa: B023 (it is called at once)


def _attempt(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, True, check())
    except PaTuiError as error:
        return Check(name, False, str(error))
    except Exception as error:
        return Check(name, False, f"{type(error).__name__}: {describe_error(error)} {REPORT_IT}")


def _method(scan: Path, method: str, gpus: list[str]) -> str:
    """A simulated vessel must come out where it lies, and each GPU must give the CPU's image."""
    image, expected, seconds = _reconstruct(scan, method, "cpu")
    z, y, x = np.unravel_index(expected.argmax(), expected.shape)
    brightest = [image.grid.x[x], image.grid.y[y], image.grid.z[z]]
    if np.linalg.norm(make_phantom(SCENE).centres - brightest, axis=1).min() > MOST_MISPLACED_M:
        raise PaTuiError(f"On the CPU, the simulated vessels are not where they should be. {REPORT_IT}")
    parts = [f"{seconds:.2f} s on the CPU"]
    for gpu in gpus:
        image, found, seconds = _reconstruct(scan, method, gpu)
        difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        problems = [flag for flag in image.flags if flag.code.startswith("gpu_")]
        if problems or not difference < MOST_DIFFERENT:
            problem = problems[0] if problems else f"its image is {difference:.0%} off the CPU's"
            raise PaTuiError(f'On {gpu}: {problem}. Set device = "cpu" for now. {REPORT_IT}')
        parts.append(f"{seconds:.2f} s on {gpu}, within {difference:.2%} of it")
    return "; ".join(parts)


def _reconstruct(scan: Path, method: str, device: str) -> tuple["pa_tui.Image", np.ndarray, float]:
    start = time.perf_counter()
    image = pa_tui.clean(pa_tui.load(scan, SHIPPED_FILES | {"method": method, "device": device}))
    return image, image.ubp if image.clean is None else image.clean, time.perf_counter() - start


def _folders(settings: Settings) -> str:
    if settings.watch.folder is None:
        return f"No watch.folder is set. {_results(settings.output.folder or Path('results').absolute(), settings)}"
    paths = Paths.of(settings)
    if not (paths.folder.is_dir() and os.access(paths.folder, os.R_OK | os.X_OK)):
        raise PaTuiError(f"{paths.folder} is not a folder that this account can read. Mount it, or set watch.folder.")
    _writable(paths.state, "engine.store_folder")
    return f"Scans come from {paths.folder}. {_results(paths.results, settings)}"


def _results(folder: Path, settings: Settings) -> str:
    free_gb = shutil.disk_usage(_writable(folder, "output.folder")).free / 1e9
    if free_gb < settings.output.min_free_gb:
        raise PaTuiError(
            f"{folder} has {free_gb:.1f} GB free, under output.min_free_gb. Free some, or set output.folder."
        )
    return f"Results go to {folder}, with {free_gb:.0f} GB free."


def _writable(folder: Path, setting: str) -> Path:
    """The folder, or the nearest one above it that exists. Nothing is created."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise PaTuiError(
            f"This account cannot write to {folder}. Change the permissions of {existing}, or set {setting}."
        )
    return existing


def _terminal() -> Check:
    """Judged by standard error, which stays on the terminal when the output is saved for a bug report."""
    if not sys.stderr.isatty():
        return Check("terminal", True, "None here. Only `watch` and `demo` need one (over SSH: ssh -t).")
    console, (columns, rows) = Console(stderr=True), SMALLEST_TERMINAL
    found = f"{os.environ.get('TERM')}, {console.width} x {console.height}, {console.encoding}"
    if console.is_dumb_terminal:
        return Check("terminal", False, f"{found}: it cannot move the cursor. Try: export TERM=xterm-256color")
    if console.width < columns or console.height < rows:
        return Check("terminal", False, f"{found}: too small. Enlarge it to {columns} x {rows} or more.")
    if console.color_system != "truecolor":
        advice = "If it has 24-bit colour, images are better after: export COLORTERM=truecolor"
        return Check("terminal", True, f"{found}, {console.color_system or 'no'} colours. {advice}")
    return Check("terminal", True, f"{found}, 24-bit colour")
