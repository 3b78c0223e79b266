"""Reading HDF5 without locking the file, and without following links to other files."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import h5py
import numpy as np

from pa_tui.acquisition.containers.stored import Stored, along, raw_array
from pa_tui.acquisition.limits import check_limit
from pa_tui.errors import IncompleteScanError, ScanError

MAX_METADATA_VALUES = 2**25


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    # Given a Python file, HDF5 takes no lock whatever the environment says, and cannot open a linked file.
    with path.open("rb", buffering=2**18) as stream, h5py.File(stream, "r") as file:
        yield file


def member(group: h5py.Group, *names: str) -> h5py.Group | h5py.Dataset | None:
    """The group or dataset at the first of these paths that exists. Links to other files are refused."""
    for name in names:
        found = group.file if name.startswith("/") else group
        for part in name.strip("/").split("/"):
            link = found.get(part, getlink=True) if isinstance(found, h5py.Group) else None
            if link is None:
                break
            if isinstance(link, h5py.ExternalLink):
                raise _external_error(name)
            found = member(found, link.path) if isinstance(link, h5py.SoftLink) else found[part]
        else:
            if isinstance(found, h5py.Dataset) and (found.is_virtual or found.external):
                raise _external_error(name)
            return found
    return None


def _external_error(name: str) -> ScanError:
    return ScanError(f"{name} is a link or external storage outside the file, which is refused. Save a full copy.")


def is_numeric(node: object) -> bool:
    return isinstance(node, h5py.Dataset) and node.dtype.kind in "iuf" and bool(node.size)


def numbers(group: h5py.Group, *names: str) -> np.ndarray | None:
    """A small dataset as float64. None if it is absent, empty or text, such as the "None" that PACFISH writes."""
    dataset = member(group, *names)
    if dataset is None or not is_numeric(dataset):
        return None
    if dataset.size > MAX_METADATA_VALUES:
        raise ScanError(f"{dataset.name} holds {dataset.size:,} values, too many for metadata. Check the file.")
    return np.asarray(dataset[()], float)


def speed_map(group: h5py.Group, *names: str) -> np.ndarray | None:
    """Read a speed of sound, or a map of speeds. A large map is thinned to 64 values along each axis."""
    dataset = member(group, *names)
    if dataset is None or not is_numeric(dataset):
        return None
    return np.asarray(dataset[tuple(slice(None, None, -(-length // 64)) for length in dataset.shape)], float)


def number(group: h5py.Group, *names: str) -> float | None:
    values = numbers(group, *names)
    return None if values is None else float(values.flat[0])


def attribute(node: h5py.Group | h5py.Dataset, name: str) -> np.generic | None:
    """Read a numeric or fixed-length attribute. Variable-length ones are skipped: HDF5 hangs on a damaged heap."""
    if name not in node.attrs or node.attrs.get_id(name).dtype.kind not in "iufS":
        return None
    return next(iter(np.ravel(node.attrs[name])), None)


def text_length(path: Path, group: h5py.Group, name: str) -> int | None:
    """The length of a string dataset in bytes, found without reading its heap (see `attribute`)."""
    dataset = member(group, name)
    if not isinstance(dataset, h5py.Dataset) or dataset.size != 1 or not h5py.check_string_dtype(dataset.dtype):
        return None
    if dataset.dtype.kind == "S":
        return len(np.ravel(dataset[()])[0].strip())
    offset = dataset.id.get_offset()
    return None if offset is None else int(np.fromfile(path, "<u4", 1, offset=offset)[0])


def variables(path: Path, matlab: bool) -> dict[str, Stored]:
    """Every numeric array by its path. In a MAT file, as MATLAB names and shapes it: `struct.field`, `cell{1}`."""
    found, links = {}, []
    with open_hdf5(path) as file:
        file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
        for name, link in ((name.decode(), link) for name, link in links):
            node = None if link == h5py.h5l.TYPE_SOFT else member(file, name)
            if not isinstance(node, h5py.Dataset) or (matlab and name.startswith("#")):
                continue
            label = name.replace("/", ".") if matlab else name
            named = {label: node}
            if matlab and attribute(node, "MATLAB_class") == b"cell" and node.dtype.kind == "O" and node.size <= 256:
                named = {f"{label}{{{index}}}": file[cell] for index, cell in enumerate(node[()].flat, 1)}
            for label, array in named.items():
                if is_numeric(array) and attribute(array, "MATLAB_class") not in (b"char", b"logical"):
                    found[label] = stored(path, array, column_major=matlab)
    return found


def stored(path: Path, dataset: h5py.Group | h5py.Dataset | None, column_major: bool = False) -> Stored:
    """A dataset that can be read after its file is closed."""
    if dataset is None or not is_numeric(dataset):
        raise ScanError("its traces are empty or are not real numbers. Export the scan again.")
    name, shape, dtype, offset = dataset.name, dataset.shape, dataset.dtype, dataset.id.get_offset()
    written, chunks = dataset.id.get_storage_size() > 0, dataset.chunks
    if not shape:
        return Stored.in_memory(np.atleast_1d(dataset[()]))
    if written and offset is not None and dataset.id.get_type() == h5py.h5t.py_create(dtype):
        return raw_array(path, offset, shape, dtype, column_major)

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        if not written:
            raise IncompleteScanError(f"no samples were written to {name}. Wait for it, or export the scan again.")
        check_limit("bytes to read at once", prod(chunks or ()) * dtype.itemsize, "Save it in smaller chunks")
        with open_hdf5(path) as file:
            current = member(file, name)
            if current is None or not is_numeric(current) or current.shape != shape:
                raise EOFError("it changed while it was read")
            return current[along(axis, start, stop)]

    return Stored(shape, dtype, read, column_major, chunks)
