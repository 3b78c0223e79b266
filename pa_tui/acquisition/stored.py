"""What a reader returns: an array still in its file, and the facts that the file states about it."""

import csv
import re
import struct
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from math import prod
from pathlib import Path
from tempfile import SpooledTemporaryFile
from tokenize import TokenError
from typing import IO, Any, Self

import numpy as np

from pa_tui.acquisition.limits import check_limit
from pa_tui.acquisition.model import Origin
from pa_tui.errors import IncompleteScanError, ScanError

Opener = Callable[[], AbstractContextManager[Any]]  # gives a binary file that can seek
SLAB_BYTES = 16 * 2**20
MSOT_BAND = (5e4, 7e6)  # Hz: the default for iThera's scanners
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
    column_major: bool = False  # its users list the axes in reverse, as in MATLAB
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
        """All of it, with the axes as its users list them."""
        check_limit("bytes to read at once", self.nbytes)
        values = self.read(0, 0, self.shape[0])
        return values.T if self.column_major else values

    def stride(self, axis: int, budget: int) -> int:
        """How far to read along an axis at once: about `budget` bytes, in whole chunks unless they are too large."""
        each = self.nbytes // self.shape[axis]
        grain = max(1, min(self.chunks[axis] if self.chunks else 1, max(budget, 8 * SLAB_BYTES) // each))
        return grain * max(1, budget // each // grain)

    def slabs(self) -> Iterator[np.ndarray]:
        """All of it in storage order, a piece at a time."""
        axis = next((axis for axis, length in enumerate(self.shape) if length > 1), 0)
        length = self.shape[axis]
        step = self.stride(axis, SLAB_BYTES)
        return (self.read(axis, start, min(start + step, length)) for start in range(0, length, step))


@dataclass(frozen=True, eq=False)
class Recording:
    """A file's own account of a scan, in SI units. None: the file does not say."""

    format: str
    data: Stored
    axes: tuple[str, ...] | None = None  # of `data`, out of frame, wavelength, detector and time
    positions: np.ndarray | None = None  # (detectors, 3)
    sampling_rate: float | None = None
    speed_of_sound: float | np.ndarray | None = None  # one number or a map
    delay: float | None = None
    fov: np.ndarray | None = None  # [x0, x1, y0, y1, z0, z1]
    wavelengths_nm: np.ndarray | None = None
    energy: np.ndarray | None = None  # to divide by: one per pulse, wavelength varying fastest
    z: np.ndarray | None = None  # of each frame
    axes_origin: Origin | None = None  # given where the reader has already applied `input.axes`
    columns: int | None = None  # detectors in each file of a folder of positions
    filter: str = "ubp"
    band: tuple[float, float] | None = None
    flags: list[str] = field(default_factory=list)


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
    """A compressed stream cannot seek, so on first use it is unpacked: in memory, or if large in a nameless file."""

    @cache
    def spool() -> IO[bytes]:
        file = SpooledTemporaryFile(2 * SLAB_BYTES)  # noqa: SIM115 (it lives as long as the array)
        weakref.finalize(spool, file.close)
        for piece in pieces():
            file.write(piece)
        return file

    return lambda: nullcontext(spool())


def joined(parts: Sequence[Stored], joint: int) -> Stored:
    """Arrays of one shape, end to end along an axis."""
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
        with np.errstate(all="ignore"):  # damaged numbers are caught by their values
            yield
    except ScanError as error:
        raise type(error)(f"{path.name}: {error}") from None
    except FileNotFoundError:
        raise ScanError(f"{path}: no such file or folder. Check the path.") from None
    except PermissionError:
        raise ScanError(f"{path.name}: permission denied. Make it readable to this account.") from None
    except damage as error:
        cause = f"{'truncated' if 'truncated' in str(error) else 'damaged or unfinished'} ({error})"
        if sizes := re.search(r"\beof = (\d+).*stored_eof = (\d+)", str(error)):  # HDF5's wording
            cause = f"truncated: {int(sizes[1]):,} of {int(sizes[2]):,} bytes"
        raise IncompleteScanError(f"{path.name}: {cause}. Wait for it, or copy it again.") from error
