"""The corrections of a scanner's geometry and timing that focus a scan best.

A coarse image of the whole field gives the candidates. Each is then refined on fine voxels.

A curved array tells two numbers at most: its radius over the speed of sound, and the delay. Only their difference, the
offset, shows in a small field. The search therefore moves the radius and the delay, and leaves the speed to its caller.
A flat array has no radius, and there the search moves the speed.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pa_tui.geometry.body import Body
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout, move_outwards
from pa_tui.progress import Tick, ignore
from pa_tui.recon.calibration.scores import FLOOR, Curve, agreement, polar, reweighted, sparsity
from pa_tui.recon.calibration.symmetry import RoundObjects
from pa_tui.recon.calibration.views import Views

Unknown = Literal["radius", "delay", "radius and delay", "speed"]

CANDIDATES = 3
COARSE_VOXELS = {2: 200**2, 3: 56**3}  # by the number of dimensions; with the next, about a second of one core
FINE_VOXELS = {2: 280**2, 3: 4 * 32**3}
FINE_FLOOR = 10  # of sparsity in a volume; with it, simulated bowls came within 0.012 mm rms
SURROUNDS, ALL_ROUND = 0.3, 0.85  # shares of facing detectors: enough to trust their agreement, and to see an ovality
LEAST_SAY = 0.3  # the share of its agreement that a half ring's candidate keeps where the image is not sparse
WORTHWHILE = 1.05  # the factor by which one more unknown must raise the agreement; chance reached 1.01 on true circles


@dataclass(frozen=True)
class Correction:
    """What is added to the layout's own values, in SI units."""

    radius: float = 0
    delay: float = 0
    speed: float = 0
    ovality: tuple[float, float] = (0, 0)
    body: Body | None = None  # in place of the layout's own

    def applied(self, layout: Layout, centre: np.ndarray) -> Layout:
        """`centre` is the array's."""
        return replace(
            layout,
            positions=move_outwards(layout.positions, centre, self.radius, self.ovality),
            delay=layout.delay + self.delay,
            speed_of_sound=layout.speed_of_sound + self.speed,
            body=self.body or layout.body,
        )


@dataclass(frozen=True)
class Settling:
    """What a second score says of a fit."""

    change: float  # m from the first score's peak to its own
    score: float


@dataclass(frozen=True)
class Fit:
    correction: Correction
    score: float  # from 0 to 1
    phase: float  # the picture is the real part of image * exp(-i phase), perhaps upside down
    images: list[np.ndarray]  # complex, on `grids`
    grids: list[Grid]
    residual: float  # m: the offset that those images still had
    settling: Settling | None = None  # None: no second score had a clear peak nearby
    objects: RoundObjects | None = None  # in those images, where symmetry was that score


class Search:
    def __init__(
        self,
        views: Views,
        moving: Unknown | None = "delay",
        oval: bool = False,
        voxels: int | None = None,
        start: Correction | None = None,
    ) -> None:
        """`moving` takes up the offset; with None, only the phase and the ovality are found."""
        self.views, self.moving, self._start = views, moving, start or Correction()
        self.dimensions = int(views.free.sum())
        self.surrounds = views.opposed_share > SURROUNDS
        # The two ends of a half ring are enough to score agreement. The rim of a bowl is not.
        self.opposed = self.surrounds or (self.dimensions == 2 and views.spans_half_turn)
        ring = views.surface.kind == "curve" and not views.free[2]
        self.oval = oval and ring and views.opposed_share > ALL_ROUND
        self.coarse = views.field(voxels or COARSE_VOXELS[self.dimensions], views.reach)

    def layout(self, correction: Correction, grid: Grid) -> Layout:
        return replace(correction.applied(self.views.layout, self.views.surface.centre), grid=grid)

    @cached_property
    def first_image(self) -> np.ndarray:
        return self.views.image(self.layout(self._start, self.coarse))

    @cached_property
    def overview(self) -> Curve:
        """The score over the whole reach, from one coarse image."""
        views, spacing = self.views, self.coarse.spacing
        if self.opposed:
            return agreement([self.first_image], views, spacing, views.reach, spacing / 4, self.oval * spacing / 4)
        return self._sparsity

    @cached_property
    def _sparsity(self) -> Curve:
        reach, spacing, floor = self.views.reach, self.coarse.spacing, FLOOR if self.dimensions == 2 else None
        return sparsity([self.first_image], spacing, reach, max(0.75 * spacing, reach / 40), floor)

    @cached_property
    def peaks(self) -> list[int]:
        """Those of the overview, best first."""
        return self.overview.peaks(self.heights, 3 * self.coarse.spacing)

    @cached_property
    def heights(self) -> np.ndarray:
        """What the overview's peaks are ranked by, on the scale of its scores.

        Sparsity drifts with the offset as curved shapes shrink or swell, and the focus is a cusp on that slope.
        The two ends of a half ring may agree by chance, so there sparsity has a say as well.
        """
        scores = self.overview.scores
        if self.surrounds:
            return scores
        prominence = self._sparsity.prominence(self.views.reach / 6)
        if not (tops := self._sparsity.peaks(prominence, 0)):
            return scores
        prominence /= prominence[tops[0]]
        if self.opposed:
            return scores * np.interp(self.overview.offsets, self._sparsity.offsets, prominence).clip(LEAST_SAY, 1)
        return prominence * scores[tops[0]]

    def candidates(self, tick: Tick = ignore) -> list[Fit]:
        """Best first. With nothing to find, the one candidate is the layout as it is."""
        if self.moving is None or not self.peaks:
            return [self.refine(Correction(), 2, held=True)]
        fits, others = [self.climb(self.peaks[0], 4)], self
        if self.oval:  # a ring has one shape, which the other candidates then take over
            fits[0] = self.without_needless_ovality(fits[0])
            others = Search(self.views, self.moving, start=Correction(ovality=fits[0].correction.ovality))
        for rank, peak in enumerate(others.peaks[:CANDIDATES]):
            tick((rank + 1) / (CANDIDATES + 1))
            if abs(others.overview.summit(peak) - self.overview.summit(self.peaks[0])) > self.coarse.spacing:
                fits.append(others.climb(peak, 2))
        fits = self.distinct(fits)
        # An offset that carries the object out of the field leaves only tails, which may well agree.
        energies = [sum(float(np.vdot(image, image).real) for image in fit.images) for fit in fits]
        fits = [fit for fit, energy in zip(fits, energies, strict=True) if energy >= max(energies) / 10]
        return sorted(fits, key=lambda fit: -fit.score)[:CANDIDATES]

    def distinct(self, fits: list[Fit]) -> list[Fit]:
        """Without those that have come to the same peak as an earlier one."""
        kept: list[Fit] = []
        for fit in fits:
            if all(abs(self.offset(fit) - self.offset(other)) > self.views.wavelength / 4 for other in kept):
                kept.append(fit)
        return kept

    def climb(self, peak: int, rounds: int) -> Fit:
        """Refine one of the overview's peaks."""
        fit = self.refine(self.moved(self._start, self.overview.summit(peak), self.overview.ovalities[peak]), rounds)
        return fit if self.fine_scores_compare else replace(fit, score=float(self.heights[peak]))

    @property
    def fine_scores_compare(self) -> bool:
        """If not, candidates keep the overview's. Boxes around collapsed discs leave out what disagrees."""
        return self.surrounds and self._whole_field is not None

    def offset(self, fit: Fit) -> float:
        """By how much that fit lengthens every path, or would have to for the same focus."""
        speed, correction = self.views.layout.speed_of_sound, fit.correction
        return correction.radius - correction.delay * speed - self._lever * correction.speed / speed

    def moved(self, correction: Correction, offset: float, ovality: ArrayLike = (0, 0)) -> Correction:
        speed = self.views.layout.speed_of_sound + correction.speed
        c, s = np.add(correction.ovality, ovality).tolist()
        correction = replace(correction, ovality=(c, s))
        match self.moving:
            case "radius":
                return replace(correction, radius=correction.radius + offset)
            case "delay":
                return replace(correction, delay=correction.delay - offset / speed)
            case "radius and delay":  # as labs know them: to a millimetre and to a microsecond
                radius = correction.radius + 0.4 * offset
                return replace(correction, radius=radius, delay=correction.delay - 0.6 * offset / speed)
            case "speed":
                change = speed * np.clip(-offset / self._lever, -0.15, 0.15)
                return replace(correction, speed=correction.speed + float(change))
        return correction

    def refine(self, correction: Correction, rounds: int, grids: list[Grid] | None = None, held: bool = False) -> Fit:
        """Move to the nearest peak, in at most that many rounds of back-projection. `held` keeps the offset."""
        grids = grids or self._fine_grids(correction)
        spacing = grids[0].spacing
        reach = 0 if held else max(3 * spacing, 1.5 * self.coarse.spacing)
        for _ in range(rounds):
            images = [self.views.image(self.layout(correction, grid)) for grid in grids]
            curve = self.curve(images, spacing, reach, self.oval)
            offset, ovality = curve.summit(curve.best), curve.ovalities[curve.best]
            if not self.opposed and self.dimensions == 2 and self.views.has_radius and curve.at_end:
                offset = 0
                break  # with no peak in reach, the slope leads only to a collapse
            correction = self.moved(correction, offset, ovality)
            if max(abs(offset), *np.abs(ovality)) < spacing / 8:
                break
            reach = 0 if held else max(1.5 * spacing, min(reach, 2 * abs(offset)))
        phase = curve.phase_at(offset, np.pi * (2 - self.opposed))
        return Fit(correction, float(curve.scores[curve.best]), phase, images, grids, offset)

    def curve(self, images: list[np.ndarray], spacing: float, reach: float, oval: bool = False) -> Curve:
        if self.opposed:
            return agreement(images, self.views, spacing, reach, spacing / 16, oval * spacing / 8)
        return sparsity(
            images, spacing, reach, max(spacing / 4, reach / 8), FLOOR if self.dimensions == 2 else FINE_FLOOR
        )

    def focused(self, fit: Fit, slope: float = 0) -> list[np.ndarray]:
        """The fit's images with their residual and phase taken out, and weighted by the frequency to that power."""
        frequency = polar(fit.images[0].shape)[0]
        turn = np.exp(1j * (2 * np.pi * frequency * fit.residual / fit.grids[0].spacing - fit.phase))
        return [reweighted(image, turn * frequency.clip(0.02) ** slope) for image in fit.images]

    def without_needless_ovality(self, fit: Fit) -> Fit:
        if not (self.oval and any(fit.correction.ovality)):
            return fit
        circle, held = Search(self.views, self.moving), self.moving is None
        oval = circle.refine(fit.correction, 1, fit.grids, held)
        round_fit = circle.refine(replace(fit.correction, ovality=(0, 0)), 2, fit.grids, held)
        if oval.score > WORTHWHILE * round_fit.score and np.hypot(*fit.correction.ovality) > self.views.wavelength / 16:
            return fit
        return round_fit if self.fine_scores_compare else replace(round_fit, score=fit.score)

    @cached_property
    def _whole_field(self) -> Grid | None:
        """The field on fine voxels, unless they would be too many."""
        views = self.views
        grid = views.field(FINE_VOXELS[self.dimensions], 0 if self.opposed else views.reach)
        if self.dimensions == 2 and not self.opposed:  # a box would cut the arcs that sparsity is judged by
            return grid
        return grid if grid.spacing < (2.5 if self.dimensions == 2 else 1.5) * views.finest_spacing else None

    def _fine_grids(self, correction: Correction) -> list[Grid]:
        if self._whole_field:
            return [self._whole_field]
        image = self.views.image(self.layout(correction, self.coarse))
        return self.views.boxes(image, self.coarse, FINE_VOXELS[self.dimensions])

    @cached_property
    def _lever(self) -> float:
        """The offset that a relative change of speed stands for.

        It is the object's distance, and twice that from one side, where an echo bends as 1 / (speed^2 x time).
        """
        energy = np.abs(self.first_image).reshape(self.coarse.shape).astype(float) ** 2 + 1e-60
        sums = energy.sum((0, 1)), energy.sum((0, 2)), energy.sum((1, 2))
        centre = [np.average(axis, weights=weights) for axis, weights in zip(self.coarse.axes, sums, strict=True)]
        distances = np.linalg.norm(self.views.layout.positions - centre, axis=1)
        return max(float(distances.mean() if self.opposed else 2 * distances.min()), self.coarse.spacing)
