from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pa_tui.config import Settings
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout, unit
from pa_tui.methods.base import Batch, Cleaned, Cleaner
from pa_tui.methods.guard import Guard, alias_limits
from pa_tui.progress import ignore
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Phantom, pressure

FLAT = Grid.from_fov([-4e-3, 4e-3, -3e-3, 3e-3, 0, 0], 1e-4)
BOX = Grid.from_fov([-2e-3, 2e-3, -1.8e-3, 1.8e-3, -1.6e-3, 1.6e-3], 1e-4)
UPRIGHT = Grid.from_fov([-4e-3, 4e-3, 0, 0, -3e-3, 3e-3], 1e-4)


def curved(positions, grid):
    return Layout(positions, -unit(positions), 40e6, 1500.0, 0.0, grid)


def flat(positions, grid):
    return Layout(positions - [0, 0, 6e-3], np.tile([0.0, 0, 1], (len(positions), 1)), 40e6, 1500.0, 0.0, grid)


def two_arcs(count):
    return np.r_[arrays.arc(count, 0.01, 1 / count, 2 / count), arrays.arc(count, 0.01, 3 + 1 / count, 2 / count)]


# Each gives the same aperture with n times the detectors along each side.
ARRAYS = {
    "ring": lambda n: curved(arrays.ring(32 * n, 0.01), FLAT),
    "arc": lambda n: curved(arrays.arc(16 * n, 0.01, 1 / 16 / n, 1 / 8 / n), FLAT),
    "two arcs": lambda n: curved(two_arcs(12 * n), FLAT),
    "linear": lambda n: flat(arrays.linear(16 * n, 1e-3 / n), UPRIGHT),
    "planar": lambda n: flat(arrays.planar(8 * n, 8 * n, 1.5e-3 / n, 1.5e-3 / n), BOX),
    "far rows": lambda n: flat(arrays.planar(24, 6 * n, 0.4e-3, 2e-3 / n), BOX),
    "bowl": lambda n: curved(arrays.bowl(64 * n * n, 0.01), BOX),
    "sphere": lambda n: curved(arrays.sphere(96 * n * n, 0.01), BOX),
}


def scan(layout):
    """Twelve points anywhere in the grid."""
    rng = np.random.default_rng(0)
    centres = np.stack([rng.uniform(axis[0], axis[-1], 12) for axis in layout.grid.axes], 1)
    raw = torch.tensor(pressure(Phantom(centres, rng.uniform(0.5, 1, 12)), layout.positions, samples=512))
    traces = filter_traces(raw[None], layout, "ubp", None)
    return Batch(traces, layout, "ubp", backproject(traces, layout))


class Eraser(Cleaner):
    def clean(self, batch, tick):
        blank = torch.zeros_like(batch.direct)
        tick(1, preview=lambda: {"xy": blank[0, 0].numpy()})
        return Cleaned(blank)


def share(part, whole):
    return float(part.square().sum() / whole.square().sum())


@pytest.mark.parametrize("array", ARRAYS)
def test_what_is_given_back_has_next_to_no_streaks(array):
    sparse, dense = scan(ARRAYS[array](1)), scan(ARRAYS[array](4))
    guard = Guard(sparse.layout, sparse.direct)
    given_back, truth = (guard.volumes(0 * each.direct, each.direct) for each in (sparse, dense))
    assert guard.strength == 1
    assert share(given_back - truth, truth) < 0.08
    assert share(given_back - truth, sparse.direct - dense.direct) < 0.03


def test_a_ring_samples_its_middle_twice_as_finely_as_its_edge():
    limits = alias_limits(curved(arrays.ring(64, 0.1), Grid.from_fov([-0.01, 0.01, -0.01, 0.01, 0, 0], 1e-4)))[0]
    width_times_angle = 0.02 * 2 * np.pi / 64
    assert limits[3, 3] == pytest.approx(0.64 * width_times_angle, rel=0.05)  # the square's diagonal adds a quarter
    assert limits[0, 0] == pytest.approx(1.1 * width_times_angle, rel=0.1)


def test_gaps_repeats_and_a_few_dead_channels_hardly_move_the_limit():
    whole = ARRAYS["ring"](2)
    for kept in (np.r_[:20, 32:52], np.r_[:64, 0], np.delete(np.arange(64), [3, 40])):
        assert np.median(alias_limits(whole.select(kept)) / alias_limits(whole)) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("elements", [12, 32, 128])
def test_a_turned_arc_is_as_sparse_as_its_turns_however_fine_its_pitch(elements):
    polar, turn = np.meshgrid(np.linspace(0.8, 2.3, elements), np.arange(9) * 2 * np.pi / 9)
    positions = 0.02 * np.stack([np.sin(polar) * np.cos(turn), np.sin(polar) * np.sin(turn), np.cos(polar)], -1)
    width_times_angle = 4e-3 * 2 * np.pi / 9
    assert 0.6 < np.median(alias_limits(curved(positions.reshape(-1, 3), BOX))) / width_times_angle < 1.2


def test_no_method_can_harm_a_dense_scan():
    batch = scan(ARRAYS["ring"](8))
    cleaned = Eraser(Settings()).run(batch, ignore)
    assert share(cleaned.volumes - batch.direct, batch.direct) < 1e-3
    assert cleaned.metrics["strength"] < 0.05


def test_a_sparse_array_is_cleaned_in_full_however_smooth_its_image():
    smooth = torch.tensor(np.exp(-(FLAT.x**2 + FLAT.y[:, None] ** 2) / 2e-3**2), dtype=torch.float32)[None, None]
    assert [Guard(ARRAYS["ring"](n), smooth).strength for n in (1, 8)] == pytest.approx([1, 0], abs=0.01)


def test_a_blank_first_batch_does_not_switch_the_cleaning_off():
    batch, cleaner = (
        scan(curved(arrays.ring(200, 0.02), Grid.from_fov([-0.01, 0.01] * 2 + [0, 0], 1e-4))),
        Eraser(Settings()),
    )
    blank = replace(batch, direct=0 * batch.direct)
    batch.direct.normal_(generator=torch.Generator().manual_seed(0))
    assert [cleaner.run(each, ignore).metrics["strength"] for each in (blank, batch)] == pytest.approx([0, 1], abs=0.1)


def test_coarse_structure_comes_back_and_fine_does_not():
    batch = scan(ARRAYS["ring"](1))
    guard, x = Guard(batch.layout, batch.direct), torch.tensor(FLAT.x, dtype=torch.float32).expand(FLAT.shape)
    coarse, fine = torch.cos(2 * np.pi * x / 4e-3), torch.cos(2 * np.pi * x / 0.5e-3)
    assert share(guard.volumes(0 * x, coarse + fine) - coarse, coarse) < 1e-3


def test_a_planes_previews_are_guarded_as_its_result_is():
    previews = []
    cleaned = Eraser(Settings()).run(scan(ARRAYS["ring"](1)), lambda *given: previews.append(given[2]()["xy"]))
    assert cleaned.volumes.any()
    torch.testing.assert_close(torch.tensor(previews[0]), cleaned.volumes[0, 0])


def test_cleaned_projections_are_guarded():
    class ProjectionEraser(Cleaner):
        def clean(self, batch, tick):
            return Cleaned(None, {"xz": 0 * batch.direct.amax(2)})

    batch = scan(ARRAYS["sphere"](1))
    projection = ProjectionEraser(Settings()).run(batch, ignore).projections["xz"]
    assert projection.mean().item() == pytest.approx(batch.direct.amax(2).mean().item(), rel=0.02)
    assert projection.max() < batch.direct.max() / 2


@settings(max_examples=25)
@given(st.integers(1, 9), st.tuples(*[st.integers(1, 9)] * 3), st.integers(-40, 40), st.integers(0, 99))
def test_on_any_array_and_grid_it_is_finite_and_keeps_ratios(detectors, shape, exponent, seed):
    rng, grid = np.random.default_rng(seed), Grid(*(np.arange(side) * 1e-4 for side in shape[::-1]))
    layout = Layout(rng.integers(-3, 4, (detectors, 3)) * 1e-4, rng.normal(size=(detectors, 3)), 40e6, 1500, 0, grid)
    direct, clean = torch.tensor(rng.normal(size=(2, 1, *shape)), dtype=torch.float32)
    scales = torch.tensor([1, 2.0**exponent, 0])[:, None, None, None]
    first, scaled, empty = Guard(layout, direct * scales).volumes(clean * scales, direct * scales)
    torch.testing.assert_close(scaled / 2.0**exponent, first)
    assert not empty.any()
