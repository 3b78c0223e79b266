"""The last tenths of a wavelength, by a second score that is exact near the focus but would not find it from afar.

    Array                        First score   How it errs               Second score
    Sphere                       Agreement     Streaks agree by chance   Agreement, on the object alone
    Bowl                         Sparsity      Shapes shrink a little    The same: views across the rim are opposite
    Narrower arc, linear probe   Sparsity      The same                  Symmetry
    Half ring                    Agreement     Few views are opposite    Symmetry

A ring needs none: on simulations it moved the answer by under a thirtieth of a wavelength.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from pa_tui.recon.calibration.scores import Curve, agreement, lengthened
from pa_tui.recon.calibration.search import Fit, Search, Settling
from pa_tui.recon.calibration.symmetry import POINT_PATCH, TUBE_PATCH, Symmetry

OBJECT_ENERGY, OBJECT_BLUR = 10, 2  # times the mean energy, after a blur of that many voxels; 3 left twice the error
CLEAR_AGREEMENT = 0.3  # arcs with no opposite views seldom reached that
HIGH_AGREEMENT = 0.55  # collapsed discs under a bowl reached 0.46
CLEAR_SYMMETRY = {POINT_PATCH: 0.9, TUBE_PATCH: 0.55}  # parts of discs reached 0.86 in a small patch
ROUNDS = 3  # each of which finds the object anew, or images it anew


def settled(search: Search, fit: Fit) -> Fit:
    """The fit at the second score's peak, or as it is if that has no clear peak nearby."""
    if search.moving is None or (search.dimensions == 2 and search.surrounds):
        return fit
    if search.dimensions == 3:
        if search.surrounds:
            return _by_agreement(search, fit, fit.residual)
        return _across_the_rim(search, fit) if search.views.opposed_share > 0 else fit
    by_points = _by_symmetry(search, fit, POINT_PATCH)
    if not search.opposed:
        return by_points or _by_symmetry(search, fit, TUBE_PATCH) or fit
    # A half ring's agreement gives way only to points that bear each other out.
    objects = by_points and by_points.objects
    return by_points if by_points and objects and objects.scatter < 2 * search.views.tolerance else fit


def agreement_on_object(search: Search, fit: Fit, offset: float) -> Curve:
    """Around that offset of the fit's images, which are dimmed where they hold only streaks and noise.

    The weight is real, so a focused image stays in focus.
    """
    views, spacing = search.views, fit.grids[0].spacing
    images = [lengthened(image, spacing, offset) for image in fit.images]
    energies = [ndimage.gaussian_filter(np.square(np.abs(image)), OBJECT_BLUR) for image in images]
    floor = OBJECT_ENERGY * np.mean(energies) + np.float32(1e-30)
    dimmed = [image * (energy / (energy + floor)) for image, energy in zip(images, energies, strict=True)]
    return agreement(dimmed, views, spacing, views.wavelength, spacing / 16)


def _across_the_rim(search: Search, fit: Fit) -> Fit:
    wavelength, found = search.views.wavelength, _by_agreement(search, fit, fit.residual)
    if _score(found) < HIGH_AGREEMENT:  # a disc's edge also focuses onto its axis, and sparsity may have gone there
        starts = (fit.residual + waves * wavelength for waves in (-2, -1, 1, 2))
        other = max((_by_agreement(search, fit, start) for start in starts), key=_score)
        if _score(other) > HIGH_AGREEMENT and abs(other.residual - found.residual) > wavelength / 2:
            fit = replace(search.refine(other.correction, 1, held=True), score=fit.score)
            return _by_agreement(search, fit, 0)
    # Where two unrelated scores nearly agree, their mean errs least.
    back = float(np.clip((fit.residual - found.residual) / 2, -wavelength / 12, wavelength / 12))
    return replace(found, correction=search.moved(found.correction, back), residual=found.residual + back)


def _by_agreement(search: Search, fit: Fit, offset: float) -> Fit:
    """From that offset of the fit's images."""
    for _ in range(ROUNDS):
        curve = agreement_on_object(search, fit, offset)
        offset += (step := curve.summit(curve.best))
        if abs(step) < fit.grids[0].spacing / 16:
            break
    if not _is_clear(curve, 0 if search.surrounds else CLEAR_AGREEMENT):
        return fit
    settling = Settling(offset - fit.residual, float(curve.scores[curve.best]))
    correction = search.moved(fit.correction, settling.change)
    return Fit(correction, fit.score, curve.phase_at(step, np.pi), fit.images, fit.grids, offset, settling)


def _by_symmetry(search: Search, fit: Fit, patch: float) -> Fit | None:
    """A flat array's speed only roughly stands for an offset, so a large step is checked on a new image."""
    correction, grid = fit.correction, fit.grids[0]
    for index in range(ROUNDS + 1):
        image = search.views.image(search.layout(correction, grid))
        symmetry = Symmetry(image, grid, search.views, patch)
        curve = symmetry.curve()
        # The streaks of a few points can mislead sparsity by two wavelengths. Any farther, tubes would collapse.
        if not (_is_clear(curve, CLEAR_SYMMETRY[patch]) or (index == 0 and patch == POINT_PATCH and curve.at_end)):
            return None
        correction = search.moved(correction, step := curve.summit(curve.best))
        if abs(step) < search.views.wavelength / 12:
            break
    change = search.offset(replace(fit, correction=correction)) - search.offset(fit)
    settling = Settling(change, float(curve.scores[curve.best]))
    return Fit(correction, fit.score, curve.phase_at(step, np.pi), [image], [grid], step, settling, symmetry.objects())


def _score(fit: Fit) -> float:
    return fit.settling.score if fit.settling else 0


def _is_clear(curve: Curve, least: float) -> bool:
    return not curve.at_end and bool(curve.scores[curve.best] > least)
