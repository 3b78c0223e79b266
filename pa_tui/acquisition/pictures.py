"""Reconstructed pictures, to train on or to clean: PNG, TIFF, NumPy, MAT and HDF5, singly or in stacks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import h5py
import numpy as np
import scipy.io
import tifffile
from PIL import Image

from pa_tui.acquisition.containers.hdf5 import is_numeric, member, open_hdf5
from pa_tui.acquisition.discovery import PICTURE_SUFFIXES, is_temporary, natural_key
from pa_tui.errors import ScanError, SettingsError
from pa_tui.files import partial_file, publish

SUFFIXES = (*PICTURE_SUFFIXES, ".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf")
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
        return as_stack(_read(path, variable))
    except ScanError as error:
        raise ScanError(f"{path}: {error}") from None
    except UNREADABLE as error:
        raise ScanError(f"{path} cannot be read as images ({error}). Export it again, or remove it.") from None


def as_stack(values: np.ndarray) -> np.ndarray:
    """float32 (images, y, x), from an array whose last axes are y and x."""
    _check_size(values)
    if values.dtype.kind not in "biuf":
        raise ScanError(f"its values are {values.dtype}, not real numbers. Save them as floats.")
    stack = np.array(values, np.float32, order="C")
    if stack.ndim < 2 or min(stack.shape[-2:]) < SMALLEST_SIDE or not stack.size:
        raise ScanError(f"its shape is {stack.shape}, but images need {SMALLEST_SIDE} pixels a side. Remove it.")
    if not np.isfinite(stack).all():
        raise ScanError("it holds NaN or infinite values. Replace them, or remove the file.")
    return stack.reshape(-1, *stack.shape[-2:])


def read_stack(path: Path, variable: str | None = None) -> tuple[np.ndarray, dict[Path, int]]:
    """The images of a file, or of a folder's files in natural order, and how many each file holds."""
    files = sorted(find_images(path), key=lambda file: natural_key(str(file))) if path.is_dir() else [path]
    stacks = [read_images(file, variable) for file in files]
    for file, stack in zip(files, stacks, strict=True):
        if stack.shape[1:] != stacks[0].shape[1:]:
            raise ScanError(f"{file} is not of the size of {files[0].name}. Give each size a folder of its own.")
    return np.concatenate(stacks), dict(zip(files, map(len, stacks), strict=True))


def write_pictures(path: Path, stack: np.ndarray, deep: bool) -> None:
    """One PNG, of 16 bits if `deep` and else 8, or a TIFF of float32 pages."""
    with partial_file(path.parent) as partial:
        if path.suffix.lower() == ".png":
            kind = np.dtype("u2" if deep else "u1")
            Image.fromarray(stack[0].round().clip(0, np.iinfo(kind).max).astype(kind)).save(partial, "PNG")
        else:
            tifffile.imwrite(partial, stack, photometric="minisblack")
        publish(partial, path)


def _read(path: Path, variable: str | None) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix in (".png", ".bmp", ".jpg", ".jpeg"):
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
            raise ScanError("it is a raw scan, not an image. Use `process`, or train on full-view scans with --views.")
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
    values = values.squeeze()
    if values.ndim == 3 and (values.shape[0] == values.shape[1]) != (values.shape[1] == values.shape[2]):
        last = values.shape[0] == values.shape[1]
    return np.moveaxis(values, (0, 1), (-2, -1)) if last and values.ndim > 2 else values


def _check_size(array: Any) -> None:
    if array.size > MAX_PIXELS:
        raise ScanError(f"{array.size:,} pixels is past the limit of {MAX_PIXELS:,}. Give fewer images.")
