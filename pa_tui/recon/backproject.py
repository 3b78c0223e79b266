"""Universal back-projection (Xu and Wang, Physical Review E 71, 016706, 2005).

    image(r) = sum_d w_d(r) b_d(|r - r_d| / c) / sum_d w_d(r),    w_d(r) = max(n_d . (r - r_d), 0) / |r - r_d|^3

b_d is detector d's filtered trace. Its normal n_d is as long as its area, so w_d is the solid angle that it covers.
A receive aperture multiplies w_d by `Layout.acceptance`, in both sums.
The part of the straight path that lies in a body is travelled at the body's own speed, in place of c.
This module prepares the work, and the two kernels only add it up. They take lengths in sample periods, and a table
that covers every delay between a detector and the grid, so that they need no bounds check.
"""

from dataclasses import replace
from math import ceil
from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor

from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.progress import Tick, ignore, part_of
from pa_tui.recon.memory import piece, upload

# Imported on first use: a CPU build of torch comes without Triton.
KERNELS = {
    "cpu": "pa_tui.recon.kernels.backproject_numba:accumulate",
    "cuda": "pa_tui.recon.kernels.backproject_triton:accumulate",
}
MARGIN = 2  # table entries past the nearest and the farthest voxel, against rounding
TABLE_ENTRIES = 1 << 24  # in one table: bounds memory
SLAB_VOXELS = 1 << 24  # whose weights are held at once: bounds memory
PAIRS = {"cpu": 1 << 30, "cuda": 1 << 37}  # voxel-detector pairs in one table: bounds the time between ticks


def backproject(traces: Tensor, layout: Layout) -> Tensor:
    """Images (..., z, y, x) of filtered traces (..., detectors, samples), on the traces' device."""
    return backproject_subsets(traces, layout, None)[0]


def backproject_subsets(traces: Tensor, layout: Layout, subsets: np.ndarray | None, tick: Tick = ignore) -> Tensor:
    """The full image and one for each row of the mask `subsets`, stacked in front, in one pass over the detectors."""
    grid, shots = layout.grid, traces.reshape(-1, *traces.shape[-2:])
    everyone = np.ones((1, layout.detectors), bool)
    members = everyone if subsets is None else np.vstack([everyone, subsets])
    axis = int(np.argmax(grid.shape))
    length = grid.shape[axis]
    thickness = ceil(length / ceil(grid.size / piece(min(grid.size, SLAB_VOXELS))))
    if thickness == length:
        images = _backproject_slab(shots, layout, members, tick)
    else:
        images = shots.new_empty((len(members), len(shots), *grid.shape))
        for first in range(0, length, thickness):
            last, axes = min(first + thickness, length), list(grid.axes)
            axes[2 - axis] = axes[2 - axis][first:last]
            slab, share = replace(layout, grid=Grid(*axes)), part_of(tick, first / length, last / length)
            images.narrow(2 + axis, first, last - first).copy_(_backproject_slab(shots, slab, members, share))
    return images.view(len(members), *traces.shape[:-2], *grid.shape)


def _backproject_slab(shots: Tensor, layout: Layout, members: np.ndarray, tick: Tick) -> Tensor:
    """(members, shots, z, y, x), where each row of `members` is a mask of the detectors in that image."""
    accumulate, device = resolve_name(KERNELS[shots.device.type]), shots.device.type
    sums = shots.new_zeros((len(members), len(shots), *layout.grid.shape))
    weights = shots.new_zeros((len(members), *layout.grid.shape))

    (positions, axes), body = layout.in_samples(), layout.body_in_samples()
    nearest, farthest = layout.distances()
    starts = np.floor(nearest - layout.first_sample).astype(np.int64) - MARGIN
    width = int((farthest - nearest).max()) + 2 * MARGIN + 2
    normals = layout.normals / np.abs(layout.normals).max()
    # A row: position, normal, and the delay of the table's first entry.
    detectors = np.c_[positions, normals, starts + layout.first_sample].astype(np.float32)
    # Detectors that belong to the same images are summed together, so they are kept together.
    outputs = (members << np.arange(len(members))[:, None]).sum(0)
    order = np.argsort(outputs, kind="stable")

    most = max(16, min(piece(TABLE_ENTRIES) // width, PAIRS[device] // layout.grid.size) // len(shots))
    done = 0
    for chosen in np.array_split(order, ceil(len(order) / most)):
        table = _table(shots, chosen, starts[chosen], width)
        accumulate(table, detectors[chosen], outputs[chosen], axes, body, layout.f_number, sums, weights)
        done += len(chosen)
        tick(done / layout.detectors)
    # Where every detector faces away, the sum is zero too.
    return sums.div_(weights.clamp_min_(torch.finfo(weights.dtype).tiny).unsqueeze(1))


def _table(shots: Tensor, chosen: np.ndarray, starts: np.ndarray, width: int) -> Tensor:
    """(images, detectors, width) straight lines between samples, zero outside the record.

    An entry packs the float32 intercept and slope, so that interpolation is one load and one multiply-add.
    """
    samples = shots.shape[-1]
    first, row = upload(np.stack([starts, chosen * samples])[..., None], shots.device)
    entry = torch.arange(width + 1, device=shots.device)
    sample = first + entry
    recorded = ((sample >= 0) & (sample < samples - 1))[:, :-1]
    flat = sample.clamp_(0, samples - 1).add_(row)
    values = shots.flatten(1).index_select(1, flat.flatten()).view(len(shots), *flat.shape)
    slope = values.diff().mul_(recorded)
    intercept = (values[..., :-1] * recorded).addcmul_(slope, entry[:-1].float(), value=-1)
    return torch.complex(intercept, slope).view(torch.int64)
