"""Before a GPU is trusted with a scan, it must give the CPU's answer for every kind of work that it will get.

The input is seeded white noise, in which any wrong delay, position or weight shows. Running the check also compiles
the kernels and loads cuFFT, cuDNN and cuBLAS, so the first scan does not wait for them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pa_tui.geometry import arrays
from pa_tui.geometry.body import Body
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.methods.cuda_graph import Repeated, has_bfloat16
from pa_tui.recon.backproject import backproject_subsets
from pa_tui.recon.filters import filter_traces
from pa_tui.recon.project import Projector

DETECTORS, SAMPLES = 40, 1536
VOLUME = [0.3e-3, 2.2e-3, -1.0e-3, -0.1e-3, 0.5e-3, 2.3e-3]  # off centre, and no multiple of a kernel's block
PLANE = [*VOLUME[:2], -1.0e-3, 0.7e-3, 0, 0]
BODY = Body(1560.0, (0.5e-3, 0.2e-3), (2e-3, 1e-3), 0.4)  # its outline crosses the plane
TRAINING_STEPS = 6  # three run as they are, and three as a graph


@torch.inference_mode(False)  # whatever a notebook has set
def check_gpu(gpu: torch.device) -> None:
    """Raise if the GPU fails at anything, or differs from the CPU by more than rounding explains."""
    for name, (work, tolerance) in CHECKS.items():
        found = work(gpu).cpu()
        expected = work(torch.device("cpu"))
        error = float((found - expected).norm() / expected.norm())
        if not error < tolerance:
            raise RuntimeError(f"Its {name} differs from the CPU's by {error:.1%}")


def load_cpu_kernel() -> None:
    _backprojection(PLANE, torch.device("cpu"))


def _noise(device: torch.device, *shape: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(shape).standard_normal(shape, np.float32)).to(device)


def _layout(fov: list[float]) -> Layout:
    """Far and near detectors, for which the kernels have separate code, with uneven areas and tilts."""
    rng, grid = np.random.default_rng(0), Grid.from_fov(fov, 1e-4)
    outward = arrays.sphere(DETECTORS, 1.0)
    positions = grid.centre + outward * np.where(np.arange(DETECTORS) % 2, 0.045, 0.004)[:, None]
    # Areas grow with the square of the distance, so that the far detectors weigh as much as the near ones.
    areas = rng.uniform(0.5, 1.5, DETECTORS) * np.square(positions - grid.centre).sum(1)
    normals = (rng.normal(0, 0.2, outward.shape) - outward) * areas[:, None]
    return Layout(positions, normals / areas.max(), 40e6, 1500.0, 0.51e-6, grid)


def _filtering(device: torch.device) -> Tensor:
    return filter_traces(_noise(device, DETECTORS, SAMPLES), _layout(PLANE), "ubp", (0.1e6, 7e6))


def _backprojection(fov: list[float], device: torch.device, body: Body | None = None, f_number: float = 0) -> Tensor:
    subsets = np.random.default_rng(1).random((2, DETECTORS)) < 0.7
    layout = replace(_layout(fov), body=body, f_number=f_number)
    return backproject_subsets(_noise(device, 2, DETECTORS, SAMPLES), layout, subsets)


def _forward_projection(device: torch.device) -> Tensor:
    projector, points = _projector_and_points(device)
    return projector.project(points, torch.view_as_complex(_noise(device, 3, points.shape[1], 2)))


def _transposed_projection(device: torch.device) -> Tensor:
    projector, points = _projector_and_points(device)
    return projector.transpose(points, torch.view_as_complex(_noise(device, 3, DETECTORS, projector.samples, 2)))


def _projector_and_points(device: torch.device) -> tuple[Projector, Tensor]:
    detectors = np.c_[arrays.sphere(DETECTORS, 20.0), np.full(DETECTORS, 17.0)].astype(np.float32)
    return Projector(torch.from_numpy(detectors).to(device), 10.0, 64), _noise(device, 3, 150)


def _training(device: torch.device) -> Tensor:
    """How far gradient descent moves a small network. It is smooth, so that rounding cannot send it another way."""
    dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
    images, targets = _noise(device, TRAINING_STEPS, 4, 8, 12, 12), _noise(device, 4, 8, 8)
    start = _noise(device, 2 * 8 * 8 * 9 + 8) / 8
    weights, step_number = start.clone().requires_grad_(), torch.zeros(1, dtype=torch.int64, device=device)

    def step() -> Tensor:
        *kernels, last = weights.to(dtype).split(8 * 8 * 9)
        features = images.index_select(0, step_number)[0].to(dtype)
        for kernel in kernels:
            features = functional.conv2d(features, kernel.view(8, 3, 3, 8).permute(0, 3, 1, 2)).tanh()
        loss = functional.mse_loss((features.permute(0, 2, 3, 1) @ last).float(), targets)
        weights.data.sub_(torch.autograd.grad(loss, weights)[0], alpha=0.1)
        step_number.add_(1)
        return loss.detach()

    repeated = Repeated(step, device)
    with torch.enable_grad():
        for _ in range(TRAINING_STEPS):
            repeated()
    return weights.detach() - start


# Relative errors. A sound emulated GPU has about 5e-4 in back-projection, and 4e-3 in training with bfloat16.
CHECKS: dict[str, tuple[Callable[[torch.device], Tensor], float]] = {
    "filtering": (_filtering, 5e-3),
    "back-projection of a plane": (partial(_backprojection, PLANE), 5e-3),
    "back-projection of a volume": (partial(_backprojection, VOLUME), 5e-3),
    "back-projection through a body": (partial(_backprojection, PLANE, body=BODY), 5e-3),
    "back-projection with an aperture": (partial(_backprojection, PLANE, f_number=1.5), 5e-3),
    "forward projection": (_forward_projection, 5e-3),
    "transposed projection": (_transposed_projection, 5e-3),
    "training": (_training, 0.1),
}
