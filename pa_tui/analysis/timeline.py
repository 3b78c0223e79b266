"""The frames of several scans on one axis of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

TIMESTAMPS, FILE_DATES = "the scans' timestamps", "the files' dates"
OVERLAPPING = "dates that overlap, so the times are wrong"


@dataclass(frozen=True, eq=False)
class Timing:
    frame_times_s: np.ndarray  # from the scan's first pulse; NaN where they are not known
    first_timestamp_s: float | None  # of that pulse, on the scanner's clock, whatever its origin
    written: float  # the date of the scan's file, in Unix time

    @property
    def duration(self) -> float:
        return float(np.nan_to_num(self.frame_times_s).max())

    def axis(self) -> tuple[np.ndarray, str]:
        """What to plot the frames against, and its unit. Without times, it is their numbers as on screen."""
        known = not np.isnan(self.frame_times_s).any()
        return (self.frame_times_s, "s") if known else (np.arange(1.0, len(self.frame_times_s) + 1), "frame")

    def placed(self, start: float, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The times and values of a scan that began then. Frames without times become one point, their mean."""
        if self.axis()[1] == "s":
            return start + self.frame_times_s, values
        known = values[~np.isnan(values)]
        return np.array([start]), np.array([known.mean() if len(known) else np.nan])


def joined_course(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The times and values of several scans, in order of time."""
    times, values = (np.concatenate(each) for each in zip(*parts, strict=True))
    order = times.argsort(kind="stable")
    return times[order], values[order]


def start_times(timings: Sequence[Timing]) -> tuple[np.ndarray, str]:
    """When each scan began, in seconds after the first one; and the clock that says so.

    The scanner's clock is used if every scan has a timestamp and none begins before the last has ended, which rules out
    clocks that start anew for each scan. Otherwise a scan is taken to have ended when its file was last written.
    """
    stamped = sorted((each.first_timestamp_s, each.duration) for each in timings if each.first_timestamp_s is not None)
    if len(stamped) == len(timings) and all(start + span < later for (start, span), (later, _) in pairwise(stamped)):
        starts, clock = np.array([each.first_timestamp_s for each in timings], float), TIMESTAMPS
    else:
        starts, clock = np.array([each.written - each.duration for each in timings]), FILE_DATES
        spans = sorted(zip(starts, (each.written for each in timings), strict=True))
        clock = OVERLAPPING if any(later < end for (_, end), (later, _) in pairwise(spans)) else clock
    return starts - starts.min(initial=np.inf), clock
