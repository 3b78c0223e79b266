"""Small windows on (slices, rows, columns) images: to train on, and to preview with."""

import numpy as np
import torch
from torch import Tensor

from pa_tui.methods.zs_a2a.network import REACH, Predictor

PATCHES, SIDE = 32, 12
BRIGHT_PATCHES = 1  # of each step's: vessels fill too little of a volume to be met by chance alone
CANDIDATES = 100_000


def windows(slices: Tensor, corners: Tensor, side: int) -> Tensor:
    """(..., corners, side, side) from each (slice, row, column), with `REACH` more all round. Edges repeat."""
    offsets = torch.arange(-REACH, side + REACH, device=slices.device)
    rows = (corners[:, 1:2] + offsets).clamp_(0, slices.shape[-2] - 1)
    columns = (corners[:, 2:3] + offsets).clamp_(0, slices.shape[-1] - 1)
    return slices[..., corners[:, 0, None, None], rows[:, :, None], columns[:, None]]


class Patches:
    """Each call gives the next step's patches, from the same places in both subset images, on their device."""

    def __init__(self, pair: Tensor, direct: Tensor, scales: Tensor, steps: int, seed: int) -> None:
        rng, device = np.random.default_rng(seed), pair.device
        filled = np.flatnonzero(scales.cpu() > 0)
        places = rng.integers([len(filled), *direct.shape[1:]], size=(CANDIDATES, 3))
        places[:, 0] = filled[places[:, 0]]
        at = torch.as_tensor(places, device=device).unbind(1)
        brightness = (direct[at] / scales[at[0]]).clamp_min(1e-6).double().cpu().numpy() ** 3
        bright = rng.choice(CANDIDATES, (steps, BRIGHT_PATCHES), p=brightness / brightness.sum())
        corners = places[np.c_[bright, rng.integers(CANDIDATES, size=(steps, PATCHES - BRIGHT_PATCHES))]]
        corners[..., 1:] -= rng.integers(SIDE, size=(steps, PATCHES, 2))
        self._pair, self._scales, self._corners = pair, scales, torch.as_tensor(corners, device=device)
        self._step = torch.zeros(1, dtype=torch.int64, device=device)

    def __call__(self) -> Tensor:
        corners = self._corners.index_select(0, self._step)[0]
        self._step += 1
        return windows(self._pair, corners, SIDE) / self._scales[corners[:, 0], None, None]


@torch.no_grad()
def clean_brightest(network: Predictor, slices: Tensor, axis: int, scale: Tensor) -> tuple[Tensor, Tensor]:
    """The projection along that axis, and its voxels cleaned: a preview for the cost of a few slices."""
    brightest, depth = slices.max(axis, keepdim=True)
    places = list(torch.meshgrid(*(torch.arange(n, device=slices.device) for n in depth.shape), indexing="ij"))
    places[axis] = depth
    around = windows(slices, torch.stack(places, -1).view(-1, 3), 1).unsqueeze(1) / scale
    return brightest, torch.cat([network(part) for part in around.split(1 << 14)]).view_as(brightest) * scale
