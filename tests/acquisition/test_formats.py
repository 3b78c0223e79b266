from itertools import permutations

import h5py
import numpy as np
import pytest

from pa_tui.acquisition import Origin, fingerprint
from pa_tui.errors import IncompleteScanError, ScanError
from pa_tui.geometry import arrays
from tests.acquisition.imaging import direct_image
from tests.support import writers as write
from tests.support.writers import BARE, FORMATS, GRID, POINTS, POSITIONS, TRACES, understand

PLAIN_UBP = GRID | {"signal.filter": "ubp", "signal.band_mhz": [0.05, 7]}
SERIES = np.random.default_rng(0).integers(-99, 99, (3, 2, 48, 20)).astype("f4")  # frame, wavelength, detector, time
NAMES = np.array(["frame", "wavelength", "detector", "time"])
NEAR = {"signal.delay_us": 6}  # brings the short records of SERIES to the grid


def frames_of(scan):
    return np.array([scan.read_frame(frame) for frame in range(scan.frames)])


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return direct_image(understand(write.ipasc(tmp_path_factory.mktemp("scene") / "a.hdf5"), PLAIN_UBP))[0, 0]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_unmirrored_image(tmp_path, name, reference):
    writer, settings = FORMATS[name]
    scan = understand(writer(tmp_path / name), settings | PLAIN_UBP)
    image, grid = direct_image(scan)[0, 0], scan.layout.grid
    np.testing.assert_allclose(image, reference, atol=1e-3 * reference.max())
    for x, y in POINTS:
        row, column = np.unravel_index(image.argmax(), image.shape)
        assert (grid.x[column] * 1e3, grid.y[row] * 1e3) == pytest.approx((x, y))
        image[row - 2 : row + 3, column - 2 : column + 3] = 0


@pytest.mark.parametrize(
    "writer",
    [
        lambda path, data: write.npy(path / "a.npy", data.copy()),
        lambda path, data: write.mat5(path / "a.mat", compressed=True, rf=data),
        lambda path, data: write.mat73(path / "a.mat", compression="gzip", rf=data),
    ],
)
def test_frames_and_wavelengths_in_every_stated_order(tmp_path, writer, monkeypatch):
    monkeypatch.setattr("pa_tui.acquisition.frames.BLOCK_BYTES", 1)
    monkeypatch.setattr("pa_tui.acquisition.frames.INTERLEAVED_BYTES", (2 * SERIES[0].nbytes,) * 2)
    for order in permutations(range(4)):
        settings = BARE | NEAR | {"input.axes": NAMES[list(order)].tolist()}
        scan = understand(writer(tmp_path, SERIES.transpose(order)), settings)
        np.testing.assert_array_equal(frames_of(scan), SERIES)
        assert scan.origins["axes"] == Origin.SETTING


def test_the_axis_that_fits_the_geometry_beats_the_longer_one(tmp_path):
    path = write.npy(tmp_path / "a.npy", SERIES[0, 0])
    known, guessed = understand(path, BARE | NEAR | {"array.elements": 48}), understand(path, BARE | NEAR)
    assert (known.layout.detectors, known.origins["axes"], known.flags) == (48, Origin.FILE, ())
    assert (guessed.layout.detectors, guessed.origins["axes"]) == (20, Origin.ASSUMED)
    assert "assumed" in guessed.flags[0]


@pytest.mark.parametrize(("wavelengths", "reverse"), [([7e-7, 8.5e-7], False), ([700, 850], True)])
def test_ipasc_series_with_energies_and_either_wavelength_unit(tmp_path, wavelengths, reverse):
    energy, data = np.array([[1, 2, 4], [8, 16, 32.0]]), SERIES.transpose(2, 3, 1, 0)
    meta = {"acquisition_optical_wavelengths": wavelengths, "pulse_energy": energy.T if reverse else energy}
    scan = understand(write.ipasc(tmp_path / "a.hdf5", data.T if reverse else data, **meta), NEAR)
    assert scan.wavelengths_nm == (700, 850)
    np.testing.assert_array_equal(frames_of(scan), SERIES / energy.T[:, :, None, None])


@pytest.mark.parametrize(("stored", "used"), [("None", 1500), (None, 1500), ([[[1480.0, 1560.0]]], 1520)])
def test_an_absent_or_mapped_speed_is_marked_as_assumed(tmp_path, stored, used):
    scan = understand(write.ipasc(tmp_path / "a.hdf5", speed_of_sound=stored))
    assert (scan.layout.speed_of_sound, scan.origins["speed_of_sound"]) == (used, Origin.ASSUMED)
    assert f"assumed: {used}" in scan.flags[0]


def test_ipasc_with_detectors_still_to_come_is_incomplete(tmp_path):
    with pytest.raises(IncompleteScanError, match="30 detectors"):
        understand(write.ipasc(tmp_path / "a.hdf5", positions=POSITIONS[:30]))


def test_patato_falls_back_on_power_and_ignores_invalid_energies(tmp_path):
    nan, data = np.full((1, 1), np.nan), TRACES[None, None]
    scan = understand(write.patato(tmp_path / "a.hdf5", OverallCorrectionFactor=nan, POWER=[[4.0]]))
    np.testing.assert_array_equal(scan.read_frame(0), data[0] / 4)
    assert (scan.filter, scan.band) == ("hilbert", (5e3, 7e6))
    scan = understand(write.patato(tmp_path / "b.hdf5", OverallCorrectionFactor=[[-1.0]]))
    np.testing.assert_array_equal(scan.read_frame(0), data[0])
    assert "not corrected" in scan.flags[0]


def test_an_interrupted_downward_sweep_is_stacked_up_to_its_last_whole_frame(tmp_path):
    pulses = np.arange(7)[:, None, None] + TRACES
    folder = write.ithera(tmp_path / "Scan_1", pulses, (700, 800), z=[9, 9, 8.5, 8.5, 7, 7, 6], power=[1, 2] * 4)
    scan = understand(folder)
    assert scan.stack_z == pytest.approx([7e-3, 8.5e-3, 9e-3])
    assert scan.flags == ("interrupted sweep: kept 3 whole frames",)
    np.testing.assert_array_equal(scan.read_frame(0), (pulses[4:6] + 30000) / [[[1]], [[2]]])
    assert understand(folder, {"input.stack_frames": False}).stack_z is None
    samples = folder / "Scan_1.bin"
    samples.write_bytes(samples.read_bytes()[: TRACES.size * 2 * 5 + 10])
    assert understand(folder).frames == 2


def test_repeats_at_each_z_stack_once_they_are_averaged(tmp_path):
    folder = write.ithera(tmp_path / "Scan_1", np.stack([TRACES] * 4), z=[1, 1, 2, 2])
    assert understand(folder).stack_z is None
    assert understand(folder, {"input.average_frames": 2}).stack_z == pytest.approx([1e-3, 2e-3])


def test_kwave_sensor_mask_and_late_start(tmp_path):
    cells = np.array([[12, y, 0] for y in range(10, 110, 2)])
    traces = write.waves((cells - [50, 60, 0]) * 1e-4, {(1.0, -2.0): 1})
    sizes = {"Nx": 100, "Ny": 120, "Nz": 1, "dx": 1e-4, "dy": 1e-4, "pml_x_size": 20, "pml_y_size": 10}
    index = (cells[:, 0] + 100 * cells[:, 1] + 1)[None, None]
    path = write.hdf5(tmp_path / "k.h5", p=traces.T[None, 20:], sensor_mask_index=index, **sizes, **write.KWAVE)
    scan = understand(path)
    image, grid = direct_image(scan)[0, 0], scan.layout.grid
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert (grid.x[column], grid.y[row], scan.layout.delay) == pytest.approx((1e-3, -2e-3, 1e-6))
    with h5py.File(path, "a") as file:
        file["t_index"][...] = 150
    with pytest.raises(IncompleteScanError, match="step 150 of 200"):
        understand(path)


def test_a_scanned_line_images_a_point_on_its_own_voxel(tmp_path):
    traces = write.waves(arrays.planar(16, 12, 5e-4, 4e-4), {(1.0, -0.6, 4.0): 1})
    for row, part in enumerate(np.split(traces, 12)):
        write.npy(tmp_path / f"data_{(23 + row // 6) % 24:02}_00_{row:02}_000_{row}.npy", part)  # past midnight
    settings = {"input.folder_as_scan": True, "array.shape": "planar", "array.pitch_mm": 0.5, "array.step_mm": 0.4}
    settings |= {
        "signal.sampling_rate_mhz": 20,
        "grid.fov_mm": [-2.1, 2.1, -2.1, 2.1, 2.9, 5.1],
        "grid.spacing_mm": 0.2,
    }
    scan = understand(tmp_path, settings)
    image = direct_image(scan)[0]
    peak = np.unravel_index(image.argmax(), image.shape)[::-1]
    assert [axis[at] for axis, at in zip(scan.layout.grid.axes, peak, strict=True)] == pytest.approx(
        [1e-3, -6e-4, 4e-3]
    )
    write.npy(tmp_path / "data_01_00_00_000_12.npy", traces[:16, :50])
    with pytest.raises(ScanError, match=r"000_12\.npy"):
        understand(tmp_path, settings)


def test_the_fingerprint_follows_the_raw_data_alone(tmp_path):
    path = write.patato(tmp_path / "a.hdf5")
    first = fingerprint(understand(path))
    with h5py.File(path, "a") as file:
        file["recons/mine/0"] = np.ones((9, 9))
    assert fingerprint(understand(path, {"signal.speed_of_sound": 1480, "input.keep_every": 2})) == first
    with h5py.File(path, "a") as file:
        file["raw_data"][0, 0, -1, -1] += 1
    second = fingerprint(understand(path))
    with h5py.File(path, "a") as file:
        file["raw_data"].attrs["fs"] = 25e6
    assert len({first, second, fingerprint(understand(path))}) == 3
