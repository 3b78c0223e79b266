"""Sides, axes and orders that a file leaves open: the data decide, or the operator is told."""

import numpy as np
import pytest

from pa_tui.errors import ScanError
from pa_tui.geometry import arrays
from tests.acquisition.imaging import direct_image
from tests.support import writers as write
from tests.support.writers import POINTS, TRACES, understand

TIMING = {"signal.sampling_rate_mhz": 20, "signal.speed_of_sound": 1500, "signal.filter": "ubp"}
RASTER = TIMING | {"array.shape": "planar", "array.pitch_mm": 0.3, "grid.spacing_mm": 0.2}
BALL = (-1.0, 0.6, 3.0)
BOX = {"grid.fov_mm": [-2.1, 2.1, -2.1, 2.1, 1.9, 4.1]}
CUBE = write.waves(arrays.planar(20, 16, 3e-4, 3e-4), {BALL: 1}, 96).reshape(16, 20, 96)


def brightest(scan):
    """In mm."""
    image = direct_image(scan)[0]
    peak = np.unravel_index(image.argmax(), image.shape)[::-1]
    return [axis[at] * 1e3 for axis, at in zip(scan.layout.grid.axes, peak, strict=True)]


def codes(scan):
    return [flag.code for flag in scan.flags]


def scan_of(tmp_path, positions, point, samples=500, **settings):
    path = write.ipasc(tmp_path / "a.h5", write.waves(positions, {point: 1}, samples), positions)
    return understand(path, {"grid.spacing_mm": 0.2, "signal.filter": "ubp"} | settings)


def probe(radius=0.03):
    """An arc of 74 degrees in x-z, whose apex is the origin and whose centre is at negative z."""
    return arrays.arc(64, radius, np.radians(53), np.radians(74 / 63))[:, [0, 2, 1]] - [0, 0, radius]


@pytest.mark.parametrize("point", [(0.0, 0, 12.0), (16.0, 0, 4.0), (3.0, 0, -20.0), (0.0, 0, -30.0)])
def test_the_traces_decide_whether_an_arc_is_convex(tmp_path, point):
    scan = scan_of(tmp_path, probe(), point)
    assert brightest(scan) == pytest.approx(point, abs=0.25)
    assert (scan.flags, "outward" in scan.geometry) == ((), point[2] > 0)


def test_an_arc_whose_traces_cannot_tell_is_flagged_until_its_side_is_set(tmp_path):
    path = write.ipasc(tmp_path / "a.h5", np.random.default_rng(0).normal(size=(64, 500)), probe())
    assert codes(understand(path)) == ["side_assumed"]
    scan = understand(path, {"array.facing": "outward"})
    assert scan.flags == ()
    assert scan.layout.grid.centre[2] > 0
    with pytest.raises(ScanError, match='"inward" or "outward"'):
        understand(path, {"array.facing": "+z"})


@pytest.mark.parametrize(("depth", "rows"), [(4, 1), (16, 1), (40, 1), (4, 4)])
def test_every_element_of_a_convex_probe_faces_out_however_shallow_the_grid(tmp_path, depth, rows):
    positions = np.vstack([probe() + np.array([0, row * 6e-4, 0]) for row in range(rows)])
    fov = [-28, 28, 0, (rows - 1) * 0.6, -7, depth]
    scan = scan_of(tmp_path, positions, (16.0, 0, 2.0), **{"grid.fov_mm": fov})
    outwards = (positions + np.array([0, 0, 0.03])) * [1, 0, 1] / 0.03
    assert (scan.layout.normals * outwards).sum(1) == pytest.approx(1, abs=0.05)


def test_a_plane_beyond_the_origin_looks_back_at_it_and_says_so(tmp_path):
    plane, coarse = arrays.planar(8, 8, 1e-3, 1e-3) + np.array([0, 0, 0.008]), {"grid.spacing_mm": 0.25}
    scan = scan_of(tmp_path, plane, (1.0, -1.0, 2.0), 200, **coarse)
    assert brightest(scan) == pytest.approx((1, -1, 2), abs=0.3)
    assert scan.flags == ("the array is assumed to face -z; array.facing or grid.fov_mm confirms it",)
    scan = scan_of(tmp_path, plane, (1.0, -1.0, 14.0), 200, **coarse, **{"array.facing": "+z"})
    assert brightest(scan) == pytest.approx((1, -1, 14), abs=0.3)
    assert scan.flags == ()
    with pytest.raises(ScanError, match="axis across it"):
        scan_of(tmp_path, plane, (0, 0, 0), **{"array.facing": "+x"})


def test_a_line_images_a_grid_that_lies_evenly_about_it(tmp_path):
    scan = scan_of(tmp_path, arrays.linear(48, 3e-4), (1.0, 2.0, 0), **{"grid.fov_mm": [-4.1, 4.1, -4.1, 4.1, 0, 0]})
    assert brightest(scan) == pytest.approx((1, 2, 0))


def test_two_detectors_are_flagged(tmp_path):
    assert codes(scan_of(tmp_path, arrays.ring(2, 0.01), (1.0, 2.0), **write.GRID)) == ["few_detectors"]


def test_a_field_of_view_that_is_far_too_wide(tmp_path):
    path = write.ipasc(tmp_path / "a.h5", fov=[-0.31, 0.31, -0.31, 0.31, 0, 0])
    assert codes(understand(path)) == ["fov_assumed"]
    assert understand(path).layout.grid.spacing == pytest.approx(1e-4)
    assert codes(understand(path, {"grid.fov_mm": [-310, 310, -310, 310, 0, 0]})) == ["fov_too_wide"]


@pytest.mark.parametrize(
    ("writer", "settings"),
    [
        (lambda p: write.npy(p / "a.npy", CUBE), {"input.axes": "detector,detector,time"}),
        (lambda p: write.npy(p / "a.npy", CUBE), {"array.columns": 20}),
        (lambda p: write.npy(p / "a.npy", CUBE.transpose(0, 2, 1)), {"input.axes": "detector,time,detector"}),
        (lambda p: write.mat5(p / "a.mat", rf=CUBE), {"input.axes": "detector,detector,time"}),
        (lambda p: write.mat73(p / "a.mat", rf=CUBE.transpose(2, 0, 1)), {"array.columns": 20}),
        (lambda p: write.nifti(p / "a.nii", np.stack([CUBE] * 2, -1)), {"input.axes": "detector,detector,time,frame"}),
        (
            lambda p: write.binary(p / "a.bin", CUBE),
            {"input.axes": "detector,detector,time", "input.dtype": "float64", "input.shape": [-1, 20, 96]},
        ),
        (lambda p: write.npy(p / "a.npy", CUBE.reshape(320, 96)), {"array.columns": 20}),
    ],
)
def test_raster_scans(tmp_path, writer, settings):
    assert brightest(understand(writer(tmp_path), RASTER | BOX | settings)) == pytest.approx(BALL)


@pytest.mark.parametrize("save", [write.npy, lambda path, data: write.mat5(path, rf=data)])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_samples_show_which_axis_is_time_where_the_array_fits_both(tmp_path, save, transposed):
    traces = CUBE[:, 2:18].reshape(256, 96)
    scan = understand(save(tmp_path / "a", traces.T if transposed else traces), RASTER | {"array.columns": 16})
    np.testing.assert_array_equal(scan.read_frame(0)[0], traces)


def test_a_raster_that_is_named_wrongly_is_refused_or_flagged(tmp_path):
    path = write.npy(tmp_path / "a.npy", CUBE)
    with pytest.raises(ScanError, match=r'\["detector", "detector", "time"\] for a raster'):
        understand(path, RASTER)
    with pytest.raises(ScanError, match="x axis has 20"):
        understand(path, RASTER | {"input.axes": "detector,detector,time", "array.columns": 16})
    assert codes(understand(path, RASTER | {"input.axes": "frame,detector,time", "array.columns": 20})) == ["one_row"]


def kwave(tmp_path, traces):
    path = write.hdf5(tmp_path / "k.h5", p=traces.T[None], dx=2e-4, dy=2e-4, **write.KWAVE)
    return understand(path, write.RING | write.GRID | TIMING)


def snapped_ring():
    return np.rint(write.POSITIONS / 2e-4)


def drawn_ring():
    """The midpoint circle of 50 cells."""
    x, y, error, cells = 0, 50, -49, set()
    while x <= y:
        cells |= {(i * a, j * b, 0) for a, b in ((x, y), (y, x)) for i in (1, -1) for j in (1, -1)}
        x += 1
        y, error = (y, error + 2 * x + 1) if error < 0 else (y - 1, error + 2 * (x - y + 1) + 1)
    return np.array(list(cells))


@pytest.mark.parametrize("mask", [snapped_ring, drawn_ring])
@pytest.mark.parametrize("points", [POINTS, {(0.0, 2.0): 1}])
def test_a_kwave_ring_without_its_mask_is_taken_row_by_row(tmp_path, mask, points):
    cells = mask()
    scan = kwave(tmp_path, write.waves(cells[np.lexsort(cells.T)] * 2e-4, points))
    assert brightest(scan)[:2] == pytest.approx(next(iter(points)))
    assert "--copy_sensor_mask" in scan.flags[0]


def test_kwave_sensors_in_ring_order_stay_so_and_in_any_other_are_refused(tmp_path):
    assert kwave(tmp_path, TRACES).flags == ()
    with pytest.raises(ScanError, match="--copy_sensor_mask"):
        kwave(tmp_path, np.random.default_rng(0).permutation(TRACES))
    with pytest.raises(ScanError, match=r"no geometry.*--copy_sensor_mask"):
        understand(tmp_path / "k.h5")
