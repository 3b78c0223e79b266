import fcntl
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

from pa_tui.acquisition import Origin
from pa_tui.errors import IncompleteScanError, ScanError
from pa_tui.geometry import arrays
from tests.support import writers as write
from tests.support.writers import BARE, FORMATS, POSITIONS, RING, TRACES, understand


def test_settings_override_the_file_and_flag_only_a_disagreement(tmp_path):
    path = write.ipasc(tmp_path / "a.hdf5")
    assert understand(path, BARE).flags == ()
    scan = understand(
        path, RING | {"array.radius_mm": 11, "signal.speed_of_sound": 1480, "signal.sampling_rate_mhz": 25}
    )
    assert (scan.layout.speed_of_sound, scan.layout.sampling_rate, scan.layout.positions[0, 0]) == (1480, 25e6, 0.011)
    assert {scan.origins[key] for key in ("speed_of_sound", "sampling_rate", "geometry")} == {Origin.SETTING}
    assert len(scan.flags) == 3
    assert "speed of sound set to 1480 m/s; the file says 1500" in scan.flags


def test_channel_settings_keep_traces_and_positions_together(tmp_path):
    order = np.random.default_rng(0).permutation(50)
    recorded = np.zeros((50, 200))
    recorded[order[:48]] = -TRACES
    settings = {"input.channel_map": order[:48].tolist(), "input.drop_channels": [int(order[4])]}
    settings |= {"input.keep_every": 2, "signal.polarity": -1}
    scan = understand(write.npy(tmp_path / "a.npy", recorded), BARE | settings)
    kept = [0, 2, *range(6, 48, 2)]
    np.testing.assert_array_equal(scan.read_frame(0)[0], TRACES[kept])
    np.testing.assert_allclose(scan.layout.positions, POSITIONS[kept])
    np.testing.assert_array_equal(scan.channels, order[kept])


def test_frames_are_averaged_in_runs(tmp_path):
    path = write.patato(tmp_path / "a.hdf5", np.arange(7)[:, None, None, None] + TRACES)
    scan = understand(path, {"input.average_frames": 3})
    np.testing.assert_allclose([scan.read_frame(frame)[0] for frame in range(scan.frames)], [TRACES + 1, TRACES + 4])
    assert "left out" in scan.flags[0]


@pytest.mark.parametrize(
    ("settings", "first", "last"),
    [
        ({"shape": "ring", "radius_mm": 10, "step_deg": -2}, (10, 0, 0), (-0.698, -9.976, 0)),
        ({"shape": "arc", "radius_mm": 10, "span_deg": 180, "start_deg": 90}, (0, 10, 0), (0, -10, 0)),
        ({"shape": "linear", "pitch_mm": 0.2}, (-4.7, 0, 0), (4.7, 0, 0)),
        ({"shape": "planar", "pitch_mm": 1, "columns": 8}, (-3.5, -2.5, 0), (3.5, 2.5, 0)),
    ],
)
def test_parametric_arrays(tmp_path, settings, first, last):
    scan = understand(write.npy(tmp_path / "a.npy"), {"array": settings, "signal.sampling_rate_mhz": 20})
    np.testing.assert_allclose(scan.layout.positions[[0, -1]] * 1e3, [first, last], atol=1e-3)


@pytest.mark.parametrize(
    ("positions", "flat_axis", "centre"),
    [
        (arrays.ring(48, 0.01) + np.array([0.02, 0, 0.005]), 0, (0.02, 0, 0.005)),
        (arrays.arc(48, 0.01, 1, 0.04)[:, [0, 2, 1]], 1, (0, 0, 0)),
        (arrays.linear(48, 3e-4), 1, (0, 0, 0.0075)),
        (arrays.bowl(48, 0.012), None, (0, 0, 0)),
        (arrays.planar(8, 6, 3e-3, 3e-3), None, (0, 0, 0.0075)),
    ],
)
def test_the_default_grid_lies_where_the_array_looks(tmp_path, positions, flat_axis, centre):
    scan = understand(write.ipasc(tmp_path / "a.hdf5", positions=positions))
    grid = scan.layout.grid
    assert [axis for axis in range(3) if grid.shape[axis] == 1] == ([] if flat_axis is None else [flat_axis])
    assert grid.centre == pytest.approx(centre, abs=1e-6)
    assert grid.size <= 128**3
    assert scan.origins["grid"] == Origin.ASSUMED


def test_the_files_field_of_view_is_used_unless_it_cannot_be_metres(tmp_path):
    scan = understand(write.ipasc(tmp_path / "a.hdf5", fov=[-2e-3, 4e-3, -1e-3, 1e-3, 0, 0]))
    assert (scan.layout.grid.shape, scan.origins["grid"]) == ((1, 20, 60), Origin.FILE)
    scan = understand(write.ipasc(tmp_path / "b.hdf5", fov=[-2, 2, 0, 0, 0, 4]))
    assert scan.origins["grid"] == Origin.ASSUMED
    assert "field of view is implausible" in scan.flags[0]


def sparse_file(path, shape):
    with h5py.File(path, "w") as file:
        file.create_dataset("rf", shape, "f4", chunks=(1,) * len(shape))[(0,) * len(shape)] = 1
    return path


AXES = {"input.axes": ["frame", "detector", "time"]}
REFUSALS = [
    (lambda p: write.npy(p / "a.npy"), {}, r"signal\.sampling_rate_mhz; and array\.shape"),
    (lambda p: write.npy(p / "a.npy"), BARE | {"array.radius_mm": None}, r"array\.radius_mm"),
    (lambda p: write.npy(p / "a.npy"), BARE | {"array.shape": "arc"}, r"array\.span_deg"),
    (lambda p: write.npy(p / "a.npy"), BARE | {"array.elements": 64}, r"array\.elements is 64"),
    (lambda p: write.npy(p / "a.npy"), BARE | {"input.drop_channels": [48]}, "0 to 47"),
    (lambda p: write.npy(p / "a.npy"), BARE | {"signal.band_mhz": [5e4, 7e6]}, r"signal\.band_mhz"),
    (lambda p: write.npy(p / "a.npy", np.ones((64, 64))), BARE, r"square.*input\.axes"),
    (lambda p: write.npy(p / "a.npy", np.ones((5, 48, 200))), BARE, r"input\.axes"),
    (lambda p: write.npy(p / "a.npy", np.array([{}])), BARE, "pickled"),
    (lambda p: write.npy(p / "a.npy", TRACES + 1j), BARE, "real numbers"),
    (lambda p: write.npz(p / "a.npz", rf=np.array([{}])), BARE, "pickled"),
    (lambda p: write.mat5(p / "a.mat", one=TRACES, two=TRACES), BARE, r'two \(48 x 200\).*input\.variable = "one"'),
    (lambda p: write.mat5(p / "a.mat", one=TRACES), BARE | {"input.variable": "One"}, "one of: one"),
    (lambda p: write.binary(p / "a.bin", TRACES), BARE | {"input.dtype": "float64"}, r"input\.axes"),
    (lambda p: write.binary(p / "a.dat", TRACES), BARE, r"input\.dtype"),
    (lambda p: write.ipasc(p / "a.hdf5", ad_sampling_rate=1.2), {}, r"sampling rate, 1\.2 Hz"),
    (lambda p: write.ipasc(p / "a.hdf5", ad_sampling_rate=None), {}, r"signal\.sampling_rate_mhz"),
    (lambda p: write.ipasc(p / "a.hdf5", speed_of_sound=1.5), {}, r"signal\.speed_of_sound"),
    (lambda p: write.ipasc(p / "a.hdf5", positions=POSITIONS * 4000), {}, "coordinates of 40 m"),
    (lambda p: write.ipasc(p / "a.hdf5", dimensionality="space"), {}, "not raw data"),
    (lambda p: write.ipasc(p / "a.hdf5"), {"grid.fov_mm": [90, 99, 0, 9, 0, 0]}, "no sample reaches"),
    (lambda p: write.ipasc(p / "a.hdf5"), {"grid.fov_mm": [-9, 9] * 3, "grid.spacing_mm": 0.01}, "voxels is past"),
    (lambda p: write.ipasc(p / "a.hdf5"), {"grid.spacing_mm": 1e-300}, r"grid\.spacing_mm"),
    (lambda p: sparse_file(p / "a.h5", (1, 10**8, 99)), BARE | AXES, "detectors is past"),
    (lambda p: sparse_file(p / "a.h5", (1, 99, 10**9)), BARE | AXES, "samples is past"),
    (lambda p: sparse_file(p / "a.h5", (10**9, 99, 99)), BARE | AXES, "frames is past"),
    (lambda p: sparse_file(p / "a.h5", (1, 10**6, 10**6)), BARE | AXES, "in a frame is past"),
    (lambda p: p / "a.hdf5", {}, "no such file"),
]


@pytest.mark.parametrize(("writer", "settings", "message"), REFUSALS, ids=[case[2] for case in REFUSALS])
def test_refusals_name_the_file_and_the_remedy(tmp_path, writer, settings, message):
    path = writer(tmp_path)
    with pytest.raises(ScanError, match=message) as refusal:
        understand(path, settings)
    assert path.name in str(refusal.value)
    assert not isinstance(refusal.value, IncompleteScanError)


@pytest.mark.parametrize("name", ["binary_time_series_data", "meta_data_device/detectors/0000000007/detector_position"])
@pytest.mark.parametrize("way", ["link", "soft link to a link", "storage", "virtual"])
def test_hdf5_that_points_outside_the_file_is_refused(tmp_path, name, way):
    other, path = write.ipasc(tmp_path / "other.hdf5"), write.ipasc(tmp_path / "a.hdf5")
    with h5py.File(path, "a") as file:
        shape = file.pop(name).shape
        if way == "link":
            file[name] = h5py.ExternalLink(other, name)
        elif way == "soft link to a link":
            file["away"], file[name] = h5py.ExternalLink(other, "/"), h5py.SoftLink(f"/away/{name}")
        elif way == "storage":
            file.create_dataset(name, shape, "f8", external=[(other, 0, h5py.h5f.UNLIMITED)])
        else:
            layout = h5py.VirtualLayout(shape, "f8")
            layout[...] = h5py.VirtualSource(other, name, shape)
            file.create_virtual_dataset(name, layout)
    with pytest.raises(ScanError, match="outside the file"):
        understand(path)


@pytest.mark.parametrize("name", ["standard.hdf5", "patato.hdf5", "v73_struct.mat", "packed.npz"])
def test_reading_ignores_a_writers_lock_and_keeps_nothing_open(tmp_path, name):
    writer, settings = FORMATS[name]
    path = writer(tmp_path / name)
    with path.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        scan = understand(path, settings)
        np.testing.assert_array_equal(scan.read_frame(0)[0], TRACES)
    assert path not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]


def test_a_file_that_shrinks_after_its_header_was_read_is_incomplete(tmp_path):
    path = write.npy(tmp_path / "a.npy")
    scan = understand(path, BARE)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(IncompleteScanError, match=r"a\.npy: truncated"):
        scan.read_frame(0)


def test_samples_that_were_never_written_are_not_read_as_zeros(tmp_path):
    with h5py.File(write.hdf5(tmp_path / "a.h5", rf=TRACES), "a") as file:
        file.create_dataset("later", TRACES.shape, "f4")
    assert understand(tmp_path / "a.h5", BARE | {"input.variable": "rf"}).read_frame(0).any()
    with pytest.raises(IncompleteScanError, match="no samples were written"):
        understand(tmp_path / "a.h5", BARE | {"input.variable": "later"}).read_frame(0)


def test_a_long_series_is_never_held_whole(tmp_path):
    data = np.arange(2000, dtype="i2")[:, None, None, None] + TRACES.astype("i2")
    scan = understand(write.patato(tmp_path / "a.hdf5", data))
    tracemalloc.start()
    try:
        assert all(scan.read_frame(frame)[0, 0, 0] == frame for frame in range(2000))
        assert tracemalloc.get_traced_memory()[1] < data.nbytes / 4
    finally:
        tracemalloc.stop()
