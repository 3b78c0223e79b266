"""The fast recipe: one small network for a whole scan, trained on patches of signed images.

It keeps the paper's subsets, its three layers and its two losses, and differs in three ways.

1. The subset images differ from the direct one only in wavelengths that the whole array aliases (`cleaner`). A network
   that learns from their coarser streaks removes real structure.
2. The network also sees each voxel's surroundings (`features`), and its last layer is gated (`network`).
3. The losses are weighted. Where it finds only streaks, the best network keeps 1 / (1 + (1 + 2 w) (N - M) / M) of the
   image, for subsets of M out of N detectors and a weight w on the consistency. Where the direct image is bright, the
   residual counts for more and the consistency for less, or vessels would dim too.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pa_tui.methods.zs_a2a.features import CHANNELS, feature_slabs
from pa_tui.methods.zs_a2a.network import Predictor, pad
from pa_tui.methods.zs_a2a.patches import brightest_places, choose_places, windows
from pa_tui.methods.zs_a2a.training import Draw, Recipe, train
from pa_tui.progress import Tick, ignore, part_of
from pa_tui.recon.memory import piece, upload

PATCHES, SIDE = 192, 2  # in each step. Many small ones beat a few large ones, whose pixels are much alike.
MOST_DRAWS = 128  # sets of patches that are cut out; later steps use them again
# In a plane the alias guard gives faint structure back, and measured scans gain most from 2 to 4. In a sparse volume
# faint vessels are all finer than the limit and dim with the streaks: 1.9 leaves them two thirds of their amplitude.
CONSISTENCY_IN_A_PLANE, CONSISTENCY_IN_A_VOLUME = 3.0, 1.9
# Importance is 2 at that many deviations above the mean. Past the cap, a few bright patches would drown all the others.
BRIGHT, MOST_IMPORTANCE = 2.0, 4.0
PIXELS_AT_ONCE = {"cpu": 1 << 16, "cuda": 1 << 22}  # on the CPU, what fits in the cache


def _warm_then_cosine(step: int, steps: int) -> float:
    return min(1.0, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


FAST = Recipe(16, 400, 1e-2, _warm_then_cosine)


class FastNetwork:
    """All images are (images, slices, rows, columns), and are scaled one by one, so one network serves them all."""

    def __init__(self, recipe: Recipe, seed: int, device: torch.device) -> None:
        self._recipe, self._seed = recipe, seed
        self._network = Predictor(recipe.channels, seed, inputs=CHANNELS, gated=True).to(device)
        # These give the features, all but the image itself, a mean of 0 and a deviation of 1 on the training patches.
        self._means, self._spreads = torch.zeros(CHANNELS, device=device), torch.ones(CHANNELS, device=device)

    def train(self, direct: Tensor, subset_image: Callable[[int], Tensor], tick: Tick) -> None:
        """`subset_image(0)` and `(1)` are asked for one at a time, to save memory. Not all images may be blank."""
        consistency = CONSISTENCY_IN_A_PLANE if direct.shape[1] == 1 else CONSISTENCY_IN_A_VOLUME
        draw = self._patches(direct, subset_image, part_of(tick, 0, 0.2))
        for step, losses in enumerate(train(self._network, draw, self._recipe, consistency), 1):
            tick(0.2 + 0.8 * step / self._recipe.steps, losses)

    @torch.no_grad()
    def clean(self, direct: Tensor, tick: Tick) -> Tensor:
        cleaned, scales = direct.clone(memory_format=torch.contiguous_format), _scales(direct)
        count = max(1, piece(PIXELS_AT_ONCE[direct.device.type]) // direct[0, 0].numel())
        for first, slab in feature_slabs(direct):
            slices = self._standardise(slab, scales[..., None]).flatten(0, 1)
            artifacts = slices.new_empty(slices.shape[:-1])
            for start in range(0, len(slices), count):
                artifacts[start : start + count] = self._network.artifacts(pad(slices[start : start + count]))
                tick((first + slab.shape[1] * start / len(slices)) / direct.shape[1])
            cleaned[:, first : first + slab.shape[1]].addcmul_(artifacts.view(slab.shape[:-1]), scales, value=-1)
        return cleaned

    def previewer(self, direct: Tensor, axes: list[int]) -> Callable[[], list[Tensor]]:
        """It gives the first image's projections along those axes, as the network would now leave them.

        In a volume only the voxels that the direct projections show are cleaned, at the cost of a few slices.
        """
        image = direct[:1]
        if image.shape[1] == 1:
            return lambda: [self.clean(image, ignore)[0].amax(axis, keepdim=True) for axis in axes]
        shapes = [image[0].narrow(axis, 0, 1).shape for axis in axes]

        @cache
        def surroundings() -> Tensor:
            places = np.concatenate([brightest_places(image[0], axis) for axis in axes])
            return self._standardise(windows(image, places, 1, ignore), _scales(image))

        @torch.no_grad()
        def preview() -> list[Tensor]:
            parts = surroundings().split(piece(PIXELS_AT_ONCE[image.device.type]) // 8 + 1)
            voxels = (torch.cat([self._network(part) for part in parts]) * _scales(image)).flatten()
            return [
                part.view(shape) for part, shape in zip(voxels.split([*map(math.prod, shapes)]), shapes, strict=True)
            ]

        return preview

    def _standardise(self, features: Tensor, scales: Tensor) -> Tensor:
        return features.div_(scales.clamp_min(1e-30)).sub_(self._means).div_(self._spreads)

    def _patches(self, direct: Tensor, subset_image: Callable[[int], Tensor], tick: Tick) -> Draw:
        device, draws = direct.device, min(self._recipe.steps, MOST_DRAWS)
        scales = _scales(direct).clamp_min(1e-30)
        deviations = (direct - direct.mean((1, 2, 3), keepdim=True)).div_(scales)
        places = choose_places(deviations, draws * PATCHES, self._seed)
        image, depth, row, column = upload(places, device).T[..., None, None]
        offsets = torch.arange(SIDE, device=device)
        rows = (row + offsets[:, None]).clamp_max(direct.shape[2] - 1)
        columns = (column + offsets).clamp_max(direct.shape[3] - 1)
        importance = (deviations[image, depth, rows, columns].clamp_min_(0) / BRIGHT).pow_(3).add_(1)
        importance = importance.clamp_max_(MOST_IMPORTANCE).unflatten(0, (draws, PATCHES))
        del deviations

        pair = torch.stack(
            [windows(subset_image(n), places, SIDE, part_of(tick, n / 2, (n + 1) / 2)) for n in range(2)]
        ).div_(scales[image[:, 0, 0]])
        spreads, means = torch.std_mean(pair.flatten(0, -2)[:, 1:], 0, correction=0)
        self._means[1:], self._spreads[1:] = means, spreads.clamp_min(1e-6)
        pair = pair.sub_(self._means).div_(self._spreads).unflatten(1, (draws, PATCHES))
        turn = torch.zeros(1, dtype=torch.int64, device=device)

        def draw() -> tuple[Tensor, Tensor]:
            turn.add_(1).remainder_(draws)
            return pair.index_select(1, turn)[:, 0], importance.index_select(0, turn)

        return draw


def _scales(images: Tensor) -> Tensor:
    return images.std((1, 2, 3), correction=0, keepdim=True)
