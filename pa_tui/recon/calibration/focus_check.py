"""Whether a scan is plainly out of focus, from one small image of its longest waves."""

import numpy as np

from pa_tui.recon.calibration.confidence import stands_out
from pa_tui.recon.calibration.search import Search
from pa_tui.recon.calibration.views import Views

DETECTORS = 256
VOXELS = {2: 96**2, 3: 32**3}
NEAR = 0.3e-3  # m: an offset that a body's own speed may cause, and so no fault of the settings
NEAR_FROM_ONE_SIDE = 1e-3  # m: a vessel of that radius is sharpest where it has collapsed
SHARPER = 2.5  # how many times better than the stated settings another offset must score


def quick_search(views: Views) -> Search:
    return Search(views, voxels=VOXELS[int(views.free.sum())])


def own_peak(search: Search) -> int | None:
    """The overview's peak at the stated settings, if they have one. Collapsed discs may score higher."""
    overview = search.overview
    least = max(4 * np.median(overview.scores), overview.scores.max() / 4) if search.surrounds else np.inf
    near = (peak for peak in search.peaks if abs(overview.offsets[peak]) <= max(NEAR, search.coarse.spacing / 2))
    return next((peak for peak in near if peak == search.peaks[0] or overview.scores[peak] > least), None)


def defocus(search: Search) -> float | None:
    """The offset that would focus the scan, if its views plainly disagree as it is."""
    if (not search.surrounds and search.dimensions == 2) or not stands_out(search) or own_peak(search) is not None:
        return None  # a plane seen from one side has no views that could disagree
    overview, best = search.overview, search.peaks[0]
    offset, scores = overview.summit(best), overview.scores
    if not search.opposed:
        scores = 2 / (1 - scores)  # the kurtosis
        mirrored = np.interp(-offset, overview.offsets, scores)  # a round object collapses to either side
        if abs(offset) < NEAR_FROM_ONE_SIDE or mirrored > np.interp(-offset / 4, overview.offsets, scores):
            return None
    return offset if scores[best] > SHARPER * scores[np.abs(overview.offsets) <= NEAR / 2].max() else None
