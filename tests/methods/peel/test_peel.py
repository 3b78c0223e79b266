from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy import ndimage

import pa_tui
from pa_tui.config import Settings
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.geometry.surface import weighted_normals
from pa_tui.methods.peel import model
from pa_tui.pipeline import imaging
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Phantom, Scene, make_phantom, pressure, write_scan

QUICK = {"steps": 25}
SQUARE = Grid.from_fov([-3.2e-3, 3.2e-3, -3.2e-3, 3.2e-3, 0, 0], 1e-4)
DISCS = make_phantom(Scene(phantom="discs", array="ring", size=64, seed=5))


def scan(phantom, positions, grid, kind="hilbert", speed=1500, delay=0.0, samples=1024, spoil=lambda raw: raw):
    layout = Layout(positions, weighted_normals(positions, grid.centre), 40e6, speed, delay, grid)
    raw = spoil(pressure(phantom, positions, 40e6, samples, 1500, delay))
    return filter_traces(torch.tensor(raw, dtype=torch.float32), layout, kind, None), layout


def ring(count, **options):
    return scan(DISCS, arrays.ring(count, 0.025), SQUARE, **options)


def clean(traces, layout, method="peel", **zs_a2a):
    """The cleaned images of one or more shots, the cleaner, and its curves."""
    cleaner, curves, fractions = (
        imaging.make_cleaner(Settings(method=method, zs_a2a=QUICK | zs_a2a)),
        defaultdict(list),
        [],
    )

    def tick(fraction, losses=None, preview=None):
        fractions.append(fraction)
        for name, value in (losses or {}).items():
            curves[name].append(value)

    batch = imaging.reconstruct(traces.view(-1, *traces.shape[-2:]), layout, "ubp", cleaner, lambda _: None)
    cleaner, images = imaging.clean(batch, cleaner, tick)
    assert 0 <= min(fractions) <= max(fractions) <= 1
    return images.projections if images.volumes is None else images.volumes.squeeze(0), cleaner, curves


def gain_db(before, after, reference):
    errors = [(image.clamp_min(0) - reference.clamp_min(0)).square().sum() for image in (before, after)]
    return 10 * torch.log10(errors[0] / errors[1]).item()


@cache
def bright_and_faint_vessels():
    """A thick vessel, and two thin ones a few times fainter, under 72 detectors."""
    along = np.arange(-1.4e-3, 1.4e-3, 0.5e-4)[:, None]
    lines = [along * [0.8, 0.5, 0.33] + np.array([0, a, b]) * 1e-4 for a in (-1, 0, 1) for b in (-1, 0, 1)]
    lines = [line + 200 * along**2 * [0, -1, 1] for line in lines]
    faint = np.r_[along * [0.3, -0.9, 0.3] + [9e-4, 0, -7e-4], along * [-0.5, 0.2, 0.84] + [-4e-4, 9e-4, 0]]
    phantom = Phantom(np.concatenate([*lines, faint]), np.r_[np.ones(9 * len(along)), np.full(len(faint), 0.6)])
    grid = Grid.from_fov([-2e-3, 2e-3] * 3, 1e-4)
    sparse, dense = (scan(phantom, arrays.sphere(count, 0.025), grid, "ubp") for count in (72, 1000))
    voxels = tuple(np.rint((faint[:, 2 - k] - grid.x[0]) / 1e-4).astype(int) for k in range(3))
    return sparse, backproject(*dense), voxels


def test_faint_vessels_rise_out_of_the_streaks(monkeypatch):
    monkeypatch.setattr(model, "VOLUME_POINTS", 6000)  # as in a large volume, the model holds a small part
    sparse, reference, faint = bright_and_faint_vessels()
    direct, (peeled, cleaner, curves) = backproject(*sparse), clean(*sparse)
    background = ndimage.maximum_filter(reference, 5) < 0.05 * reference.max().item()
    bright = reference > 0.5 * reference.max()

    def found(image):
        return (image[faint] > image[background].quantile(0.999)).float().mean()

    assert found(direct) < 0.3 and found(peeled) > 0.9
    assert gain_db(direct, peeled, reference) > 10
    assert 0.8 < peeled[faint].mean() / reference[faint].mean() < 1.2
    assert 0.95 < peeled[bright].mean() / reference[bright].mean() < 1.05
    assert cleaner.metrics["explained"] == pytest.approx(1 - min(curves["held-out"]))
    assert cleaner.metrics["explained"] > 0.8 and len(curves["fit"]) == len(curves["held-out"]) > 2
    assert not cleaner.flags


@pytest.mark.parametrize("volume", [False, True])
def test_pure_noise_gives_exactly_what_zs_a2a_gives(volume):
    layout = bright_and_faint_vessels()[0][1] if volume else ring(32)[1]
    noise = torch.randn(layout.detectors, 1024, generator=torch.Generator().manual_seed(1))
    traces = filter_traces(noise, layout, "ubp", (5e5, 5e6))
    peeled, cleaner, curves = clean(traces, layout)
    assert torch.equal(peeled, clean(traces, layout, "zs-a2a")[0])
    assert cleaner.metrics["explained"] == 0 and len(curves["fit"]) < 6
    assert cleaner.flags == ("not peeled where the model predicted nothing",)


FAULTS = {
    "speed of sound 1% high": {"speed": 1515},
    "speed of sound 1% low": {"speed": 1485},
    "gains off by 20%": {"spoil": lambda raw: raw * np.random.default_rng(0).normal(1, 0.2, (len(raw), 1))},
    "5% of the channels dead": {"spoil": lambda raw: raw * (np.arange(len(raw)) % 20 != 7)[:, None]},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_scan_comes_out_no_worse_than_with_zs_a2a(fault):
    reference, sparse = backproject(*ring(320, speed=FAULTS[fault].get("speed", 1500))), ring(20, **FAULTS[fault])
    assert gain_db(clean(*sparse, "zs-a2a")[0], clean(*sparse)[0], reference) >= 0


@pytest.mark.parametrize("kind", ["ubp", "hilbert", "none"])
def test_a_line_with_a_delayed_record_that_ends_inside_an_x_z_plane(kind):
    phantom = Phantom(DISCS.centres[:, [0, 2, 1]] + [0, 0, 0.01], DISCS.amplitudes)
    grid = Grid.from_fov([-3.2e-3, 3.2e-3, 0, 0, 6.8e-3, 13.2e-3], 1e-4)
    sparse, dense = (
        scan(phantom, arrays.linear(count, 0.018 / (count - 1)), grid, kind, delay=4e-6, samples=250)
        for count in (16, 241)
    )
    assert gain_db(clean(*sparse, "zs-a2a")[0], clean(*sparse)[0], backproject(*dense)) > 1


def test_each_frame_has_its_own_model_and_scale():
    traces, layout = ring(16)
    images, cleaner, curves = clean(torch.stack([traces, 0 * traces, 2.0**-40 * traces, 2.0**40 * traces]), layout)
    assert gain_db(backproject(traces, layout), images[0], backproject(*ring(320))) > 10
    assert not images[1].any()
    for image, factor in zip(images[2:], (2.0**-40, 2.0**40), strict=True):
        torch.testing.assert_close(image / factor, images[0], atol=0.01 * images[0].max(), rtol=0)
    assert len(curves["fit"]) <= cleaner.settings.peel.rounds


def test_too_few_detectors_are_left_to_zs_a2a():
    peeled, cleaner, _ = clean(*ring(6))
    assert torch.equal(peeled, clean(*ring(6), "zs-a2a")[0])
    assert cleaner.flags == ("not peeled: it takes 8 detectors",) and "explained" not in cleaner.metrics


@pytest.mark.parametrize("delay", [-1e-3, 1e-3])
def test_a_record_that_misses_the_grid_gives_an_empty_image(delay):
    traces, layout = ring(16)
    assert not clean(traces, replace(layout, delay=delay))[0].any()


def test_a_file_goes_through_the_pipeline(tmp_path):
    write_scan(tmp_path / "scan.hdf5", Scene(detectors=24, size=24, frames=2))
    settings = {"method": "peel", "peel.rounds": 2, "zs_a2a.steps": 5, "zs_a2a.target": "projections"}
    result = pa_tui.process(tmp_path / "scan.hdf5", tmp_path / "out", settings)
    assert len(result.losses["fit"]) == len(result.losses["held-out"]) == 2
    assert 0.2 < result.metrics["explained"] < 1 and result.metrics["subset"] == 19
    assert result.projection("clean", "xz", frame=1).max() > 0
