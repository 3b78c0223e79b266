"""Scoring a network on the held-out images."""

from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

from pa_tui.methods.pat_adn.card import ValidationScores
from pa_tui.methods.pat_adn.inference import Network, clean_images, to_unit
from pa_tui.methods.pat_adn.training.dataset import Dataset
from pa_tui.metrics.similarity import psnr, ssim

PATCH = 7
DIRECTIONS = 32
PATCHES_A_SIDE = 2**16


def validate(network: Network, data: Dataset, step: int, device: torch.device) -> ValidationScores:
    def clean(image: Tensor) -> Tensor:
        return clean_images(network, image[None].to(device))[0].cpu()

    direct, cleaned, full = data.held_sparse, [clean(image) for image in data.held_sparse], data.held_full
    if not data.one_scale:
        direct, cleaned, full = ([to_unit(image) for image in side] for side in (direct, cleaned, full))
    if not data.paired:
        # The distance counts against a network that leaves streaks, and the harm against one that erases structure.
        harm = fmean(float((to_unit(clean(image)) - image).abs().mean()) for image in full)
        return ValidationScores(step=step, images=len(direct), unpaired_error=harm + _patch_distance(cleaned, full))
    return ValidationScores(
        step=step,
        images=len(direct),
        psnr=fmean(map(psnr, cleaned, full)),
        ssim=fmean(map(ssim, cleaned, full)),
        direct_psnr=fmean(map(psnr, direct, full)),
        direct_ssim=fmean(map(ssim, direct, full)),
    )


def example(network: Network, data: Dataset, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The middle held-out image, that image cleaned, and a full-view one. Without pairs that shows another object."""
    sparse, full = (side[len(side) // 2] for side in (data.held_sparse, data.held_full))
    if not data.one_scale:
        sparse, full = to_unit(sparse), to_unit(full)
    return sparse, clean_images(network, sparse[None].to(device))[0].cpu(), full


def _patch_distance(first: list[Tensor], second: list[Tensor]) -> float:
    """The sliced Wasserstein distance between the patches of two sets of images: leftover streaks raise it."""
    filters = torch.randn(DIRECTIONS, 1, PATCH, PATCH, generator=torch.Generator().manual_seed(0)) / PATCH

    def quantiles(images: list[Tensor]) -> Tensor:
        each = PATCHES_A_SIDE // len(images)
        responses = (F.conv2d(image[None], filters).flatten(1) for image in images)
        pooled = torch.cat([r[:, torch.linspace(0, r.shape[1] - 1, each).long()] for r in responses], 1).sort().values
        return pooled[:, torch.linspace(0, pooled.shape[1] - 1, 1026).long()[1:-1]]

    return float((quantiles(first) - quantiles(second)).abs().mean())
