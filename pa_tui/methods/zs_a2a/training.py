"""Training the predictor on a pair of subset images. Both recipes go through `train`."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from pa_tui.errors import MethodError
from pa_tui.methods.cuda_graph import Repeated
from pa_tui.methods.zs_a2a.network import Predictor, crop

BETAS = 0.9, 0.999
STEPS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 50}  # a look at the losses waits for the device
DIVERGED = "ZS-A2A's training diverged. Lower zs_a2a.learning_rate or leave it unset, or try another seed."


@dataclass(frozen=True)
class Recipe:
    channels: int
    steps: int
    learning_rate: float
    schedule: Callable[[int, int], float]  # (step, steps) to a factor on the rate


def _warm_then_cosine(step: int, steps: int) -> float:
    return min(1.0, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


RECIPES = {
    "fast": Recipe(16, 400, 2e-2, _warm_then_cosine),
    # The paper gives a rate of 0.01; its authors' notebook runs at 0.001.
    "published": Recipe(48, 3000, 1e-3, lambda step, steps: 0.6 ** (step // 1000)),
}


def train(network: Predictor, draw: Callable[[], Tensor], recipe: Recipe) -> Iterator[dict[str, float]]:
    """Train on the padded (2, images, rows, columns) that `draw` gives, yielding each step's losses."""
    weights, device = network.weights, network.weights.device
    # Adam is spelt out: torch.optim's first step imports its compiler, which takes as long as this whole training.
    rate, mean, square = torch.zeros((), device=device), torch.zeros_like(weights), torch.zeros_like(weights)

    def step() -> Tensor:
        padded = draw()
        pair = crop(padded)
        cleaned = network(padded.flatten(0, 1).unsqueeze(1)).view_as(pair)
        residual, consistency = mse_loss(cleaned, pair.flip(0)), mse_loss(cleaned[0], cleaned[1])
        (gradient,) = torch.autograd.grad(residual + consistency, weights)
        mean.lerp_(gradient, 1 - BETAS[0])
        square.lerp_(gradient.square(), 1 - BETAS[1])
        weights.data.addcdiv_(mean * rate, square.sqrt().add_(1e-9), value=-1)
        # Three times the loss of doing nothing, and a little more for subsets that hardly differ.
        ceiling = 6 * mse_loss(pair[0], pair[1]) + 0.01 * pair.square().mean()
        return torch.stack([residual, consistency, ceiling]).detach()

    repeated, pending = Repeated(step, device), []
    excess: deque[float] = deque(maxlen=3)
    for number in range(recipe.steps):
        unbiased = math.sqrt(1 - BETAS[1] ** (number + 1)) / (1 - BETAS[0] ** (number + 1))
        rate.fill_(recipe.learning_rate * recipe.schedule(number, recipe.steps) * unbiased)
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=True, deterministic=True):
            pending.append(repeated().clone())
        last = number == recipe.steps - 1
        if last or len(pending) == STEPS_BETWEEN_LOOKS[device.type]:
            for residual, consistency, ceiling in torch.stack(pending).tolist():
                if not math.isfinite(total := residual + consistency):
                    raise MethodError(DIVERGED)
                excess.append(total - ceiling)
                yield {"total": total, "residual": residual, "consistency": consistency}
            pending.clear()
    if min(excess) > 0:
        raise MethodError(DIVERGED)
