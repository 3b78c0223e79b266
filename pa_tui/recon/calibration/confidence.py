"""Why the best candidate may be wrong. `python -m benchmarks calibrate` counts how often these tests let one by."""

from collections.abc import Sequence

import numpy as np

from pa_tui.recon.calibration.scores import polar, reweighted, sparsity
from pa_tui.recon.calibration.search import Fit, Search

ABOVE_CHANCE = 7  # a peak of agreement over the curve's median; noise alone reached 4
ABOVE_SPECKLE = {2: 0.42, 3: 0.15}  # a peak of sparsity, in a plane and in a volume
WELL_ABOVE_SPECKLE = 0.45  # of sparsity; noisy bowls that scored 0.3 and 0.37 missed by over a tenth of a wavelength
SPREADS = {2: 0.08, 3: 0.11}  # in wavelengths, between the offsets that each band of a one-sided array finds
SPHERE_SPREAD = 0.15  # the same, for opposite views in a volume, which a sparse array biases
RIVAL = 0.55  # of the best score; discs agree at most half as well where they collapse, unless their far walls are dim
COLLAPSE = 0.25, 2  # a rival with that share of the score, and how many times more peaked than it a collapse is


def doubt(search: Search, fits: Sequence[Fit]) -> str | None:
    """None if the first of the fits can be trusted to a tenth of a wavelength."""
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

    # Any nearer, a rival is a side lobe of the same peak.
    alike = (fit for fit in others if bool(fit.correction.body) == bool(best.correction.body))
    rivals = [fit for fit in alike if abs(search.offset(fit) - search.offset(best)) > wavelength / 2]
    for rival in rivals:
        share = rival.score / best.score
        collapsed = search.opposed and share > COLLAPSE[0] and _peakedness(best) > COLLAPSE[1] * _peakedness(rival)
        if share > RIVAL or collapsed:
            return "another candidate does nearly as well, and round objects also focus where they collapse to points"
    if not search.opposed and best.score < WELL_ABOVE_SPECKLE:
        return "the object hardly stands out from the streaks and the noise"
    if abs(best.residual) > wavelength / 10:
        return "the focus is too broad to settle on one value"
    if not _all_detail_agrees(search, best):
        return "coarse and fine detail focus at different settings"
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
    """Whether the longer waves, the shorter, and in a plane other floors of sparsity all find the same focus."""
    spacing, wavelength = fit.grids[0].spacing, search.views.wavelength
    short, reach = polar(fit.images[0].shape)[0] * wavelength > spacing, wavelength / 2
    curves = [search.curve([reweighted(each, band) for each in fit.images], spacing, reach) for band in (short, ~short)]
    if (
        search.opposed and search.dimensions == 2
    ):  # a real receiver delays the bands differently, so each need only be near its peak
        return all(np.interp(fit.residual, each.offsets, each.scores) > 0.7 * each.scores.max() for each in curves)
    if search.dimensions == 2:
        curves += [sparsity(fit.images, spacing, reach, reach / 8, floor) for floor in (1, None)]
    offsets = [fit.residual, *(curve.summit(curve.best) for curve in curves)]
    return bool(np.ptp(offsets) < wavelength * (SPHERE_SPREAD if search.opposed else SPREADS[search.dimensions]))


def _peakedness(fit: Fit) -> float:
    energy = np.abs(np.stack(fit.images)).astype(float) ** 2
    return float(np.mean(energy**2) / (np.mean(energy) ** 2 + 1e-120))
