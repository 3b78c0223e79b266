"""Third-party scans with known answers. PA_TUI_DATA names their folder."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import ndimage

from pa_tui.acquisition.checks import check_frame, describe
from pa_tui.geometry import arrays
from tests.acquisition.imaging import direct_image
from tests.support import writers as write
from tests.support.writers import understand

DATA = Path(os.environ.get("PA_TUI_DATA", ""))
MOUSE = DATA / "mouse_patato/test_data.hdf5"
pytestmark = pytest.mark.skipif(not MOUSE.exists(), reason="PA_TUI_DATA is not set")


def healthy_image(path, settings=None):
    scan = understand(DATA / path, settings)
    assert describe([check_frame(scan.read_frame(0), scan.layout, last=True)]) == []
    return direct_image(scan)[0].squeeze(), scan.layout.grid


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_the_mouse_matches_patatos_own_image():
    half = 24.975 / 332 * 333 / 2
    scan = understand(MOUSE, {"grid.fov_mm": [-half, half, -half, half, 0, 0], "grid.spacing_mm": 24.975 / 332})
    ours = direct_image(scan)[:, 0]
    with h5py.File(MOUSE, locking=False) as file:
        theirs = file["recons/Reference Backprojection/0"][0, :, 0]
    smooth = ndimage.gaussian_filter(theirs[0], 3)
    body = ndimage.binary_fill_holes(smooth > smooth.max() / 4)
    assert min(map(correlation, ours, theirs)) >= 0.97
    ratios = [images[1][body].mean() / images[0][body].mean() for images in (ours, theirs)]
    assert ratios[0] == pytest.approx(ratios[1], abs=0.02)


def test_a_measured_handheld_arc_is_found_to_face_its_centre(tmp_path):
    positions = write.npy(tmp_path / "arc.npy", arrays.arc(256, 40, -np.pi / 2 - 127.5 * 0.34 / 40, 0.34 / 40))
    settings = {"array.positions": str(positions), "array.unit": "mm", "signal.sampling_rate_mhz": 40}
    scan = understand(DATA / "tubes_arc/timeseries.npy", settings | {"signal.speed_of_sound": 1480})
    assert scan.flags == ()
    assert scan.layout.grid.centre == pytest.approx([0, 0, 0], abs=1e-6)


def test_the_ithera_folder_matches_the_patato_file():
    assert correlation(healthy_image("mouse_ithera/Scan_9")[0], healthy_image(MOUSE)[0]) >= 0.95


@pytest.mark.parametrize(("suffix", "settings"), [("_ipasc", {"signal.speed_of_sound": 1540}), ("", {})])
def test_rods_sit_within_a_pixel_of_the_true_ones(suffix, settings):
    image, _ = healthy_image(
        f"rods_ipasc/CompletePipelineExample_4711{suffix}.hdf5", settings | {"grid.spacing_mm": 0.2}
    )
    with h5py.File(DATA / "rods_ipasc/CompletePipelineExample_4711.hdf5", locking=False) as file:
        truth = file["simulations/simulation_properties/mua/850"][()].T
    labels, count = ndimage.label(truth > truth.max() / 2)
    assert count == 16
    for centre in ndimage.center_of_mass(truth, labels, range(1, 17)):
        corner = np.round(centre).astype(int) - 6
        patch = image[corner[0] : corner[0] + 13, corner[1] : corner[1] + 13]
        found = corner + ndimage.center_of_mass((patch - patch.max() / 2).clip(0))
        assert np.abs(found - centre).max() <= 1


def test_three_points_lie_8_mm_apart():
    settings = {"array.shape": "ring", "array.radius_mm": 15, "signal.sampling_rate_mhz": 25}
    image, grid = healthy_image("points_text/PACT_simulated_data.txt", settings)
    labels, count = ndimage.label(ndimage.gaussian_filter(image, 1) > 0.5 * ndimage.gaussian_filter(image, 1).max())
    points = np.array(ndimage.center_of_mass(image, labels, range(1, count + 1))) * grid.spacing * 1e3
    assert count == 3
    assert np.sort(np.linalg.norm(points - np.roll(points, 1, 0), axis=1))[:2] == pytest.approx(8, abs=0.3)


@pytest.mark.parametrize(("name", "count"), [("ringCup", 512), ("multisegmentCup", 256), ("virtualRingCup", 1024)])
def test_oadat_arrays_image_a_point_on_its_own_voxel(tmp_path, name, count):
    coordinates = DATA / f"oadat_arrays/{name}.mat"
    with h5py.File(coordinates, locking=False) as file:
        traces = write.waves(file["transducerPos"][()].T, {(2.0, -1.0): 1}, 700)
    settings = write.GRID | {"array.positions": str(coordinates), "array.unit": "m", "signal.sampling_rate_mhz": 20}
    image, grid = healthy_image(write.hdf5(tmp_path / "a.h5", ms_raw=traces.T[None]), settings)
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert (len(traces), grid.x[column], grid.y[row]) == pytest.approx((count, 2e-3, -1e-3))
