"""Universal back-projection: the solid-angle-weighted mean of the traces at each voxel's delays.

This module prepares the work and both kernels only add it up. They take lengths in sample periods, and a table that
covers every delay between a detector and the grid, so that they need no bounds check.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from pa_tui.geometry.layout import Layout
from pa_tui.recon.memory import piece

MARGIN = 2  # table entries past the nearest and the farthest voxel, against rounding
TABLE_ENTRIES = 1 << 24  # in one launch: bounds memory
PAIRS = {"cpu": 1 << 30, "cuda": 1 << 37}  # voxel-detector pairs in one launch: bounds the time between yields


def backproject(traces: Tensor, layout: Layout) -> Tensor:
    """Images (..., z, y, x) of filtered traces (..., detectors, samples), on the traces' device."""
    return backproject_subsets(traces, layout, None)[0]


def backproject_subsets(
    traces: Tensor, layout: Layout, subsets: np.ndarray | None, advance: Callable[[float], None] | None = None
) -> Tensor:
    """The full image and one for each row of the mask `subsets`, stacked in front, in one pass over the detectors."""
    accumulate = _kernel_for(traces.device)
    shots = traces.reshape(-1, *traces.shape[-2:])
    everyone = np.ones((1, layout.detectors), bool)
    members = everyone if subsets is None else np.vstack([everyone, subsets])
    sums = shots.new_zeros((len(members), len(shots), *layout.grid.shape))
    weights = shots.new_zeros((len(members), *layout.grid.shape))

    positions, axes = layout.in_samples()
    nearest, farthest = layout.distances()
    starts = np.floor(nearest - layout.first_sample).astype(np.int64) - MARGIN
    width = int((farthest - nearest).max()) + 2 * MARGIN + 2
    normals = layout.normals / np.abs(layout.normals).max()
    # A row: position, normal, and the delay of the table's first entry.
    detectors = np.c_[positions, normals, starts + layout.first_sample].astype(np.float32)

    most = min(
        piece(TABLE_ENTRIES) // (width * len(shots)), PAIRS[traces.device.type] // (layout.grid.size * len(shots))
    )
    done = 0
    for chosen, outputs in _launches(members, max(most, 16)):
        accumulate(_table(shots, chosen, starts[chosen], width), detectors[chosen], axes, sums, weights, outputs)
        done += len(chosen)
        if advance is not None:
            advance(done / layout.detectors)
    # Where every detector faces away, the sum is zero too.
    sums /= weights.clamp_min_(torch.finfo(weights.dtype).tiny).unsqueeze(1)
    return sums.view(len(members), *traces.shape[:-2], *layout.grid.shape)


def _kernel_for(device: torch.device) -> Callable[..., None]:
    """Imported on first use: a CPU build of torch comes without Triton."""
    if device.type == "cuda":
        from pa_tui.recon.kernels import backproject_triton

        return backproject_triton.accumulate
    from pa_tui.recon.kernels import backproject_numba

    return backproject_numba.accumulate


def _launches(members: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, int]]:
    """Batches of detectors that belong to the same images, with those images as a bit mask."""
    masks = (members << np.arange(len(members))[:, None]).sum(0)
    for mask in np.unique(masks):
        group = np.flatnonzero(masks == mask)
        for chosen in np.array_split(group, -(-len(group) // most)):
            yield chosen, int(mask)


def _table(shots: Tensor, chosen: np.ndarray, starts: np.ndarray, width: int) -> Tensor:
    """(images, detectors, width) straight lines between samples, zero outside the record.

    An entry packs the float32 intercept and slope, so that interpolation is one load and one multiply-add.
    """
    samples, device = shots.shape[-1], shots.device
    entry = torch.arange(width + 1, device=device)
    sample = torch.as_tensor(starts, device=device)[:, None] + entry
    recorded = ((sample >= 0) & (sample < samples - 1))[:, :-1]
    flat = sample.clamp_(0, samples - 1) + torch.as_tensor(chosen * samples, device=device)[:, None]
    values = shots.flatten(1).index_select(1, flat.flatten()).view(len(shots), *flat.shape)
    slope = values.diff().mul_(recorded)
    intercept = (values[..., :-1] * recorded).addcmul_(slope, entry[:-1].float(), value=-1)
    return torch.complex(intercept, slope).view(torch.int64)
