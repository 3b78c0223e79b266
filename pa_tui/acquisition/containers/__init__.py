"""General-purpose files of arrays, with no scan metadata: MAT, HDF5, NumPy and NIfTI."""

import zipfile
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from pa_tui.acquisition.containers.matfile import is_mat4, mat4_variables, mat_variables
from pa_tui.acquisition.containers.nifti import GZIP, is_nifti, nifti_array
from pa_tui.acquisition.containers.stored import Stored, check_length, raw_array, streamed_array, unpacked
from pa_tui.errors import IncompleteScanError, ScanError

HDF5 = b"\x89HDF\r\n\x1a\n"
SIGNATURES = {
    b"MATLAB 7.3": "MATLAB v7.3",
    b"MATLAB 5.0": "MATLAB v5",
    b"\x93NUMPY": "NumPy",
    b"PK\3\4": "NumPy archive",
}
SELF_DESCRIBING = {
    ".hdf5": "HDF5",
    ".h5": "HDF5",
    ".hdf": "HDF5",
    ".npy": "NumPy",
    ".npz": "NumPy",
    ".mat": "MAT",
    ".nii": "NIfTI",
}


def container(path: Path) -> str | None:
    """The kind of file, by its first bytes. None for text and headerless binary."""
    if path.exists() and not path.is_file():
        raise ScanError("it is not a regular file. Check the path.")
    with path.open("rb") as file:
        head = file.read(4096 + len(HDF5))
    if not head:
        raise IncompleteScanError("it is empty. Wait for it, or copy it again.")
    kind = next((kind for signature, kind in SIGNATURES.items() if head.startswith(signature)), None)
    if kind is None and any(head.startswith(HDF5, offset) for offset in (0, 512, 1024, 2048, 4096)):
        return "HDF5"
    if kind is None and (is_nifti(head) or (head.startswith(GZIP) and path.name.lower().endswith(".nii.gz"))):
        return "NIfTI"
    if kind is None and path.suffix.lower() == ".mat" and is_mat4(head):  # it has no signature
        return "MATLAB v4"
    if kind is None and (expected := SELF_DESCRIBING.get(path.suffix.lower())):
        unfinished = len(head) < 128 or not any(head)
        raise (IncompleteScanError if unfinished else ScanError)(
            f"it does not begin like a {expected} file, so it is damaged, unfinished or misnamed. Copy it again."
        )
    return kind


def variables(path: Path, kind: str) -> dict[str, Stored]:
    """Every array of real numbers in the file, by name."""
    if kind == "MATLAB v5":
        return mat_variables(path)
    if kind == "MATLAB v4":
        return mat4_variables(path)
    if kind == "NIfTI":
        return {"": nifti_array(path)}
    if kind == "NumPy":
        with path.open("rb") as file:
            return {"": raw_array(path, *_npy_header(file))}
    if kind == "NumPy archive":
        return dict(_archive(path))
    from pa_tui.acquisition.containers import hdf5

    return hdf5.variables(path, matlab=kind == "MATLAB v7.3")


def choose_variable(found: Mapping[str, Stored], likely: Collection[str], name: str | None, setting: str) -> str:
    """Choose the variable that the setting names, or else the only one of a likely shape."""

    def listing(names: Collection[str]) -> str:
        sizes = [f"{name} ({' x '.join(map(str, found[name].listed_shape))})" for name in list(names)[:8]]
        return ", ".join(sizes) + ", ..." * (len(names) > 8)

    if "" in found:
        return ""
    if name is not None:
        for spelling in (name.lstrip("/"), name.replace("/", "."), f"{name}{{1}}", f"{name}.p"):
            if spelling in found:
                return spelling
        raise ScanError(f"it has no array named {name}. Set {setting} to one of: {listing(likely or found)}.")
    if len(likely) > 1:
        raise ScanError(f'{listing(likely)} could each be meant. Set {setting} = "{next(iter(likely))}", or another.')
    if not likely:
        raise ScanError(f"it holds no array of a fitting shape, only: {listing(found) or 'none'}. Set {setting}.")
    return next(iter(likely))


def _npy_header(file: IO[bytes]) -> tuple[int, tuple[int, ...], np.dtype, bool]:
    """Offset, shape and type of the samples as stored. Fortran order is read as its transpose."""
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ScanError("it holds pickled objects, which are never loaded. Save a plain array of numbers.")
    if dtype.kind not in "iuf" or min(shape, default=1) < 1:
        raise ScanError(f"its array ({dtype}, {shape}) is empty or not of real numbers. Save the raw traces.")
    return file.tell(), (shape[::-1] if fortran else shape) or (1,), dtype, fortran


def _archive(path: Path) -> Iterator[tuple[str, Stored]]:
    refusal = None
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        for entry in list(entries):
            try:
                with archive.open(entry) as file:
                    offset, shape, dtype, fortran = _npy_header(file)
            except ScanError as error:  # notes may lie beside the traces
                refusal = error
                entries.remove(entry)
                continue
            check_length(entry.file_size, offset + prod(shape) * dtype.itemsize)
            opener = unpacked(partial(_unzip, path, entry.filename))
            yield entry.filename.removesuffix(".npy"), streamed_array(opener, offset, shape, dtype, fortran)
    if refusal and not entries:
        raise refusal


def _unzip(path: Path, name: str) -> Iterator[bytes]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as file:
        yield from iter(partial(file.read, 2**20), b"")
