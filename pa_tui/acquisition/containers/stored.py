"""An array that stays in its file and is read in pieces, and the errors that reading it can give."""

import csv
import re
import struct
import traceback
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from math import prod
from pathlib import Path
from tempfile import SpooledTemporaryFile
from tokenize import TokenError
from typing import IO, Any, Self

import numpy as np

from pa_tui.acquisition.limits import check_limit
from pa_tui.errors import IncompleteScanError, ScanError

Opener = Callable[[], AbstractContextManager[Any]]  # gives a binary file that can seek
SLAB_BYTES = 16 * 2**20
# What h5py, NumPy, zip and XML readers raise on a damaged file.
DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError, ArithmeticError, SyntaxError, SystemError),
    *(zipfile.BadZipFile, zlib.error, csv.Error, struct.error, TokenError),
)


@dataclass(frozen=True, eq=False)
class Stored:
    """An array in a file, with its axes in storage order, slowest first."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int, int, int], np.ndarray]  # (axis, start, stop); opens and closes the file
    column_major: bool = False  # its axes are listed fastest first, as in MATLAB
    chunks: tuple[int, ...] | None = None  # the shape of the pieces that are unpacked whole

    @classmethod
    def in_memory(cls, values: np.ndarray) -> Self:
        return cls(values.shape, values.dtype, lambda axis, start, stop: values[along(axis, start, stop)])

    @property
    def listed_shape(self) -> tuple[int, ...]:
        return self.shape[::-1] if self.column_major else self.shape

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def whole(self) -> np.ndarray:
        """Read the whole array, with its axes in the order of `listed_shape`."""
        check_limit("bytes to read at once", self.nbytes)
        values = self.read(0, 0, self.shape[0])
        return values.T if self.column_major else values

    def stride(self, axis: int, budget: int) -> int:
        """How far to read along an axis at once: about `budget` bytes, in whole chunks unless they are too large."""
        each = self.nbytes // self.shape[axis]
        grain = max(1, min(self.chunks[axis] if self.chunks else 1, max(budget, 8 * SLAB_BYTES) // each))
        return grain * max(1, budget // each // grain)

    def slabs(self) -> Iterator[np.ndarray]:
        """Read the whole array in storage order, a piece at a time."""
        axis = next((axis for axis, length in enumerate(self.shape) if length > 1), 0)
        length = self.shape[axis]
        step = self.stride(axis, SLAB_BYTES)
        return (self.read(axis, start, min(start + step, length)) for start in range(0, length, step))


def along(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))


def raw_array(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, column_major: bool = False) -> Stored:
    """An uncompressed array at that offset. It is read, not mapped: a mapped file that shrinks kills the process."""
    check_length(path.stat().st_size, offset + prod(shape) * dtype.itemsize)
    return streamed_array(lambda: path.open("rb"), offset, shape, dtype, column_major)


def check_length(size: int, needed: int) -> None:
    if size < needed:
        raise IncompleteScanError(f"truncated: {size:,} of {needed:,} bytes. Wait for it, or copy it again.")


def streamed_array(
    opener: Opener, offset: int, shape: tuple[int, ...], dtype: np.dtype, column_major: bool = False
) -> Stored:
    def read(axis: int, start: int, stop: int) -> np.ndarray:
        rows, length, inner = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
        values = np.empty((rows, stop - start, inner), dtype)
        row_bytes = length * inner * dtype.itemsize
        with opener() as file:

            def fill(target: np.ndarray, position: int) -> np.ndarray:
                file.seek(offset + position)
                if file.readinto(target.reshape(-1).view(np.uint8)) < target.nbytes:
                    raise EOFError("truncated before the end of its samples")
                return target

            if stop - start == length:
                fill(values, 0)
            elif rows == 1 or row_bytes > 2**16:
                for row in range(rows):
                    fill(values[row], row * row_bytes + start * inner * dtype.itemsize)
            else:  # short rows: reading them whole beats a seek for each
                buffer = np.empty((2**20 // row_bytes, length, inner), dtype)
                for row in range(0, rows, len(buffer)):
                    values[row : row + len(buffer)] = fill(buffer[: rows - row], row * row_bytes)[:, start:stop]
        return values.reshape(*shape[:axis], stop - start, *shape[axis + 1 :])

    return Stored(shape, dtype, read, column_major)


def unpacked(pieces: Callable[[], Iterable[bytes]]) -> Opener:
    """Make a compressed stream seekable: on first use it is unpacked, into memory or, if large, a temporary file."""

    @cache
    def spool() -> IO[bytes]:
        file = SpooledTemporaryFile(2 * SLAB_BYTES)  # noqa: SIM115 (it lives as long as the array)
        weakref.finalize(spool, file.close)
        for piece in pieces():
            file.write(piece)
        return file

    return lambda: nullcontext(spool())


def joined(parts: Sequence[Stored], joint: int) -> Stored:
    """Concatenate stored arrays of one shape along the axis `joint`, without reading them."""
    first = parts[0]
    length, dtype = first.shape[joint], np.result_type(*{part.dtype for part in parts})
    shape = (*first.shape[:joint], length * len(parts), *first.shape[joint + 1 :])

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        values = np.empty((*shape[:axis], stop - start, *shape[axis + 1 :]), dtype)
        for part, begin in zip(parts, range(0, shape[joint], length), strict=True):
            if axis != joint:
                values[along(joint, begin, begin + length)] = part.read(axis, start, stop)
            elif (low := max(start, begin)) < (high := min(stop, begin + length)):
                values[along(axis, low - start, high - start)] = part.read(axis, low - begin, high - begin)
        return values

    return Stored(shape, dtype, read)


@contextmanager
def reading(path: Path, damage: tuple[type[Exception], ...] = DAMAGE) -> Iterator[None]:
    """Make every failure to read a ScanError that names the file."""
    try:
        with np.errstate(all="ignore"), damage_as_error(damage):  # damaged numbers are caught by their values
            yield
    except ScanError as error:
        raise type(error)(f"{path.name}: {error}") from error.__cause__
    except FileNotFoundError:
        raise ScanError(f"{path}: no such file or folder. Check the path.") from None
    except PermissionError:
        raise ScanError(f"{path.name}: permission denied. Make it readable to this account.") from None


@contextmanager
def damage_as_error(damage: tuple[type[Exception], ...] = DAMAGE) -> Iterator[None]:
    """Turn what a library raises on a damaged file into an IncompleteScanError."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except damage as error:
        if isinstance(error, TypeError) and not _raised_by_h5py_or_numpy(error):
            raise  # a mistake in a reader, which copying the file again would not mend
        cause = f"{'truncated' if 'truncated' in str(error) else 'damaged or unfinished'} ({error})"
        if sizes := re.search(r"\beof = (\d+).*stored_eof = (\d+)", str(error)):  # HDF5's wording
            cause = f"truncated: {int(sizes[1]):,} of {int(sizes[2]):,} bytes"
        raise IncompleteScanError(f"{cause}. Wait for it, or copy it again.") from error


def _raised_by_h5py_or_numpy(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("h5py", "numpy")
