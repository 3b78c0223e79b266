"""The output file of k-Wave's C++ and CUDA simulators."""

from pathlib import Path

import h5py
import numpy as np

from pa_tui.acquisition.containers import hdf5
from pa_tui.acquisition.model import Recording
from pa_tui.errors import IncompleteScanError, ScanError
from pa_tui.geometry.surface import fit_surface


def recognises(file: h5py.File) -> bool:
    return "file_type" in file.attrs and "dt" in file


def read(path: Path, file: h5py.File) -> Recording:
    pressure = hdf5.member(file, "p")
    if not isinstance(pressure, h5py.Dataset) or pressure.ndim not in (2, 3):
        raise ScanError("it has no /p over a list of sensors. Simulate with --p_raw and a binary sensor mask.")
    data = hdf5.stored(path, pressure)
    step, planned, done = (hdf5.number(file, name) for name in ("dt", "Nt", "t_index"))
    if planned and done is not None and done < planned:
        raise IncompleteScanError(f"the simulation is at step {done:.0f} of {planned:.0f}. Let it finish.")
    positions, fov = _geometry(file)
    return Recording(
        "k-Wave",
        data,
        ("frame", "time", "detector")[-len(data.shape) :],
        positions,
        sampling_rate=1 / step if step else None,
        delay=(planned - data.shape[-2]) * step if planned and step else None,
        fov=fov,
        mask_cell=None if positions is not None else _cell(file),
    )


def _cell(file: h5py.File) -> np.ndarray | None:
    step = hdf5.number(file, "dx")
    return np.array([hdf5.number(file, f"d{axis}") or step for axis in "xyz"]) if step and step > 0 else None


def _geometry(file: h5py.File) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The sensors' positions, if --copy_sensor_mask stored them, and for a flat sensor the extent of the medium."""

    def per_axis(pattern: str, absent: float) -> np.ndarray:
        return np.array([hdf5.number(file, pattern.format(axis)) or absent for axis in "xyz"])

    indices, counts, steps = hdf5.numbers(file, "sensor_mask_index"), per_axis("N{}", 1).astype(int), per_axis("d{}", 0)
    if indices is None:
        return None, None
    cells = np.stack(np.unravel_index(indices.ravel().astype(int) - 1, counts.tolist(), order="F"), 1)
    positions = (cells - counts // 2) * steps
    if fit_surface(positions).kind not in ("line", "plane"):
        return positions, None
    margin = (per_axis("pml_{}_size", 0) - 0.5) * (counts > 1)
    return positions, ((np.c_[margin, counts - 1 - margin] - counts[:, None] // 2) * steps[:, None]).ravel()
