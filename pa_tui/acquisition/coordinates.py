"""Detector positions from a coordinates file."""

import re
from pathlib import Path

import numpy as np

from pa_tui.acquisition.containers import choose_variable, container, variables
from pa_tui.acquisition.containers.stored import reading
from pa_tui.acquisition.containers.table import parse_table, read_text, summary_rows
from pa_tui.acquisition.limits import check_limit
from pa_tui.config.scan import ArraySettings
from pa_tui.errors import ScanError

WIDEST = 8  # a number, x, y and z, then two angles and two sizes as in UFF
# A unit after a number that is a cell of its own, and not part of a title or a remark.
UNIT_IN_CELL = re.compile(
    r'(^|[,;|\t"]|[\dm] ) *([-+]?[\d.]+(?:[eE][-+]?\d+)?) ?([mcuµμ]?m)(?= *(?:$|[,;|\t"])| +[-+.\d])', re.M
)
UNITS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6}


def read_positions(path: Path, array: ArraySettings) -> np.ndarray:
    """A coordinates file as (detectors, 3) in metres. With two coordinates each, the detectors lie at z = 0."""
    try:
        with reading(path):
            kind = container(path)
            table, unit = _from_text(path) if kind is None else (_from_variables(path, kind, array.variable), None)
            if not (array.unit or unit):
                raise ScanError('its unit is not stated. Set array.unit to "m", "cm", "mm" or "um".')
            if array.unit and unit and array.unit != unit:
                raise ScanError(f'it says {unit}, but array.unit is "{array.unit}". Correct one of them.')
            return as_positions(table) * UNITS[array.unit or unit or ""]
    except ScanError as error:  # never an IncompleteScanError: waiting for the scan would not help
        raise ScanError(f"array.positions: {error}") from None


def as_positions(table: np.ndarray) -> np.ndarray:
    """(detectors, 3) from a table with a row or a column for each. Values after x, y and z are angles and sizes."""
    if table.ndim != 2 or not 2 <= min(table.shape) <= WIDEST:
        raise ScanError(f"it is {' x '.join(map(str, table.shape))}. Give N x 3 or 3 x N coordinates.")
    table = _upright(table).astype(float)
    if table.shape[1] > 3:
        first, whole = table[:, 0], bool((table[:, 0] % 1 == 0).all())
        if whole and (np.diff(first) == 1).all() and first[0] in (0, 1) and np.ptp(table[:, 1:4], axis=0).any():
            table = table[:, 1:]
        elif whole and first.min() >= 0 and len(np.unique(first)) == len(first) and np.ptp(table[:, 1:4], axis=0).any():
            raise ScanError("its first column could be x or the elements' numbers. Name the columns, or remove it.")
    return np.pad(table[:, :3], ((0, 0), (0, max(0, 3 - table.shape[1]))))


def _upright(table: np.ndarray) -> np.ndarray:
    """With a row for each detector."""
    rows, columns = table.shape
    return table if columns == 3 or (columns <= rows and table.shape != (3, 2)) else table.T


def _from_variables(path: Path, kind: str, name: str | None) -> np.ndarray:
    found = variables(path, kind)
    tables = [key for key, data in found.items() if len(data.shape) == 2 and min(data.shape) in (2, 3)]
    tables = tables or [key for key, data in found.items() if len(data.shape) == 2 and 3 < min(data.shape) <= WIDEST]
    data = found[choose_variable(found, tables, name, "array.variable")]
    if len(data.shape) != 2 or min(data.shape) > WIDEST:
        raise ScanError(f"its shape is {data.listed_shape}. Give N x 3 or 3 x N coordinates.")
    check_limit("detectors", max(data.shape))
    return data.whole()


def _from_text(path: Path) -> tuple[np.ndarray, str | None]:
    """The table, and its unit if a header such as `x (mm)` or cells such as `2.5 mm` state it."""
    text, units = _without_units(read_text(path))
    table, header, labels = parse_table(text)
    table = table[: len(table) - summary_rows(labels)]
    if labels and _axis(labels[0]):
        raise ScanError(
            f'its column "{labels[0].strip()}" holds text, such as "{labels[1].strip()[:20]}". Give plain numbers.'
        )
    if sorted(name[1] for name in map(_axis, labels[1:]) if name) in (["x", "y"], ["x", "z"], ["x", "y", "z"]):
        table, header = table.T, labels[1:]  # a row for each coordinate
    names = [_axis(cell) for cell in header]
    columns = {name[1]: column for column, name in reversed(list(enumerate(names))) if name}
    if max(columns.values(), default=0) >= table.shape[1]:
        raise ScanError("a column that its header names has no numbers. Fill it in, or remove the name.")
    units = {re.sub("[µμ]", "u", unit) for unit in [*units, *(name[2] for name in names if name and name[2])]}
    if len(units) > 1:
        raise ScanError(f"its columns are in different units ({', '.join(sorted(units))}). Use one for all.")
    if len(columns) >= 2:
        zeros = np.zeros(len(table))
        table = np.stack([table[:, columns[axis]] if axis in columns else zeros for axis in "xyz"], 1)
    else:  # spreadsheets and pandas number the rows and the columns
        table = _upright(table)
        if (
            table.shape[1] == 4 < len(table)
            and (np.diff(table[1:, 0]) == 1).all()
            and np.ptp(table[:, 1:], axis=0).any()
        ):
            table = table[:, 1:]
        if table.shape[1] > 2 and table[0].tolist() == list(range(table.shape[1])):
            table = table[1:]
    return table, next(iter(units), None)


def _without_units(text: str) -> tuple[str, set[str]]:
    units = set()
    while found := UNIT_IN_CELL.findall(text):  # neighbouring matches overlap, so one pass leaves some
        units |= {unit for *_, unit in found}
        text = UNIT_IN_CELL.sub(r"\1\2", text)
    return text, units


def _axis(name: str) -> re.Match[str] | None:
    """The axis and the unit in a name such as `X (mm)` or `pos_x`."""
    return re.search(r"(?<![a-z])([xyz])(?![a-z])(?:[\W_]+([mcuµμ]?m)\b)?", name.lower())
