"""What a reader returns: an array still in its file, and the facts that the file states about it."""

import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Self

import numpy as np

from pa_tui.acquisition.limits import check_limit
from pa_tui.acquisition.model import Origin
from pa_tui.errors import IncompleteScanError, ScanError

SLAB_BYTES = 16 * 2**20
# What h5py, NumPy, SciPy and the XML parser raise on a damaged file.
DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError, ArithmeticError, SyntaxError),
    *(zipfile.BadZipFile, zlib.error, struct.error, TokenError),
)


@dataclass(frozen=True, eq=False)
class Stored:
    """An array in a file, with its axes in storage order, slowest first."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int, int, int], np.ndarray]  # (axis, start, stop); opens and closes the file
    column_major: bool = False  # its users list the axes in reverse, as in MATLAB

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

    def slabs(self) -> Iterator[np.ndarray]:
        """All of it in storage order, a piece at a time."""
        axis = next((axis for axis, length in enumerate(self.shape) if length > 1), 0)
        length = self.shape[axis]
        step = max(1, SLAB_BYTES * length // self.nbytes)
        return (self.read(axis, start, min(start + step, length)) for start in range(0, length, step))


@dataclass(frozen=True, eq=False)
class Recording:
    """A file's own account of a scan, in SI units. None: the file does not say."""

    format: str
    data: Stored
    axes: tuple[str, ...] | None = None  # of `data`, out of frame, wavelength, detector and time
    positions: np.ndarray | None = None  # (detectors, 3)
    sampling_rate: float | None = None
    speed_of_sound: float | None = None
    speed_origin: Origin = Origin.FILE
    delay: float | None = None
    fov: np.ndarray | None = None  # [x0, x1, y0, y1, z0, z1]
    wavelengths_nm: np.ndarray | None = None
    energy: np.ndarray | None = None  # to divide by: one per pulse, wavelength varying fastest
    z: np.ndarray | None = None  # of each frame
    columns: int | None = None  # detectors in each file of a folder of positions
    filter: str = "ubp"
    band: tuple[float, float] | None = None
    flags: list[str] = field(default_factory=list)


def along(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))


def raw_array(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, column_major: bool = False) -> Stored:
    """An uncompressed array at that offset. It is read, not mapped: a mapped file that shrinks kills the process."""
    needed, size = offset + prod(shape) * dtype.itemsize, path.stat().st_size
    if size < needed:
        raise IncompleteScanError(f"truncated: {size:,} of {needed:,} bytes. Wait for it, or copy it again.")

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        rows, length, inner = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
        values = np.empty((rows, stop - start, inner), dtype)
        row_bytes = length * inner * dtype.itemsize
        with path.open("rb") as file:

            def fill(target: np.ndarray, position: int) -> np.ndarray:
                file.seek(offset + position)
                if file.readinto(target.reshape(-1).view(np.uint8).data) < target.nbytes:
                    raise EOFError("it shrank while it was read")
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


@contextmanager
def reading(path: Path, damage: tuple[type[Exception], ...] = DAMAGE) -> Iterator[None]:
    """Make every failure to read a ScanError that names the file."""
    try:
        yield
    except ScanError as error:
        raise type(error)(f"{path.name}: {error}") from None
    except FileNotFoundError:
        raise ScanError(f"{path}: no such file or folder. Check the path.") from None
    except PermissionError:
        raise ScanError(f"{path.name}: permission denied. Make it readable to this account.") from None
    except damage as error:
        cause = "truncated" if "truncated" in str(error) else "damaged or unfinished"
        raise IncompleteScanError(f"{path.name}: {cause} ({error}). Wait for it, or copy it again.") from error
