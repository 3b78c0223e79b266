"""The artifact predictor."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pa_tui.memory import piece

REACH = 2  # pixels that the two 3x3 layers see on each side
PIXELS_AT_ONCE = {"cpu": 1 << 16, "cuda": 1 << 22}  # on the CPU, what fits in the cache


class Predictor(nn.Module):
    """(images, 1, rows, columns) to the same images without their artifacts, and `REACH` smaller on each side."""

    def __init__(self, channels: int, seed: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, channels, 3),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(channels, channels, 3),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(channels, 1, 1),
        )
        # The weights come from a generator that no other run draws on, and start by predicting no artifacts.
        generator = torch.Generator().manual_seed(seed)
        for layer, bound in ((0, 1 / 3), (2, (9 * channels) ** -0.5), (4, 0)):
            for parameter in self.layers[layer].parameters():
                nn.init.uniform_(parameter, -bound, bound, generator)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda, cache_enabled=False):
            artifacts = self.layers(images)
        return crop(images) - artifacts


def crop(images: Tensor) -> Tensor:
    return images[..., REACH:-REACH, REACH:-REACH]


def pad(images: Tensor) -> Tensor:
    return functional.pad(images, (REACH,) * 4, "replicate")


def slices_at_once(slices: Tensor) -> int:
    return max(1, piece(PIXELS_AT_ONCE[slices.device.type]) // slices[0].numel())
