import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pa_tui.analysis import stack
from pa_tui.analysis.courses import measure_course
from pa_tui.analysis.profiles import measure_profile
from pa_tui.analysis.regions import Region
from pa_tui.analysis.timeline import FILE_DATES, TIMESTAMPS, Timing, start_times
from pa_tui.errors import AnalysisError, SettingsError
from tests.support.stacks import layers_of

IMAGES = np.random.default_rng(0).normal(3, 1, (5, 2, 9, 11, 13))
EDGE = st.floats(-0.44, 0.44).map(lambda edge: round(edge, 3) + 1e-4)


@given(st.tuples(*[EDGE] * 6), st.sampled_from(["box", "ellipse"]), st.sampled_from([1e-25, 1, 1e25]))
def test_a_region_averages_the_voxels_whose_centres_it_holds(edges, shape, unit):
    layers = layers_of(IMAGES * unit)
    points = np.stack(np.meshgrid(*layers.grid.axes[::-1], indexing="ij")[::-1], -1) * 1e3
    low, high = np.sort(np.reshape(edges, (3, 2))).T
    reach = ((points - (low + high) / 2) / ((high - low) / 2 + 1e-9)) ** 2
    inside = reach.max(-1) <= 1 if shape == "box" else reach.sum(-1) <= 1
    course = measure_course(layers, Region("a", edges, shape))
    if inside.any():
        assert (course.voxels["ubp"] == inside.sum()).all()
        assert course.mean["ubp"] / unit == pytest.approx(IMAGES[..., inside].mean(-1), abs=1e-5)
        assert course.std["ubp"] / unit == pytest.approx(IMAGES[..., inside].std(-1), abs=1e-5)
    else:
        assert course.voxels["ubp"].min() >= 1


def test_a_point_is_its_nearest_voxel_and_four_edges_reach_through_z(monkeypatch):
    monkeypatch.setattr(stack, "VALUES_AT_ONCE", 500)
    layers = layers_of(IMAGES)
    point = measure_course(layers, Region.parse("p=0.21,0.21,-0.1,-0.1,0.38,0.38"))
    assert point.mean["ubp"] == pytest.approx(IMAGES[..., 8, 4, 8])
    column = measure_course(layers, Region.parse(" a = b = [0.1; 0.2; \u22120.5; -0.5]"))
    assert column.mean["ubp"] == pytest.approx(IMAGES[..., 0, 7:9].mean((2, 3)))
    assert (measure_course(layers, Region("disc", (-0.1, 0.1, -0.1, 0.1), "ellipse")).voxels["ubp"] == 5 * 9).all()


@pytest.mark.parametrize("text", ["1,2,3,4", "a=1,2,3", "a=1,2,3,4,5", "a=1,2,x,4", "=1,2,3,4", "a=1,2,3,nan", "a="])
def test_a_region_that_is_typed_wrongly_is_refused_with_the_right_form(text):
    with pytest.raises(SettingsError, match="x0,x1,y0,y1"):
        Region.parse(text)


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("far=5,6,0,1", "box", "x runs from 5 to 6 mm, and the image runs from -0.65 to 0.65"),
        ("far=0,1,0,1,1,2", "ellipse", "z runs from 1 to 2 mm, and the image is the plane z = 0"),
        ("far=0,1,0,0", "line", "x runs from 0 to 1"),
    ],
)
def test_a_region_outside_the_grid_is_named(text, shape, message):
    with pytest.raises(AnalysisError, match=f'"far" lies outside the grid of the scan: its {message}'):
        (measure_profile if shape == "line" else measure_course)(layers_of(IMAGES[:, :, :1]), Region.parse(text, shape))


@given(st.floats(0.25, 1), st.floats(0, np.pi), st.floats(-0.05, 0.05), st.sampled_from([0, 0.5]), st.floats(2.5, 3))
def test_a_known_width_is_measured_at_any_angle_and_on_any_background(width, angle, offset, background, reach):
    y, x = np.mgrid[-40:41, -45:46] * 0.1
    across = x * np.cos(angle) + y * np.sin(angle) - offset
    image = background + 0.5 ** (2 * across / width) ** 2
    dx, dy = reach * width * np.cos(angle), reach * width * np.sin(angle)
    profile = measure_profile(layers_of(image[None, None, None]), Region("l", (-dx, dx, -dy, dy), "line"))
    assert profile.fwhm_mm["ubp"] == pytest.approx([width], rel=0.03)


def test_a_short_line_takes_no_slope_for_its_baseline_and_half_a_peak_has_no_width():
    x = np.arange(-40, 41) * 0.1
    layers = layers_of(np.broadcast_to(0.5 ** x[:, None] ** 2, (1, 1, 3, 81, 5)))
    widths = [
        measure_profile(layers, Region("l", (0, 0, *ends, 0, 0), "line")).fwhm_mm["ubp"][0]
        for ends in ((-1.5, 1.5), (3, -1.2), (-0.5, 3))
    ]
    assert widths == pytest.approx([2, 2, np.nan], rel=0.02, nan_ok=True)
    with pytest.raises(AnalysisError, match='"l" needs its z'):
        measure_profile(layers, Region("l", (0, 0, -1, 1), "line"))


@pytest.mark.parametrize(
    ("stamps", "starts", "clock"),
    [
        ((6e10 + 70, 6e10, 6e10 + 30), (70, 0, 30), TIMESTAMPS),
        ((0, 0, 0), (0, 100, 197), FILE_DATES),
        ((0.02, 0.01, 0.03), (0, 100, 197), FILE_DATES),
        ((5, None, 50), (0, 100, 197), FILE_DATES),
    ],
)
def test_scans_are_placed_by_the_scanners_clock_unless_it_starts_anew(stamps, starts, clock):
    frames = (np.arange(3.0), np.arange(3.0), np.arange(6.0))
    found, used = start_times([*map(Timing, frames, stamps, (1000, 1100, 1200))])
    assert (found.tolist(), used) == (list(starts), clock)


def test_file_dates_that_cannot_be_the_scans_own_are_called_wrong():
    assert "wrong" in start_times([Timing(np.arange(10.0), None, written) for written in (1000, 1001)])[1]
