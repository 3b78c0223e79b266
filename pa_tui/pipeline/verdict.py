"""What the verdict needs from the traces. `metrics/verdict.py` has the reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pa_tui.flags import Flag
from pa_tui.geometry.layout import Layout
from pa_tui.geometry.neighbours import random_signs
from pa_tui.methods.guard import alias_limits
from pa_tui.metrics import Metrics
from pa_tui.metrics.verdict import Sample, Scrambled, judge
from pa_tui.pipeline import faint_vessels
from pa_tui.pipeline.slices import Slices
from pa_tui.recon.memory import upload
from pa_tui.results.picture import may_invent

PLANES = 4  # the verdict rests on up to this many images of a batch, or on its first volume
NEIGHBOURS = 1, 2, 4  # how many slices away a blur is taken to reach
WORST_CASE = 1.5  # the guard's alias limit over the mean one, as measured on an even sphere and an even bowl
SIGNS = 128  # few detectors get several draws, up to about this many signs, since one draw would vary too much


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one batch of traces says, against which any cleaning of its images can be judged. It is all on the CPU."""

    images: slice
    slices: Slices
    scrambled: Scrambled
    traces: np.ndarray  # of the first image
    layout: Layout
    may_invent: bool

    @classmethod
    def of(cls, traces: Tensor, layout: Layout, flags: Sequence[Flag] = ()) -> Self:
        """`traces` are filtered, as (images, detectors, samples). `flags` are those that the method raised."""
        images = slice(0, None, -(-len(traces) // PLANES)) if layout.grid.is_plane else slice(1)
        aliases, samples, slices = _alias_frequencies(layout), traces.shape[-1], Slices.of(layout.grid)
        # Along each of the array's directions, a frequency f is undersampled f / alias times.
        frequency = np.fft.rfftfreq(samples, layout.speed_of_sound / layout.sampling_rate)
        share = 1 - np.prod([alias / np.maximum(frequency, alias) for alias in aliases], 0, np.float32)
        signs = random_signs(layout, min(max(1, SIGNS // layout.detectors), 8))
        whole = upload(signs[:, None, :, None], traces.device) * traces[images]
        streaks = torch.fft.irfft(torch.fft.rfft(whole).mul_(upload(np.sqrt(share), traces.device)), samples)
        both = slices.backproject(torch.stack([whole, streaks]), layout)
        both = both.reshape(2, -1, *both.shape[-2:])
        sampled = min(aliases) / (1 if layout.grid.is_plane else WORST_CASE)
        scrambled = Scrambled(both[0], both[1], sampled * layout.grid.spacing)
        return cls(images, slices, scrambled, traces[0].cpu().numpy().copy(), layout, may_invent(flags))

    def judge(self, direct: Tensor, clean: Tensor | None) -> Metrics:
        """Both are (images, z, y, x). `clean` is None where only the projections were cleaned."""
        if clean is None:
            return {"verdict": "same", "verdict_reason": "not judged: cleaned projections cannot be checked"}
        faint = 1.0
        if not self.layout.grid.is_plane:
            traces, signs = (upload(each, clean.device) for each in (self.traces, random_signs(self.layout, 1).T))
            faint = faint_vessels.share_kept(clean[0], traces, self.layout, signs, self.slices)
        judged = judge(self._sample(direct, NEIGHBOURS), self._sample(clean), self.scrambled, faint)
        if self.may_invent and judged["verdict"] == "better":  # that verdict trusts what the traces cannot confirm
            return judged | {"verdict": "same", "verdict_reason": "fewer streaks, but from a doubtful checkpoint"}
        return judged

    def _sample(self, volumes: Tensor, distances: Sequence[int] = ()) -> Sample:
        volumes, depth = volumes[self.images], min(self.layout.grid.shape)
        shifts = [0, *(side * distance for distance in distances if distance < depth for side in (-1, 1))]
        shifted = np.concatenate(self.slices.take(volumes, shifts), 1)
        weights = np.hanning(depth + 2)[1:-1].astype(np.float32)
        taper = upload(weights / weights.sum(), volumes.device)
        means = torch.einsum("s,isrc->irc", taper, volumes.movedim(1 + self.slices.axis, 1))
        return Sample(shifted[0], list(shifted[1::2] + shifted[2::2]), means.cpu().numpy())


def _alias_frequencies(layout: Layout) -> list[float]:
    """In cycles a metre, over the whole image: one for a plane, and for a volume one along and one across the rows.

    Along them it is 1 / (the image's width x the angle between neighbours).
    """
    grid, pitches = layout.grid, KDTree(layout.positions).query(layout.positions, [2])[0][:, 0]
    distances = np.linalg.norm(layout.positions - grid.centre, axis=1).clip(grid.spacing)
    sides = [count for count in grid.shape if count > 1] or [1]
    width = np.prod(sides) ** (1 / len(sides)) * grid.spacing
    along = float(1 / (width * np.median(pitches / distances).clip(1e-6, np.pi)))
    return [along] if layout.grid.is_plane else [along, min(along, WORST_CASE / float(np.median(alias_limits(layout))))]
