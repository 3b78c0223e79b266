"""SIMPA's own output file. It gives its array's parameters and no coordinates; only a linear array is read."""

from pathlib import Path

import h5py
import numpy as np

from pa_tui.acquisition.containers import hdf5
from pa_tui.acquisition.containers.stored import joined
from pa_tui.acquisition.frames import ORDER, ordered
from pa_tui.acquisition.limits import check_limit
from pa_tui.acquisition.model import Recording
from pa_tui.errors import IncompleteScanError
from pa_tui.geometry import arrays

LINEAR = "digital_device/PhotoacousticDevice/detection_geometry/LinearArrayDetectionGeometry"


def recognises(file: h5py.File) -> bool:
    return isinstance(hdf5.member(file, "simulations/time_series_data"), h5py.Group)


def read(path: Path, file: h5py.File) -> Recording:
    group = file["simulations/time_series_data"]
    wavelengths = sorted(group, key=float)
    parts = [hdf5.stored(path, hdf5.member(group, name)) for name in wavelengths]
    if len({part.shape for part in parts}) != 1 or len(parts[0].shape) != 2:
        raise IncompleteScanError("its time series are missing or differ in shape. Let the simulation finish.")
    check_limit("detectors", parts[0].shape[0])
    step, pitch = hdf5.number(file, "settings/Settings/dt_acoustic_sim"), hdf5.number(file, f"{LINEAR}/pitch_mm")
    fov = hdf5.numbers(file, f"{LINEAR}/field_of_view_extent_mm")
    return Recording(
        "SIMPA",
        joined([ordered(part, ORDER[2:]) for part in parts], ORDER.index("wavelength")),
        ORDER,
        arrays.linear(parts[0].shape[0], pitch * 1e-3) if pitch else None,
        sampling_rate=1 / step if step else None,
        speed_of_sound=hdf5.speed_map(file, "simulations/simulation_properties/sos"),
        fov=None if fov is None else fov * 1e-3,
        wavelengths_nm=np.array(wavelengths, float),
    )
