"""Bare matrices: a variable in a MAT, HDF5 or NumPy file, a text table, or headerless binary."""

import re
from math import prod
from pathlib import Path

import numpy as np

from pa_tui.acquisition.containers import choose_variable, variables
from pa_tui.acquisition.containers.stored import Stored, raw_array
from pa_tui.acquisition.containers.table import parse_table, read_text, rises_evenly, summary_rows
from pa_tui.acquisition.discovery import TEXT_SUFFIXES
from pa_tui.acquisition.limits import PLAUSIBLE
from pa_tui.acquisition.model import Recording
from pa_tui.config import Settings
from pa_tui.errors import IncompleteScanError, ScanError
from pa_tui.flags import Flag

OADAT_RAW = re.compile(r"(sc|ms|vc|linear)(,\w+?)?_raw(_w(?P<nm>\d+))?")


def read_variable(path: Path, kind: str, name: str | None) -> Recording:
    found = variables(path, kind)
    matrices = [key for key, data in found.items() if sum(length > 3 for length in data.shape) >= 2]
    traces = [key for key, data in found.items() if max(data.shape) >= 8]
    oadat = [key for key in matrices if OADAT_RAW.fullmatch(key)]
    name = choose_variable(found, oadat or matrices or traces, name, "input.variable")
    data = found[name]
    if (match := OADAT_RAW.fullmatch(name)) and len(data.shape) == 3:
        wavelengths = np.array([float(match["nm"])]) if match["nm"] else None
        return Recording(f"OADAT ({name})", data, ("frame", "time", "detector"), wavelengths_nm=wavelengths)
    return Recording(f"{kind} ({name})" if name else kind, data, sampling_rate=_sampling_rate(found))


def _sampling_rate(found: dict[str, Stored]) -> float | None:
    """The value of a scalar named `fs`, if it is large enough that it must be in Hz."""
    rates = [data.whole().item() for key, data in found.items() if key.lower() == "fs" and prod(data.shape) == 1]
    return float(rates[0]) if len(rates) == 1 and rates[0] >= 10 * PLAUSIBLE["sampling rate"][0] else None


def read_headerless(path: Path, settings: Settings) -> Recording:
    """Read text or raw binary. Endings such as .dat are used for both, so `input.dtype` tells them apart."""
    suffix = path.suffix.lower()
    if suffix in (".bin", ".raw") or (settings.input.dtype and suffix not in TEXT_SUFFIXES):
        return _read_binary(path, settings)
    return _read_text(path)


def _read_text(path: Path) -> Recording:
    (table, header, labels), flags = parse_table(read_text(path)), []
    if table.shape[1] > 1 and rises_evenly(table[1:, 0]):
        table, header = table[:, 1:], header[1:]
        flags.append(Flag("table_labels", "the first column rises evenly, so it is taken for labels"))
    if len(table) > 1 and rises_evenly(table[0]):
        table = table[1:]
        flags.append(Flag("table_header", "the first row rises evenly, so it is taken for a header"))
    numbered = [match for name in header if (match := re.fullmatch(r"(\D+)(\d{1,9})", name.strip()))]
    if len(numbered) == len(header) and len({match[1] for match in numbered}) == 1:
        if len(header) != table.shape[1]:
            raise ScanError(
                f"its header names {len(header)} columns, but {table.shape[1]} hold numbers. Export it again."
            )
        order = np.argsort([int(match[2]) for match in numbered], kind="stable")
        if (np.diff(order) < 0).any():
            table = table[:, order]
            flags.append(Flag("table_order", "the columns were put in the order of their numbered names"))
    if totals := summary_rows(labels):
        flags.append(Flag("table_totals", "the totals or averages at the table's end are left out"))
    traces = Stored.in_memory(table[: len(table) - totals])
    return Recording("text", traces, flags=flags, fingerprinted={"data": Stored.in_memory(table)})


def _read_binary(path: Path, settings: Settings) -> Recording:
    given = settings.input
    detectors = settings.array.columns if given.folder_as_scan else settings.array.elements
    shape = given.shape
    if (
        shape is None
        and given.axes
        and given.axes.count("detector") < 2
        and set(given.axes) <= ({"detector", "time"} if detectors else {"time"})
    ):
        shape = tuple(-1 if axis == "time" else detectors or 1 for axis in given.axes)
    if not (given.dtype and given.axes and shape):
        needs = {
            'input.dtype, such as "int16"': given.dtype,
            'input.axes, slowest first, such as ["detector", "time"] or ["time", "detector"]': given.axes,
            "input.shape, the lengths of those axes, with -1 for one that is unknown": shape,
        }
        missing = "; ".join(setting for setting, value in needs.items() if not value)
        raise ScanError(f"headerless binary says nothing of its layout. Set {missing}.")
    if len(shape) != len(given.axes):
        raise ScanError(f"input.shape has {len(shape)} lengths and input.axes {len(given.axes)} names. Match them.")
    dtype = np.dtype(given.dtype).newbyteorder("<" if given.byte_order == "little" else ">")
    size, unit = path.stat().st_size - given.header_bytes, abs(prod(shape)) * dtype.itemsize
    remedy = "Check input.shape, input.dtype and input.header_bytes"
    if size < unit or (-1 in shape and size % unit):
        raise IncompleteScanError(
            f"truncated, or not of shape {list(shape)}: {size:,} bytes are no multiple of {unit:,}. {remedy}."
        )
    if -1 not in shape and size > unit:
        raise ScanError(f"it holds {size:,} bytes, but shape {list(shape)} takes {unit:,}. {remedy}.")
    shape = tuple(size // unit if length == -1 else length for length in shape)
    return Recording(f"binary {given.dtype}", raw_array(path, given.header_bytes, shape, dtype))
