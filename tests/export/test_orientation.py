"""Every format opens the way that the screen shows it, and keeps the frames' times."""

import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

import pa_tui
from pa_tui.export import export_result
from pa_tui.export.volumes import write_mat, write_nifti, write_tiff
from pa_tui.geometry import arrays
from pa_tui.simulate import Phantom, pressure, write_ipasc
from pa_tui.ui.render.raster import Picture, Window, rasterise

POINT = np.array([[1.5, -0.7, 2.3]]) * 1e-3
# In each field the point lies off both middles and both diagonals.
FIELDS = {
    "volume": [0, 2.4, -2, 0, 1.4, 4.2],
    "xy": [0, 2.4, -2, 0, 2.3, 2.3],
    "xz": [0, 2.4, -0.7, -0.7, 1.4, 4.2],
    "yz": [1.5, 1.5, -2, 0, 1.4, 4.2],
}
# 3D Slicer's axial, coronal and sagittal slices: the directions of their rows, columns and line of sight.
SLICER = {"xy": "PLS", "xz": "ILA", "yz": "IPL"}


def run(folder, field):
    positions = arrays.sphere(64, 0.02)
    traces = pressure(Phantom(POINT, np.ones(1), 2e-4), positions, samples=768)
    write_ipasc(folder / "scan.h5", traces[:, :, None, None] * np.float32([3, 2, 1]), positions, np.array(field) * 1e-3)
    settings = {"method": "ubp", "grid.spacing_mm": 0.2, "signal.filter": "ubp", "signal.frame_interval_s": 0.25}
    return pa_tui.process(folder / "scan.h5", folder / "results", settings)


def in_slicer(path, view):
    """The maximum through that slice's stack. Slicer takes the qform unless the sform is marked "scanner"."""
    image = nibabel.load(path)
    affine = image.get_sform() if image.header["sform_code"] == 1 else image.get_qform()
    assert np.linalg.det(affine) > 0  # a rendering in three dimensions is not mirrored
    turn = nibabel.orientations.ornt_transform(
        nibabel.io_orientation(affine), nibabel.orientations.axcodes2ornt(SLICER[view])
    )
    return nibabel.apply_orientation(image.get_fdata()[..., 0], turn).max(2)


def brightest(image):
    """As shares of the height and the width, from the top left."""
    return (np.array(np.unravel_index(np.argmax(image), image.shape)) + 0.5) / image.shape


@pytest.mark.parametrize("field", FIELDS)
def test_every_format_lies_as_on_screen(tmp_path, field):
    result = run(tmp_path, FIELDS[field])
    files = {path.name: path for path in export_result(result.path, tmp_path / "exports")}

    def on_screen(view):
        picture = Picture(result.projection("ubp", view), *result.grid.view_axes(view), view)
        return pytest.approx(brightest(rasterise(picture, 200, 100, Window()).pixels), abs=0.06)

    view = result.grid.main_view
    stack = tifffile.imread(files["ubp.tif"])[0]
    assert brightest(stack.max(0) if field == "volume" else stack) == on_screen(view)
    assert brightest(scipy.io.loadmat(files["ubp.mat"])["upright"][..., 0]) == on_screen(view)
    with Image.open(files[f"ubp_{view}_frame1.png"]) as png:
        assert brightest(np.array(png)) == on_screen(view)
    for each in ("xy", "xz") if field == "volume" else (view,):
        assert brightest(in_slicer(files["ubp.nii"], each)) == on_screen(each)


@pytest.mark.parametrize(("times", "interval"), [([0, 0.25, 0.5], 0.25), ([0, 0.1, 2], None), (None, None)])
def test_frame_times_are_kept_and_give_a_step_only_if_they_are_even(tmp_path, times, interval):
    result = run(tmp_path, FIELDS["xy"])
    result.frame_times_s = times
    for write in (write_mat, write_nifti, write_tiff):
        write(result, tmp_path)
    np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "ubp.mat")["times_s"][0], times or np.nan)
    header = nibabel.load(tmp_path / "ubp.nii").header
    assert (header.get_zooms()[3], header.get_xyzt_units()[1]) == ((interval, "sec") if interval else (1, "unknown"))
    with tifffile.TiffFile(tmp_path / "ubp.tif") as tiff:
        assert tiff.imagej_metadata.get("finterval") == interval
        assert (f"Frame times in s: {times}" in tiff.imagej_metadata["Info"]) == bool(times)
