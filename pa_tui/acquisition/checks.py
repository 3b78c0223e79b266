"""Signal checks that answer "should I rescan?"."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pa_tui.acquisition.model import Acquisition
from pa_tui.flags import Flag

SPIKE_SAMPLES = 48  # the laser's pick-up saturates the start of a healthy channel, and reaches a dead one too
DEAD, WEAK = 0.03, 0.2  # of the typical channel's swing; a weak channel is dead if noise explains all of it
NOISE_SWING = 40  # the most that noise alone swings, in units of `_noise`
NOISY = 5  # times the typical channel's noise
CLIPPED_SAMPLES = 5
BLANK_SAMPLES = 16  # zeros at the end of a trace that are no longer chance


@dataclass(frozen=True, eq=False)
class FrameCheck:
    """Masks over the detectors. A fault at any wavelength counts."""

    dead: np.ndarray
    clipped: np.ndarray
    noisy: np.ndarray
    non_finite: np.ndarray
    empty: bool  # no signal at any wavelength
    empty_wavelengths: int = 0
    ends_in_zeros: bool = False

    @property
    def usable(self) -> np.ndarray:
        return ~(self.dead | self.non_finite)


@np.errstate(invalid="ignore", over="ignore")
def check_frame(traces: np.ndarray, last: bool = False) -> FrameCheck:
    """Check one frame, (wavelengths, detectors, samples). In an empty frame no channel counts as dead.

    The scan's `last` frame also shows whether the file was written to its end.
    """
    skip = min(SPIKE_SAMPLES, traces.shape[-1] // 16)
    body = traces[..., skip:]
    high, low = body.max(-1), body.min(-1)
    finite = np.isfinite(high) & np.isfinite(low) & np.isfinite(traces[..., :skip]).all(-1)
    swings = np.subtract(high, low, out=np.zeros(high.shape), where=finite, dtype=float)
    dead, clipped, noisy = np.zeros((3, traces.shape[1]), bool)
    for pulse, swing, top, bottom in zip(body, swings, high, low, strict=True):
        live = swing > 0
        if live.any():
            noise = _noise(pulse)
            typical, floor = np.median(swing[live]), np.median(noise[live])
            dead |= swing < np.clip(NOISE_SWING * floor, DEAD * typical, WEAK * typical)
            noisy |= noise > max(NOISY * floor, 0.005 * typical)
            clipped |= _clipped(pulse, top, swing) | _clipped(pulse, bottom, swing)
    non_finite, silent = ~finite.all(0), ~swings.any(1)
    healthy = ~(dead | non_finite)
    return FrameCheck(
        dead & ~non_finite,
        clipped & healthy,
        noisy & healthy,
        non_finite,
        bool(silent.all()),
        int(silent.sum()),
        last and is_cut_off(traces[-1]),
    )


def describe(checks: Sequence[FrameCheck], channels: np.ndarray | None = None) -> list[Flag]:
    """Flags for a scan's frames. `channels` gives the file's own number for each detector."""
    flags = []
    if empty := sum(check.empty for check in checks):
        flags.append(Flag("empty", "empty frame" if len(checks) == 1 else f"{empty} of {len(checks)} frames empty"))
    if partly := sum(check.empty_wavelengths for check in checks if not check.empty):
        flags.append(Flag("empty", f"{partly} empty wavelength{'s' * (partly > 1)}"))
    for fault in ("dead", "non_finite", "clipped", "noisy"):
        found = np.flatnonzero(np.any([getattr(check, fault) for check in checks], axis=0))
        if count := len(found):
            numbers = ", ".join(map(str, (found if channels is None else channels[found])[:6])) + ", ..." * (count > 6)
            flags.append(Flag(fault, f"{count} {fault.replace('_', '-')} channel{'s' * (count > 1)} ({numbers})"))
    if any(check.ends_in_zeros for check in checks):
        flags.append(Flag("ends_in_zeros", "ends in zeros: padded or unfinished"))
    return flags


def _noise(pulse: np.ndarray) -> np.ndarray:
    """Signals are brief and noise is everywhere, so the lower quartile of the steps between samples measures noise."""
    stride = max(1, pulse.shape[1] // 96)
    steps = np.abs(pulse[:, 2::stride] - pulse[:, :-2:stride])
    return np.sort(steps)[:, steps.shape[1] // 4]


def _clipped(pulse: np.ndarray, rail: np.ndarray, swing: np.ndarray) -> np.ndarray:
    """Samples pile up at a rail: far more of them than at the next value, and it is not the resting level."""
    at_rail = pulse == rail[:, None]
    counts = at_rail.view(np.uint8).sum(1, dtype=np.uint32)
    clipped = (counts >= CLIPPED_SAMPLES) & (swing > 0)
    rows = np.flatnonzero(clipped)
    distance = np.abs(pulse[rows] - rail[rows, None])
    resting = distance.mean(1) < 0.1 * swing[rows]
    distance[at_rail[rows]] = np.inf
    next_to_rail = (distance == distance.min(1, keepdims=True)).sum(1)
    clipped[rows] = ~resting & (counts[rows] > 3 * next_to_rail)
    return clipped


def blank_tail(acquisition: Acquisition) -> tuple[int, int] | None:
    """For a scan that ends in zeros, how many of its last detectors and last samples are blank.

    A copy that reserved its space first reads without error, and looks like this.
    Whatever order the file keeps its axes in, the last values that were written are in its last frame.
    """
    traces = acquisition.read_frame(acquisition.frames - 1)[-1]
    if not is_cut_off(traces):
        return None
    return int(np.argmax(np.r_[traces.any(1)[::-1], True])), int(np.argmax(np.r_[traces[-1, ::-1] != 0, True]))


def is_cut_off(traces: np.ndarray) -> bool:
    """The last detector is blank, or signals stop short together. A simulation's fade out one by one."""
    if not traces[-1].any():
        return True
    if traces[:, -BLANK_SAMPLES:].any():
        # Stored detector by detector, and cut within the last: it alone lacks the noise that the others end in.
        return not traces[-1, -BLANK_SAMPLES:].any() and bool((traces[:-1, -BLANK_SAMPLES:] != 0).mean() > 0.9)
    last = np.flatnonzero(traces.any(0))[-1]
    edge = np.abs(traces[:, max(0, last - 1)])
    return bool(np.mean(edge > 1e-5 * np.nanmax(np.abs(traces))) > 0.5)
