"""Forward projection: the traces that point sources leave, and the transpose of that.

A source adds its amplitude to each trace at its time of flight, shared linearly between two samples. Amplitudes and
traces are complex, and several channels of them share one pass. No weight falls with distance or angle.
"""

from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Projector:
    """Lengths are in any one unit. Points are (3, n): rows of x, y and z.

    Sound that arrives before or after a trace lands on its first or its last but one sample.
    """

    detectors: Tensor  # (detectors, 4): the position, and the distance that the trace's first sample stands for
    rate: float  # samples to a unit of length
    samples: int

    def select(self, detectors: slice) -> Self:
        return replace(self, detectors=self.detectors[detectors])

    def project(self, points: Tensor, amplitudes: Tensor) -> Tensor:
        """The (channels, detectors, samples) that sources with (channels, n) amplitudes leave."""
        pairs = _kernels(points).scatter(points, _paired(amplitudes), self.detectors, self.rate, self.samples)
        return _unpaired(pairs)[: len(amplitudes)]

    def transpose(self, points: Tensor, traces: Tensor) -> Tensor:
        """The (channels, n) sums of the traces at each point's delays. The traces may be real, and then so are they."""
        kernels = _kernels(points)
        if traces.is_complex():
            return _unpaired(kernels.gather(points, _paired(traces), self.detectors, self.rate))[: len(traces)]
        if len(traces) == 1 and not points.is_cuda:
            return kernels.gather_real(points, traces[0], self.detectors, self.rate)[None]
        return self.transpose(points, traces + 0j).real


def _kernels(points: Tensor) -> ModuleType:
    """Imported on first use: a CPU build of torch comes without Triton."""
    return import_module(f"pa_tui.recon.kernels.project_{'triton' if points.is_cuda else 'numba'}")


def _paired(values: Tensor) -> Tensor:
    """Complex (channels, ...) as real (pairs, ..., 4). Two channels side by side cost the kernels no more than one."""
    if len(values) % 2:
        values = torch.cat([values, torch.zeros_like(values[:1])])
    return torch.view_as_real(values.unflatten(0, (-1, 2)).movedim(1, -1).contiguous()).flatten(-2)


def _unpaired(pairs: Tensor) -> Tensor:
    return torch.view_as_complex(pairs.unflatten(-1, (2, 2))).movedim(-1, 1).flatten(0, 1)
