"""Learning variances by maximising the evidence, the probability of the traces with the unknowns integrated out.

Let the traces y be a sum of Gaussian variables x_j, each with a variance v_j and a signal a_j, so that y has the
covariance C = sum of v_j a_j a_j*. The pull on x_j is g_j = a_j* C^-1 y, and its likeliest value is v_j g_j. MacKay's
rule (Bayesian interpolation, Neural Computation 4, 1992; Tipping, JMLR 1, 2001) is

    v_j <- |v_j g_j|^2 / (v_j a_j* C^-1 a_j)

that is, its energy over the degrees of freedom that it takes up. The denominator would need the inverse of C. But
a_j* C^-1 a_j is also the mean of |g_j|^2 in scans drawn from the model. So one such scan is solved beside the real
ones, as the last channel, and both sides are averaged over neighbours.
"""

import numpy as np
import torch
from torch import Tensor

from pa_tui.methods.peel.solver import ratio
from pa_tui.recon.memory import upload


def seen_and_due(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean over the real channels, and the drawn one."""
    return values[:-1].mean(0), values[-1]


def mackay(energy: Tensor, freedom: Tensor, prior: float) -> Tensor:
    """The new variances. Each also counts `prior` times an average one's data, so that none is lost for good."""
    return ratio(energy.add_(energy.mean(), alpha=prior), freedom.add_(freedom.mean(), alpha=prior))


def gaussian_blur(places: Tensor, width: float) -> Tensor:
    """The matrix that blurs a row of values at these places."""
    offset = (places[:, None] - places) / width
    weights = torch.exp(-offset.square().clamp_max(16) / 2) * (offset.abs() < 4)
    return weights / weights.sum(0)


def white_noise(random: np.random.Generator, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Complex, with a variance of 1. It is drawn on the CPU, so that every device gets the same."""
    parts = random.standard_normal((*shape, 2), np.float32) * np.float32(0.5**0.5)
    return torch.view_as_complex(upload(parts, device))
