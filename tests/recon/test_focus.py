from dataclasses import replace

import numpy as np
import pytest
import torch

from pa_tui.acquisition import open_scan
from pa_tui.config import load_settings
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.geometry.layout import Layout
from pa_tui.pipeline.batches import load_frame
from pa_tui.recon import focus
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Phantom, Scene, make_phantom, pressure

SPEED = 1500.0
PLANE = [-4.8e-3, 4.8e-3, -4.8e-3, 4.8e-3, 0, 0]


def prepared(raw, positions, fov, start):
    layout = Layout(positions, -positions, 40e6, start, 0.0, Grid.from_fov(fov, 1e-4))
    return filter_traces(torch.from_numpy(raw), layout, "ubp", None), layout


def one_disc(radius):
    cells = (np.argwhere(np.ones((96, 96))) - 47.5) * 1e-4
    inside = cells[np.linalg.norm(cells - [1e-3, 0.5e-3], axis=1) < radius]
    return Phantom(np.pad(inside, ((0, 0), (0, 1))), np.ones(len(inside)))


@pytest.mark.parametrize(("seed", "error"), [(1, -60), (2, 60)])
@pytest.mark.parametrize(
    ("phantom", "array", "size"), [("vessels", "sphere", 32), ("vessels", "bowl", 32), ("discs", "ring", 96)]
)
def test_the_speed_is_found_from_60_off(phantom, array, size, seed, error):
    scene = Scene(phantom=phantom, array=array, detectors=96, size=size, seed=seed)
    raw = pressure(make_phantom(scene), scene.positions, samples=scene.samples)
    raw += 0.1 * raw.std() * np.random.default_rng(seed).standard_normal(raw.shape, np.float32)
    found = focus.search_speed(*prepared(raw, scene.positions, scene.fov, SPEED + error))
    assert found.doubt is None
    assert found.best == pytest.approx(SPEED, abs=5)


def test_a_disc_that_is_sharpest_at_a_wrong_speed_does_not_mislead():
    positions = arrays.ring(64, 0.04)
    traces, layout = prepared(pressure(one_disc(1e-3), positions), positions, PLANE, SPEED - 60)
    found = focus.search_speed(traces, layout)
    peaks = [backproject(traces, replace(layout, speed_of_sound=speed)).abs().max() for speed in found.speeds]
    assert abs(found.speeds[np.argmax(peaks)] - SPEED) > 25
    assert found.doubt is None
    assert found.best == pytest.approx(SPEED, abs=5)


@pytest.mark.parametrize("radius", [1e-3, 2e-3, 3e-3])
def test_a_tube_seen_from_one_side_gives_no_clear_peak(radius):
    positions = arrays.arc(64, 0.04, -1.1, 0.035)
    assert focus.search_speed(*prepared(pressure(one_disc(radius), positions), positions, PLANE, SPEED + 60)).doubt


@pytest.mark.parametrize(("level", "detectors", "seed"), [(1, 32, 0), (1, 32, 1), (1, 2, 2), (1, 1, 3), (0, 32, 0)])
def test_noise_and_silence_give_no_clear_peak(level, detectors, seed):
    raw = level * np.random.default_rng(seed).standard_normal((detectors, 1536), np.float32)
    found = focus.search_speed(*prepared(raw, arrays.ring(detectors, 0.04), PLANE, SPEED))
    assert found.doubt
    assert np.isfinite([*found.scores, found.best]).all()


def test_a_peak_past_the_range_is_not_taken_for_one_inside_it():
    speeds = np.linspace(1400, 1600, 81)
    assert "end of the range" in focus.judge_curve(speeds, np.exp(-(((speeds - 1610) / 20) ** 2)), 0.01).doubt


@pytest.mark.parametrize("array", ["sphere", "bowl"])
def test_the_preview_plane_holds_the_object_although_the_speed_is_wrong(array):
    positions, centre = getattr(arrays, array)(96, 0.06), np.array([0.4e-3, -0.9e-3, 0.7e-3])
    raw = pressure(Phantom(centre[None], np.ones(1), 2e-4), positions)
    traces, layout = prepared(raw, positions, [-1.6e-3, 1.6e-3] * 3, SPEED + 60)
    view, index = focus.telling_plane(traces, layout)
    across = 2 - VIEWS[view]
    assert layout.grid.axes[across][index] == pytest.approx(centre[across], abs=2.5e-4)
    assert array == "sphere" or "z" in view


@pytest.mark.parametrize(("scan", "start"), [("mouse_patato/test_data.hdf5", 1409), ("mouse_ithera/Scan_9", 1529)])
def test_the_measured_mouse_focuses_near_1469(real_data, scan, start):
    acquisition = open_scan(real_data / scan, load_settings(None, {"signal.speed_of_sound": start}))
    traces, layout = load_frame(acquisition, 0, torch.device("cpu"))
    found = focus.search_speed(traces[0], layout)
    assert found.doubt is None
    assert found.best == pytest.approx(1469, abs=15)
