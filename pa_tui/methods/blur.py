"""Gaussian blurs, as matrix products: few launches on a GPU, and the edges need no padding."""

import torch
from torch import Tensor


def blur(images: Tensor, width: float, slices: slice = slice(None)) -> Tensor:
    """Those slices of (images, slices, rows, columns), blurred in three dimensions by a deviation of `width` voxels."""
    along_z, along_y, along_x = (_gaussian(size, width, images.device) for size in images.shape[1:])
    planes = (along_z[slices] @ images.flatten(2)).unflatten(2, images.shape[2:])
    return along_y @ planes @ along_x.T


def _gaussian(size: int, width: float, device: torch.device) -> Tensor:
    index = torch.arange(size, device=device) / width
    distance = (index[:, None] - index).abs_()
    # Its far tails would be denormal numbers, on which a CPU is slow.
    weights = distance.clamp_max(4).square_().mul_(-0.5).exp_().mul_(distance < 4)
    return weights / weights.sum(1, keepdim=True)
