"""What a run takes from the data: the filter, and whether the scan is in focus."""

import h5py
import numpy as np
import pytest

import pa_tui
from pa_tui.geometry import arrays
from pa_tui.simulate import Phantom, Scene, pressure, write_scan

RING = {"array.shape": "ring", "array.radius_mm": 20, "signal.sampling_rate_mhz": 40, "signal.speed_of_sound": 1500}
RING |= {"method": "ubp", "grid.fov_mm": [-6, 6, -6, 6, 0, 0]}
BALLS = [(-3, 0, 0.7), (2, 2, 0.6)]  # x, y and the Gaussian's width, in mm


def balls(count=128):
    each = (Phantom(np.array([[x, y, 0]]) * 1e-3, np.ones(1), width * 1e-3) for x, y, width in BALLS)
    return sum(pressure(ball, arrays.ring(count, 0.02), samples=800) for ball in each)


def rate_of_change(noise=0.15):
    """What a band-limited receiver gives, whose output follows the pressure's rate of change."""
    rate = -np.gradient(balls(), axis=1)
    return rate + np.random.default_rng(0).normal(0, noise * rate.max(), rate.shape)


def saved(path, traces):
    np.save(path, traces.astype(np.float32))
    return path


def codes(image):
    return {flag.code for flag in image.flags} & {"filter_assumed", "out_of_focus"}


@pytest.mark.parametrize("sign", [1, -1])
def test_a_receiver_that_has_taken_the_derivative_gets_no_filter(tmp_path, sign):
    source = saved(tmp_path / "a.npy", sign * rate_of_change())
    image = pa_tui.reconstruct(pa_tui.load(source, RING))
    named = pa_tui.reconstruct(pa_tui.load(source, RING | {"signal.filter": "none", "signal.polarity": sign}))
    assert np.corrcoef(image.ubp.ravel(), named.ubp.ravel())[0, 1] > 0.99
    assert (codes(image), codes(named)) == ({"filter_assumed"}, set())


def test_an_instrument_keeps_the_filter_of_its_first_clear_scan(tmp_path):
    noise, out = np.random.default_rng(0).normal(size=(128, 800)), tmp_path / "out"

    def filter_of(name, traces):
        result = pa_tui.process(saved(tmp_path / name, traces), out, RING)
        assert result.origins["filter"] == "assumed"
        return result.settings["signal"]["filter"]

    assert filter_of("empty.npy", noise) == "ubp"
    assert filter_of("first.npy", rate_of_change()) == "none"
    assert filter_of("later.npy", balls()) == "none"
    assert filter_of("another instrument.npy", balls(96)) == "ubp"
    assert "filter_assumed" in codes(
        pa_tui.reconstruct(pa_tui.load(tmp_path / "later.npy", RING | {"output.folder": out}))
    )


def test_a_set_polarity_is_not_undone(tmp_path):
    source = saved(tmp_path / "a.npy", balls())
    upright, inverted = (pa_tui.reconstruct(pa_tui.load(source, RING | {"signal.polarity": sign})) for sign in (1, -1))
    assert np.array_equal(inverted.ubp, -upright.ubp)


SCENES = {
    "discs, ring of 16": Scene(phantom="discs", array="ring", detectors=16, size=128),
    "discs, noisy ring": Scene(phantom="discs", array="ring", size=128, noise=0.5, seed=1),
    "vessels, sphere": Scene(size=32),
    "vessels, noisy bowl": Scene(array="bowl", detectors=256, size=32, noise=0.25),
}


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_a_good_scan_keeps_ubp_and_has_no_flag_until_its_delay_is_wrong(tmp_path, scene):
    write_scan(source := tmp_path / "a.h5", scene)
    assert codes(pa_tui.reconstruct(pa_tui.load(source))) == set()
    if scene.detectors > 16:
        flag = pa_tui.reconstruct(pa_tui.load(source, {"signal.delay_us": 1})).flags[0]
        assert flag.code == "out_of_focus" and "press f" in flag


@pytest.mark.parametrize("array", [arrays.bowl, arrays.sphere, arrays.ring])
def test_a_ball_that_would_be_sharper_collapsed_is_left_alone(tmp_path, array):
    cells = np.argwhere(np.ones((21, 21, 21))) - 10
    ball = cells[np.linalg.norm(cells, axis=1) < 10] * 1.5e-4
    traces = pressure(Phantom(ball, np.ones(len(ball)), 1.5e-4), array(128, 0.02), samples=800)
    settings = RING | {"array.shape": array.__name__, "grid.fov_mm": [-3, 3] * 3, "grid.spacing_mm": 0.3}
    assert codes(pa_tui.reconstruct(pa_tui.load(saved(tmp_path / "a.npy", traces), settings))) == set()


def test_the_measured_mouse_is_flagged_only_at_a_wrong_speed(real_data):
    for settings, expected in (({}, set()), ({"signal.speed_of_sound": 1516}, {"out_of_focus"})):
        assert codes(pa_tui.reconstruct(pa_tui.load(real_data / "mouse_patato/test_data.hdf5", settings))) == expected


@pytest.mark.parametrize("band", [None, [0.05, 7]])
@pytest.mark.parametrize("step", [1, 4, 8])
@pytest.mark.parametrize("body", ["mouse", "cylinder"])
def test_a_measured_body_gets_its_filter_with_any_band_and_few_detectors(real_data, body, step, band):
    if body == "mouse":
        with h5py.File(real_data / "mouse_patato/test_data.hdf5") as file:
            traces, positions, speed = file["raw_data"][0, 1], file["GEOMETRY"][()], 1469
    else:
        live = np.r_[213:340, 0:129]
        traces = np.fromfile(real_data / "cylinder_raw/mydata.d", "<f4", offset=12292).reshape(340, 3073)[live]
        positions, speed = arrays.ring(340, 40.5e-3)[live], 1489
    settings = {"signal.sampling_rate_mhz": 40, "signal.speed_of_sound": speed, "signal.band_mhz": band}
    settings["grid.fov_mm"] = [-13, 13, -13, 13, 0, 0]
    chosen, named = (
        pa_tui.reconstruct(pa_tui.load(traces[::step], settings | more, positions=positions[::step])).ubp
        for more in ({}, {"signal.filter": "hilbert"})
    )
    assert np.allclose(chosen, named)
