import numpy as np
import pytest
import torch

import pa_tui
from pa_tui.flags import MAY_INVENT
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.methods.base import Batch
from pa_tui.methods.blur import blur
from pa_tui.methods.guard import Guard
from pa_tui.methods.pat_adn.trace_check import check_against_traces
from pa_tui.progress import ignore
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Phantom, Scene, pressure, write_scan

SPOTS = np.array([[-1.55, 0.45], [1.25, -1.05], [0.35, 1.75]]) * 1e-3
DEMO = {"method": "pat-adn", "pat_adn.checkpoint": "ring16-demo", "signal.filter": "hilbert"}


def scan(spots, detectors, upright):
    order = [0, 2, 1] if upright else [0, 1, 2]
    positions, centres = arrays.ring(detectors, 0.01)[:, order], np.pad(spots, ((0, 0), (0, 1)))[:, order]
    grid = Grid.from_fov(np.array([[-3.2e-3, 3.2e-3], [-2.8e-3, 2.8e-3], [0, 0]])[order].ravel(), 1e-4)
    layout = Layout(positions, -positions, 40e6, 1500.0, 0.0, grid)
    raw = torch.tensor(pressure(Phantom(centres, np.ones(len(spots))), positions, samples=512))
    traces = filter_traces(raw[None], layout, "ubp", None)
    return Batch(traces, layout, "ubp", backproject(traces, layout))


@pytest.mark.parametrize("upright", [False, True])
def test_an_invented_spot_goes_an_erased_one_returns_and_a_true_image_passes(upright):
    batch = scan(SPOTS[:2], 48, upright)
    guard = Guard(batch.layout, batch.direct)
    kept, erased, invented = (scan(spot[None], 256, upright).direct for spot in SPOTS)

    checked, corrected = check_against_traces(kept + invented, batch, guard, ignore)
    shares = [float((checked * spot).sum() / spot.square().sum()) for spot in (kept, erased, invented)]
    assert shares == pytest.approx([1, 0.85, 0], abs=0.2)
    assert corrected > 0.2

    checked, corrected = check_against_traces(truth := kept + erased, batch, guard, ignore)
    assert (checked - truth).norm() < (batch.direct - truth).norm() / 2
    assert corrected < 0.05


def test_a_spot_that_is_drawn_too_broad_keeps_its_height():
    batch = scan(SPOTS, 16, False)
    broad = blur(scan(SPOTS, 256, False).direct, 1.5)
    saturated = (3 * broad / broad.max()).clamp_max(1) * batch.direct.max()
    checked, _ = check_against_traces(saturated, batch, Guard(batch.layout, batch.direct), ignore)
    assert checked.max() / batch.direct.max() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("detectors", "most_change"), [(256, 0.01), (64, 0.3)])
def test_a_checkpoint_for_discs_cannot_destroy_vessels(tmp_path, detectors, most_change):
    write_scan(path := tmp_path / "a.hdf5", Scene(array="ring", detectors=detectors, size=64, radius_mm=12, seed=2))
    image = pa_tui.clean(pa_tui.load(path, DEMO))
    assert np.linalg.norm(image.clean - image.ubp) < most_change * np.linalg.norm(image.ubp)
    assert any(flag.code == MAY_INVENT and "contradict" in flag for flag in image.flags)


def test_it_leaves_a_measured_dense_mouse_as_it_is(real_data):
    image = pa_tui.clean(pa_tui.load(real_data / "mouse_patato/test_data.hdf5", DEMO))
    fine, truly_fine = np.diff(image.clean), np.diff(image.ubp)
    assert (fine * truly_fine).sum() > 0.9 * np.square(truly_fine).sum()
