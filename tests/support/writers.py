"""One asymmetric scene, and a writer for every format and axis order."""

from functools import partial

import h5py
import nibabel
import numpy as np
import scipy.io

from pa_tui.acquisition import open_scan
from pa_tui.config import load_settings, settings_for_scan
from pa_tui.geometry import arrays

RATE, SPEED, RADIUS = 20e6, 1500.0, 0.01
POSITIONS = arrays.ring(48, RADIUS)
POINTS = {(2.0, 1.0): 1.0, (-1.0, 2.4): 0.7, (0.4, -1.6): 0.5}  # (x, y) in mm: amplitude
GRID = {"grid.fov_mm": [-3.1, 3.1, -3.1, 3.1, 0, 0], "grid.spacing_mm": 0.2}
RING = {"array.shape": "ring", "array.radius_mm": 10}
BARE = RING | {"signal.sampling_rate_mhz": 20, "signal.speed_of_sound": SPEED}


def waves(positions=POSITIONS, points=POINTS, samples=200):
    """Whole-numbered N-waves, so that every sample type holds them exactly."""
    traces = np.zeros((len(positions), samples))
    for point, amplitude in points.items():
        distance = np.linalg.norm(positions - np.pad(point, (0, 3 - len(point))) * 1e-3, axis=1, keepdims=True)
        lag = (distance - np.arange(samples) * SPEED / RATE) / 1.2e-4
        traces += amplitude * lag * np.exp(-(lag**2) / 2) * 30 / distance
    return traces.round() + 0.0


TRACES = waves()


def understand(path, overrides=None):
    return open_scan(path, settings_for_scan(load_settings(None, overrides), path))


def ipasc(path, data=TRACES, positions=POSITIONS, ids="{:010d}", orientation=None, fov=None, **meta):
    with h5py.File(path, "w") as file:
        file["binary_time_series_data"] = data
        for name, value in ({"ad_sampling_rate": RATE, "speed_of_sound": SPEED} | meta).items():
            if value is not None:
                file[f"meta_data/{name}"] = value
        if fov is not None:
            file["meta_data_device/general/field_of_view"] = fov
        for index, position in enumerate(positions):
            detector = file.create_group(f"meta_data_device/detectors/{ids.format(index)}")
            detector["detector_position"] = position
            if orientation is not None:
                detector["detector_orientation"] = orientation(position)
    return path


def patato(path, data=TRACES[None, None], positions=POSITIONS, compression=None, **datasets):
    with h5py.File(path, "w") as file:
        file.create_dataset("raw_data", data=data, compression=compression).attrs.update(fs=RATE, speedofsound=1500)
        file["GEOMETRY"], file["wavelengths"] = positions, 700.0 + 30 * np.arange(data.shape[1])
        file.update(datasets)
    return path


def ithera(folder, pulses=TRACES[None], wavelengths=(700,), z=None, power=None, factor=None):
    """At 25 degrees water carries sound at 1496.7 m/s, which the offsets bring to 1500."""
    folder.mkdir(exist_ok=True)
    (folder / f"{folder.name}.bin").write_bytes((pulses + 30000).astype("<u2").tobytes())
    projections = "".join(
        f"<PROJECTION>{''.join(f'<VALUE>{v}</VALUE>' for v in row)}</PROJECTION>" for row in POSITIONS
    )
    frames = "".join(
        f'<DataModelScanFrame><Frame timestamp="{637371523560823431 + index * 10**6}">'
        f"<Z-POS>{50 if z is None else z[index]}</Z-POS><TEMPERATURE>25</TEMPERATURE>"
        f"{f'<OverallCorrectionFactor>{factor}</OverallCorrectionFactor>' if factor else ''}"
        f"<POWER>{1 if power is None else power[index]}</POWER></Frame></DataModelScanFrame>"
        for index in range(len(pulses))
    )
    (folder / f"{folder.name}.msot").write_text(
        '<DataModelMsotProject><HARDWARE-DESC xmlns="Header_Schema"><SAMPLING-FREQUENCY>20</SAMPLING-FREQUENCY>'
        f"<SPEED-OF-SOUND-BASE>-10</SPEED-OF-SOUND-BASE><FRAME-DESC>{projections}</FRAME-DESC></HARDWARE-DESC>"
        f'<MEASUREMENT-DESC xmlns="Header_Schema"><RECORDED-LENGTH>{pulses.shape[-1]}</RECORDED-LENGTH><WAVELENGTHS>'
        f"{''.join(f'<WAVELENGTH>{nm}</WAVELENGTH>' for nm in wavelengths)}</WAVELENGTHS></MEASUREMENT-DESC><ScanNode>"
        f"<TrimSpeedOfSound>13.3</TrimSpeedOfSound><ScanFrames>{frames}</ScanFrames></ScanNode></DataModelMsotProject>"
    )
    return folder


def hdf5(path, attrs=(), **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(attrs)
    return path


def mat5(path, compressed=False, **variables):
    scipy.io.savemat(path, variables, do_compression=compressed)
    return path


def mat73(path, compression=None, **variables):
    """Arrays are given in their MATLAB shape. A dict is a struct, and a list is a cell array."""

    def put(group, name, value):
        if isinstance(value, dict):
            for field, inner in value.items():
                put(group.require_group(name), field, inner)
        elif isinstance(value, list):
            cells = [put(group.file.require_group("#refs#"), f"{name}{i}", v).ref for i, v in enumerate(value)]
            group.create_dataset(name, data=[cells], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = np.bytes_("cell")
        else:
            dataset = group.create_dataset(name, data=np.atleast_2d(value).T, compression=compression)
            dataset.attrs["MATLAB_class"] = np.bytes_("double")
        return group[name]

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def mat4(path, **variables):
    scipy.io.savemat(path, variables, format="4")
    return path


def nifti(path, data=TRACES.T, kind=nibabel.Nifti1Image, slope=None):
    image = kind(data, np.eye(4))
    image.header.set_slope_inter(slope, slope and 0)
    nibabel.save(image, path)
    return path


def npy(path, data=TRACES):
    with path.open("wb") as file:
        np.save(file, data)
    return path


def npz(path, save=np.savez, **arrays):
    save(path, **arrays)
    return path


def text(path, data=TRACES, **options):
    np.savetxt(path, data, fmt="%g", **options)
    return path


def binary(path, data, header=b""):
    path.write_bytes(header + data.tobytes())
    return path


def position_folder(folder, names="pos_{}.dat"):
    folder.mkdir()
    for index, part in enumerate(np.split(TRACES, 12)):
        binary(folder / names.format(index), part.T.astype("<i2"))
    return folder


def _cell(array):
    cell = np.empty((1, 1), object)
    cell[0, 0] = array
    return cell


KWAVE = {"dt": [[[1 / RATE]]], "Nt": [[[200]]], "t_index": [[[200]]], "attrs": {"file_type": "output"}}
INT16 = {"input.dtype": "int16", "input.axes": ["time", "detector"]}
# File name: how to write it, and the settings that it needs.
FORMATS = {
    "standard.hdf5": (partial(ipasc, data=TRACES[:, :, None, None].astype("f4")), {}),
    "old.hdf5": (
        partial(
            ipasc,
            ids="detection_element_{}",
            orientation=lambda position: position / RADIUS,
            speed_of_sound=None,
            assumed_global_speed_of_sound=SPEED,
        ),
        {},
    ),
    "matlab_writer.hdf5": (
        partial(
            ipasc,
            data=TRACES.T[None, None],
            positions=POSITIONS[:, :, None],
            orientation=lambda _: [[90.0]],
            ad_sampling_rate=[[RATE]],
            speed_of_sound=np.full((4, 4, 4), SPEED),
        ),
        {},
    ),
    "patato.hdf5": (partial(patato, compression="gzip"), {}),
    "Scan_3": (ithera, {}),
    "kwave.h5": (partial(hdf5, p=TRACES.T[None].astype("f4"), **KWAVE), RING),
    "oadat.h5": (partial(hdf5, sc_raw=TRACES.T[None], sc_BP=np.ones((1, 64, 64))), BARE),
    "nested.H5": (partial(hdf5, **{"a/b/rf": TRACES.astype(">i4"), "a/time": np.arange(200.0)}), BARE),
    "v5.mat": (partial(mat5, sensor_data=TRACES, note="ring", xyz=POSITIONS), BARE),
    "v7_time_first.MAT": (partial(mat5, compressed=True, sinogram=TRACES.T.astype("i2"), Fs=RATE), RING),
    "v7_struct.mat": (partial(mat5, compressed=True, sensor_data={"who": "me", "n": 3, "p": TRACES}), BARE),
    "v5_cell.mat": (partial(mat5, RcvData=_cell(TRACES.T), p0=np.eye(9)), BARE | {"input.variable": "RcvData"}),
    "v73.mat": (partial(mat73, sigMat=TRACES.T), BARE | {"input.axes": "time,detector,frame"}),
    "v73_struct.mat": (partial(mat73, compression="gzip", sensor_data={"p": TRACES}), BARE),
    "v73_cell.mat": (partial(mat73, RcvData=[TRACES.T]), BARE | {"array.elements": 48}),
    "v4.mat": (partial(mat4, note="ring", rf=TRACES, fs=RATE), RING),
    "sinogram.nii": (partial(nifti, data=(2 * TRACES.T).astype("i2"), slope=0.5), BARE),
    "sinogram.nii.gz": (partial(nifti, kind=nibabel.Nifti2Image), BARE | {"input.axes": ["time", "detector"]}),
    "c.npy": (npy, BARE),
    "fortran.npy": (partial(npy, data=np.asfortranarray(TRACES)), BARE | {"input.axes": ["detector", "time"]}),
    "time_first.npy": (partial(npy, data=TRACES.T.copy()[None, :, None]), BARE),
    "plain.npz": (partial(npz, rf=TRACES, fs=RATE, note="ring"), RING),
    "packed.npz": (partial(npz, save=np.savez_compressed, rf=TRACES.T), BARE),
    "spaces.txt": (text, BARE),
    "time_first.CSV": (partial(text, data=TRACES.T, delimiter=","), BARE),
    "text.dat": (text, BARE),
    "channel_fastest.dat": (partial(binary, data=TRACES.T.astype("<i2")), BARE | INT16 | {"array.elements": 48}),
    "time_fastest.raw": (
        partial(binary, data=TRACES.astype(">f4"), header=b"LAB v2"),
        BARE
        | {"input.dtype": "float32", "input.byte_order": "big", "input.header_bytes": 6}
        | {"input.axes": ["frame", "detector", "time"], "input.shape": [-1, 48, 200]},
    ),
    "positions": (position_folder, BARE | INT16 | {"input.shape": [-1, 4], "input.folder_as_scan": True}),
}
