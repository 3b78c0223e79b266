"""How a scan was understood, for people and for scripts."""

from typing import Any, NamedTuple

import numpy as np

from pa_tui.acquisition.model import Acquisition, Origin, Recording
from pa_tui.geometry.grid import Grid

PLOT_COLUMNS, PLOT_ROWS = 37, 13


class Fact(NamedTuple):
    key: str
    text: str
    value: Any  # for JSON, in the units of the matching setting
    origin: Origin


def facts(scan: Acquisition) -> list[Fact]:
    layout, grid = scan.layout, scan.layout.grid
    rate, speed, delay = _short(layout.sampling_rate / 1e6), _short(layout.speed_of_sound), _short(layout.delay * 1e6)
    axes = [(name or "unused", length) for name, length in scan.axes]
    fov, spacing = _fov_mm(grid), _short(grid.spacing * 1e3)
    spans = zip("xyz", fov[::2], fov[1::2], strict=True)
    extent = ", ".join(f"{axis} {low:g}" + f" to {high:g}" * (high > low) for axis, low, high in spans)
    voxels = " x ".join(map(str, grid.shape[::-1]))
    band = scan.band and [_short(edge / 1e6) for edge in scan.band]
    colours = [f"{nm:g}" for nm in scan.wavelengths_nm if nm]
    frames = str(scan.frames)
    if scan.stack_z is not None:
        frames += f", stacked from z = {scan.stack_z[0] * 1e3:g} to {scan.stack_z[-1] * 1e3:g} mm"
    elif scan.frame_times_s is not None and scan.frames > 1:
        frames += f", over {np.ptp(scan.frame_times_s):.4g} s"
    deconvolved = ", impulse response deconvolved" * (scan.impulse_response is not None)
    rows = [
        ("format", scan.format, scan.format),
        ("axes", ", ".join(f"{name} {length}" for name, length in axes), axes),
        ("frames", frames, scan.frames),
        ("wavelengths", f"{', '.join(colours)} nm" if colours else str(len(scan.wavelengths_nm)), scan.wavelengths_nm),
        ("sampling_rate", f"{rate:g} MHz", rate),
        ("delay", f"first sample {delay:g} us after the pulse", delay),
        ("speed_of_sound", f"{speed:g} m/s", speed),
        ("geometry", f"{layout.detectors} detectors {scan.geometry}", layout.detectors),
        ("grid", f"{extent} mm", fov),
        ("spacing", f"{spacing:g} mm: {voxels} voxels", spacing),
        ("filter", (scan.filter if scan.filter_named else "chosen from the scan") + deconvolved, scan.filter),
        ("band", f"{band[0]:g} to {band[1]:g} MHz" if band else "none", band),
    ]
    if layout.f_number:
        rows.append(("f_number", f"{layout.f_number:g}, for the receive aperture", layout.f_number))
    return [Fact(key, text, value, scan.origins.get(key, Origin.FILE)) for key, text, value in rows]


def supplied_settings(recording: Recording) -> dict[str, Any]:
    """What a file says about itself, as the settings that would override it."""
    own = {
        "signal.sampling_rate_mhz": (recording.sampling_rate, 1e-6),
        "signal.speed_of_sound": (recording.speed_of_sound, 1),
        "signal.delay_us": (recording.delay, 1e6),
    }
    found: dict[str, Any] = {
        key: _short(np.mean(value) * scale) for key, (value, scale) in own.items() if value is not None
    }
    if recording.fov is not None:
        found["grid.fov_mm"] = [_short(edge * 1e3) for edge in recording.fov.flat]
    return found


def plot_array(scan: Acquisition) -> list[str]:
    """Draw the detectors and the grid to scale, as text: one view if they are flat, and otherwise two."""
    positions, edges = scan.layout.positions, np.reshape(_fov_mm(scan.layout.grid), (3, 2)).T * 1e-3
    extents = np.ptp(np.vstack([positions, edges]), axis=0)
    wide = [axis for axis in range(3) if extents[axis] > 0.02 * extents.max()]
    views = [(0, 1), (0, 2)] if len(wide) != 2 else [(wide[0], wide[1])]
    panels = [_panel(positions[:, view], edges[:, view], view) for view in views]
    lines = ["   ".join(line.ljust(PLOT_COLUMNS) for line in row).rstrip() for row in zip(*panels, strict=True)]
    return [*filter(None, lines), "o detectors   0 the first   . grid"]


def _panel(points: np.ndarray, edges: np.ndarray, view: tuple[int, int]) -> list[str]:
    everything = np.vstack([points, edges])
    low, extents = everything.min(0), np.ptp(everything, axis=0)
    width = max(extents[0] / (PLOT_COLUMNS - 1), extents[1] / (PLOT_ROWS - 1) / 2, 1e-9)  # a cell is twice as tall
    cells, (near, far) = (np.rint((part - low) / (width, 2 * width)).astype(int) for part in (points, edges))
    canvas = np.full((PLOT_ROWS, PLOT_COLUMNS), " ")
    canvas[near[1] : far[1] + 1, near[0] : far[0] + 1] = "."
    canvas[cells[:, 1], cells[:, 0]] = "o"
    canvas[cells[0, 1], cells[0, 0]] = "0"
    direction, rows = ("z down", canvas) if view[1] == 2 else ("y up", canvas[::-1])  # as in the viewer
    title = f"{'xyz'[view[0]]} right, {direction}: {extents[0] * 1e3:.3g} x {extents[1] * 1e3:.3g} mm"
    return [title, *("".join(row) for row in rows)]


def _fov_mm(grid: Grid) -> list[float]:
    return [_short(round(edge * 1e3, 4)) for edge in grid.edges]


def _short(value: float) -> float:
    return float(f"{value:.7g}") + 0.0
