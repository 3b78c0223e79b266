"""Telling sound from noise and from electrical pick-up, in raw traces."""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import Self

import numpy as np

from pa_tui.geometry.layout import Layout

SAMPLED = 96  # values of each trace from which its noise is estimated
# Gaussian noise swings over 5 to 8 standard deviations in a trace. That is 12 to 18 of the steps that `noise_levels`
# measures if it is white, and about 30 if it fills a quarter of the band. The limits allow for the estimates' error.
SWING_IN_STEPS, SWING_IN_DEVIATIONS, SWING_IN_COUNTS = 40, 12, 6
ONSET = 4  # samples within which pick-up reaches every channel
PICKUP_CHANNELS = 32  # enough to see what nearly all have in common
STRONGEST = 6  # channels, of which half are the fewest that count as a working array
SHORTEST_WINDOW = 64


@dataclass(frozen=True)
class Windows:
    """Ranges of samples, the same for every detector."""

    imaged: tuple[int, int]  # those that the image uses
    around: tuple[int, int]  # with a margin, so that a small grid beside the object does not make channels seem dead
    early: int  # pick-up is looked for before this sample, since sound from a ring's centre also reaches all at once

    @classmethod
    @lru_cache(maxsize=1)  # every frame of a scan asks again
    def of(cls, layout: Layout | None, samples: int) -> Self:
        if layout is None:
            return cls((0, samples), (0, samples), samples // 4)
        nearest, farthest = layout.distances()
        near, far, middle = nearest.min(), farthest.max(), np.linalg.norm(layout.in_samples()[0], axis=1).min()

        def sample(distance: float) -> int:
            return int(np.clip(ceil(distance - layout.first_sample), 0, samples))

        return cls((sample(near), sample(far)), (sample(near / 2), sample(far + near / 2)), sample(0.75 * middle))

    @staticmethod
    def after(start: int, window: tuple[int, int]) -> slice:
        """The part of a window from `start` on; all that follows `start`, if too little is left to judge by."""
        first = max(start, window[0])
        return slice(first, window[1]) if window[1] - first >= SHORTEST_WINDOW else slice(start, None)


def noise_levels(traces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's noise, and the largest swing (maximum less minimum) that this noise alone could give.

    Signals are brief or smooth and noise is everywhere, so the lower quartile of the steps between samples measures it.
    """
    stride = max(1, traces.shape[1] // SAMPLED)
    steps = np.sort(np.abs(traces[:, 2::stride] - traces[:, :-2:stride]))
    noise = steps[:, steps.shape[1] // 4]
    deviation = 1.48 * _median(np.abs(traces[:, ::stride] - baselines(traces)))
    ceiling = np.minimum(SWING_IN_STEPS * noise, SWING_IN_DEVIATIONS * deviation)
    coarse = np.flatnonzero(ceiling == 0)  # noise of under one count of the digitiser, or none
    if len(coarse):
        ceiling[coarse] = SWING_IN_COUNTS * smallest_steps(traces[coarse])
    return noise, ceiling


def smallest_steps(traces: np.ndarray) -> np.ndarray:
    """The smallest change between neighbouring samples of each trace: one count, if they are a digitiser's."""
    steps = np.abs(np.diff(traces))
    return steps.min(1, where=steps > 0, initial=np.inf)


def baselines(traces: np.ndarray) -> np.ndarray:
    """The resting level of each trace, as a column."""
    return _median(traces[:, :: max(1, traces.shape[1] // SAMPLED)])[:, None]


def pickup_end(traces: np.ndarray, early: int) -> int:
    """The first sample after the last burst of pick-up before `early`; 0 if there is none.

    The spike of a laser or a trigger starts in nearly every channel at the same instant, even in a dead one.
    """
    early = min(early, traces.shape[1] - 2 * ONSET)
    if early <= ONSET:
        return 0
    traces = traces[:: -(-len(traces) // PICKUP_CHANNELS)]
    ceiling = noise_levels(traces[:, early:] if traces.shape[1] - early >= SHORTEST_WINDOW else traces)[1]
    offsets = np.abs(traces[:, :early] - baselines(traces))
    active = offsets > np.maximum(np.nan_to_num(ceiling, posinf=0) / 2, 0.05 * offsets.max(1))[:, None]
    for _ in range(2):  # bridge the zero crossings
        active[:, 1:] |= active[:, :-1].copy()
    share = active.mean(0)
    onsets = np.flatnonzero(share - np.r_[np.zeros(ONSET), share[:-ONSET]] > 0.7)
    calm = np.flatnonzero(share < 0.1)
    ends = [calm[calm > onset][0] for onset in onsets[onsets < calm.max(initial=0)][-1:]]
    return int(ends[0]) + ONSET if ends else 0


def is_followed_by_sound(traces: np.ndarray, start: int) -> bool:
    """Whether the strongest channels hold a separate signal after `start`, and not just noise or a burst's tail."""
    later = traces[:, start:]
    swing = np.ptp(later, axis=1)
    strongest = np.argsort(swing)[-STRONGEST:]
    later, swing = later[strongest], swing[strongest]
    separate = np.abs(later - baselines(later)).argmax(1) > 4 * ONSET
    return bool((separate & (swing > noise_levels(later)[1])).mean() >= 0.5)


def _median(values: np.ndarray) -> np.ndarray:
    """Of each row. Sorting short rows is several times quicker than np.median."""
    return np.sort(values)[:, values.shape[1] // 2]
