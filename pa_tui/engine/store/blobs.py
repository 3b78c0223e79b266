"""Small arrays as bytes in the store."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from pa_tui.geometry.grid import Grid
from pa_tui.progress import Preview


def pack(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack(data: bytes) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(data)) as arrays:
        return dict(arrays)


def pack_preview(preview: Preview) -> bytes:
    return pack({**preview.projections, **dict(zip("xyz", preview.grid.axes, strict=True))})


def unpack_preview(kind: str, data: bytes) -> Preview:
    arrays = unpack(data)
    grid = Grid(*(arrays.pop(axis) for axis in "xyz"))
    return Preview(kind, arrays, grid)
