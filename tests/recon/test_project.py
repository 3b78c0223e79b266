import numpy as np
import pytest
import torch

from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.recon.backproject import backproject
from pa_tui.recon.project import Projector

SAMPLES = 70


def awkward(detectors, seed=0):
    """An off-centre grid that a delayed, short record covers in part, and detectors that face any way."""
    rng = np.random.default_rng(seed)
    grid = Grid.from_fov([1e-3, 4.4e-3, -1e-3, 1.2e-3, 2e-3, 3e-3], 2e-4)
    outward = rng.normal(size=(detectors, 3))
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    layout = Layout(grid.centre + 6e-3 * outward, rng.normal(size=(detectors, 3)) - outward, 40e6, 1480, 3.21e-6, grid)
    projector = Projector.of(layout, SAMPLES, torch.device("cpu"))
    volume, traces = (torch.tensor(rng.normal(size=n), dtype=torch.float32) for n in (grid.size, (detectors, SAMPLES)))
    return layout, projector, projector.points(torch.arange(grid.size)), volume, traces


def test_projection_is_the_adjoint_of_each_detectors_back_projection():
    layout, projector, points, volume, traces = awkward(24)
    images = torch.stack([backproject(traces[d, None], layout.select([d])).flatten() for d in range(24)])
    assert 0.2 < (images == 0).float().mean() < 0.8  # some voxels are behind a detector or outside the record
    forward = (projector.project(points, volume) * traces).sum(1)
    torch.testing.assert_close(forward, images @ volume, atol=0.01, rtol=1e-3)
    torch.testing.assert_close(projector.transpose(points, traces), images.sum(0), atol=1e-3, rtol=1e-3)


def test_a_source_arrives_after_its_time_of_flight():
    grid = Grid.from_fov([-1e-3, 1e-3, -2e-3, 2e-3, -1e-3, 1e-3], 1e-4)
    layout = Layout(np.array([[0.02, 0.01, 0]]), np.array([[-1.0, 0, 0]]), 40e6, 1500, 5e-6, grid)
    projector = Projector.of(layout, 1000, torch.device("cpu"))
    voxel = torch.tensor([np.ravel_multi_index((3, 30, 7), grid.shape)])
    trace = projector.project(projector.points(voxel), torch.tensor([2.0]))[0]
    flight = np.linalg.norm(layout.positions[0] - [grid.x[7], grid.y[30], grid.z[3]]) / 1500
    assert trace.sum() == pytest.approx(2)
    assert trace @ torch.arange(1000.0) / 2 == pytest.approx((flight - 5e-6) * 40e6, abs=1e-3)


def test_the_gpu_kernels_agree_with_the_cpu_ones():
    kernels = pytest.importorskip("pa_tui.recon.kernels.project_triton")
    _, projector, points, volume, traces = awkward(kernels.DETECTORS + 3, seed=1)
    points, volume = points[:, ::6].contiguous(), volume[::6].contiguous()
    assert len(volume) > kernels.POINTS and len(volume) % kernels.POINTS
    device = "cuda" if torch.cuda.is_available() else "cpu"
    there, detectors = points.to(device), projector.detectors.to(device)
    scattered = kernels.scatter(there, volume.to(device), detectors, SAMPLES)
    gathered = kernels.gather(there, traces.to(device), detectors)
    torch.testing.assert_close(scattered.cpu(), projector.project(points, volume), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(gathered.cpu(), projector.transpose(points, traces), atol=1e-3, rtol=1e-3)
