"""IPASC HDF5, as PACFISH, its MATLAB writer and SIMPA write it."""

import re
from pathlib import Path

import h5py
import numpy as np

from pa_tui.acquisition.containers import hdf5
from pa_tui.acquisition.corrections import per_pulse
from pa_tui.acquisition.limits import check_limit
from pa_tui.acquisition.model import Recording, in_seconds
from pa_tui.errors import IncompleteScanError, ScanError
from pa_tui.flags import Flag

AXES = ("detector", "time", "wavelength", "frame")
NOT_RAW = {len(kind): kind for kind in ("space", "time and space")}  # the only other dimensionality is "time"


def recognises(file: h5py.File) -> bool:
    return "binary_time_series_data" in file


def read(path: Path, file: h5py.File) -> Recording:
    data = hdf5.stored(path, hdf5.member(file, "binary_time_series_data"))
    if not 2 <= len(data.shape) <= 4:
        raise ScanError(f"its time series has {len(data.shape)} axes, where IPASC has 2 to 4. Export it again.")
    if kind := NOT_RAW.get(hdf5.text_length(path, file, "meta_data/dimensionality") or 0):
        raise ScanError(f'its dimensionality is "{kind}", so it is not raw data. Export the time series.')

    def meta(*names: str) -> np.ndarray | None:
        return hdf5.numbers(file, *(f"meta_data/{name}" for name in names))

    positions = _positions(file)
    axes = _axes(data.shape, positions, hdf5.number(file, "meta_data_device/general/num_detectors"))
    wavelengths = meta("acquisition_wavelengths", "acquisition_optical_wavelengths")
    if wavelengths is not None:
        wavelengths = np.where(wavelengths > 1, wavelengths, wavelengths * 1e9).ravel().round(3)
    lengths = dict(zip(axes or (), data.shape, strict=False))
    pulses = lengths.get("frame", 1), lengths.get("wavelength", 1)
    listed, flags = meta("pulse_energy", "pulse_laser_energy") if axes else None, []
    if listed is not None and listed.size == pulses[0] == pulses[1] and np.ptp(listed) > 0:
        flags.append(
            Flag("energy_assumed", "pulse energies taken as one for each wavelength; see signal.pulse_energies")
        )
    square = listed is not None and listed.shape == pulses == pulses[::-1] and next(iter(lengths)) == "detector"
    times = meta("measurement_timestamps", "frame_acquisition_timestamps")
    poses = meta("measurement_spatial_poses", "frame_acquisition_spacial_positions")
    if poses is not None and poses.any():
        flags.append(Flag("poses_ignored", "the file's device poses are not applied"))
    return Recording(
        "IPASC",
        data,
        axes,
        positions,
        sampling_rate=hdf5.number(file, "meta_data/ad_sampling_rate"),
        speed_of_sound=hdf5.speed_map(file, "meta_data/speed_of_sound", "meta_data/assumed_global_speed_of_sound"),
        fov=hdf5.numbers(file, "meta_data_device/general/field_of_view"),
        wavelengths_nm=wavelengths,
        energy=_by_pulse(listed, *pulses),
        times=in_seconds(times if times is None or times.size == pulses[0] else _by_pulse(times, *pulses)),
        overall_gain=meta("overall_gain"),
        element_gain=meta("element_dependent_gain"),
        time_gain=meta("time_gain_compensation"),
        flags=flags,
        fingerprinted={"energy": listed.T} if square and listed is not None else {},
    )


def _axes(shape: tuple[int, ...], positions: np.ndarray | None, declared: float | None) -> tuple[str, ...] | None:
    """The standard axis order, or the reverse that MATLAB's writer gives, whichever fits the detectors."""
    standard = AXES[: len(shape)]
    if positions is None or len(positions) == shape[0]:
        return standard
    if len(positions) == shape[-1] and declared in (None, shape[-1]):
        return standard[::-1]
    if len(positions) in shape[1:-1] and declared in (None, len(positions)):
        return None
    if len(positions) < max(shape[0], shape[-1]):
        raise IncompleteScanError(
            f"it lists {len(positions)} detectors for data of shape {shape}, so it may be unfinished. "
            "Wait for it, or export it again."
        )
    return standard


def _by_pulse(values: np.ndarray | None, frames: int, wavelengths: int) -> np.ndarray | None:
    """Arrange values per wavelength, frame or pulse as (frames, wavelengths). A square table is taken as it is."""
    if values is None or frames * wavelengths > hdf5.MAX_METADATA_VALUES:
        return None
    return (
        values.T if values.shape == (wavelengths, frames) != values.T.shape else per_pulse(values, frames, wavelengths)
    )


def _positions(file: h5py.File) -> np.ndarray | None:
    """The detectors' positions. Orientations are not read: writers store vectors, reversed vectors or angles."""
    group = hdf5.member(file, "meta_data_device/detectors")
    if not isinstance(group, h5py.Group) or not len(group):
        return None
    check_limit("detectors", len(group))
    names: list[bytes] = []
    group.id.links.iterate(names.append)
    names.sort(key=lambda name: [int(digits) for digits in re.findall(rb"\d+", name)[-1:]])
    positions = np.empty((len(names), 3))
    three = h5py.h5s.create_simple((3,))
    for name, position in zip(names, positions, strict=True):
        # h5py's low-level calls take a fifth of the time, and there are thousands of these.
        try:
            dataset = h5py.h5d.open(group.id, name + b"/detector_position")
            if dataset.get_offset() is not None:
                dataset.read(three, h5py.h5s.ALL, position, h5py.h5t.NATIVE_DOUBLE)
                continue
        except (KeyError, OSError):
            pass
        values = hdf5.numbers(group, f"{name.decode()}/detector_position")
        if values is None or values.size != 3:
            raise IncompleteScanError(f"detector {name.decode()} has no position. Wait for it, or export it again.")
        position[:] = values.ravel()
    return positions
