"""Which axis of a stored array is which."""

import json

from pa_tui.acquisition.model import Origin, Recording
from pa_tui.errors import ScanError


def name_axes(
    recording: Recording, stated: tuple[str, ...] | None, detectors: int | None
) -> tuple[tuple[str, ...], Origin]:
    """A name for each axis in storage order, "" for an unused axis of length one, and where the names came from."""
    shape = recording.data.listed_shape
    if recording.axes and recording.axes_origin:
        return recording.axes, recording.axes_origin
    if stated:
        names, origin = _as_stated(shape, stated), Origin.SETTING
    elif recording.axes:
        return recording.axes, Origin.FILE
    else:
        names, origin = _inferred(shape, detectors)
    return (names[::-1] if recording.data.column_major else names), origin


def _as_stated(shape: tuple[int, ...], stated: tuple[str, ...]) -> tuple[str, ...]:
    if len(stated) == len(shape):
        return stated
    if len(stated) == sum(length > 1 for length in shape):
        return _on_long_axes(shape, stated)
    if len(stated) > len(shape) and set(stated[len(shape) :]) <= {"frame", "wavelength"}:
        return stated[: len(shape)]  # MATLAB drops trailing axes of length one
    raise ScanError(f"input.axes names {len(stated)} axes, but the data's shape is {shape}. Name each of its axes.")


def _inferred(shape: tuple[int, ...], detectors: int | None) -> tuple[tuple[str, ...], Origin]:
    long = [length for length in shape if length > 1]
    if len(long) <= 1:
        return _on_long_axes(shape, ("time",)), Origin.FILE
    if len(long) == 2 and long[0] == long[1]:
        raise ScanError(
            f"the matrix is square, {long[0]} x {long[1]}, so either axis could be time. "
            'Set input.axes = ["detector", "time"] or ["time", "detector"].'
        )
    matches = [axis for axis, length in enumerate(long) if length == detectors]
    others = sorted((axis for axis in range(len(long)) if axis not in matches), key=long.__getitem__)
    names = ["detector" if axis in matches else "frame" for axis in range(len(long))]
    if len(long) == 2 and not matches:
        names[others[0]] = "detector"
    elif len(long) > 3 or len(matches) != 1 or (len(others) == 2 and long[others[0]] == long[others[1]]):
        example = json.dumps([*("frame", "wavelength")[: len(long) - 2], "detector", "time"])
        raise ScanError(f"the axes of its {shape} array could be in any order. Set input.axes, for example {example}.")
    names[others[-1]] = "time"
    return _on_long_axes(shape, tuple(names)), Origin.FILE if len(others) == 1 else Origin.ASSUMED


def _on_long_axes(shape: tuple[int, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    remaining = iter(names)
    return tuple(next(remaining) if length > 1 else "" for length in shape)
