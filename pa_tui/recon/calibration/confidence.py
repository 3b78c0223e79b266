"""Why the best candidate may be wrong. `python -m benchmarks calibrate` counts how often these tests let one by."""

from collections.abc import Sequence

import numpy as np

from pa_tui.recon.calibration.scores import polar, reweighted
from pa_tui.recon.calibration.search import Fit, Search

ABOVE_CHANCE = 7  # a peak of agreement over the curve's median; noise alone reached 4
ABOVE_SPECKLE = {2: 0.42, 3: 0.15}  # a peak of sparsity, in a plane and in a volume
WELL_ABOVE_SPECKLE = 0.45  # of sparsity; noisy bowls that scored 0.3 and 0.37 missed by over a tenth of a wavelength
# On the object alone. Noise costs more precision than streaks do: noisy bowls under 0.6 were up to 0.15 wavelength off.
SOUND_AGREEMENT, SOUND_IN_NOISE = 0.4, 0.65
CLEAN = 0.85  # of sparsity in a volume: the detectors are enough to average the noise away
LEFT_OPEN = 0.6  # of the tolerance, since the scores err as well
CLEARLY_A_BODY = 1.15  # times the agreement without one; bodies fitted to discs in plain water reached 1.07
POINTS = 0.85  # of symmetry; thin tubes with a dim far wall reached 0.78 where they collapse
ONE_POINT = 0.97  # of symmetry, for one or two objects to be trusted; the end of a vessel reached 0.96
RIVAL = 0.55  # of the best score; discs agree at most half as well where they collapse, unless their far walls are dim
COLLAPSE = 0.25, 2  # a rival with that share of the score, and how many times more peaked than it a collapse is


def doubt(search: Search, fits: Sequence[Fit], left_open: float) -> str | None:
    """None if the first of the fits can be trusted to a tenth of a wavelength. `left_open` is the trade's."""
    best, *others = fits
    overview, wavelength = search.overview, search.views.wavelength
    if not stands_out(search):
        return "no setting focuses this scan clearly better than the rest"
    if search.moving is None:
        if not best.correction.body and abs(overview.summit(search.peaks[0])) > wavelength / 4:
            return "it would be sharper with a held value changed"
        return None
    if abs(search.offset(best)) > search.views.reach:
        return "the focus lies at the end of the range; start from a nearer radius or delay"

    if best.correction.body and any(CLEARLY_A_BODY * fit.score > best.score for fit in others):
        return "a body with its own speed and a changed geometry explain this scan about equally well"
    # Any nearer, a rival is a side lobe of the same peak.
    alike = (fit for fit in others if bool(fit.correction.body) == bool(best.correction.body))
    rivals = [fit for fit in alike if abs(search.offset(fit) - search.offset(best)) > wavelength / 2]
    for rival in rivals:
        share = rival.score / best.score
        collapsed = search.opposed and share > COLLAPSE[0] and _peakedness(best) > COLLAPSE[1] * _peakedness(rival)
        if share > RIVAL or collapsed:
            return "another candidate does nearly as well, and round objects also focus where they collapse to points"
    if reason := _imprecision(search, best):
        return reason
    if left_open > search.views.tolerance * LEFT_OPEN:
        other = "radius" if search.views.has_radius else "speed"
        return f"the {other} and the delay focus this object alike, but not the rest of the field; hold what you know"
    return None


def _imprecision(search: Search, fit: Fit) -> str | None:
    """Why the peak, though it is the right one, may be out of place."""
    views, settling, flat = search.views, fit.settling, search.dimensions == 2
    if not search.opposed and fit.score < WELL_ABOVE_SPECKLE:
        return "the object hardly stands out from the streaks and the noise"
    if settling and fit.objects and settling.score > POINTS and fit.objects.scatter < views.tolerance:
        return None
    if fit.objects or (flat and not search.opposed):
        if settling and not fit.objects and settling.score > ONE_POINT:
            return None
        return (
            f"from one side, paths that differ by {views.wavelength * 1e3:.1f} mm focus this object about equally "
            "well. Wires or hairs that cross the plane would tell them apart"
        )
    if views.opposed_share == 0:
        return "with no opposite views to check it, the focus may be a fifth of a wavelength off"
    if flat and not search.surrounds:
        return "only the two ends of the arc face each other, so the focus may be a third of a wavelength off"
    if flat:
        if abs(fit.residual) > views.wavelength / 10:
            return "the focus is too broad to settle on one value"
        return None if _all_detail_agrees(search, fit) else "coarse and fine detail focus at different settings"
    noisy = views.is_noisy and not search.opposed and fit.score < CLEAN
    if not settling or settling.score < (SOUND_IN_NOISE if noisy else SOUND_AGREEMENT):
        return "too few opposite views see the same thing"
    if abs(settling.change) > views.tolerance:
        return f"two scores of the focus differ by {abs(settling.change) * 1e3:.2f} mm of path"
    return None


def stands_out(search: Search) -> bool:
    """Whether the overview has a peak that noise would not give."""
    if not search.peaks:
        return False
    scores = search.overview.scores
    height, floor = scores[search.peaks[0]], np.median(scores)
    if not search.opposed:
        return bool(height > ABOVE_SPECKLE[search.dimensions])
    return bool(height > floor * (ABOVE_CHANCE if height < 0.7 else ABOVE_CHANCE / 2))  # a broad peak lifts the median


def _all_detail_agrees(search: Search, fit: Fit) -> bool:
    """Whether the longer waves and the shorter find the same focus."""
    spacing, wavelength = fit.grids[0].spacing, search.views.wavelength
    short, reach = polar(fit.images[0].shape)[0] * wavelength > spacing, wavelength / 2
    curves = [search.curve([reweighted(each, band) for each in fit.images], spacing, reach) for band in (short, ~short)]
    # A real receiver delays the bands differently, so each need only be near its peak.
    return all(np.interp(fit.residual, each.offsets, each.scores) > 0.7 * each.scores.max() for each in curves)


def _peakedness(fit: Fit) -> float:
    energy = np.abs(np.stack(fit.images)).astype(float) ** 2
    return float(np.mean(energy**2) / (np.mean(energy) ** 2 + 1e-120))
