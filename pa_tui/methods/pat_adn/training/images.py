"""Reading training images: PNG, TIFF, NumPy, MAT and HDF5, singly or in stacks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import h5py
import numpy as np
import scipy.io
import tifffile
from PIL import Image

from pa_tui.acquisition import is_temporary
from pa_tui.acquisition.containers.hdf5 import is_numeric, member, open_hdf5
from pa_tui.errors import ScanError, SettingsError

SUFFIXES = (".png", ".tif", ".tiff", ".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf")
SMALLEST_SIDE = 16  # what the discriminators need
MAX_PIXELS = 2**31
UNREADABLE = (OSError, ValueError, EOFError, BadZipFile, scipy.io.matlab.MatReadError, Image.DecompressionBombError)


def find_images(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise SettingsError(f"{folder} is not a folder. Give a folder of images.")
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in SUFFIXES
        and not any(map(is_temporary, path.relative_to(folder).parts))
        and path.is_file()
    ]
    if not files:
        raise SettingsError(f"{folder} holds no images. They must end in one of {', '.join(SUFFIXES)}.")
    return files


def read_images(path: Path, variable: str | None = None) -> np.ndarray:
    """Every image in the file, as float32 (images, y, x)."""
    try:
        stack = np.asarray(_read(path, variable), np.float32)
        _check_size(stack)
        if stack.ndim < 2 or min(stack.shape[-2:]) < SMALLEST_SIDE:
            raise ScanError(f"its shape is {stack.shape}, but images need {SMALLEST_SIDE} pixels a side. Remove it.")
        if not np.isfinite(stack).all():
            raise ScanError("it holds NaN or infinite values. Replace them, or remove the file.")
    except ScanError as error:
        raise ScanError(f"{path}: {error}") from None
    except UNREADABLE as error:
        raise ScanError(f"{path} cannot be read as images ({error}). Export it again, or remove it.") from None
    return stack.reshape(-1, *stack.shape[-2:])


def _read(path: Path, variable: str | None) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix == ".png":
        with Image.open(path) as image:
            return np.array(image.convert("F"))
    if suffix in (".tif", ".tiff"):
        return _read_tiff(path)
    if suffix == ".npy":
        return _stacked(np.load(path, "r"), last=False)
    if suffix == ".npz":
        with np.load(path) as archive:
            return _stacked(_choose(archive, variable), last=False)
    if suffix == ".mat" and not h5py.is_hdf5(path):
        return _stacked(_choose(scipy.io.loadmat(path), variable), last=True)
    with open_hdf5(path) as file:
        if file.attrs.get("format") == "pa-tui-result":
            variable = variable or "ubp"
        elif "binary_time_series_data" in file or "raw_data" in file:
            raise ScanError("it is a raw scan, not an image. Give one folder of full-view scans, with --views.")
        names: list[str] = []
        file.visit(names.append)
        nodes = {name: member(file, name) for name in names}
        values = _choose({name: node for name, node in nodes.items() if is_numeric(node)}, variable)[()]
    return _stacked(values.T, last=True) if suffix == ".mat" else _stacked(values, last=False)


def _read_tiff(path: Path) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        stacks = []
        for series in file.series:  # pages that were appended one by one are a series each
            _check_size(series)
            values = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [-2, -1])
            if series.axes.endswith("S"):  # colour
                values = values[..., :3, :, :].mean(-3)
            stacks.append(values.reshape(-1, *values.shape[-2:]))
    return np.concatenate(stacks)


def _choose(arrays: Mapping[str, Any], variable: str | None) -> Any:
    """The named array, or the only one that is large enough to hold images."""
    large = {
        name: array
        for name, array in arrays.items()
        if sum(side >= SMALLEST_SIDE for side in getattr(array, "shape", ())) >= 2
    }
    name = variable.strip("/") if variable else next(iter(large), "") if len(large) == 1 else ""
    if name not in large:
        raise ScanError(f"its image arrays are: {', '.join(large) or 'none'}. Name one with --variable.")
    _check_size(large[name])
    return large[name]


def _stacked(values: np.ndarray, last: bool) -> np.ndarray:
    """Put the image axes last. The stack's axis is where the format has it, unless only the other way gives squares."""
    _check_size(values)
    if values.dtype.kind not in "biuf":
        raise ScanError(f"its values are {values.dtype}, not real numbers. Save them as floats.")
    values = values.squeeze()
    if values.ndim == 3 and (values.shape[0] == values.shape[1]) != (values.shape[1] == values.shape[2]):
        last = values.shape[0] == values.shape[1]
    return np.moveaxis(values, (0, 1), (-2, -1)) if last and values.ndim > 2 else values


def _check_size(array: Any) -> None:
    if array.size > MAX_PIXELS:
        raise ScanError(f"{array.size:,} pixels is past the limit of {MAX_PIXELS:,}. Train on fewer images.")
