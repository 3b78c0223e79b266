"""A linear probe with a clinical band: its aperture, and the envelope that is shown."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import pa_tui
from pa_tui.config import load_settings
from pa_tui.export import export_result
from pa_tui.geometry import arrays
from pa_tui.results.appearance import DepthView, envelope, resolve, shown_plane, without_fringes
from pa_tui.results.settings import placement_digest
from pa_tui.simulate import Phantom, pressure, write_ipasc

CLINICAL = {"method": "ubp", "signal.band_mhz": [3, 8]}
RODS = "rods_ipasc/CompletePipelineExample_4711_ipasc.hdf5"
LINE = np.c_[(np.arange(64) - 31.5) * 3e-4, np.zeros((64, 2))]


def write_points(path, depths_mm, positions=LINE):
    points = np.array([[0, 0, depth * 1e-3] for depth in depths_mm])
    traces = pressure(Phantom(points, np.ones(len(points)), 4e-5), positions, 40e6, 768, 1500)
    write_ipasc(path, traces[:, :, None, None], positions, np.array([-2, 2, 0, 0, 8, 12]) * 1e-3, 40e6, 1500)
    return path


def shown(result):
    return shown_plane(result.projection("ubp", "xz"), result, "xz", resolve(DepthView(), result))


def widths_mm(image, result):
    """At half the peak: in depth, and across."""
    bright = image > image.max() / 2
    return np.array([bright.any(1).sum(), bright.any(0).sum()]) * result.grid.spacing * 1e3


@pytest.mark.parametrize(
    ("positions", "settings", "f_number"),
    [
        (LINE, CLINICAL, 1.2),
        (LINE, CLINICAL | {"signal.f_number": 0}, 0),
        (LINE, {"signal.band_mhz": [0.05, 8]}, 0),
        (LINE, {"signal.f_number": 2}, 2),
        (arrays.sphere(64, 0.02), CLINICAL, 0),
    ],
)
def test_only_a_line_with_a_clinical_band_gets_an_aperture_unasked(tmp_path, positions, settings, f_number):
    scan = pa_tui.load(write_points(tmp_path / "scan.h5", [10], positions), settings)
    assert scan.acquisition.layout.f_number == f_number


def test_a_new_aperture_keeps_the_regions():
    assert placement_digest(load_settings(None, {"signal.f_number": 2})) == placement_digest(load_settings(None, {}))


def test_a_point_stays_sharp_and_widens_with_the_f_number(tmp_path):
    source, fine = write_points(tmp_path / "scan.h5", [10]), CLINICAL | {"grid.spacing_mm": 0.025}
    usual, narrow = (pa_tui.process(source, tmp_path, fine | {"signal.f_number": each}) for each in (None, 2.4))
    widths = widths_mm(shown(usual), usual)
    assert (widths == widths_mm(envelope(usual.projection("ubp", "xz"), 0), usual)).all() and widths.max() < 0.45
    assert widths_mm(shown(narrow), narrow) == pytest.approx(widths * [1, 2], rel=0.15)


def test_points_two_wavelengths_apart_in_depth_stay_two(tmp_path):
    image = shown(pa_tui.process(write_points(tmp_path / "scan.h5", [9.7, 10.3]), tmp_path, CLINICAL))
    assert ndimage.label(image > image.max() / 2)[1] == 2


@pytest.mark.parametrize("axis", [0, 1])
def test_only_dips_narrower_than_a_period_are_filled(axis):
    profile, filled = np.array([[0, 0, 0, 0, 4, 1, 0, 3, 0, 0, 0, 2, 0, 0], [0, 0, 0, 0, 4, 3, 3, 3, 0, 0, 0, 2, 0, 0]])
    assert without_fringes(np.expand_dims(profile, 1 - axis), axis, 3).ravel().tolist() == filled.tolist()


def test_the_rods_with_all_their_frequencies_need_no_envelope(real_data, tmp_path):
    assert not resolve(DepthView(), pa_tui.process(real_data / RODS, tmp_path, {"method": "ubp"})).envelope


def test_the_rods_are_exported_as_sixteen_solid_spots(real_data, tmp_path):
    result = pa_tui.process(real_data / RODS, tmp_path, CLINICAL)
    (path,) = (each for each in export_result(result.path, tmp_path, ["png"]) if each.name == "ubp_xz.png")
    with Image.open(path) as picture:
        image = np.array(picture)[result.grid.z < 0.0225]  # below that the simulated tissue ends, in a bright edge
    for share in (0.3, 0.4, 0.5):
        spots, count = ndimage.label(image > share * image.max())
        assert count == 16 and (ndimage.binary_fill_holes(spots) == (spots > 0)).all()
    rows, columns = np.rint(ndimage.center_of_mass(image, spots, range(1, 17))).astype(int).T
    assert (image[rows, columns] > 0.7 * ndimage.maximum(image, spots, range(1, 17))).all()
    assert np.sort(result.grid.x[columns]) * 1e3 == pytest.approx(np.repeat([-7.5, -2.5, 2.5, 7.5], 4), abs=0.4)
