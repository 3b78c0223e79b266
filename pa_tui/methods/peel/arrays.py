"""The detector arrays that peeling works with: the scan's own, its two parts, and the dense virtual one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np
import torch
from torch import Tensor

from pa_tui.geometry.layout import Layout, unit
from pa_tui.methods.peel.virtual import dense_array
from pa_tui.recon.backproject import backproject_subsets
from pa_tui.recon.project import Projector

GROUP = 8  # one detector is held out of each group of this many neighbours
MARGIN = 32  # samples over which a trace fades out, on either side of the grid's delays

Pause = Callable[[], None]


@dataclass(frozen=True)
class Array:
    layout: Layout
    projector: Projector

    def image(self, traces: Tensor, pause: Pause) -> Tensor:
        return backproject_subsets(traces, self.layout, None, lambda _: pause())[0]


class Arrays:
    """All of them record only `span`, the samples that sound from the grid can reach."""

    def __init__(self, layout: Layout, samples: int, device: torch.device) -> None:
        nearest, farthest = (distance - layout.first_sample for distance in layout.distances())
        start = min(max(0, floor(nearest.min()) - MARGIN), samples - 1)
        stop = max(min(samples, ceil(farthest.max()) + MARGIN), start + 1)
        self.span = slice(start, stop)
        time = torch.arange(start, stop, device=device)
        first, last = torch.tensor(np.stack([nearest, farthest])[..., None], dtype=torch.float32, device=device)
        self.window = (1 + torch.minimum(time - first, last - time) / MARGIN).clamp(0, 1)

        layout = replace(layout, delay=layout.delay + start / layout.sampling_rate)
        held = held_out(layout)
        self.fitted_rows, self.held_rows = (torch.tensor(np.flatnonzero(m), device=device) for m in (~held, held))
        self.real, self.fitted, self.dense = (
            Array(each, Projector.of(each, stop - start, device))
            for each in (layout, layout.select(~held), dense_array(layout))
        )


def held_out(layout: Layout) -> np.ndarray:
    """A mask of detectors spread evenly over the array. Every n-th channel can be one row, or one spiral.

    No two face each other. Such a pair shares one view, and without it a ring's model is blind in that direction.
    """
    facing = np.rint(100 * unit(layout.normals)).astype(int)
    held, opposites = np.zeros(layout.detectors, bool), set()
    for group in _groups(layout.positions, np.arange(layout.detectors), layout.detectors // GROUP):
        places = layout.positions[group]
        middle_first = group[np.linalg.norm(places - places.mean(0), axis=1).argsort()]
        chosen = min(middle_first, key=lambda detector: tuple(facing[detector]) in opposites)
        held[chosen] = True
        opposites.add(tuple(-facing[chosen]))
    return held


def _groups(positions: np.ndarray, members: np.ndarray, count: int) -> list[np.ndarray]:
    """That many equal groups of neighbours, by cutting across the longest side."""
    if count == 1:
        return [members]
    places, half = positions[members], count // 2
    ordered = members[places[:, np.ptp(places, axis=0).argmax()].argsort(kind="stable")]
    cut = len(members) * half // count
    return _groups(positions, ordered[:cut], half) + _groups(positions, ordered[cut:], count - half)
