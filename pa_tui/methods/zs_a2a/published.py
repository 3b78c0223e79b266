"""The paper's own recipe: a new network for every slice, floored at zero and scaled to its own peak."""

from functools import partial

import torch
from torch import Tensor

from pa_tui.methods.zs_a2a.network import Predictor, pad
from pa_tui.methods.zs_a2a.training import Recipe, train
from pa_tui.progress import Tick

# The paper gives a rate of 0.01; its authors' notebook runs at 0.001.
PUBLISHED = Recipe(48, 3000, 1e-3, lambda step, steps: 0.6 ** (step // 1000))


def clean_each_slice(direct: Tensor, pair: Tensor, recipe: Recipe, seed: int, tick: Tick) -> Tensor:
    """`direct` is (images, slices, rows, columns), and `pair` two of those."""
    slices, pairs = direct.flatten(0, 1), pair.flatten(1, 2)
    cleaned, steps = slices.new_zeros(slices.shape), recipe.steps
    for index in slices.amax((1, 2)).gt(0).nonzero().flatten().tolist():
        images = torch.cat([slices[index, None], pairs[:, index]]).clamp_min(0).unsqueeze(-1)
        peaks = images.amax((1, 2), keepdim=True).clamp_min(1e-30)
        images = pad(images / peaks)
        network = Predictor(recipe.channels, seed).to(slices.device)
        for step, losses in enumerate(train(network, partial(_whole, images[1:]), recipe), index * steps + 1):
            # However many slices there are, the curves get one slice's worth of points.
            tick(step / (steps * len(slices)), None if step % len(slices) else losses)
        with torch.no_grad():
            cleaned[index] = network(images[:1])[0].clamp(0, 1) * peaks[0, ..., 0]
    return cleaned.view(direct.shape)


def _whole(pair: Tensor) -> tuple[Tensor, float]:
    return pair.unsqueeze(1), 1.0
