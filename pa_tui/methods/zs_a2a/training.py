"""Training the predictor on a pair of subset images. Both recipes go through `train`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from pa_tui.errors import MethodError
from pa_tui.methods.cuda_graph import Repeated
from pa_tui.methods.zs_a2a.network import REACH, Predictor, crop

STEPS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 50}  # a look at the losses waits for the device


@dataclass(frozen=True)
class Recipe:
    channels: int
    steps: int
    learning_rate: float
    schedule: Callable[[int, int], float]  # (step, steps) to a factor on the rate


def _warm_then_cosine(step: int, steps: int) -> float:
    return min(1.0, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


RECIPES = {
    "fast": Recipe(16, 250, 1e-2, _warm_then_cosine),
    # The paper gives a rate of 0.01; its authors' notebook runs at 0.001.
    "published": Recipe(48, 3000, 1e-3, lambda step, steps: 0.6 ** (step // 1000)),
}
PATCHES, PATCH_SIDE = 32, 12


class Patches:
    """Random patches, from the same places in both (2, slices, rows, columns) images, drawn on their device."""

    def __init__(self, pair: Tensor, steps: int, rng: np.random.Generator) -> None:
        self._pair, device = pair, pair.device
        sizes = np.array(pair.shape[1:])
        corners = rng.integers(
            [0, -PATCH_SIDE // 2, -PATCH_SIDE // 2],
            sizes - [0, PATCH_SIDE // 2 - 1, PATCH_SIDE // 2 - 1],
            (steps, PATCHES, 3),
        )
        self._corners = torch.as_tensor(corners, device=device)
        self._offsets = torch.arange(-REACH, PATCH_SIDE + REACH, device=device)
        self._step = torch.zeros(1, dtype=torch.int64, device=device)

    def __call__(self) -> Tensor:
        slices, rows, columns = self._corners.index_select(0, self._step)[0, :, :, None].unbind(1)
        self._step += 1
        rows = (rows + self._offsets).clamp_(0, self._pair.shape[2] - 1)
        columns = (columns + self._offsets).clamp_(0, self._pair.shape[3] - 1)
        return self._pair[:, slices[:, None], rows[:, :, None], columns[:, None]]


def train(network: Predictor, draw: Callable[[], Tensor], recipe: Recipe) -> Iterator[dict[str, float]]:
    """Train on the padded (2, images, rows, columns) that `draw` gives, yielding each step's losses."""
    device = next(network.parameters()).device
    rate = torch.tensor(recipe.learning_rate, device=device)
    optimiser = torch.optim.Adam(network.parameters(), rate, fused=True, capturable=device.type == "cuda")

    def step() -> Tensor:
        pair = draw()
        cleaned = network(pair.flatten(0, 1).unsqueeze(1)).view_as(crop(pair))
        losses = torch.stack([mse_loss(cleaned, crop(pair).flip(0)), mse_loss(cleaned[0], cleaned[1])])
        optimiser.zero_grad()
        losses.sum().backward()
        optimiser.step()
        return losses.detach()

    repeated, pending = Repeated(step, device), []
    for number in range(recipe.steps):
        rate.fill_(recipe.learning_rate * recipe.schedule(number, recipe.steps))
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=True, deterministic=True):
            pending.append(repeated().clone())
        if len(pending) == STEPS_BETWEEN_LOOKS[device.type] or number == recipe.steps - 1:
            for residual, consistency in torch.stack(pending).tolist():
                if not math.isfinite(residual + consistency):
                    raise diverged()
                yield {"total": residual + consistency, "residual": residual, "consistency": consistency}
            pending.clear()


def diverged() -> MethodError:
    return MethodError("ZS-A2A's training diverged. Lower zs_a2a.learning_rate, or leave it unset.")
