"""A copy that reserved its space first reads without error, and ends in zeros."""

import numpy as np

from pa_tui.acquisition import Acquisition

FLAG = "ends in zeros: padded or unfinished"
FEWEST_SAMPLES = 16


def blank_tail(acquisition: Acquisition) -> tuple[int, int] | None:
    """For a scan that ends in zeros, how many of its last detectors and last samples are blank.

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
    if traces[:, -FEWEST_SAMPLES:].any():
        # Stored detector by detector, and cut within the last: it alone lacks the noise that the others end in.
        return not traces[-1, -FEWEST_SAMPLES:].any() and bool((traces[:-1, -FEWEST_SAMPLES:] != 0).mean() > 0.9)
    last = np.flatnonzero(traces.any(0))[-1]
    edge = np.abs(traces[:, max(0, last - 1)])
    return bool(np.mean(edge > 1e-5 * np.nanmax(np.abs(traces))) > 0.5)
