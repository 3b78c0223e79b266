"""The alias guard: whatever the array sampled properly goes back to how the direct image has it.

Streaks are aliases. A source at s leaves one at a voxel p only in wavelengths shorter than the amount by which two
neighbouring detectors, at d1 and d2, disagree about the extra path from s to p:

    limit(p) = max over s in the grid of | (|p - d1| - |s - d1|) - (|p - d2| - |s - d2|) |

For neighbours an angle a apart and a grid D wide, that is about D a at the grid's edge and half as much in its middle.
Anything coarser has no streaks, so a cleaner can only spoil it. The guarded image is

    direct + strength x highpass(clean - direct)

where the filter follows the limit from voxel to voxel, and the strength falls from 1 to 0 for a dense array: one
whose detectors lie close, and whose image holds little that is finer than the limit. Both are fixed for a scan, so the
guard is linear and keeps ratios between images.
"""

from collections.abc import Sequence
from copy import copy
from math import ceil, floor, pi

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pa_tui.geometry.grid import VIEWS
from pa_tui.geometry.layout import Layout, unit
from pa_tui.geometry.neighbours import neighbours
from pa_tui.recon.memory import piece, upload

# The filter is a Butterworth gain, half-way open at CUTOFF times the limit and nine-tenths open at the limit itself.
# On thinned scans of a mouse and of tubes, a cutoff of 1 costs `peel` up to 0.3 dB; 2 lets ZS-A2A dim faint structure.
CUTOFF, ORDER = 1.3, 8
# The share of an image finer than half the limit, where most neighbours alias, that earns full strength. Below it the
# strength falls as the square. Three measured scans have up to 0.02 with 256 detectors, and 0.08 to 0.47 with half.
UNDERSAMPLED = 0.06
# Over this range of the limit, as a share of the grid's width, the strength rises to 1 however smooth the image is.
# A whole ring reaches them with about 200 and 120 detectors.
SPARSE = 0.03, 0.05
FILTERS_PER_OCTAVE = 2  # a voxel blends the two that are nearest to its limit
# The limit is smooth, so it is worked out at that many points along each axis, from a sample of the detectors.
POINTS, DETECTORS = 7, 128
VOXELS_AT_ONCE = 1 << 23


class Guard:
    """The guard of one array and grid. The direct (images, z, y, x) of a first batch set its strength."""

    def __init__(self, layout: Layout, direct: Tensor) -> None:
        self._steps = layout.grid.steps[::-1].tolist()
        self._limits = alias_limits(layout)
        self.blank = not direct.any()
        limit, width = float(np.median(self._limits)), max(np.multiply(layout.grid.shape, self._steps))
        by_content = min(1.0, share_finer_than(limit / 2, direct, self._steps) / UNDERSAMPLED) ** 2
        self.strength = max(by_content, float(np.interp(limit / width, SPARSE, (0, 1))))

    def volumes(self, clean: Tensor, direct: Tensor) -> Tensor:
        """Guard (..., z, y, x) images."""
        return self.highpass(clean - direct).mul_(self.strength).add_(direct)

    def projections(self, clean: Tensor, direct: Tensor, view: str) -> Tensor:
        """Guard (..., rows, columns) images that were cleaned as projections. For a plane it is the same as above."""
        axis = VIEWS[view] - 3
        return self.of_view(view).volumes(clean.unsqueeze(axis), direct.unsqueeze(axis)).squeeze(axis)

    def of_view(self, view: str) -> "Guard":
        """The guard of projections that keep an axis of length one. Each line of sight takes its coarsest limit."""
        projected = copy(self)
        projected._limits = self._limits.max(VIEWS[view], keepdims=True)
        return projected

    def highpass(self, images: Tensor, cutoffs: Sequence[float] = (CUTOFF,)) -> Tensor:
        """Leave only what is finer than the limit in (..., z, y, x) images, in place.

        The filter is half open at a cutoff times the limit. Several cutoffs give the mean of their filters.
        """
        coarse_levels = FILTERS_PER_OCTAVE * np.log2(self._limits, dtype=np.float32)
        shape, lowest, highest = images.shape[-3:], floor(coarse_levels.min()), ceil(coarse_levels.max())
        # At twice its cutoff frequency a filter takes out 0.4 %, so finer cosines are not needed.
        cosines = Cosines(shape, self._steps, 2 / (min(cutoffs) * 2 ** (lowest / FILTERS_PER_OCTAVE)), images.device)
        spectrum, count = cosines.spectrum(images), max(1, piece(VOXELS_AT_ONCE) * shape[0] // images.numel())
        levels = upload(coarse_levels[None, None], images.device)
        levels = functional.interpolate(levels, shape, mode="trilinear", align_corners=True)[0, 0]
        for level in range(lowest, highest + 1):
            relative = cosines.frequency * 2 ** (level / FILTERS_PER_OCTAVE)
            coarse = spectrum * sum(1 / len(cutoffs) / (1 + (relative * cutoff) ** ORDER) for cutoff in cutoffs)
            for slices in (slice(first, first + count) for first in range(0, shape[0], count)):
                minus_weight = (levels[slices] - level).abs_().sub_(1).clamp_max_(0)
                images[..., slices, :, :].addcmul_(cosines.images(coarse, slices), minus_weight)
        return images


def alias_limits(layout: Layout) -> np.ndarray:
    """The longest wavelength that can be aliased, in metres, at (z, y, x) points spread evenly over the grid.

    Each detector counts with its worst neighbour, and with the solid angle that back-projection gives it.
    """
    axes = [np.linspace(axis[0], axis[-1], min(POINTS, len(axis))) for axis in layout.grid.axes]
    points = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], -1)
    chosen = np.random.default_rng(0).permutation(layout.detectors)[:DETECTORS]
    beside = neighbours(layout, chosen)
    if (beside == chosen[:, None]).all():  # a lone detector samples nothing properly
        return np.full(points.shape[:3], 4 * max(layout.grid.spacing, *map(np.ptp, axes)))

    rays = points.reshape(-1, 3) - layout.positions[np.c_[chosen, beside]][:, :, None]
    paths = np.linalg.norm(rays, axis=-1).clip(layout.grid.spacing)
    lead = paths[:, :1] - paths[:, 1:]
    worst = np.maximum(lead - lead.min(2, keepdims=True), lead.max(2, keepdims=True) - lead).max(1)
    weights = (rays[:, 0] * layout.normals[chosen, None]).sum(-1).clip(1e-30) / paths[:, 0] ** 3
    weights *= layout.acceptance((unit(rays[:, 0]) * unit(layout.normals[chosen, None])).sum(-1)).clip(1e-12)
    return np.sqrt(np.average(worst**2, 0, weights)).clip(layout.grid.spacing / 2).reshape(points.shape[:3])


def share_finer_than(wavelength: float, images: Tensor, steps: Sequence[float]) -> float:
    """Of the energy in (images, z, y, x). It is weighted by frequency, or a smooth bulk would outweigh all else."""
    cosines = Cosines(images.shape[1:], steps, 1 / min(steps), images.device)
    peaks = images.flatten(1).abs().amax(1).clamp_min(1e-30)[:, None, None, None]
    energy = cosines.spectrum(images).div_(peaks).square_().mul_(cosines.frequency)
    total = energy.sum().clamp_min(1e-30)
    return float(energy.masked_fill_(cosines.frequency < 1 / wavelength, 0).sum() / total)


class Cosines:
    """The orthonormal cosine transform (DCT-II) of (..., z, y, x) images, up to a frequency in cycles a metre.

    Unlike a Fourier transform, it does not join opposite edges.
    """

    def __init__(self, shape: Sequence[int], steps: Sequence[float], highest: float, device: torch.device) -> None:
        self._bases, squares = [], []
        for size, step in zip(shape, steps, strict=True):
            order = torch.arange(min(size, ceil(2 * size * step * highest)), device=device, dtype=torch.float32)
            basis = torch.cos(order[:, None] * (torch.arange(size, device=device) + 0.5) * (pi / size))
            self._bases.append(functional.normalize(basis, dim=1))
            squares.append((order / (2 * size * step)) ** 2)
        self.frequency = (squares[0][:, None, None] + squares[1][:, None] + squares[2]).sqrt_()

    def spectrum(self, images: Tensor) -> Tensor:
        z, y, x = self._bases
        planes = y @ (images @ x.T)
        return (z @ planes.flatten(-2)).unflatten(-1, planes.shape[-2:])

    def images(self, spectrum: Tensor, slices: slice) -> Tensor:
        z, y, x = self._bases
        return y.T @ (z.T[slices] @ spectrum.flatten(-2)).unflatten(-1, spectrum.shape[-2:]) @ x
