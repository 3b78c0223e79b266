"""Calibration through the Python call, on scanners whose errors are known."""

import numpy as np
import pytest

import pa_tui
from pa_tui.errors import ScanError, SettingsError
from pa_tui.geometry import arrays
from pa_tui.geometry.layout import move_outwards
from pa_tui.simulate import phantoms, pressure, write_ipasc
from tests.support.scanners import MEASURED, FastBody, Trial, measured, sharpness
from tests.support.scenes import traces_through

RING = {"array.shape": "ring", "array.radius_mm": 20, "signal.sampling_rate_mhz": 40, "signal.speed_of_sound": 1500}
SMALL = {"grid.fov_mm": [-3.2, 3.2, -3.2, 3.2, 0, 0]}
VESSELS = phantoms.vessels(64, 1e-4, np.random.default_rng(1), flat=True)
DISCS = phantoms.discs(128, 1e-4, np.random.default_rng(2))


@pytest.fixture
def load(tmp_path):
    def load(traces, settings):
        np.save(tmp_path / "scan.npy", traces.astype(np.float32))
        return pa_tui.load(tmp_path / "scan.npy", settings)

    return load


def ring(phantom=VESSELS, radius=0.02, **timing):
    return pressure(phantom, arrays.ring(96, radius), samples=1024, **timing)


def likeness(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


TRIALS = {
    "ring": (3, None),
    "discs": (7, None),
    "sphere": (24, None),
    "bowl": (62, None),
    "noisy ring, whose polarity shows only in its long waves": (1040, None),
    "discs that flash at a bowl's lowest detectors": (29, None),
    "half ring": (1, ("half ring", "points")),
    "third of a ring": (4, ("third of a ring", "points")),
    "linear probe with a wrong speed and delay": (13, ("linear", "points")),
}


@pytest.mark.parametrize(("seed", "kind"), TRIALS.values(), ids=TRIALS)
def test_radius_delay_and_phase_come_within_a_tenth_of_a_wavelength(load, seed, kind):
    trial = Trial.draw(seed, kind)
    found = pa_tui.calibrate(load(trial.traces, trial.stated), pictures=False)
    assert found.confident and max(trial.errors(found.candidates[0].settings)) < 0.1
    assert [each.agreement for each in found.candidates] == sorted(each.agreement for each in found.candidates)[::-1]


def test_a_delay_that_blurs_a_linear_probes_points_is_found_too(load):
    trial = Trial.draw(111, ("linear", "points"))
    found = pa_tui.calibrate(load(trial.traces, trial.stated), pictures=False)
    assert max(trial.errors(found.candidates[0].settings)) < 0.1


def test_a_half_ring_is_focused_on_vessels_by_its_two_ends(load):
    trial = Trial.draw(38)
    found = pa_tui.calibrate(load(trial.traces, trial.stated), pictures=False)
    assert max(trial.errors(found.candidates[0].settings)) < 0.1
    assert "two ends" in found.notes[0]


@pytest.mark.parametrize("array", ["third of a ring", "linear"])
def test_vessels_that_lie_in_a_plane_seen_from_one_side_are_said_to_leave_the_focus_open(load, array):
    trial = Trial.draw(0, (array, "vessels"))
    found = pa_tui.calibrate(load(trial.traces, trial.stated), pictures=False)
    assert not found.confident and "Wires or hairs" in found.notes[0]


def test_a_planar_probe_finds_its_speed_but_has_nothing_to_check_it_by(load):
    points = np.array([[-2, 1, 6], [1, -1, 8], [2, 2, 5]]) * 1e-3
    traces = traces_through(None, points, arrays.planar(16, 16, 8e-4, 8e-4), 640, 1e-4)
    probe = {"array.shape": "planar", "array.pitch_mm": 0.8, "array.columns": 16, "signal.speed_of_sound": 1550}
    settings = probe | {"signal.sampling_rate_mhz": 40, "grid.fov_mm": [-3, 3, -3, 3, 4, 10]}
    found = pa_tui.calibrate(load(traces, settings), hold=["delay"], pictures=False)
    assert found.candidates[0].settings["signal.speed_of_sound"] == pytest.approx(1500, abs=8)
    assert "no opposite views" in found.notes[0]


def test_wires_at_one_depth_cannot_tell_a_linear_probes_speed_from_its_delay(load):
    points = np.array([[-5, 0, 12], [0, 0, 12], [5, 0, 12]]) * 1e-3
    settings = {"array.shape": "linear", "array.pitch_mm": 0.25, "signal.sampling_rate_mhz": 40}
    scan = load(
        traces_through(None, points, arrays.linear(96, 2.5e-4), 1024), settings | {"signal.speed_of_sound": 1540}
    )
    assert "hold what you know" in pa_tui.calibrate(scan, pictures=False).notes[0]
    found = pa_tui.calibrate(scan, hold=["delay"], pictures=False)
    assert found.confident and found.candidates[0].settings["signal.speed_of_sound"] == pytest.approx(1500, abs=3)


@pytest.mark.parametrize("far_wall", [0.25, 0.5])
def test_tubes_under_an_arc_are_not_taken_for_wires(load, far_wall):
    centres = np.array([[-6, 2, 0], [-1, -2, 0], [4, 3, 0], [6, -4, 0]]) * 1e-3
    near, far = (
        traces_through(None, centres, arrays.arc(128, 0.03 + side * 1e-3, 0, np.radians(125) / 127), 1200, 1e-4)
        for side in (-1, 1)
    )
    arc = {"array.shape": "arc", "array.span_deg": 125, "array.radius_mm": 31, "grid.fov_mm": [-10, 10] * 2 + [0, 0]}
    found = pa_tui.calibrate(load(near + far_wall * far, RING | arc), pictures=False)
    assert not found.confident
    assert min(abs(each.settings["array.radius_mm"] - 30) for each in found.candidates) < 0.03


def test_discs_in_plain_water_are_given_no_body(load):
    trial = Trial.draw(326)
    found = pa_tui.calibrate(load(trial.traces, trial.stated | {"grid.fov_mm": None}), pictures=False)
    assert max(trial.errors(found.candidates[0].settings)) < 0.1


def test_the_settings_give_the_true_image_at_its_true_size(load):
    truth = pa_tui.reconstruct(load(ring(), RING | SMALL)).ubp
    turned = np.fft.irfft(np.fft.rfft(ring(radius=0.021, delay=-1e-6)) * np.exp(2.6j))
    best = pa_tui.calibrate(load(turned, RING | SMALL)).candidates[0]
    assert "signal.speed_of_sound" not in best.settings and best.settings["signal.polarity"] == -1
    assert likeness(pa_tui.reconstruct(load(turned, RING | SMALL | best.settings)).ubp, truth) > 0.97
    assert likeness(best.picture, truth) > 0.97


@pytest.mark.parametrize(
    ("hold", "key", "value"),
    [
        ([], "array.radius_mm", 20.6),
        (["radius"], "signal.delay_us", -0.4),
        (["radius,delay"], "signal.speed_of_sound", 1500 * 20 / 20.6),
    ],
)
def test_what_is_held_stays_and_the_rest_are_named_as_stand_ins(load, hold, key, value):
    found = pa_tui.calibrate(load(ring(radius=0.0206), RING | SMALL), hold=[*hold, "filter"])
    assert found.confident and found.candidates[0].settings == {key: pytest.approx(value, abs=0.01, rel=5e-4)}
    assert any("cannot tell apart" in note for note in found.notes) == (key != "signal.speed_of_sound")


def test_a_water_temperature_stands_for_the_speed(load):
    scan = load(ring(speed_of_sound=1482.4), RING | SMALL | {"array.radius_mm": 21})
    best = pa_tui.calibrate(scan, water_celsius=20).candidates[0].settings
    assert (best["signal.speed_of_sound"], best["array.radius_mm"]) == pytest.approx((1482.4, 20), abs=0.02)
    for wrong in ({"water_celsius": 293}, {"hold": ["size"]}):
        with pytest.raises(SettingsError, match=r"Celsius|Hold any of"):
            pa_tui.calibrate(scan, **wrong)


def test_an_implausible_value_and_a_wrongly_held_one_are_called_so(load):
    scan = load(ring(radius=0.0235), RING | SMALL)
    assert any("Implausible: a speed of 127" in note for note in pa_tui.calibrate(scan, hold=["radius", "delay"]).notes)
    assert not pa_tui.calibrate(scan, hold=["radius", "delay", "speed"]).confident


def test_an_oval_ring_in_a_files_own_geometry(tmp_path):
    stated = arrays.ring(96, 0.02)
    traces = pressure(VESSELS, move_outwards(stated, np.zeros(3), 5e-4, (1.5e-4, -1e-4)), samples=1024)
    write_ipasc(tmp_path / "oval.h5", traces, stated, np.array(SMALL["grid.fov_mm"]) / 1e3)
    best = pa_tui.calibrate(pa_tui.load(tmp_path / "oval.h5"), hold=["delay"]).candidates[0].settings
    assert [best["array.radius_offset_mm"], *best["array.ovality_mm"]] == pytest.approx([0.5, 0.15, -0.1], abs=0.025)


def test_a_wide_field_tells_the_radius_from_the_delay(load):
    points = np.random.default_rng(0).uniform(-8e-3, 8e-3, (30, 3)) * [1, 1, 0]
    traces = traces_through(None, points, arrays.ring(128, 0.022), 1024)[:, 53:]  # 2 mm more, and 2 mm later
    found = pa_tui.calibrate(load(traces, RING | {"grid.fov_mm": [-9, 9, -9, 9, 0, 0]}))
    best = found.candidates[0].settings
    assert (best["array.radius_mm"], best["signal.delay_us"]) == pytest.approx((22, 53 / 40), abs=0.4)
    assert "signal.body_speed_of_sound" not in best


def test_discs_whose_far_walls_are_dim_leave_doubt_and_keep_the_truth_among_the_candidates(load):
    """A disc of radius a sends its near wall's wave from R - a, and its far wall's from R + a."""
    centres = np.array([[-3e-3, 1e-3, 0], [2e-3, -2e-3, 0], [3e-3, 3e-3, 0]])
    near, far = (traces_through(None, centres, arrays.ring(128, 0.02 + side * 1e-3), 1024) for side in (-1, 1))
    found = pa_tui.calibrate(load(near + 0.4 * far, RING | {"grid.fov_mm": [-6, 6, -6, 6, 0, 0]}))
    assert not found.confident
    assert min(abs(each.settings["array.radius_mm"] - 20) for each in found.candidates) < 0.03


@pytest.mark.parametrize("shape", ["ring", "bowl", "linear"])
def test_noise_gives_an_answer_but_no_confidence(load, shape):
    settings = RING | {"array.shape": shape, "array.pitch_mm": 0.3, "grid.spacing_mm": 0.4}
    found = pa_tui.calibrate(load(np.random.default_rng(0).normal(size=(64, 1024)), settings), pictures=False)
    assert found.candidates and not found.confident and "Not confident" in found.notes[0]


def test_a_linear_probe_finds_its_speed(load):
    points = np.array([[-3, 0, 8], [2, 0, 12], [0, 0, 17], [4, 0, 6]]) * 1e-3
    traces = traces_through(None, points, arrays.linear(96, 2.5e-4), 1024)
    settings = {"array.shape": "linear", "array.pitch_mm": 0.25, "signal.sampling_rate_mhz": 40}
    found = pa_tui.calibrate(load(traces, settings | {"signal.speed_of_sound": 1560}))
    assert found.candidates[0].settings["signal.speed_of_sound"] == pytest.approx(1500, abs=5)


def test_an_arc_does_not_collapse_its_discs(load):
    traces = pressure(DISCS, arrays.arc(96, 0.02, 0, np.radians(140) / 95), samples=1024)
    arc = {"array.shape": "arc", "array.span_deg": 140, "array.radius_mm": 21, "grid.fov_mm": [-6.4, 6.4] * 2 + [0, 0]}
    assert pa_tui.calibrate(load(traces, RING | arc)).candidates[0].settings["array.radius_mm"] == pytest.approx(
        20, abs=0.15
    )


@pytest.mark.parametrize("skin", [0, 240])
def test_two_speeds_sharpen_a_point_at_the_rim_of_a_faster_body(load, tmp_path, skin):
    scene = FastBody(0, 20, skin)
    two = pa_tui.calibrate(load(scene.traces, scene.stated), pictures=False).candidates[0].settings
    assert two["signal.body_speed_of_sound"] == pytest.approx(1560, abs=10)
    assert scene.width(two) < 1.2 < scene.width({})

    # Given only the speed, a run finds the outline and records it.
    speed = {"signal.body_speed_of_sound": 1560, "method": "ubp"}
    result = pa_tui.process(tmp_path / "scan.npy", tmp_path / "out", scene.stated | speed)
    assert result.settings["signal"]["body_outline"][:4] == pytest.approx(scene.body.outline[:4], abs=0.5)


def test_an_outline_is_asked_for_where_it_cannot_be_found(load):
    scan = load(ring(), RING | {"array.shape": "bowl", "signal.body_speed_of_sound": 1560, "grid.spacing_mm": 0.5})
    with pytest.raises(ScanError, match=r"Give signal\.body_outline"):
        pa_tui.reconstruct(scan)


@pytest.mark.parametrize("error_mm", [-1, 1])
def test_the_measured_mouse_comes_back_from_a_wrong_radius(real_data, error_mm):
    source = real_data / "mouse_patato/test_data.hdf5"
    found = pa_tui.calibrate(pa_tui.load(source, {"array.radius_offset_mm": error_mm}), hold=["delay"], body=True)
    two, one, *_ = found.candidates
    assert one.settings["array.radius_offset_mm"] == pytest.approx(0, abs=0.25)
    assert one.settings["signal.filter"] == "hilbert" and one.settings["signal.polarity"] == 1
    assert two.agreement > 1.2 * one.agreement and 1490 < two.settings["signal.body_speed_of_sound"] < 1600


@pytest.mark.parametrize("name", MEASURED)
@pytest.mark.parametrize("error_mm", [-1, 1])
def test_measured_scans_come_back_as_sharp_as_stated(real_data, name, error_mm):
    start = {"array.radius_offset_mm": error_mm}
    best = pa_tui.calibrate(measured(real_data, name, start), pictures=False).candidates[0].settings
    # By this measure tubes grow sharper as they collapse, so their geometry is the stricter test.
    assert sharpness(measured(real_data, name, start | best)) > 0.95 * sharpness(measured(real_data, name, {}))
    assert best["array.radius_offset_mm" if name != "mouse" else "signal.delay_us"] == pytest.approx(
        error_mm / 1.47 * (name == "mouse"), abs=0.3
    )


@pytest.mark.parametrize("start", [1470, 1600])
def test_rods_under_a_linear_probe_give_their_speed(real_data, start):
    source = real_data / "rods_ipasc/CompletePipelineExample_4711_ipasc.hdf5"
    found = pa_tui.calibrate(pa_tui.load(source, {"signal.speed_of_sound": start}), pictures=False)
    assert found.confident and found.candidates[0].settings["signal.speed_of_sound"] == pytest.approx(1540, abs=10)
