"""Telling the delay from the radius or the speed, by trading one for the other at a constant offset.

Trading s of radius for delay bends the wave at p from a curved array's centre by s p^2 / 2 R^2. Under a flat array,
trading s of speed for delay defocuses the depth z by s (z - z0) / z0. Either shows only if the object is wide or deep.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pa_tui.geometry.layout import Layout, unit
from pa_tui.recon.calibration.scores import vertex
from pa_tui.recon.calibration.search import Correction, Fit, Search
from pa_tui.recon.calibration.settling import agreement_on_object, settled
from pa_tui.recon.calibration.symmetry import RoundObjects

USUAL_TRADE = 2e-3  # m: about what a trigger known to a microsecond leaves open
LARGEST_TRADE = 3.5e-3  # m; what asks for more is a body with its own speed
NEGLIGIBLE = 0.25  # of the tolerance: a trade that changes the path to the field's centre by less is not made
WORTHWHILE = 0.002  # of agreement; from there up, the trades found on simulated rings were about right
UNIFORM, WORTHWHILE_IN_TISSUE = 0.5, 0.015  # under that agreement, tissue bends waves too: a mouse gained 0.006
BIAS = 0.15  # of the tolerance: what the objects' offsets may share with their depth, however many they are
RESTARTS = 0.9e-3, -0.9e-3  # m of delay; with over 0.7 mm left, the objects of one image seldom all peak within reach
ROUNDS = 4  # of fitting a line; under a flat array each leaves a tenth of the error
PROBE = 1e-4  # m: a change small enough to be linear


@dataclass(frozen=True)
class Trade:
    fit: Fit | None = None  # with both values moved, if that focuses it better
    left_open: float = 0  # m by which the path to the field's centre may still be wrong


def trade(search: Search, fit: Fit) -> Trade:
    if fit.objects:
        return _by_round_objects(search, fit)
    if not search.views.has_radius:
        return Trade() if search.opposed else _from_other_delays(search, fit)
    bend = _bend(search, fit)
    if search.surrounds and LARGEST_TRADE * bend > NEGLIGIBLE * search.views.tolerance:
        return _by_agreement(search, fit)
    return Trade(None, USUAL_TRADE * bend)


def _bend(search: Search, fit: Fit) -> float:
    """The mean of p^2 / 2 R^2 over the object."""
    surface, energies, squares = search.views.surface, [], []
    for image, grid in zip(fit.images, fit.grids, strict=True):
        x, y, z = (np.square(axis - centre) for axis, centre in zip(grid.axes, surface.centre, strict=True))
        squares.append(z[:, None, None] + y[:, None] + x)
        energies.append(np.abs(image).reshape(grid.shape).astype(float) ** 4 + 1e-120)
    return float(np.average(squares, weights=energies)) / (2 * surface.radius**2)


def _by_agreement(search: Search, fit: Fit) -> Trade:
    """A parabola through the agreement at three trades. Streaks would drift with the radius, so they are dimmed."""

    @cache
    def traded(amount: float) -> Fit:
        radius, delay = fit.correction.radius, fit.correction.delay
        delay += amount / search.views.layout.speed_of_sound
        return search.refine(replace(fit.correction, radius=radius + amount, delay=delay), 1, fit.grids)

    @cache
    def score(amount: float) -> float:
        return float(agreement_on_object(search, traded(amount), traded(amount).residual).scores.max())

    side = max((0, -1, 1), key=lambda side: score(side * USUAL_TRADE))
    scores = [score((side + step) * USUAL_TRADE) for step in (-1, 0, 1)]
    amount = (side + vertex(scores)) * USUAL_TRADE
    effect = abs(search.offset(traded(USUAL_TRADE)) - search.offset(traded(-USUAL_TRADE))) / (2 * USUAL_TRADE)
    if abs(amount) > LARGEST_TRADE or scores[1] < max(scores):
        return Trade(None, effect * USUAL_TRADE)
    least = WORTHWHILE if score(0.0) > UNIFORM else WORTHWHILE_IN_TISSUE
    if effect * abs(amount) < NEGLIGIBLE * search.views.tolerance or score(amount) < score(0.0) + least:
        return Trade(None, effect * abs(amount))
    return Trade(settled(search, search.without_needless_ovality(traded(amount))))


def _from_other_delays(search: Search, fit: Fit) -> Trade:
    """A wrong delay may blur a linear probe's points so much that they do not pass for round."""
    for amount in RESTARTS if search.dimensions == 2 else ():
        delay = fit.correction.delay + amount / search.views.layout.speed_of_sound
        start = search.refine(search.moved(replace(fit.correction, delay=delay), amount), 3, fit.grids)
        if (start := settled(search, start)).objects:
            found = _by_round_objects(search, start)
            best = found.fit or start
            if best.objects and best.objects.scatter < search.views.tolerance:
                return Trade(best, found.left_open)
    return Trade(None, USUAL_TRADE / 2)


def _by_round_objects(search: Search, fit: Fit) -> Trade:
    """Each object has an offset of its own, and a straight line through those gives both values."""
    better = None
    for _ in range(ROUNDS):
        assert fit.objects
        objects, grid = fit.objects, fit.grids[0]
        start = search.moved(fit.correction, -fit.residual)  # as the image was made
        before, after = (search.layout(each, grid) for each in (start, _changed(search, start, PROBE)))
        levers = np.array([_offset_between(before, after, place) for place in objects.places]) / PROBE
        amount, rest, error = _line(levers, objects, BIAS * search.views.tolerance)
        at_centre = np.median(_path_changes(before, after, grid.centre)) / PROBE
        effect = abs(at_centre - np.average(levers, weights=objects.weights))  # of a trade, on the path there
        left_open = float(effect * min(np.hypot(amount, error), USUAL_TRADE))
        if (
            not 2 * error < abs(amount) < LARGEST_TRADE
            or effect * abs(amount) < 2 * NEGLIGIBLE * search.views.tolerance
        ):
            break
        correction = _changed(search, start, amount)
        correction = replace(correction, delay=correction.delay - rest / before.speed_of_sound)
        again = settled(search, replace(fit, correction=correction, objects=None))
        if not again.objects:
            break
        fit = better = again
    return Trade(better, left_open)


def _line(levers: np.ndarray, objects: RoundObjects, bias: float) -> tuple[float, float, float]:
    """The slope of the offsets over the levers, their value at no lever, and the slope's standard error."""
    weights, offsets = objects.weights, objects.offsets
    away = levers - weights @ levers
    variance = weights @ np.square(away) + 1e-20
    slope = weights @ (away * offsets) / variance
    rest = weights @ (offsets - slope * levers)
    spare = max(1, 1 / (weights @ weights) - 2)  # degrees of freedom
    scatter = weights @ np.square(offsets - slope * levers - rest)
    return float(slope), float(rest), float(np.sqrt((scatter / spare + bias**2) / variance))


def _changed(search: Search, correction: Correction, offset: float) -> Correction:
    """With the radius, or a flat array's speed, changed for about that offset."""
    if search.views.has_radius:
        return replace(correction, radius=correction.radius + offset)
    return search.moved(correction, offset)


def _path_changes(before: Layout, after: Layout, place: np.ndarray) -> np.ndarray:
    """From each detector to that place, between two layouts with the same delay."""
    first, second = (np.linalg.norm(place - each.positions, axis=1) for each in (before, after))
    return second * before.speed_of_sound / after.speed_of_sound - first


def _offset_between(before: Layout, after: Layout, place: np.ndarray) -> float:
    """The part of those changes that a shift of the picture does not explain, weighted by solid angle."""
    towards = place - before.positions
    weights = np.sqrt((towards * before.normals).sum(1).clip(0) / np.linalg.norm(towards, axis=1) ** 3)
    terms = np.c_[np.ones(len(towards)), unit(towards)] * weights[:, None]
    return float(np.linalg.lstsq(terms, _path_changes(before, after, place) * weights, 1e-6)[0][0])
