"""How much of the predicted artifacts is taken away, and where. The network alone dims vessels too."""

import torch
from torch import Tensor

HALVING_SUBSET = 0.78  # the share of the detectors at which the background is halved
WEAKEST, STRONGEST_IN_A_PLANE, STRONGEST = 0.7, 1.1, 1.3  # multiples of the prediction
CLEAR_FROM, CLEAR_AT = 1.6, 5.5  # standard deviations above the direct image's mean
MOST_OVER_REMOVED = 2.5
SAMPLED_VOXELS = 200_000


def background_left(subset: float) -> float:
    """Faint vessels dim with the background, so its depth follows the subset's share alone, and not the scene."""
    return 1 / (1 + (1 / subset - 1) / (1 / HALVING_SUBSET - 1))


def moderate(cleaned: Tensor, direct: Tensor, subset: float) -> None:
    """Turn the network's output for one (slices, rows, columns) image into the final one, in place."""
    stride = direct.numel() // SAMPLED_VOXELS | 1
    before, after = direct.flatten()[::stride], cleaned.flatten()[::stride]
    strengths = torch.linspace(
        WEAKEST, STRONGEST if len(direct) > 1 else STRONGEST_IN_A_PLANE, 31, device=direct.device
    )
    left = torch.lerp(before, after, strengths[:, None]).abs_().mean(1)
    strength = torch.where(left <= background_left(subset) * before.abs().mean(), strengths, strengths[-1]).min()
    cleaned.lerp_(direct, 1 - strength)

    deviation, mean = torch.std_mean(direct, correction=0)
    # In a well-sampled image the deviation is the object's own, and what was removed is the better measure of streaks.
    removed, kept = (direct - cleaned).std(correction=0), cleaned.std(correction=0).clamp_min(1e-30)
    restore_clear_structure(cleaned, direct, deviation * (MOST_OVER_REMOVED * removed / kept).clamp_max(1), mean)


def restore_clear_structure(cleaned: Tensor, direct: Tensor, deviation: Tensor, mean: Tensor) -> None:
    """What stood clear of the streaks gets its own amplitude back, by degrees."""
    slope = 1 / ((CLEAR_AT - CLEAR_FROM) * deviation.clamp_min(1e-30))
    cleaned.lerp_(direct, (direct - (mean + CLEAR_FROM * deviation)).mul_(slope).clamp_(0, 1))
