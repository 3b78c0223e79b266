"""The array in a NIfTI file, plain or gzipped. Some labs publish sinograms that way."""

import gzip
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pa_tui.acquisition.containers.stored import Stored, raw_array, streamed_array, unpacked
from pa_tui.errors import ScanError

GZIP = b"\x1f\x8b"


def is_nifti(head: bytes) -> bool:
    return head.startswith(b"n+1\0", 344) or head.startswith(b"n+2\0\r\n\x1a\n", 4)


def nifti_array(path: Path) -> Stored:
    """The file's array, with its slope and intercept applied. Its first axis varies fastest, as in MATLAB."""
    import nibabel

    with path.open("rb") as file:
        packed = file.read(2) == GZIP
    with (gzip.open if packed else open)(path, "rb") as file:
        head = file.read(540)
    if not is_nifti(head):
        raise ScanError("it does not unpack to a NIfTI file. Unpack it, and give what it holds.")
    kind = nibabel.Nifti1Header if head.startswith(b"n+1", 344) else nibabel.Nifti2Header
    try:
        header = kind(head[: kind.sizeof_hdr], check=False)
        shape, dtype, offset = header.get_data_shape()[::-1], header.get_data_dtype(), header.get_data_offset()
        slope, intercept = header.get_slope_inter()
    except nibabel.spatialimages.HeaderDataError as error:
        raise ValueError(str(error)) from None
    if dtype.kind not in "iuf" or min(shape, default=0) < 1:
        raise ScanError(f"its array ({dtype}, {shape[::-1]}) is empty or not of real numbers. Save the raw traces.")
    if packed:
        data = streamed_array(unpacked(partial(_gunzip, path)), offset, shape, dtype, column_major=True)
    else:
        data = raw_array(path, offset, shape, dtype, column_major=True)
    if slope is None or (slope, intercept) == (1, 0):
        return data
    return replace(data, dtype=np.dtype(float), read=lambda *span: data.read(*span).astype(float) * slope + intercept)


def _gunzip(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as file:
        yield from iter(partial(file.read, 2**20), b"")
