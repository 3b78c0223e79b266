"""Checks of raw traces for dead, clipped and noisy channels, and for empty or unfinished frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pa_tui.acquisition.model import Acquisition
from pa_tui.acquisition.noise import Windows, baselines, is_followed_by_sound, noise_levels, pickup_end, smallest_steps
from pa_tui.acquisition.order import looks_interleaved
from pa_tui.flags import Flag
from pa_tui.geometry.layout import Layout

DEAD, WEAK = 0.03, 0.2  # of the typical channel's swing; a weak channel is dead if noise explains all of it
NOISY = 5  # times the typical channel's noise
FEWEST_WORKING = 1 / 16  # of the channels: signal in fewer may be interference, so the rest are not left out
CLIPPED_SAMPLES = 5
FEWEST_LEVELS = 32  # a trace that spans fewer of the digitiser's counts has flat peaks anyway
BLANK_SAMPLES = 16  # zeros at the end of a trace that are no longer chance


@dataclass(frozen=True, eq=False)
class FrameCheck:
    """The faults of one frame. The arrays are masks over the detectors, and a fault at any wavelength counts."""

    dead: np.ndarray
    clipped: np.ndarray
    noisy: np.ndarray
    non_finite: np.ndarray
    empty: bool  # no signal at any wavelength
    empty_wavelengths: int = 0
    ends_in_zeros: bool = False
    few_with_signal: int = 0  # how many, where all the others hold only noise and were kept
    interleaved: bool = False

    @property
    def usable(self) -> np.ndarray:
        return ~(self.dead | self.non_finite)


@np.errstate(invalid="ignore", over="ignore")
def check_frame(traces: np.ndarray, layout: Layout | None = None, last: bool = False) -> FrameCheck:
    """Check one frame, (wavelengths, detectors, samples). In an empty frame no channel counts as dead.

    With a layout, only samples from in and around the grid are judged. The scan's `last` frame also shows whether
    the file was written to its end.
    """
    windows = Windows.of(layout, traces.shape[-1])
    high, low = traces.max(-1), traces.min(-1)
    finite = np.isfinite(high) & np.isfinite(low)
    dead, clipped, noisy = np.zeros((3, traces.shape[1]), bool)
    empty = doubtful = 0
    for pulse, varies in zip(traces, finite & (high > low), strict=True):
        live, working = np.flatnonzero(varies), np.zeros(len(pulse), bool)
        pulse = pulse if varies.all() else pulse[live]
        start = pickup_end(pulse, windows.early) if len(live) else 0
        imaged = pulse[:, windows.after(start, windows.imaged)]
        if start and not is_followed_by_sound(pulse, start):  # a small array hears a deep object all at once, too
            start = min(start, pulse.shape[1] // 16)
        around = pulse[:, windows.after(start, windows.around)]
        swing = np.ptp(around, axis=1)
        if not swing.any():  # the grid is away from the object
            around = pulse[:, start:]
            swing = np.ptp(around, axis=1)
        if not swing.any():
            empty += 1
            continue
        working[live], loud, few = _judge(around, swing)
        working[live] |= _heard_elsewhere(pulse, start, swing, ~working[live])
        dead |= ~working
        noisy[live] |= loud
        clipped[live] |= _clipped(imaged)
        doubtful = max(doubtful, few)
    non_finite = ~finite.all(0)
    healthy = ~(dead | non_finite)
    return FrameCheck(
        dead & ~non_finite,
        clipped & healthy,
        noisy & healthy,
        non_finite,
        empty == len(traces),
        empty,
        last and is_cut_off(traces[-1]),
        doubtful,
        last and layout is not None and looks_interleaved(traces[-1][healthy], layout.positions[healthy]),
    )


def _judge(traces: np.ndarray, swing: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Masks of the working and of the noisy channels, and the number with signal if they are too few to trust."""
    noise, ceiling = noise_levels(traces)
    varies, heard = swing > 0, swing > ceiling
    reference, doubtful = varies, 0
    typical = np.median(swing[varies])
    if 2 * heard.sum() > varies.sum():
        reference, typical = heard, np.median(swing[heard])
    elif heard.any() and typical < WEAK * (weakest := np.quantile(swing[heard], 0.1)):
        # Most hold only noise. They are dead if even the weak signals stand far above it; where signals fade
        # into the noise by degrees, as far from the absorbers of a raster scan, they are not.
        if heard.sum() >= max(3, FEWEST_WORKING * varies.sum()):
            reference, typical = heard, weakest
        else:
            doubtful = int(heard.sum())
    dead = (swing < DEAD * typical) | (~heard & (swing < WEAK * typical))
    return ~dead, noise > max(NOISY * np.median(noise[reference]), 0.005 * typical), doubtful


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
    if few := max((check.few_with_signal for check in checks), default=0):
        flags.append(Flag("dead", f"all but {few} of the channels hold only noise"))
    if any(check.interleaved for check in checks):
        flags.append(
            Flag("channel_order", "the channels do not seem to be in the array's order; see input.channel_map")
        )
    if any(check.ends_in_zeros for check in checks):
        flags.append(Flag("ends_in_zeros", "ends in zeros: padded or unfinished"))
    return flags


def _heard_elsewhere(traces: np.ndarray, start: int, swing: np.ndarray, silent: np.ndarray) -> np.ndarray:
    """Which `silent` channels hear something from outside the grid, at a moment when most others do not."""
    rows, heard = np.flatnonzero(silent), np.zeros(len(traces), bool)
    if len(rows):
        later = traces[:, max(start, traces.shape[1] // 16) :]
        resting = baselines(later)
        offsets = np.abs(later[rows] - resting[rows])
        peaks, others = offsets.max(1), slice(None, None, -(-len(traces) // 64))
        shared = np.median(np.abs(later[others][:, offsets.argmax(1)] - resting[others]), axis=0)
        heard[rows] = (peaks > np.maximum(2 * swing[rows], WEAK * np.median(swing[~silent]))) & (shared < WEAK * peaks)
    return heard


def _clipped(traces: np.ndarray) -> np.ndarray:
    """Channels whose samples pile up at an extreme: far more than at the next value, and not at the resting level."""
    high, low = traces.max(1), traces.min(1)
    clipped = np.zeros(len(traces), bool)
    for rail in (high, low):
        at_rail = traces == rail[:, None]
        counts = at_rail.view(np.uint8).sum(1, dtype=np.uint32)
        rows = np.flatnonzero((counts >= CLIPPED_SAMPLES) & (high > low))
        if not len(rows):
            continue
        distance = np.abs(traces[rows] - rail[rows, None])
        resting = distance.mean(1) < 0.1 * (high - low)[rows]
        distance[at_rail[rows]] = np.inf
        next_to_rail = (distance == distance.min(1, keepdims=True)).sum(1)
        coarse = (high - low)[rows] < FEWEST_LEVELS * smallest_steps(traces[rows])
        clipped[rows] |= ~resting & ~coarse & (counts[rows] > 3 * next_to_rail)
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
    """Whether the last detector is blank, or all signals stop at once. Those of a simulation fade out one by one."""
    if not traces[-1].any():
        return True
    if traces[:, -BLANK_SAMPLES:].any():
        # Stored detector by detector, and cut within the last: it alone lacks the noise that the others end in.
        return not traces[-1, -BLANK_SAMPLES:].any() and bool((traces[:-1, -BLANK_SAMPLES:] != 0).mean() > 0.9)
    last = np.flatnonzero(traces.any(0))[-1]
    edge = np.abs(traces[:, max(0, last - 1)])
    return bool(np.mean(edge > 1e-5 * np.nanmax(np.abs(traces))) > 0.5)
