"""Small windows on the features of (images, slices, rows, columns): to train on, and to preview with."""

import numpy as np
import torch
from torch import Tensor

from pa_tui.methods.zs_a2a.features import CHANNELS, feature_slabs
from pa_tui.methods.zs_a2a.network import REACH
from pa_tui.progress import Tick
from pa_tui.recon.memory import upload

CANDIDATES = 100_000
BRIGHT_SHARE = 0.15  # of the patches: vessels fill too little of a volume to be met by chance alone


def choose_places(images: Tensor, count: int, seed: int) -> np.ndarray:
    """(count, 4) indices of random voxels, from the images that are not blank."""
    rng, filled = np.random.default_rng(seed), np.flatnonzero(images.flatten(1).any(1).cpu())
    places = rng.integers([len(filled), *images.shape[1:]], size=(CANDIDATES, 4))
    places[:, 0] = filled[places[:, 0]]
    brightness = images[upload(places, images.device).unbind(1)].cpu().double().numpy().clip(1e-6) ** 4
    return rng.choice(places, count, p=(1 - BRIGHT_SHARE) / CANDIDATES + BRIGHT_SHARE * brightness / brightness.sum())


def windows(images: Tensor, places: np.ndarray, side: int, tick: Tick) -> Tensor:
    """(places, rows, columns, features): a square from each place, with `REACH` more all round. Edges repeat."""
    offsets = torch.arange(-REACH, side + REACH, device=images.device)
    found = images.new_empty((len(places), len(offsets), len(offsets), CHANNELS))
    for first, slab in feature_slabs(images):
        inside = np.flatnonzero((places[:, 1] >= first) & (places[:, 1] < first + slab.shape[1]))
        image, depth, row, column = upload(places[inside], images.device).T[..., None, None]
        rows = (row + offsets[:, None]).clamp_(0, images.shape[2] - 1)
        columns = (column + offsets).clamp_(0, images.shape[3] - 1)
        found[upload(inside, images.device)] = slab[image, depth - first, rows, columns]
        tick(first / images.shape[1])
    return found


def brightest_places(image: Tensor, axis: int) -> np.ndarray:
    """The places of the voxels that the projection of one (slices, rows, columns) image along that axis shows."""
    depth = image.argmax(axis, keepdim=True).cpu().numpy()
    places = np.indices((1, *depth.shape))
    places[1 + axis] = depth
    return places.reshape(4, -1).T
