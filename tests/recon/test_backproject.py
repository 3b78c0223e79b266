"""Both kernels against a plain float64 reference, on white noise, which shows any error in a delay."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pa_tui.geometry import arrays
from pa_tui.geometry.body import Body
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.recon.backproject import backproject, backproject_subsets
from pa_tui.recon.memory import pieces_divided_by
from tests.support.scenes import travel_time

RATE, SPEED = 40e6, 1500.0


def reference(traces, layout):
    z, y, x = np.meshgrid(layout.grid.z, layout.grid.y, layout.grid.x, indexing="ij")
    total, weights = np.zeros_like(x), np.zeros_like(x)
    for trace, position, normal in zip(traces.astype(float), layout.positions, layout.normals, strict=True):
        offset = np.stack([x, y, z], -1) - position
        distance = np.maximum(np.linalg.norm(offset, axis=-1), 1e-12)
        weight = np.maximum(offset @ normal, 0) / distance**3
        if layout.f_number:
            angle = np.arccos((offset @ normal / distance / np.linalg.norm(normal)).clip(0, 1))
            weight /= 1 + (2 * layout.f_number * np.tan(angle)) ** 8
        time = travel_time(position, position + offset, layout.speed_of_sound, layout.body)
        sample = (time - layout.delay) * layout.sampling_rate
        total += weight * np.interp(sample, np.arange(len(trace)), trace, left=0, right=0)
        weights += weight
    return np.divide(total, weights, out=np.zeros_like(x), where=weights > 0)


def layout_of(positions, fov_mm, normals=None, spacing=1e-4, delay=0.0):
    grid = Grid.from_fov(np.array(fov_mm) * 1e-3, spacing)
    return Layout(positions, grid.centre - positions if normals is None else normals, RATE, SPEED, delay, grid)


def noise(*shape, seed=0):
    traces = np.random.default_rng(seed).standard_normal(shape, np.float32)
    traces[..., [0, -1]] = 0  # at the record's very ends, rounding alone decides between a sample and zero
    return traces


def error(image, expected):
    return np.linalg.norm(image.cpu().numpy() - expected) / np.linalg.norm(expected)


@pytest.fixture(params=["numba", "triton"])
def place(request):
    """Puts traces where the kernel under test will be given them."""
    device = request.getfixturevalue("cuda") if request.param == "triton" else "cpu"
    return lambda traces: torch.from_numpy(traces).to(device)


LINE = np.c_[np.linspace(-1e-3, 1e-3, 5), np.zeros((5, 2))]
UP = np.tile([0.0, 0.0, 1.0], (5, 1))
SPHERE = arrays.sphere(5, 0.06)
CASES = {
    "odd volume": (layout_of(SPHERE, [0, 1.9, -1, -0.1, 2, 3.7]), 2048),
    "corner of a large field": (layout_of(SPHERE, [12, 12.8, 12, 12.8, 11.2, 12.8], -SPHERE), 2560),
    "coarse voxels": (layout_of(SPHERE, [-3, 3, -2, 2, -8, 8], spacing=5e-4), 2048),
    "xy plane": (layout_of(arrays.ring(5, 0.04), [-1, 2.3, -1, 1.1, 0, 0]), 2048),
    "yz plane": (layout_of(SPHERE, [1, 1, -1, 1.1, 0, 1.7]), 2048),
    "a faster body, and water beside it": (
        replace(
            layout_of(arrays.ring(5, 0.04), [4, 7.3, -1, 1.1, 0, 0]), body=Body(1560, (-1e-3, 0), (7e-3, 4e-3), 0.2)
        ),
        2048,
    ),
    "a slower body in a volume": (
        replace(layout_of(SPHERE, [0, 1.9, -1, -0.1, 2, 3.7]), body=Body(1450, (2e-3, 1e-3), (2e-3, 5e-3), -1)),
        2048,
    ),
    "one voxel": (layout_of(SPHERE, [1, 1, 2, 2, 3, 3]), 2048),
    "next to a linear array": (layout_of(LINE, [-1.55, 1.55, 0, 0, -0.25, 1.85], UP), 256),
    "an aperture, and voxels that lie outside it": (
        replace(layout_of(LINE, [-2.55, 1.55, 0, 0, -0.25, 2.85], UP * np.c_[[1, 2, 0.5, 1, 3]]), f_number=1.5),
        256,
    ),
    "record starts late and ends early": (layout_of(SPHERE, [-0.8, 0.8, -0.4, 0.4, -1, 1], delay=39.71e-6), 24),
    "uneven areas, some facing away": (
        layout_of(SPHERE, [-1, 1, 0, 0.5, 0, 1], SPHERE * np.c_[[-1, 2, -3, -0.5, 1]]),
        2048,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_matches_the_reference(place, case):
    layout, samples = CASES[case]
    traces = noise(layout.detectors, samples)
    assert error(backproject(place(traces), layout), reference(traces, layout)) < 1e-3


def test_one_pass_gives_each_subset_of_each_frame(place):
    layout, traces = layout_of(SPHERE, [0, 0.9, 0, 0.5, 0, 0.6]), noise(2, 5, 2048)
    subsets = np.array([[1, 1, 0, 0, 1], [1, 0, 1, 0, 0]], bool)
    images = backproject_subsets(place(traces), layout, subsets)
    for kept, frames in zip([np.ones(5, bool), *subsets], images, strict=True):
        for frame, image in zip(traces, frames, strict=True):
            assert error(image, reference(frame[kept], layout.select(kept))) < 1e-3


def test_voxels_behind_or_on_every_detector_are_zero(place):
    layout = layout_of(LINE, [-1.05, 1.05, 0, 0, -0.45, 0.05], UP)
    assert backproject(place(noise(5, 64) + 1), layout).abs().max() < 1e-6


def test_smaller_pieces_give_the_same_image_and_report_their_progress():
    layout, traces = layout_of(arrays.sphere(100, 0.06), [-1, 1] * 3), torch.from_numpy(noise(100, 2048))
    done = []
    with pieces_divided_by(1 << 24):
        image = backproject_subsets(traces, layout, None, lambda fraction, *_: done.append(fraction))[0]
    assert error(image, backproject(traces, layout).numpy()) < 1e-3
    assert len(done) > 3
    assert done[-1] == 1


@settings(max_examples=40)
@given(seed=st.integers(0, 10_000))
def test_any_geometry_matches_the_reference(seed):
    rng = np.random.default_rng(seed)
    positions = rng.normal(size=(12, 3)) * rng.choice([2e-3, 1e-2, 3e-2]) + rng.normal(size=3) * 0.05
    spacing = rng.choice([0.03, 0.1, 0.4])
    low = positions.mean(0) * 1e3 + rng.normal(size=3)
    fov = np.c_[low, low + rng.integers(0, 20, 3) * spacing].ravel()
    layout = layout_of(positions, fov, spacing=spacing * 1e-3, delay=rng.uniform(-1e-6, 1e-6))
    layout = replace(layout, f_number=rng.choice([0, 0, 0.1, 1, 10]))
    traces = noise(12, 1500, seed=seed)
    assert error(backproject(torch.from_numpy(traces), layout), reference(traces, layout)) < 1e-3
