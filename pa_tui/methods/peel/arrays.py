"""The detector arrays that peeling works with: the scan's own, its two parts, and the dense virtual one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np
import torch
from torch import Tensor

from pa_tui.methods.peel.virtual import dense_array
from pa_tui.recon.backproject import backproject_subsets
from pa_tui.recon.layout import Layout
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
        nearest, farthest = _delays(layout)
        start = min(max(0, floor(nearest.min()) - MARGIN), samples - 1)
        stop = max(min(samples, ceil(farthest.max()) + MARGIN), start + 1)
        self.span = slice(start, stop)
        time = torch.arange(start, stop, device=device)
        first, last = torch.tensor(np.stack([nearest, farthest])[..., None], dtype=torch.float32, device=device)
        self.window = (1 + torch.minimum(time - first, last - time) / MARGIN).clamp(0, 1)

        layout = replace(layout, delay=layout.delay + start / layout.sampling_rate)
        held = held_out(layout.positions)
        self.fitted_rows, self.held_rows = (torch.tensor(np.flatnonzero(m), device=device) for m in (~held, held))
        self.real, self.fitted, self.dense = (
            Array(each, Projector.of(each, stop - start, device))
            for each in (layout, layout.select(~held), dense_array(layout))
        )


def held_out(positions: np.ndarray) -> np.ndarray:
    """A mask of detectors spread evenly over the array. Every n-th channel can be one row, or one spiral."""

    def middles(members: np.ndarray, count: int) -> list[int]:
        places = positions[members]
        if count == 1:
            return [members[np.linalg.norm(places - places.mean(0), axis=1).argmin()]]
        ordered = members[places[:, np.ptp(places, axis=0).argmax()].argsort(kind="stable")]
        cut = len(members) * (count // 2) // count
        return middles(ordered[:cut], count // 2) + middles(ordered[cut:], count - count // 2)

    everyone = np.arange(len(positions))
    return np.isin(everyone, middles(everyone, len(positions) // GROUP))


def _delays(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    positions, axes = layout.in_samples()
    corner = np.array([axis[-1] for axis in axes])
    nearest = np.linalg.norm(np.maximum(np.abs(positions) - corner, 0), axis=1)
    return nearest - layout.first_sample, np.linalg.norm(np.abs(positions) + corner, axis=1) - layout.first_sample
