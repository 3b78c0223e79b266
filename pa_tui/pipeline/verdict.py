"""What the verdict needs from the traces. `metrics/verdict.py` has the reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pa_tui.geometry.layout import Layout, unit
from pa_tui.methods.guard import alias_limits
from pa_tui.metrics import Metrics
from pa_tui.metrics.verdict import Sample, Scrambled, judge
from pa_tui.recon.backproject import backproject

# The verdict rests on a sample, so that its cost does not grow with the scan. Large slices count for more.
IMAGES, MOST_SLICES, FEWEST_SLICES, VOXELS = 4, 16, 4, 1 << 19
NEIGHBOURS = 1, 2, 4  # how many slices away a blur is taken to reach
WORST_CASE = 1.5  # the guard's alias limit over the mean one, as measured on an even sphere and an even bowl
SIGNS = 128  # few detectors get several draws, up to about this many signs, since one draw would vary too much


@dataclass(frozen=True, eq=False)
class Evidence:
    """The streaks of one batch of traces, against which any cleaning of its images can be judged."""

    images: slice
    axis: int  # of (z, y, x): the thinnest
    slices: np.ndarray
    scrambled: Scrambled

    @classmethod
    def of(cls, traces: Tensor, layout: Layout) -> Self:
        """`traces` are filtered, as (images, detectors, samples)."""
        images, grid = slice(None, None, -(-len(traces) // IMAGES)), layout.grid
        traces, axis = traces[images], int(np.argmin(grid.shape))
        count = int(np.clip(VOXELS * grid.shape[axis] // grid.size, FEWEST_SLICES, MOST_SLICES))
        step = -(-grid.shape[axis] * len(traces) // count)
        slices = np.arange(min(step, grid.shape[axis]) // 2, grid.shape[axis], step)
        sliced = replace(layout, grid=replace(grid, **{"zyx"[axis]: grid.axes[2 - axis][slices]}))

        # Along each of the array's directions, a frequency f is undersampled f / alias times.
        aliases, samples = _alias_frequencies(layout), traces.shape[-1]
        frequency = np.fft.rfftfreq(samples, layout.speed_of_sound / layout.sampling_rate)
        share = 1 - np.prod([alias / np.maximum(frequency, alias) for alias in aliases], 0)
        whole = (torch.from_numpy(_random_signs(layout)).to(traces)[:, None, :, None] * traces).flatten(0, 1)
        streaks = torch.fft.irfft(torch.fft.rfft(whole).mul_(torch.from_numpy(np.sqrt(share)).to(traces)), samples)
        planes = backproject(torch.stack([whole, streaks]), sliced).movedim(2 + axis, 2).flatten(1, 2).cpu().numpy()
        return cls(images, axis, slices, Scrambled(planes[0], planes[1], min(aliases) * grid.spacing))

    def judge(self, direct: Tensor, clean: Tensor | None) -> Metrics:
        """Both are (images, z, y, x). `clean` is None where only the projections were cleaned."""
        if clean is None:
            return {"verdict": "same", "verdict_reason": "not judged: cleaned projections cannot be checked"}
        return judge(self._sample(direct, NEIGHBOURS), self._sample(clean), self.scrambled)

    def _sample(self, volumes: Tensor, distances: Sequence[int] = ()) -> Sample:
        volumes = volumes[self.images].movedim(1 + self.axis, 1)
        depth = volumes.shape[1]
        shifts = [0, *(side * distance for distance in distances if distance < depth for side in (-1, 1))]
        indices = torch.from_numpy(np.add.outer(shifts, self.slices).clip(0, depth - 1)).to(volumes.device)
        slices = volumes[:, indices].transpose(0, 1).flatten(1, 2).cpu().numpy()
        weights = np.hanning(depth + 2)[1:-1]
        means = torch.einsum("s,isrc->irc", torch.from_numpy(weights / weights.sum()).to(volumes), volumes)
        return Sample(slices[0], list(slices[1::2] + slices[2::2]), means.cpu().numpy())


def _alias_frequencies(layout: Layout) -> list[float]:
    """In cycles a metre, over the whole image: one for a plane, and for a volume one along and one across the rows.

    Along them it is 1 / (the image's width x the angle between neighbours).
    """
    sides = [count for count in layout.grid.shape if count > 1] or [1]
    along = float(1 / (np.prod(sides) ** (1 / len(sides)) * layout.grid.spacing * _angle_between_neighbours(layout)))
    return [along] if layout.grid.is_plane else [along, min(along, WORST_CASE / float(np.median(alias_limits(layout))))]


def _angle_between_neighbours(layout: Layout) -> float:
    pitches = KDTree(layout.positions).query(layout.positions, [2])[0][:, 0]
    distances = np.linalg.norm(layout.positions - layout.grid.centre, axis=1).clip(layout.grid.spacing)
    return float(np.median(pitches / distances).clip(1e-6, np.pi))


def _random_signs(layout: Layout) -> np.ndarray:
    """(draws, detectors). Detectors that face each other draw the same streaks, which add up, so they share a sign."""
    directions, own = unit(layout.positions - layout.grid.centre), np.arange(layout.detectors)
    _, opposite = KDTree(directions).query(-directions, distance_upper_bound=_angle_between_neighbours(layout) / 5)
    signs = np.random.default_rng(0).choice([-1, 1], (np.clip(SIGNS // layout.detectors, 1, 8), layout.detectors))
    return signs[:, np.minimum(own, opposite)]
