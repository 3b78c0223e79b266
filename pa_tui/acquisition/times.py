"""When a scan's frames were taken."""

import numpy as np

from pa_tui.acquisition.account import Account
from pa_tui.acquisition.model import Recording


def frame_times(
    recording: Recording, interval: float | None, shape: tuple[int, int], account: Account
) -> tuple[np.ndarray | None, float | None]:
    """When each of the file's frames began, in seconds after the first pulse; and that pulse's own timestamp."""
    frames, stamps = shape[0], recording.times
    own, first = None, None
    if stamps is not None and stamps.size in (frames, frames * shape[1]) and np.isfinite(stamps).all():
        first = float(stamps.min())
        own = stamps.reshape(frames, -1)[:, 0] - first
    if own is not None and frames > 1 and not own.any():  # one time for them all
        own = None
    usual = None if own is None or frames == 1 else float(np.median(np.diff(own)))
    account.choose("frame_interval", interval, usual, "s")
    return own if interval is None else np.arange(frames) * interval, first
