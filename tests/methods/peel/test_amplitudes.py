"""Whether vessels in a sparse volume keep their amplitudes, and which model gives the image."""

from functools import cache

import numpy as np
import pytest
import torch

from pa_tui.config import Settings
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.methods.peel.cleaner import Peel
from pa_tui.methods.peel.gaussian import GaussianModel
from pa_tui.methods.peel.sparse import SparseModel
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Phantom, Scene, make_phantom
from tests.methods.peel.scans import CUBE, faint_ridges, gain_db, peel, scan, tree, vessels


@cache
def pair(shift=0.0, thin=1.0):
    """The three vessels, moved along x and with the thin ones scaled: a sparse scan, and a dense one's image."""
    phantom = vessels()[0]
    amplitudes = np.where(phantom.amplitudes < 1, thin, 1) * phantom.amplitudes
    moved = Phantom(phantom.centres + np.array([shift, 0, 0]), amplitudes)
    sparse, dense = (scan(moved, arrays.sphere(count, 0.025), CUBE, "ubp") for count in (72, 1000))
    return sparse, dense, backproject(*dense)


def test_the_faintest_branches_of_a_tree_keep_their_amplitude():
    sparse, dense = tree()
    peeled, reference = peel(*sparse)[0].volumes[0], backproject(*dense)
    faint, bright = faint_ridges(reference), reference > 0.3 * reference.max()
    assert 0.9 < peeled[faint].mean() / reference[faint].mean() < 1.1
    assert 0.97 < peeled[bright].mean() / reference[bright].mean() < 1.03


def test_a_faint_vessel_keeps_its_own_ratio_of_wavelengths():
    (short, layout), (long, _) = pair(thin=0.7)[0], pair(thin=1.4)[0]
    traces = torch.stack([short, long, 2 * short + 3 * long])
    first, second, mixed = peel(traces, layout, [(0, 0), (0, 1), (0, 2)])[0].volumes
    faint, bright = vessels()[1], pair()[2] > 0.5 * pair()[2].max()
    assert second[faint].mean() / first[faint].mean() == pytest.approx(2, rel=0.05)
    assert second[bright].mean() / first[bright].mean() == pytest.approx(1, rel=0.02)
    torch.testing.assert_close(mixed, 2 * first + 3 * second, atol=1e-3 * mixed.max(), rtol=0)


def test_a_further_frame_follows_vessels_that_have_moved():
    ((first, layout), _, _), ((second, _), _, reference), cleaner = pair(), pair(5e-5), Peel(Settings())
    peel(first, layout, [(0, 0)], cleaner)
    model = cleaner._fit.model
    followed, afresh = peel(second, layout, [(1, 0)], cleaner)[0].volumes[0], peel(second, layout)[0].volumes[0]
    assert cleaner._fit.model is model
    assert gain_db(afresh, followed, reference) > -1


@pytest.mark.parametrize(("phase", "model"), [(0.5, SparseModel), (np.pi, GaussianModel)])
def test_a_turned_pulse_is_learned_and_negative_sources_get_the_gaussian_model(phase, model):
    sparse, dense = ((filter_traces(t, layout, "none", None, phase=phase), layout) for t, layout in pair()[:2])
    peeled = peel(*sparse, cleaner=(cleaner := Peel(Settings())))[0].volumes[0]
    assert isinstance(cleaner._fit.model, model)
    assert gain_db(backproject(*sparse), peeled, backproject(*dense)) > 9


def test_vessels_in_a_plane_under_few_detectors_get_the_sparse_model():
    phantom = make_phantom(Scene(array="ring", size=128, seed=2))
    grid = Grid.from_fov([-6.4e-3, 6.4e-3, -6.4e-3, 6.4e-3, 0, 0], 1e-4)
    sparse, dense = (scan(phantom, arrays.ring(count, 0.025), grid) for count in (32, 512))
    peeled = peel(*sparse, cleaner=(cleaner := Peel(Settings())))[0].volumes[0]
    assert isinstance(cleaner._fit.model, SparseModel)
    assert gain_db(backproject(*sparse), peeled, backproject(*dense)) > 17


def test_uneven_channel_gains_are_learned():
    (traces, layout), cleaner = pair()[0], Peel(Settings())
    gains = 1 + 0.2 * torch.randn(layout.detectors, 1, generator=torch.Generator().manual_seed(0))
    peel(traces * gains, layout, cleaner=cleaner)
    assert (cleaner._fit.model._gains - gains / gains.mean()).std() < 0.07


def test_a_gpu_gives_the_cpus_sparse_model(gpu):
    traces, layout = scan(vessels()[0], arrays.sphere(24, 0.025), Grid.from_fov([-1.6e-3, 1.6e-3] * 3, 2e-4), "ubp")
    frames, cleaner = torch.stack([traces, traces]), Peel(Settings(peel={"rounds": 3}))
    expected = peel(frames, layout, peel={"rounds": 3})[0].volumes
    found = peel(frames.cuda(), layout, cleaner=cleaner)[0].volumes.cpu()
    assert isinstance(cleaner._fit.model, SparseModel)
    assert (found - expected).norm() < 0.02 * expected.norm()
    assert not gpu.hazards
