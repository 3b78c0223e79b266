"""PSNR and SSIM of a plane or a volume. Negative values count as zero, and the range is the reference's peak."""

import math

import torch
from torch import Tensor

WINDOW = 7
SLAB_VOXELS = 1 << 22


def psnr(image: Tensor, reference: Tensor) -> float:
    """In dB; an exact match gives 300."""
    image, reference = _scaled(image, reference)
    return -10 * math.log10(max(float(image.sub_(reference).square_().mean()), 1e-30))


def ssim(image: Tensor, reference: Tensor) -> float:
    """The mean over every even window of 7 voxels a side, with Wang et al.'s constants."""
    image, reference = (torch.atleast_1d(each.squeeze()) for each in _scaled(image, reference))
    overlap = min(WINDOW, len(image)) - 1
    rows = max(4 * WINDOW, SLAB_VOXELS // image[0].numel())
    total, count = 0.0, 0
    for first in range(0, len(image) - overlap, rows):
        a, b = image[first : first + rows + overlap], reference[first : first + rows + overlap]
        mean_a, mean_b = _local_mean(a), _local_mean(b)
        product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
        covariance, variances = _local_mean(a * b) - product, _local_mean(a * a + b * b) - squares
        score = (2 * product + 0.01**2) * (2 * covariance + 0.03**2) / ((squares + 0.01**2) * (variances + 0.03**2))
        total, count = total + float(score.sum()), count + score.numel()
    return total / count


def _scaled(image: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
    peak = float(reference.max())
    scale = peak if peak > 0 else 1.0
    return image.clamp_min(0).div_(scale), reference.clamp_min(0).div_(scale)


def _local_mean(image: Tensor) -> Tensor:
    for axis, length in enumerate(image.shape):
        window = min(WINDOW, length)
        total = image.narrow(axis, 0, length - window + 1).clone()
        for shift in range(1, window):
            total += image.narrow(axis, shift, length - window + 1)
        image = total.div_(window)
    return image
