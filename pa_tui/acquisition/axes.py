"""Which axis of a stored array is which."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from pa_tui.acquisition.containers.stored import Stored, damage_as_error
from pa_tui.acquisition.model import Origin, Recording
from pa_tui.acquisition.noise import baselines
from pa_tui.errors import ScanError

RUNS, RUN_LENGTH = 32, 8  # the rows that are read to judge a large matrix


@dataclass(frozen=True)
class Expected:
    """What the settings and the file's geometry say about the lengths of the axes."""

    detectors: int | None = None
    wavelengths: int | None = None
    columns: int | None = None  # of a planar array
    fewest_samples: float = 0  # a shorter record would end before sound from the array's centre arrives

    def allows(self, detectors: int, samples: int) -> bool:
        return detectors % (self.columns or 1) == 0 and samples >= self.fewest_samples


@dataclass(frozen=True)
class Axes:
    # In storage order. "" is an unused axis of length one, and "row" is the y axis of a raster scan's detectors.
    names: tuple[str, ...]
    origin: Origin
    doubt: str | None = None  # what the operator should confirm


def name_axes(recording: Recording, stated: tuple[str, ...] | None, expected: Expected) -> Axes:
    data = recording.data
    if recording.axes and (recording.axes_origin or not stated):
        return Axes(recording.axes, recording.axes_origin or Origin.FILE)
    axes = Axes(_as_stated(data.listed_shape, stated), Origin.SETTING) if stated else _inferred(data, expected)
    names = list(axes.names)
    if names.count("detector") == 2:
        names[names.index("detector")] = "row"
    return Axes(tuple(names[::-1] if data.column_major else names), axes.origin, axes.doubt)


def _as_stated(shape: tuple[int, ...], stated: tuple[str, ...]) -> tuple[str, ...]:
    if len(stated) == len(shape):
        return stated
    if len(stated) == sum(length > 1 for length in shape):
        return _on_long_axes(shape, stated)
    if len(stated) > len(shape) and set(stated[len(shape) :]) <= {"frame", "wavelength"}:
        return stated[: len(shape)]  # MATLAB drops trailing axes of length one
    raise ScanError(f"input.axes names {len(stated)} axes, but the data's shape is {shape}. Name each of its axes.")


def _inferred(data: Stored, expected: Expected) -> Axes:
    """The names in the order in which the file's users list its axes."""
    shape = data.listed_shape
    long = [length for length in shape if length > 1]
    if len(long) <= 1:
        return Axes(_on_long_axes(shape, ("time",)), Origin.FILE)
    if len(long) == 2:
        axes = _of_matrix(long, expected, lambda: time_cues(data))
    elif len(long) == 3 and (found := _of_cube(long, expected)):
        axes = found
    else:
        example = json.dumps([*("frame", "wavelength")[: len(long) - 2], "detector", "time"])
        raster = ', or ["detector", "detector", "time"] for a raster scan of y, x and time' * (len(long) == 3)
        raise ScanError(
            f"the axes of its {shape} array could be in any order. Set input.axes, for example {example}{raster}."
        )
    return Axes(_on_long_axes(shape, axes.names), axes.origin, axes.doubt)


def _of_matrix(long: list[int], expected: Expected, cues: Callable[[], list[int]]) -> Axes:
    """The count of detectors decides, else the array's shape, else the samples, else the longer axis is time."""
    orders = (("time", "detector"), ("detector", "time"))
    remedy = 'Set input.axes = ["detector", "time"] or ["time", "detector"].'
    if long[0] == long[1]:
        raise ScanError(f"the matrix is square, {long[0]} x {long[1]}, so either axis could be time. {remedy}")
    if expected.detectors in long:
        return Axes(orders[1 - long.index(expected.detectors)], Origin.FILE)
    possible = [axis for axis in (0, 1) if expected.allows(long[1 - axis], long[axis])]
    if len(possible) == 1:
        return Axes(orders[possible[0]], Origin.ASSUMED)
    longer, votes = int(np.argmax(long)), cues()
    if votes.count(longer) >= 2:
        return Axes(orders[longer], Origin.ASSUMED)
    if votes.count(1 - longer) >= 2:
        return Axes(orders[1 - longer], Origin.ASSUMED, "the shorter axis looks like time")
    if expected.columns and votes.count(1 - longer) > votes.count(longer):
        raise ScanError(f"either axis of its {long[0]} x {long[1]} matrix could be time. {remedy}")
    return Axes(orders[longer], Origin.ASSUMED, "the longest axis is assumed to be time")


def _of_cube(long: list[int], expected: Expected) -> Axes | None:
    """A series of shots, if one axis fits the detectors; a raster scan, if two neighbouring axes do."""
    others = sorted((axis for axis in range(3) if long[axis] != expected.detectors), key=long.__getitem__)
    if len(others) == 2 and long[others[0]] < long[others[1]]:
        names = ["detector"] * 3
        names[others[0]] = "wavelength" if long[others[0]] == expected.wavelengths else "frame"
        names[others[1]] = "time"
        return Axes(tuple(names), Origin.ASSUMED, "the longest axis is assumed to be time")
    rasters = [
        names
        for names, (rows, columns) in {
            ("detector", "detector", "time"): long[:2],
            ("time", "detector", "detector"): long[1:],
        }.items()
        if expected.detectors in (None, rows * columns)
        and expected.columns in (None, columns)
        and (expected.detectors or expected.columns)
        and long[names.index("time")] > min(rows, columns)
    ]
    if len(rasters) != 1:
        return None
    return Axes(rasters[0], Origin.ASSUMED, "it is assumed to be a raster scan, y before x")


def _on_long_axes(shape: tuple[int, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    remaining = iter(names)
    return tuple(next(remaining) if length > 1 else "" for length in shape)


def time_cues(data: Stored) -> list[int]:
    """Which of a matrix's two long axes is time, by each of three signs that is clear.

    Along time, the strength varies more (sound arrives in bursts), the values vary more smoothly (the digitiser
    oversamples them), and the values cancel (pressure has no steady part).
    """
    axis = next(axis for axis, length in enumerate(data.shape) if length > 1)
    rows, columns = data.shape[axis], prod(data.shape[axis + 1 :])
    if min(rows, columns) < RUN_LENGTH:
        return []
    starts = np.unique(np.linspace(0, rows - RUN_LENGTH, min(RUNS, rows // RUN_LENGTH)).astype(int))
    with damage_as_error():
        runs = np.array([data.read(axis, start, start + RUN_LENGTH).reshape(RUN_LENGTH, -1) for start in starts], float)
    values = np.nan_to_num(runs, posinf=0, neginf=0).reshape(-1, columns)
    values -= baselines(values)
    values -= baselines(values.T).T
    if not values.any():
        return []
    sizes = np.abs(values / np.abs(values).max())
    runs = values.reshape(runs.shape)
    unevenness = [np.std(profile := (sizes**2).mean(1 - each) ** 0.5) / profile.mean() for each in (0, 1)]
    smoothness = [1 / (np.abs(np.diff(runs, 2, each)).mean() + 1e-300) for each in (1, 2)]
    cancelling = [1 / (np.abs(values.sum(each)).mean() / values.shape[each] ** 0.5 + 1e-300) for each in (0, 1)]
    votes = [int(np.argmax(cue)) for cue in (unevenness, smoothness, cancelling) if max(cue) > 1.3 * min(cue)]
    return [1 - vote if data.column_major else vote for vote in votes]
