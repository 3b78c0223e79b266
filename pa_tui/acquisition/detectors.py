"""Detector positions from the settings: a parametric array or a coordinates file."""

import re
from math import radians
from pathlib import Path

import numpy as np

from pa_tui.acquisition.containers import choose_variable, container, variables
from pa_tui.acquisition.containers.stored import reading
from pa_tui.acquisition.containers.table import read_table
from pa_tui.acquisition.limits import check_limit
from pa_tui.config.scan import ArraySettings
from pa_tui.errors import ScanError
from pa_tui.geometry import arrays

UNITS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6}


def parametric(array: ArraySettings, count: int, columns: int | None) -> np.ndarray:
    """`columns` is what the scan itself suggests for a planar array."""

    def length(name: str) -> float:
        if getattr(array, name) is None:
            raise ScanError(f'array.shape = "{array.shape}" needs a size. Set array.{name}.')
        return getattr(array, name) * 1e-3

    match array.shape:
        case "sphere":
            return arrays.sphere(count, length("radius_mm"))
        case "bowl":
            return arrays.bowl(count, length("radius_mm"))
        case "linear":
            return arrays.linear(count, length("pitch_mm"))
        case "planar":
            columns = array.columns or columns
            if not columns or count % columns:
                raise ScanError(f"a planar array needs its row length. Set array.columns to a divisor of {count}.")
            step = length("step_mm" if array.step_mm else "pitch_mm")
            return arrays.planar(columns, count // columns, length("pitch_mm"), step)
    return arrays.arc(count, length("radius_mm"), radians(array.start_deg or 0), radians(_step_deg(array, count)))


def _step_deg(array: ArraySettings, count: int) -> float:
    if array.step_deg is not None:
        return array.step_deg
    if array.span_deg is not None:
        return array.span_deg / max(count - 1, 1)
    if array.shape == "arc":
        raise ScanError('array.shape = "arc" needs its extent. Set array.span_deg or array.step_deg.')
    return 360 / count


def read_positions(path: Path, array: ArraySettings) -> np.ndarray:
    """A coordinates file as (detectors, 3) in metres. With two coordinates each, the detectors lie at z = 0."""
    try:
        with reading(path):
            kind = container(path)
            table, unit = _from_text(path) if kind is None else (_from_variables(path, kind, array.variable), None)
            if not (array.unit or unit):
                raise ScanError('its unit is not stated. Set array.unit to "m", "cm", "mm" or "um".')
            if array.unit and unit and array.unit != unit:
                raise ScanError(f'its header says {unit}, but array.unit is "{array.unit}". Correct one of them.')
            if table.shape[1] not in (2, 3) or table.shape == (3, 2):
                table = table.T
            if table.shape[1] not in (2, 3):
                raise ScanError(f"it is {table.shape[1]} x {len(table)}. Give N x 3 or 3 x N coordinates.")
    except ScanError as error:  # never an IncompleteScanError: waiting for the scan would not help
        raise ScanError(f"array.positions: {error}") from None
    return np.pad(table.astype(float), ((0, 0), (0, 3 - table.shape[1]))) * UNITS[array.unit or unit or ""]


def _from_variables(path: Path, kind: str, name: str | None) -> np.ndarray:
    found = variables(path, kind)
    tables = [key for key, data in found.items() if len(data.shape) == 2 and min(data.shape) in (2, 3)]
    data = found[choose_variable(found, tables, name, "array.variable")]
    if len(data.shape) != 2:
        raise ScanError(f"its shape is {data.listed_shape}. Give N x 3 or 3 x N coordinates.")
    check_limit("detectors", max(data.shape))
    return data.whole()


def _from_text(path: Path) -> tuple[np.ndarray, str | None]:
    """The coordinates, and their unit if a header such as `x (mm)` states it."""
    table, header = read_table(path)
    names = [re.search(r"(?<![a-z])([xyz])(?![a-z])(?:[\W_]+([mcuµμ]?m)\b)?", cell.lower()) for cell in header]
    columns = {name[1]: column for column, name in reversed(list(enumerate(names))) if name}
    if max(columns.values(), default=0) >= table.shape[1]:
        raise ScanError("a column that its header names has no numbers. Fill it in, or remove the name.")
    units = {re.sub("[µμ]", "u", name[2]) for name in names if name and name[2]}
    if len(units) > 1:
        raise ScanError(f"its columns are in different units ({', '.join(sorted(units))}). Use one for all.")
    if len(columns) >= 2:
        zeros = np.zeros(len(table))
        table = np.stack([table[:, columns[axis]] if axis in columns else zeros for axis in "xyz"], 1)
    else:  # spreadsheets and pandas number the rows and the columns
        table = table.T if len(table) <= 4 < table.shape[1] else table
        if table.shape[1] == 4 < len(table) and (np.diff(table[1:, 0]) == 1).all():
            table = table[:, 1:]
        if table[0].tolist() == [0, 1, 2]:
            table = table[1:]
    return table, next(iter(units), None)
