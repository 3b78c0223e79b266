from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import pa_tui
from pa_tui.flags import NOT_PEELED
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Phantom, Scene, write_scan
from tests.methods.peel.scans import CUBE, SQUARE, discs, gain_db, gain_of, peel, ring, scan, vessels

BELOW = np.array([0, 0, -0.01])


def test_faint_vessels_rise_out_of_the_streaks():
    phantom, faint = vessels()
    sparse, dense = (scan(phantom, arrays.sphere(count, 0.025), CUBE, "ubp") for count in (72, 1000))
    direct, reference, (cleaned, curves) = backproject(*sparse), backproject(*dense), peel(*sparse)
    peeled, bright = cleaned.volumes[0], reference > 0.5 * reference.max()
    background = ndimage.maximum_filter(reference, 5) < 0.05 * reference.max().item()

    def found(image):
        return (image[faint] > image[background].quantile(0.999)).float().mean()

    assert found(direct) < 0.3 and found(peeled) > 0.9
    assert gain_db(direct, peeled, reference) > 10
    assert 0.9 < peeled[faint].mean() / reference[faint].mean() < 1.1
    assert 0.97 < peeled[bright].mean() / reference[bright].mean() < 1.05
    assert 0.7 < cleaned.metrics["explained"] == pytest.approx(1 - curves["held-out"][-1])
    assert len(curves["fit"]) == len(curves["held-out"]) > 2
    assert not cleaned.flags


@pytest.mark.parametrize("kind", ["ubp", "hilbert", "none"])
@pytest.mark.parametrize("aperture", [arrays.ring, lambda count, radius: arrays.arc(count, radius, 0.3, 3 / count)])
def test_a_ring_and_an_arc(aperture, kind):
    sparse, dense = (scan(discs(), aperture(count, 0.025), SQUARE, kind) for count in (16, 320))
    assert gain_of(sparse, dense) > 6


@pytest.mark.parametrize("kind", ["ubp", "hilbert", "none"])
def test_a_line_with_a_delayed_record_that_ends_inside_an_x_z_plane(kind):
    phantom = Phantom(discs().centres[:, [0, 2, 1]] - BELOW, discs().amplitudes)
    grid = Grid.from_fov([-3.2e-3, 3.2e-3, 0, 0, 6.8e-3, 13.2e-3], 1e-4)
    sparse, dense = (
        scan(phantom, arrays.linear(count, 0.018 / (count - 1)), grid, kind, delay=4e-6, samples=250)
        for count in (9, 241)
    )
    assert gain_of(sparse, dense) > 3


@pytest.mark.parametrize(
    "aperture",
    [
        lambda side: arrays.bowl(side**2, 0.025),
        lambda side: arrays.planar(side, side, 0.02 / side, 0.02 / side) + BELOW,
    ],
    ids=["bowl", "planar"],
)
def test_a_bowl_and_a_planar_array(aperture):
    assert gain_of(*(scan(vessels()[0], aperture(side), CUBE, "ubp") for side in (7, 28))) > 6


@pytest.mark.parametrize(("volume", "seed"), [(True, 0), *((False, seed) for seed in range(4))])
def test_pure_noise_is_left_as_it_is(volume, seed):
    layout = scan(discs(), arrays.sphere(48, 0.025), CUBE)[1] if volume else ring(32)[1]
    noise = torch.randn(layout.detectors, 1024, generator=torch.Generator().manual_seed(seed))
    traces = filter_traces(noise, layout, "ubp", (5e5, 5e6))
    cleaned, _ = peel(traces, layout)
    assert torch.equal(cleaned.volumes[0], backproject(traces, layout))
    assert cleaned.metrics["explained"] == 0 and [flag.code for flag in cleaned.flags] == [NOT_PEELED]


FAULTS = {
    "speed of sound 1% high": {"speed": 1515},
    "speed of sound 1% low": {"speed": 1485},
    "gains off by 20%": {"spoil": lambda raw: raw * np.random.default_rng(0).normal(1, 0.2, (len(raw), 1))},
    "5% of the channels dead": {"spoil": lambda raw: raw * (np.arange(len(raw)) % 20 != 7)[:, None]},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_scan_still_gains(fault):
    assert gain_of(ring(20, **FAULTS[fault]), ring(320, speed=FAULTS[fault].get("speed", 1500))) > 3


@settings(max_examples=8, deadline=None)
@given(st.tuples(*[st.sampled_from([1, 2, 13])] * 3), st.sampled_from([2e-5, 1e-4, 5e-4]), st.integers(8, 20))
def test_any_small_grid_gives_a_finite_image_of_the_direct_ones_size(counts, spacing, detectors):
    grid = Grid(*((np.arange(count) - count / 2) * spacing for count in counts))
    traces, layout = scan(vessels()[0], arrays.bowl(detectors, 0.025), grid, "ubp")
    images = peel(traces, layout, peel={"rounds": 2})[0].volumes
    assert images.shape == (1, *grid.shape)
    assert images.abs().max() < 3 * traces.abs().max()


def test_too_few_detectors_are_left_alone():
    cleaned, _ = peel(*ring(6))
    assert torch.equal(cleaned.volumes[0], backproject(*ring(6)))
    assert [flag.code for flag in cleaned.flags] == [NOT_PEELED] and "explained" not in cleaned.metrics


@pytest.mark.parametrize("delay", [-1e-3, 1e-3])
def test_a_record_that_misses_the_grid_gives_an_empty_image(delay):
    traces, layout = ring(16)
    assert not peel(traces, replace(layout, delay=delay))[0].volumes.any()


def test_a_file_goes_through_the_pipeline(tmp_path):
    write_scan(tmp_path / "scan.hdf5", Scene(detectors=24, size=24, frames=2))
    result = pa_tui.process(tmp_path / "scan.hdf5", tmp_path / "out", {"method": "peel", "peel.rounds": 4})
    assert len(result.losses["fit"]) == len(result.losses["held-out"]) == 2
    assert 0.2 < result.metrics["explained"] < 1
    assert result.projection("clean", "xz", frame=1).max() > 0
