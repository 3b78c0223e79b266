"""Training the predictor g on a pair of subset images, r1 and r2. Both recipes go through `train`.

    residual    = (mse(r1 - g(r1), r2) + mse(r2 - g(r2), r1)) / 2
    consistency = mse(r1 - g(r1), r2 - g(r2))

These are equations 5 and 6 of "Zero-Shot Artifact2Artifact: Self-incentive artifact removal for photoacoustic imaging
without any data". The paper adds the two with equal weights.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from pa_tui.errors import MethodError
from pa_tui.methods.cuda_graph import Repeated
from pa_tui.methods.zs_a2a.network import Predictor, crop

BETAS = 0.9, 0.999
STEPS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 50}  # a look at the losses waits for the device
DIVERGED = "ZS-A2A's training diverged. Lower zs_a2a.learning_rate or leave it unset, or try another seed."

# A step's padded (2, images, rows, columns, inputs), and each pixel's importance, which multiplies its share of the
# residual and divides its share of the consistency.
Draw = Callable[[], tuple[Tensor, Tensor | float]]


@dataclass(frozen=True)
class Recipe:
    channels: int
    steps: int
    learning_rate: float
    schedule: Callable[[int, int], float]  # (step, steps) to a factor on the rate


def train(
    network: Predictor, draw: Draw, recipe: Recipe, consistency_weight: float = 1.0
) -> Iterator[dict[str, float]]:
    """Yield each step's losses."""
    weights, device = network.weights, network.weights.device
    # Adam is spelt out: torch.optim's first step imports its compiler, which takes as long as this whole training.
    mean, square = torch.zeros_like(weights), torch.zeros_like(weights)
    rates = torch.tensor([_rate(recipe, number) for number in range(recipe.steps)]).to(device, non_blocking=True)
    done = torch.zeros(1, dtype=torch.int64, device=device)
    history = torch.zeros((recipe.steps, 3), device=device)

    def losses(cleaned: Tensor, pair: Tensor, importance: Tensor | float) -> tuple[Tensor, Tensor]:
        residual = ((cleaned - pair.flip(0)).square() * importance).mean()
        return residual, consistency_weight * ((cleaned[0] - cleaned[1]).square() / importance).mean()

    def step() -> Tensor:
        padded, importance = draw()
        pair = crop(padded)
        residual, consistency = losses(network(padded.flatten(0, 1)).view_as(pair), pair, importance)
        (gradient,) = torch.autograd.grad(residual + consistency, weights)
        mean.lerp_(gradient, 1 - BETAS[0])
        square.lerp_(gradient.square(), 1 - BETAS[1])
        weights.data.addcdiv_(mean * rates.index_select(0, done), square.sqrt().add_(1e-9), value=-1)
        # Three times the loss of doing nothing, and a little more for subsets that hardly differ.
        ceiling = 3 * torch.add(*losses(pair, pair, importance)) + 0.01 * pair.square().mean()
        history.index_copy_(0, done, torch.stack([residual, consistency, ceiling]).detach()[None])
        return done.add_(1)

    repeated, stride = Repeated(step, device), STEPS_BETWEEN_LOOKS[device.type]
    excess: deque[float] = deque(maxlen=3)
    for first in range(0, recipe.steps, stride):
        with torch.enable_grad(), _repeatable_convolutions():
            for _ in range(min(stride, recipe.steps - first)):
                repeated()
        for residual, consistency, ceiling in history[first : first + stride].tolist():
            if not math.isfinite(total := residual + consistency):
                raise MethodError(DIVERGED)
            excess.append(total - ceiling)
            yield {"total": total, "residual": residual, "consistency": consistency}
    if min(excess) > 0:
        raise MethodError(DIVERGED)


def _rate(recipe: Recipe, step: int) -> float:
    """With Adam's correction for the bias of its young averages."""
    unbiased = math.sqrt(1 - BETAS[1] ** (step + 1)) / (1 - BETAS[0] ** (step + 1))
    return recipe.learning_rate * recipe.schedule(step, recipe.steps) * unbiased


@contextmanager
def _repeatable_convolutions() -> Iterator[None]:
    """`cudnn.flags` would do, but it raises once a notebook has set `cudnn.conv.fp32_precision`."""
    cudnn = torch.backends.cudnn
    before, cudnn.deterministic, cudnn.benchmark = (cudnn.deterministic, cudnn.benchmark), True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before
