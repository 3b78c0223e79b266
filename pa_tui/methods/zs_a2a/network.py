"""The artifact predictor."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pa_tui.recon.memory import piece

REACH = 2  # pixels that the two 3x3 layers see on each side
PIXELS_AT_ONCE = {"cpu": 1 << 16, "cuda": 1 << 22}  # on the CPU, what fits in the cache


class Predictor(nn.Module):
    """(images, 1, rows, columns) to the same images without their artifacts, and `REACH` smaller on each side.

    Its 3x3, 3x3 and 1x1 layers are views of one vector, so that a step of the optimiser is a handful of operations.
    """

    def __init__(self, channels: int, seed: int) -> None:
        super().__init__()
        self._channels = channels
        self._sizes = [9 * channels, channels, 9 * channels**2, channels, channels, 1]
        # The usual 1 / sqrt(inputs), but a last layer of zeros: it starts by predicting no artifacts.
        bounds = torch.tensor([1 / 3, 1 / 3, (9 * channels) ** -0.5, (9 * channels) ** -0.5, 0, 0])
        uniform = 2 * torch.rand(sum(self._sizes), generator=torch.Generator().manual_seed(seed)) - 1
        self.weights = nn.Parameter(uniform * bounds.repeat_interleave(torch.tensor(self._sizes)))

    def forward(self, images: Tensor) -> Tensor:
        precision = torch.bfloat16 if images.is_cuda else torch.float32
        first, first_bias, second, second_bias, last, last_bias = self.weights.to(precision).split(self._sizes)
        features = images.to(precision)
        for kernel, bias in ((first, first_bias), (second, second_bias)):
            channels_last = kernel.view(self._channels, 3, 3, -1).permute(0, 3, 1, 2)
            features = functional.leaky_relu_(functional.conv2d(features, channels_last, bias), 0.2)
        artifacts = features.permute(0, 2, 3, 1) @ last + last_bias
        return crop(images) - artifacts.unsqueeze(1)


def crop(images: Tensor) -> Tensor:
    return images[..., REACH:-REACH, REACH:-REACH]


def pad(images: Tensor) -> Tensor:
    return functional.pad(images, (REACH,) * 4, "replicate")


def slices_at_once(slices: Tensor) -> int:
    return max(1, piece(PIXELS_AT_ONCE[slices.device.type]) // slices[0].numel())
