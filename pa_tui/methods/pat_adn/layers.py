"""The building blocks of PAT-ADN, written to keep feature maps channels-last throughout."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPSILON = 1e-5
LEAK = 0.2
Border = Literal["reflect", "replicate"]


def on_gpu(x: Tensor) -> bool:
    """Chooses between forms of a layer that give the same numbers at different speeds."""
    return x.is_cuda


def pad(x: Tensor, width: int, mode: Border = "reflect") -> Tensor:
    if on_gpu(x):  # CUDA's 2-D padding would reorder the channels; the 3-D one on this view does not
        return F.pad(x.permute(0, 2, 3, 1), (0, 0, width, width, width, width), mode).permute(0, 3, 1, 2)
    return F.pad(x, (width,) * 4, mode)


def standardize(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    return (x - mean) * torch.rsqrt(variance + EPSILON).to(x.dtype)


def instance_norm(x: Tensor) -> Tensor:
    # CUDA's group norm reorders the channels and gives a whole group to a single thread block.
    return standardize(x, (2, 3)) if on_gpu(x) else F.group_norm(x, x.shape[1], eps=EPSILON)


class NormedConv(nn.Module):
    """Convolution and instance norm. It has no bias, since the norm would remove it."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, bias=False)
        self.padding = (kernel - 1) // 2

    def forward(self, x: Tensor) -> Tensor:
        return instance_norm(self.conv(pad(x, self.padding)))


class Residual(nn.Module):
    def __init__(self, width: int, leak: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList([NormedConv(width, width, 3), NormedConv(width, width, 3)])
        self.leak = leak

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers[1](F.leaky_relu(self.layers[0](x), self.leak))


class Up(nn.Module):
    """Nearest-neighbour x2, a 5x5 convolution that halves the width, layer norm and LeakyReLU.

    With a replicated border the first two equal one 3x3 convolution for each of the four output
    phases, which takes 9/25 of the work. Only the authors' checkpoints need the reflected border.
    """

    taps: Tensor

    def __init__(self, width: int, border: Border) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width // 2, 5)
        self.gamma, self.beta = nn.Parameter(torch.ones(width // 2)), nn.Parameter(torch.zeros(width // 2))
        self.border = border
        coarse_pixel = (torch.arange(2)[:, None] + torch.arange(5)) // 2
        taps = F.one_hot(coarse_pixel, 3).float()
        self.register_buffer("taps", torch.einsum("pya,qxb->yxpqab", taps, taps).reshape(25, 36), persistent=False)

    def convolve(self, x: Tensor) -> Tensor:
        if self.border == "reflect":
            return self.conv(pad(F.interpolate(x, scale_factor=2.0), 2))
        batch, inputs, rows, columns = x.shape
        folded = (self.conv.weight.flatten(2) @ self.taps).unflatten(2, (4, 3, 3)).permute(2, 0, 1, 3, 4)
        assert self.conv.bias is not None
        phases = F.conv2d(pad(x, 1, "replicate"), folded.reshape(-1, inputs, 3, 3), self.conv.bias.repeat(4))
        interleaved = phases.permute(0, 2, 3, 1).unflatten(3, (2, -1)).transpose(2, 3)
        return interleaved.reshape(batch, 2 * rows, 2 * columns, -1).permute(0, 3, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        x = self.convolve(x)
        if on_gpu(x):
            gamma, beta = (value.to(x.dtype)[:, None, None] for value in (self.gamma, self.beta))
            x = torch.addcmul(beta, standardize(x, (1, 2, 3)), gamma)
        else:
            x = F.group_norm(x, 1, self.gamma, self.beta, EPSILON)
        return F.leaky_relu(x, LEAK)
