"""Small simulated scans, and peeling them."""

from collections import defaultdict
from functools import cache

import numpy as np
import torch
from scipy import ndimage

from pa_tui.config import Settings
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.geometry.surface import weighted_normals
from pa_tui.methods.base import Batch
from pa_tui.methods.peel.cleaner import Peel
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Phantom, Scene, make_phantom, pressure

SQUARE = Grid.from_fov([-3.2e-3, 3.2e-3, -3.2e-3, 3.2e-3, 0, 0], 1e-4)
CUBE = Grid.from_fov([-2e-3, 2e-3] * 3, 1e-4)


@cache
def discs(seed=5):
    return make_phantom(Scene(phantom="discs", array="ring", size=64, seed=seed))


@cache
def vessels():
    """A thick vessel and two thin, fainter ones in `CUBE`; and the thin ones' voxels."""
    along = np.arange(-1.4e-3, 1.4e-3, 0.5e-4)[:, None]
    lines = [along * [0.8, 0.5, 0.33] + np.array([0, a, b]) * 1e-4 for a in (-1, 0, 1) for b in (-1, 0, 1)]
    lines = [line + 200 * along**2 * [0, -1, 1] for line in lines]
    faint = np.r_[along * [0.3, -0.9, 0.3] + [9e-4, 0, -7e-4], along * [-0.5, 0.2, 0.84] + [-4e-4, 9e-4, 0]]
    phantom = Phantom(np.concatenate([*lines, faint]), np.r_[np.ones(9 * len(along)), np.full(len(faint), 0.6)])
    return phantom, tuple(np.rint((faint[:, 2 - k] - CUBE.x[0]) / 1e-4).astype(int) for k in range(3))


@cache
def tree():
    """Thick vessels that branch into ever thinner and fainter ones, under 48 detectors and under 1,500."""
    scene = Scene(size=64, seed=1004)
    grid = Grid.from_fov([-3.2e-3, 3.2e-3] * 3, 1e-4)
    return tuple(scan(make_phantom(scene), arrays.sphere(count, 0.025), grid, "ubp") for count in (48, 1500))


def faint_ridges(reference):
    level = reference / reference.max()
    return (level > 0.08) & (level < 0.25) & (level > 0.8 * torch.tensor(ndimage.maximum_filter(level, 5)))


def scan(phantom, positions, grid, kind="hilbert", speed=1500, delay=0.0, samples=1024, spoil=lambda raw: raw):
    layout = Layout(positions, weighted_normals(positions, grid.centre), 40e6, speed, delay, grid)
    raw = spoil(pressure(phantom, positions, 40e6, samples, 1500, delay))
    return filter_traces(torch.tensor(raw, dtype=torch.float32), layout, kind, None), layout


def ring(count, phantom=None, **options):
    return scan(phantom or discs(), arrays.ring(count, 0.025), SQUARE, **options)


def peel(traces, layout, places=(), cleaner=None, **settings):
    """The result, with no guard, of one or more shots, and its curves."""
    curves, fractions = defaultdict(list), []

    def tick(fraction, losses=None, preview=None):
        fractions.append(fraction)
        for name, value in (losses or {}).items():
            curves[name].append(value)

    traces = traces.view(-1, *traces.shape[-2:])
    batch = Batch(traces, layout, "ubp", backproject(traces, layout), places=places)
    cleaned = (cleaner or Peel(Settings(**settings))).clean(batch, tick)
    assert fractions == sorted(fractions) and all(0 <= fraction <= 1 for fraction in fractions)
    return cleaned, curves


def gain_db(before, after, reference):
    errors = [(image - reference).square().sum() for image in (before, after)]
    return 10 * torch.log10(errors[0] / errors[1]).item()


def gain_of(sparse, dense):
    return gain_db(backproject(*sparse), peel(*sparse)[0].volumes[0], backproject(*dense))
