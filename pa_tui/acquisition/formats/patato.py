"""PATATO HDF5. Its stored images and analyses are ignored."""

from pathlib import Path

import h5py
import numpy as np

from pa_tui.acquisition.containers import hdf5
from pa_tui.acquisition.corrections import is_valid
from pa_tui.acquisition.frames import ORDER
from pa_tui.acquisition.model import MSOT_BAND, Recording, in_seconds
from pa_tui.errors import ScanError


def recognises(file: h5py.File) -> bool:
    return "raw_data" in file and "GEOMETRY" in file


def read(path: Path, file: h5py.File) -> Recording:
    dataset = hdf5.member(file, "raw_data")
    data = hdf5.stored(path, dataset)
    if not 2 <= len(data.shape) <= 4:
        raise ScanError(f"raw_data has {len(data.shape)} axes, where PATATO has 4. Export the scan again.")

    def attribute(name: str) -> float | None:
        values = (hdf5.attribute(node, name) for node in (dataset, file))
        return next((float(value) for value in values if isinstance(value, np.number)), None)

    factor = hdf5.numbers(file, "OverallCorrectionFactor")
    energy = hdf5.numbers(file, "POWER") if factor is None or np.isnan(factor).any() else factor
    z = hdf5.numbers(file, "Z-POS")
    return Recording(
        "PATATO",
        data,
        ORDER[-len(data.shape) :],
        hdf5.numbers(file, "GEOMETRY"),
        sampling_rate=attribute("fs"),
        speed_of_sound=attribute("speedofsound"),
        wavelengths_nm=hdf5.numbers(file, "wavelengths"),
        energy=energy if energy is not None and is_valid(energy).any() else factor,
        z=z.reshape(len(z), -1)[:, 0] * 1e-3 if z is not None and z.ndim else None,
        times=in_seconds(hdf5.numbers(file, "timestamp")),
        impulse_response=hdf5.numbers(file, "irf"),
        concave=True,
        filter="hilbert",
        band=MSOT_BAND,
        fingerprinted={"energy": energy},
    )
