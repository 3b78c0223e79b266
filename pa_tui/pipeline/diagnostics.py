"""Previews that need a scan's raw data. Each gives a few small arrays, and writes nothing."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from pa_tui.acquisition import Acquisition, Stamp, open_scan
from pa_tui.acquisition.checks import check_frame
from pa_tui.config import Settings, load_settings, settings_for_scan
from pa_tui.errors import ScanError
from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.geometry.layout import Layout
from pa_tui.pipeline.assumptions import completed
from pa_tui.pipeline.batches import load_frame, read_shot
from pa_tui.pipeline.calibration import calibrate
from pa_tui.pipeline.corrections import adjustable
from pa_tui.pipeline.device import Device, run_on_device
from pa_tui.pipeline.reporter import Reporter
from pa_tui.progress import Report, Stage, Tick, ignore
from pa_tui.recon.backproject import backproject, backproject_subsets
from pa_tui.recon.preview import sampled, telling_plane

SINOGRAM_SHAPE = (512, 1024)
PLANE_WORK = {"cpu": 1 << 27, "cuda": 1 << 34}  # voxels x detectors that still follow a key
PLANE_DETECTORS = 2048
VARIATION_PAIRS = (12, 100)  # of subsets: the fewest, and the paper's number, taken where time allows

Arguments = Mapping[str, Any]


class Sinogram(TypedDict):
    sinogram: np.ndarray  # (rows, columns), at most `SINOGRAM_SHAPE`
    bad: np.ndarray  # for each row: whether it holds a dead, clipped or noisy channel
    time_us: np.ndarray  # of each column
    detectors: int


class Plane(TypedDict):
    image: np.ndarray
    columns: np.ndarray  # m
    rows: np.ndarray  # m
    view: str
    position: float  # m, along the third axis
    speed: float


class Preview(Plane):
    index: int  # along the third axis
    values: str  # JSON: the settings that calibration adjusts, as they were for this plane


class Variation(Plane):
    subsets: int
    subset: int  # detectors in each


class Candidates(TypedDict):
    confident: bool
    notes: list[str]
    agreements: list[float]  # best first
    settings: list[str]  # JSON, by dotted key
    pictures: np.ndarray  # (candidates, rows, columns)
    columns: np.ndarray  # m
    rows: np.ndarray  # m
    view: str


def run_diagnostic(
    name: str, source: Path, settings: Settings, arguments: Arguments, report: Report = ignore
) -> dict[str, np.ndarray]:
    """Run "sinogram", "plane", "focus" or "variation".

    All take `frame` and `wavelength`. Those that give a plane take `speed`, `view` and `index`.
    "focus" takes `hold` and `body`.
    The answer has the keys of its type above, each as an array, and `flags`, which say so if the GPU failed at it.
    """
    settings = settings_for_scan(settings, source)
    try:
        state = Stamp.of(source)
    except OSError as error:
        raise ScanError(f"{source}: {error.strerror}. This view needs the raw scan: put it back.") from None
    scan = _open(source, state, _Same(settings))
    frame, wavelength = arguments.get("frame", 0), arguments.get("wavelength", 0)
    if scan.stack_z is not None:  # the result is one volume, and its x-y slices are the frames
        index = arguments.get("index") if arguments.get("view") == "xy" else None
        frame = scan.frames // 2 if index is None else index
    if not (0 <= frame < scan.frames and 0 <= wavelength < len(scan.wavelengths_nm)):
        raise ScanError(f"{source.name} has no frame {frame + 1} at wavelength {wavelength + 1}. Reprocess the scan.")
    reporter = Reporter(report)

    def attempt(device: Device) -> dict[str, np.ndarray]:
        with reporter.stage(Stage.BACKPROJECT, 1):
            whole = scan if name in ("sinogram", "focus") else _completed(scan, _Same(settings), device.torch)
            answer = DIAGNOSTICS[name](
                _shot(whole, frame, wavelength, device.torch), settings, arguments, reporter.tick
            )
        return {key: np.asarray(value) for key, value in answer.items()} | {"flags": np.array(device.flags, str)}

    return run_on_device(settings.device, attempt)


@dataclass(frozen=True)
class _Same:
    """Settings as a cache key. They hold lists and tables, which do not hash."""

    settings: Settings

    def __hash__(self) -> int:
        return 0


@lru_cache(maxsize=1)
def _open(source: Path, state: object, key: _Same) -> Acquisition:
    return open_scan(source, key.settings)


@lru_cache(maxsize=1)
def _completed(scan: Acquisition, key: _Same, device: torch.device) -> Acquisition:
    return completed(scan, key.settings, device)


@dataclass(frozen=True)
class _Shot:
    """One frame at one wavelength. The last one is kept, so that a nudge costs one plane and no reading."""

    scan: Acquisition
    frame: int
    wavelength: int
    device: torch.device

    @cached_property
    def _loaded(self) -> tuple[Tensor, Layout]:
        traces, layout = load_frame(self.scan, self.frame, self.device)
        return traces[self.wavelength].clone(), layout

    @cached_property
    def _telling_plane(self) -> tuple[str, int]:
        return telling_plane(*self._loaded)

    def plane(self, arguments: Arguments) -> tuple[Tensor, Layout, str]:
        """The plane that was asked for, or else one that holds structure."""
        traces, layout = self._loaded
        if (speed := arguments.get("speed")) is not None:
            load_settings(None, {"signal.speed_of_sound": speed})  # refuses what the setting would
            layout = replace(layout, speed_of_sound=speed)
        view, index = arguments.get("view"), arguments.get("index")
        if layout.grid.is_plane or view is None or index is None:
            view, index = self._telling_plane
        axes, across = list(layout.grid.axes), 2 - VIEWS[view]
        axes[across] = axes[across].take([index], mode="clip")
        return traces, replace(layout, grid=Grid(*axes)), view


_shot = lru_cache(maxsize=1)(_Shot)


def _sinogram(shot: _Shot, settings: Settings, arguments: Arguments, tick: Tick) -> Sinogram:
    """The raw traces less their baselines. Each cell keeps its block's extreme, so a spike cannot hide."""
    raw, layout = shot.scan.read_frame(shot.frame), shot.scan.layout
    check = check_frame(raw, layout)
    finite = np.isfinite(raw[shot.wavelength])
    traces = np.where(finite, raw[shot.wavelength], 0)
    traces = (traces - np.median(traces, axis=1, keepdims=True)) * finite
    rows, columns = (
        np.linspace(0, size, min(size, most), endpoint=False).astype(int)
        for size, most in zip(traces.shape, SINOGRAM_SHAPE, strict=True)
    )
    high, low = (pick.reduceat(pick.reduceat(traces, columns, 1), rows, 0) for pick in (np.maximum, np.minimum))
    return {
        "sinogram": np.where(high >= -low, high, low),
        "bad": np.logical_or.reduceat(~check.usable | check.clipped | check.noisy, rows),
        "time_us": (layout.delay + columns / layout.sampling_rate) * 1e6,
        "detectors": layout.detectors,
    }


def _plane(shot: _Shot, settings: Settings, arguments: Arguments, tick: Tick) -> Preview:
    traces, layout, view = shot.plane(arguments)
    traces, layout = sampled(traces, layout, PLANE_WORK[traces.device.type], PLANE_DETECTORS)
    plane = _placed(backproject(traces, layout), layout, view)
    index = int(np.abs(shot.scan.layout.grid.axes[2 - VIEWS[view]] - plane["position"]).argmin())
    return {**plane, "index": index, "values": json.dumps(adjustable(shot.scan, settings))}


def _focus(shot: _Shot, settings: Settings, arguments: Arguments, tick: Tick) -> Candidates:
    raw = read_shot(shot.scan, shot.frame, shot.wavelength)
    hold, body = arguments.get("hold", ()), arguments.get("body", False)
    found = calibrate(shot.scan, settings, raw, shot.device, hold=hold, body=body, tick=tick)
    grid = found.candidates[0].grid or shot.scan.layout.grid
    columns, rows = grid.view_axes(grid.main_view)
    return {
        "confident": found.confident,
        "notes": list(found.notes),
        "agreements": [each.agreement for each in found.candidates],
        "settings": [json.dumps(each.settings) for each in found.candidates],
        "pictures": np.array([each.picture for each in found.candidates]),
        "columns": columns,
        "rows": rows,
        "view": grid.main_view,
    }


def _variation(shot: _Shot, settings: Settings, arguments: Arguments, tick: Tick) -> Variation:
    """The coefficient of variation over random subsets, in percent up to 100: low on structure, high on artifacts."""
    traces, layout, view = shot.plane(arguments)
    work = PLANE_WORK[traces.device.type]
    traces, layout = sampled(traces, layout, work, layout.detectors)
    pairs = int(np.clip(8 * work // (layout.grid.size * layout.detectors), *VARIATION_PAIRS))
    size = max(1, min(settings.zs_a2a.subset_size(layout.detectors), layout.detectors - 1))
    rng, members = np.random.default_rng(settings.seed), np.tile(np.arange(layout.detectors) < size, (2, 1))
    total, squares = torch.zeros((2, *layout.grid.shape), dtype=torch.float64, device=traces.device)
    for pair in range(pairs):
        tick(pair / pairs)
        images = backproject_subsets(traces, layout, rng.permuted(members, axis=1))[1:].double()
        total += images.sum(0)
        squares += images.square().sum(0)
    variation = (2 * pairs * squares / total.square() - 1).clamp_min(0).sqrt().nan_to_num(1).clamp_max(1)
    return {**_placed(100 * variation.float(), layout, view), "subsets": 2 * pairs, "subset": size}


def _placed(image: Tensor, layout: Layout, view: str) -> Plane:
    columns, rows = layout.grid.view_axes(view)
    return {
        "image": image.squeeze(VIEWS[view]).cpu().numpy(),
        "columns": columns,
        "rows": rows,
        "view": view,
        "position": layout.grid.axes[2 - VIEWS[view]][0],
        "speed": layout.speed_of_sound,
    }


DIAGNOSTICS: dict[str, Callable[[_Shot, Settings, Arguments, Tick], Mapping[str, object]]] = {
    "sinogram": _sinogram,
    "plane": _plane,
    "focus": _focus,
    "variation": _variation,
}
