"""The numeric arrays of a MATLAB v4 to v7 file, found without loading them.

SciPy's reader loads a whole variable, and some damaged files crash it along with the process.
"""

import struct
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from io import BytesIO
from math import prod
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from pa_tui.acquisition.containers.stored import Opener, Stored, check_length, raw_array, streamed_array, unpacked

TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
V4_TYPES = ("f8", "f4", "i4", "i2", "u2", "u1")
MATRIX, COMPRESSED = 14, 15
CELL, STRUCT, NUMERIC_CLASSES = 1, 2, range(6, 16)
COMPLEX_OR_LOGICAL = 0x0A00
HEAD_BYTES, MAX_MEMBERS = 2**16, 256  # of each struct or cell array


class Element(NamedTuple):
    kind: int
    start: int
    size: int
    following: int


def is_mat4(head: bytes) -> bool:
    return _mat4_header(head) is not None


def mat4_variables(path: Path) -> dict[str, Stored]:
    """The arrays of a v4 file, in which each variable is a header of five integers, a name, and its values."""
    size, position, found = path.stat().st_size, 0, {}
    with path.open("rb") as file:
        while position < size:
            check_length(size, position + 20)
            file.seek(position)
            if (header := _mat4_header(file.read(20))) is None:
                raise ValueError("a variable's header is wrong")
            dtype, form, rows, columns, imaginary, length = header
            name, start = file.read(length).rstrip(b"\0").decode(), position + 20 + length
            position = start + rows * columns * dtype.itemsize * (1 + imaginary)
            check_length(size, position)
            if name and rows * columns and not (form or imaginary):  # other forms are text and sparse matrices
                found[name] = raw_array(path, start, (columns, rows), dtype, column_major=True)
    return found


def _mat4_header(data: bytes) -> tuple[np.dtype, int, int, int, int, int] | None:
    """Parse a v4 header, whose first integer has a digit each for byte order, zero, number type and matrix form."""
    for machine, order in enumerate("<>" if len(data) >= 20 else ""):
        code, rows, columns, imaginary, length = struct.unpack_from(f"{order}5I", data)
        kind, form = divmod(code - 1000 * machine, 10)
        if 0 <= kind < len(V4_TYPES) and form <= 2 and imaginary <= 1 and 1 < length <= 256:
            return np.dtype(order + V4_TYPES[kind]), form, rows, columns, imaginary, length
    return None


def mat_variables(path: Path) -> dict[str, Stored]:
    """The arrays of a v5 to v7 file by name. Nested ones are named `struct.field` and `cell{1}`."""
    size = path.stat().st_size
    found: dict[str, Stored] = {}
    check_length(size, 136)
    with path.open("rb") as file:
        order, position = {b"IM": "<", b"MI": ">"}[file.read(128)[126:]], 128
        while position + 8 <= size:
            element = _element(file, position, order)
            check_length(size, element.start + element.size)
            if element.kind == COMPRESSED:
                pieces = partial(_inflate, path, element)
                head = BytesIO(next(pieces(), b""))
                found |= dict(_arrays(partial(nullcontext, head), unpacked(pieces), 0, order))
            else:
                opener = partial(path.open, "rb")
                found |= dict(_arrays(opener, opener, position, order))
            position = element.start + element.size if element.kind == COMPRESSED else element.following
    return found


def _element(file: IO[bytes], position: int, order: str) -> Element:
    file.seek(position)
    kind, size = struct.unpack(f"{order}II", file.read(8))
    if kind >> 16:  # four bytes or fewer share the tag
        return Element(kind & 0xFFFF, position + 4, min(kind >> 16, 4), position + 8)
    return Element(kind, position + 8, size, position + 8 + size + -size % 8)


def _arrays(head: Opener, whole: Opener, position: int, order: str, name: str = "") -> Iterator[tuple[str, Stored]]:
    """The numeric arrays in the variable at that position. `head` opens its first bytes, and `whole` all of it."""
    with head() as file:
        matrix = _element(file, position, order)
        if matrix.kind != MATRIX:
            raise ValueError("a variable's tag is wrong")
        if not matrix.size:
            return
        position = matrix.start

        def take() -> bytes:
            nonlocal position
            element = _element(file, position, order)
            position = element.following
            file.seek(element.start)
            return file.read(min(element.size, HEAD_BYTES))

        flags = struct.unpack_from(f"{order}I", take())[0]
        kind = flags & 0xFF
        if kind not in (CELL, STRUCT, *NUMERIC_CLASSES) or flags & COMPLEX_OR_LOGICAL:
            return
        shape, own_name = tuple(np.frombuffer(take(), f"{order}u4").tolist()), take().decode()
        name = name or own_name
        if not name or not prod(shape):
            return
        if kind in NUMERIC_CLASSES:
            data = _element(file, position, order)
            dtype = np.dtype(order + TYPES[data.kind])
            if data.size != prod(shape) * dtype.itemsize or data.start + data.size > matrix.following or not shape:
                raise ValueError(f"the size of {name} does not fit its shape")
            yield name, streamed_array(whole, data.start, shape[::-1], dtype, column_major=True)
            return
        if kind == CELL:
            members = [f"{name}{{{index + 1}}}" for index in range(min(prod(shape), MAX_MEMBERS))]
        else:
            length, names = struct.unpack(f"{order}i", take())[0], take()
            fields = [names[start : start + length].partition(b"\0")[0] for start in range(0, len(names), length or 1)]
            members = [f"{name}.{field.decode()}" for field in fields[:MAX_MEMBERS] if prod(shape) == 1]
    for member in members:
        yield from _arrays(whole, whole, position, order, member)
        with whole() as file:
            position = _element(file, position, order).following


def _inflate(path: Path, element: Element) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    with path.open("rb") as file:
        file.seek(element.start)
        for done in range(0, element.size, HEAD_BYTES):
            yield inflater.decompress(file.read(min(HEAD_BYTES, element.size - done)))
    if not inflater.eof:
        raise EOFError("truncated inside a compressed variable")
