"""The filter, polarity and phase that turn a receiver's traces into the initial pressure."""

from collections.abc import Callable
from dataclasses import dataclass
from math import degrees, remainder, tau

import numpy as np
from torch import Tensor

from pa_tui.geometry.layout import Layout
from pa_tui.recon.backproject import backproject
from pa_tui.recon.calibration.search import Fit, Search
from pa_tui.recon.preview import sampled

IDEAL = tau / 4  # the phase of a receiver that gives the pressure itself, which "ubp" and "hilbert" undo
CLEAR_SKEW = 0.3  # measured scans gave 0.5 to 0.9, and simulated vessels 0.4 or more
NO_SKEW = 0.1  # under which the polarity stays as stated
# The median wavelength of the traces over that of their derivative. A measured mouse and cylinder gave 70 and 56, and
# "ubp" shows only their outlines; measured tubes, simulated rods and simulated discs gave 17, 14 and up to 6.
BULK = 30
SPECKLE = 0.45  # of a picture's energy that is negative: noise alone has 0.5, and legible noisy pictures had 0.36
ALL_POSITIVE = 0.05  # of the same: a measured mouse had 0.00 at the right turn, and 0.16 or more at any other
BETWEEN = tau / 18  # a phase this near the border of two filters decides nothing: a sparse mouse's was 38 to 90 degrees
SAMPLE_WORK = 1 << 23  # voxels x detectors

Filtered = Callable[[str, float], tuple[Tensor, Layout]]
"""From a filter and a phase to traces, and a layout that focuses them."""


@dataclass(frozen=True)
class Receiver:
    filter: str
    polarity: int
    phase_deg: float


def upright(search: Search, fit: Fit) -> tuple[float, float]:
    """The phase at which the picture is bright on dark, as pressure is, and how clearly, from 0 to 1."""
    # The longer waves tell most, and a resonant receiver passes little of them.
    pictures = (np.stack(search.focused(fit, slope)).real.astype(float) for slope in (-1, -1.5))
    skew = float(np.mean([np.sum(each**3 * np.abs(each)) / (np.sum(each**4) + 1e-200) for each in pictures]))
    return remainder(fit.phase + (tau / 2 if skew < 0 else 0), tau), abs(skew)


def receiver_for(phase: float, kind: str, tolerance_deg: float) -> Receiver:
    """The settings for that phase. "hilbert" and "none" stand in for each other. Less than the tolerance is none."""
    if kind != "ubp":
        kind = "hilbert" if abs(remainder(phase - IDEAL, tau / 2)) < tau / 8 else "none"
    rest = phase - (0 if kind == "none" else IDEAL)
    turn = degrees(remainder(rest, tau / 2))
    polarity = 1 if abs(remainder(rest, tau)) <= tau / 4 else -1
    return Receiver(kind, polarity, float(round(turn)) if abs(turn) > tolerance_deg else 0.0)


def bulk_phase(filtered: Filtered) -> float | None:
    """The quarter turn at which a body's longest waves, which need no focus, give a picture with no negative part."""
    plain, turned = (_negative_share(*filtered(kind, 0)) for kind in ("none", "hilbert"))
    shares = {0.0: plain, IDEAL: turned, 2 * IDEAL: 1 - plain, -IDEAL: 1 - turned}
    best, second = sorted(shares, key=shares.__getitem__)[:2]
    return best if shares[best] < ALL_POSITIVE and shares[second] > 3 * ALL_POSITIVE else None


def is_between_filters(phase: float) -> bool:
    return abs(abs(remainder(phase, IDEAL)) - IDEAL / 2) < BETWEEN


def suits_ubp(search: Search, filtered: Filtered, phase: float, bulk: float) -> bool:
    """Whether the derivative in "ubp" helps. `bulk` is that of the traces before any high-pass.

    It is exact for an ideal receiver. It harms where the receiver has taken it already, where it lifts noise over the
    picture, and where it drops the bulk of a body that lies in a ring.
    """
    views = search.views

    def negative_share(kind: str) -> float:
        return _negative_share(*filtered(kind, phase - (0 if kind == "none" else IDEAL)))

    if views.is_noisy and negative_share("ubp") > SPECKLE:
        return False
    if search.dimensions == 2 and not search.opposed:
        return True  # from one side, an object's shape turns the phase as much as a receiver does
    if abs(remainder(phase - IDEAL, tau / 2)) > tau / 8:
        # In a volume, pressure that is only turned gives a haze with no derivative, and so nothing negative.
        return search.dimensions == 3 and negative_share("none") < 0.08
    return not (search.dimensions == 2 and bulk > BULK and negative_share("ubp") > 0.2)


def _negative_share(traces: Tensor, layout: Layout) -> float:
    """Of the picture's energy. The initial pressure has none."""
    picture = backproject(*sampled(traces, layout, SAMPLE_WORK)).double()
    return float(picture.clamp_max(0).square().sum() / picture.square().sum().clamp_min(1e-300))
