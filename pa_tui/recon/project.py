"""Forward projection: the traces that point sources leave, and the transpose of that.

Delays, interpolation and who hears what are those of back-projection, so for one detector `project` is its exact
adjoint. No weight falls with distance: the UBP filter's factor t has already undone that.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pa_tui.geometry.layout import Layout
from pa_tui.recon.kernels import project_numba


@dataclass(frozen=True)
class Projector:
    """A layout on the working device, with lengths in samples. Points are (3, n): rows of x, y and z."""

    detectors: Tensor  # (detectors, 8): position, normal, the record's first sample, padding
    axes: tuple[Tensor, ...]
    samples: int

    @classmethod
    def of(cls, layout: Layout, samples: int, device: torch.device) -> Self:
        positions, axes = layout.in_samples()
        table = np.c_[positions, layout.normals, np.full((layout.detectors, 2), layout.first_sample)]
        detectors, *on_device = (torch.tensor(part, dtype=torch.float32, device=device) for part in (table, *axes))
        return cls(detectors, tuple(on_device), samples)

    def select(self, detectors: Tensor | slice) -> Self:
        return replace(self, detectors=self.detectors[detectors])

    def points(self, voxels: Tensor) -> Tensor:
        """Where the voxels with these indices into the flattened (z, y, x) image lie."""
        x, y, z = self.axes
        return torch.stack([x[voxels % len(x)], y[voxels // len(x) % len(y)], z[voxels // (len(x) * len(y))]])

    def project(self, points: Tensor, amplitudes: Tensor) -> Tensor:
        """The (detectors, samples) that sources at `points` leave."""
        amplitudes = amplitudes.contiguous()
        if points.is_cuda:
            from pa_tui.recon.kernels import project_triton

            return project_triton.scatter(points, amplitudes, self.detectors, self.samples)
        arrays = points.numpy(), amplitudes.numpy(), self.detectors.numpy()
        return torch.from_numpy(project_numba.scatter(*arrays, self.samples))

    def transpose(self, points: Tensor, traces: Tensor) -> Tensor:
        """The plain sum of the traces at each point's delays."""
        if points.is_cuda:
            from pa_tui.recon.kernels import project_triton

            return project_triton.gather(points, traces.contiguous(), self.detectors)
        padded = torch.nn.functional.pad(traces, (0, 2)).contiguous()
        return torch.from_numpy(project_numba.gather(points.numpy(), padded.numpy(), self.detectors.numpy()))
