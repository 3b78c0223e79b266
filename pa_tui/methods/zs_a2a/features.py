"""What the network of the fast recipe sees at each voxel, beside the image itself.

Its two 3x3 layers reach only two pixels, within one slice. From so little it cannot tell a vessel from a streak, and
learns to scale everything alike. These channels bring it the surroundings, in all three dimensions.
"""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from pa_tui.methods.blur import blur
from pa_tui.recon.memory import piece

BLURS = (1, 2, 4)  # standard deviations in voxels: one an octave
LINE_REACH = 4  # voxels on either side, over which `_best_line` adds up; it must be 1 + 3
CHANNELS = len(BLURS) + 2
VOXELS_AT_ONCE = {"cpu": 1 << 21, "cuda": 1 << 23}


def feature_slabs(images: Tensor) -> Iterator[tuple[int, Tensor]]:
    """(images, slices, rows, columns) a few slices at a time: the first one's index, and a last axis of `CHANNELS`.

    The channels are the image, its detail in each octave, and the brightest line through its finest detail.
    """
    depth = images.shape[1]
    count = max(1, piece(VOXELS_AT_ONCE[images.device.type]) // images[:, 0].numel())
    for first in range(0, depth, count):
        last = min(first + count, depth)
        wider = slice(max(0, first - LINE_REACH), min(last + LINE_REACH, depth))
        inner = slice(first - wider.start, last - wider.start)
        slab = images.new_empty((len(images), last - first, *images.shape[2:], CHANNELS))
        slab[..., 0], finer = images[:, first:last], images[:, wider]
        for channel, width in enumerate(BLURS, 1):
            blurred = blur(images, width, wider)
            detail, finer = finer - blurred, blurred
            slab[..., channel] = detail[:, inner]
            if channel == 1:
                slab[..., -1] = _best_line(detail, flat=depth == 1)[:, inner]
        yield first, slab


def _best_line(detail: Tensor, flat: bool) -> Tensor:
    """The largest sum over nine voxels in a row, along the 13 directions of the lattice (4 in a plane).

    A vessel stays bright along its length, where streaks that cross by chance do not.
    """
    padded = functional.pad(detail, (LINE_REACH,) * (4 if flat else 6))
    best = torch.full_like(detail, -torch.inf)
    for direction in product((0,) if flat else (-1, 0, 1), (-1, 0, 1), (-1, 0, 1)):
        if direction > (0, 0, 0):
            threes = _sum_of_three(padded, direction, 1, flat)
            torch.maximum(best, _sum_of_three(threes, direction, 3, flat), out=best)
    return best


def _sum_of_three(images: Tensor, direction: tuple[int, ...], gap: int, flat: bool) -> Tensor:
    """Each voxel plus the two that lie `gap` steps before and after it. The result is `gap` smaller on each side."""
    margins = (0 if flat else gap, gap, gap)

    def shifted(steps: int) -> Tensor:
        spans = zip(margins, direction, images.shape[1:], strict=True)
        return images[:, *(slice(edge + steps * way, size - edge + steps * way) for edge, way, size in spans)]

    return (shifted(-gap) + shifted(gap)).add_(shifted(0))
