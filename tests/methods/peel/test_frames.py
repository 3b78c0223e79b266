"""Several wavelengths, frames and devices."""

import h5py
import numpy as np
import pytest
import torch
from scipy import ndimage

from pa_tui.config import Settings
from pa_tui.flags import NOT_PEELED
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.geometry.surface import weighted_normals
from pa_tui.methods.peel.cleaner import Peel
from pa_tui.methods.peel.fitting import Fit
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from tests.methods.peel.scans import discs, gain_db, peel, ring


@pytest.fixture
def fresh_starts(monkeypatch):
    starts, learn = [], Fit.learn
    monkeypatch.setattr(Fit, "learn", lambda *given: starts.append(learn(*given)))
    return starts


def one_frame(wavelengths):
    return [(0, wavelength) for wavelength in range(wavelengths)]


def test_a_frames_wavelengths_pass_through_one_linear_map():
    (one, layout), (other, _) = ring(16), ring(16, discs(6))
    first, second, mixed = peel(torch.stack([one, other, 2 * one + 3 * other]), layout, one_frame(3))[0].volumes
    torch.testing.assert_close(mixed, 2 * first + 3 * second, atol=1e-3 * mixed.max(), rtol=0)
    assert gain_db(backproject(other, layout), second, backproject(*ring(320, discs(6)))) > 6


def test_wavelengths_in_a_later_batch_keep_their_frames_model(fresh_starts):
    (traces, layout), cleaner = ring(16), Peel(Settings())
    first = peel(traces, layout, [(0, 0)], cleaner)[0].volumes
    second = peel(0.4 * traces, layout, [(0, 1)], cleaner)[0].volumes
    assert len(fresh_starts) == 1
    assert (second - 0.4 * first).norm() < 0.05 * second.norm()


def test_a_frame_starts_from_the_last_unless_it_shows_something_else(fresh_starts):
    frames = [{}, {"delay": 2e-8}, {"phantom": discs(6)}]
    traces, layout = torch.stack([ring(16, **frame)[0] for frame in frames]), ring(16)[1]
    cleaned, curves = peel(traces, layout)
    assert len(fresh_starts) == 2 and len(curves["fit"]) == 4
    for frame, shot, image in zip(frames, traces, cleaned.volumes, strict=True):
        reference = backproject(ring(320, **frame)[0], ring(320)[1])
        assert gain_db(backproject(shot, layout), image, reference) > 9


def test_a_frame_of_noise_does_not_inherit_the_last_ones_sources():
    traces, layout = ring(16)
    noise = filter_traces(torch.randn(traces.shape, generator=torch.Generator().manual_seed(0)), layout, "none", None)
    cleaned, _ = peel(torch.stack([traces, noise]), layout)
    assert torch.equal(cleaned.volumes[1], backproject(torch.stack([traces, noise]), layout)[1])
    assert [flag.code for flag in cleaned.flags] == [NOT_PEELED]


def test_a_lost_channel_starts_a_new_model(fresh_starts):
    (traces, layout), cleaner = ring(16), Peel(Settings())
    peel(traces, layout, [(0, 0)], cleaner)
    assert not peel(traces[1:], layout.select(slice(1, None)), [(1, 0)], cleaner)[0].flags
    assert len(fresh_starts) == 2


@pytest.mark.parametrize("places", [(), one_frame(3)])
def test_any_unit_and_a_missed_pulse(places):
    traces, layout = ring(16)
    cleaned, _ = peel(torch.stack([0 * traces, 2.0**-40 * traces, 2.0**40 * traces]), layout, places)
    empty, small, large = cleaned.volumes.double()
    assert not empty.any() and not cleaned.flags
    assert (small * 2.0**80 - large).norm() < 0.1 * large.norm()


def test_a_gpu_gives_the_cpus_image_on_every_run_and_seldom_waits(gpu):
    traces, layout = ring(12)
    traces, places, settings = torch.stack([traces, traces, traces]), [(0, 0), (0, 1), (1, 0)], {"peel": {"rounds": 3}}
    expected = peel(traces, layout, places, **settings)[0].volumes
    found = peel(traces.cuda(), layout, places, **settings)[0].volumes.cpu()
    assert sum(count for place, count in gpu.waits.items() if "peel/" in place) <= 8
    assert torch.equal(found, peel(traces.cuda(), layout, places, **settings)[0].volumes.cpu())
    assert (found - expected).norm() < 0.01 * expected.norm()
    assert not gpu.hazards


def test_the_mouses_ratio_of_wavelengths_comes_closer_to_the_full_arrays(real_data):
    with h5py.File(real_data / "mouse_patato/test_data.hdf5") as file:
        raw, positions = torch.tensor(file["raw_data"][0], dtype=torch.float32), file["GEOMETRY"][()]
    grid = Grid.from_fov([-0.0125, 0.0125, -0.0125, 0.0125, 0, 0], 1e-4)
    full = Layout(positions, weighted_normals(positions, grid.centre), 40e6, 1469, 0, grid)
    traces = filter_traces(raw, full, "hilbert", (5e4, 7e6))
    thinned = traces[:, ::4].contiguous(), full.select(slice(None, None, 4))
    reference = backproject(traces, full)[:, 0].numpy()
    tissue = ndimage.minimum_filter(reference[0], 3) > 0.25 * np.quantile(reference[0], 0.999)

    def error(images):
        short, long = images[:, 0].numpy()
        return np.median(np.abs(long / short - reference[1] / reference[0])[tissue])

    direct, cleaned = error(backproject(*thinned)), error(peel(*thinned, one_frame(2))[0].volumes)
    assert cleaned < 0.8 * direct
