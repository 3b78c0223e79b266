"""Detector positions from the settings: a parametric array or a coordinates file."""

from math import radians

import numpy as np

from pa_tui.acquisition import geometry
from pa_tui.config.scan import ArraySettings
from pa_tui.errors import ScanError


def parametric(array: ArraySettings, count: int, columns: int | None) -> np.ndarray:
    """`columns` is what the scan itself suggests for a planar array."""

    def length(name: str) -> float:
        if getattr(array, name) is None:
            raise ScanError(f'array.shape = "{array.shape}" needs a size. Set array.{name}.')
        return getattr(array, name) * 1e-3

    match array.shape:
        case "sphere":
            return geometry.sphere(count, length("radius_mm"))
        case "bowl":
            return geometry.bowl(count, length("radius_mm"))
        case "linear":
            return geometry.linear(count, length("pitch_mm"))
        case "planar":
            columns = array.columns or columns
            if not columns or count % columns:
                raise ScanError(f"a planar array needs its row length. Set array.columns to a divisor of {count}.")
            step = length("step_mm" if array.step_mm else "pitch_mm")
            return geometry.planar(columns, count // columns, length("pitch_mm"), step)
    return geometry.arc(count, length("radius_mm"), radians(array.start_deg or 0), radians(_step_deg(array, count)))


def _step_deg(array: ArraySettings, count: int) -> float:
    if array.step_deg is not None:
        return array.step_deg
    if array.span_deg is not None:
        return array.span_deg / max(count - 1, 1)
    if array.shape == "arc":
        raise ScanError('array.shape = "arc" needs its extent. Set array.span_deg or array.step_deg.')
    return 360 / count


def read_positions(array: ArraySettings) -> np.ndarray:
    raise ScanError("coordinates files are not read yet")
