"""The outline and speed of a body in a ring, from how well opposite views agree in each patch of the image.

Two opposite views of a point together cross the whole chord of the body along their line. If the body saves the share
d of the time, a patch therefore focuses in that direction at the offset e0 - d x chord / 2. Each patch's agreement is
tabulated once by direction and offset, so trying an outline is only a sum of look-ups.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from pa_tui.geometry.body import Body
from pa_tui.geometry.grid import Grid
from pa_tui.progress import Tick, ignore, part_of
from pa_tui.recon.calibration.scores import ANGLES, DIRECTIONS, by_direction, opposed
from pa_tui.recon.calibration.search import Correction, Fit, Search
from pa_tui.recon.calibration.views import taper

PATCH, PATCHES = 40, 64  # voxels along an edge, and how many of the brightest patches are used
SMALLEST_SAVING, LARGEST_SAVING = 0.005, 0.08  # either way: from fat in warm water to muscle in cold
POPULATION, ELITE, GENERATIONS = 160, 16, 14  # of the cross-entropy method
ROUNDS = 3  # of back-projection, each of which leaves less error for the patches to measure
# The agreement hardly tells a large body from a smaller and slower one at another offset. So straying this far from the
# visible outline costs a hundredth of it, and a changed offset must win by this factor.
OUTLINE_SLACK, WORTH_MOVING = 0.5e-3, 1.03


def can_find_body(search: Search) -> bool:
    return search.fine_scores_compare and not search.views.free[2]


def find_body(search: Search, plain: Fit, may_move: bool, tick: Tick = ignore) -> Fit | None:
    """The best fit with a body, from the best one without. Only with `may_move` can the geometry change."""
    as_stated, fits = Search(search.views, None), []
    visible = visible_outline(plain.images[0], plain.grids[0])
    saved = -search.offset(plain) / visible[2]  # as if the whole offset were the body's doing
    if SMALLEST_SAVING < abs(saved) < LARGEST_SAVING:
        # An oval body passes for an oval ring, so this starts from a circle.
        guess = _body(visible, search.views.layout.speed_of_sound / (1 - saved))
        start = as_stated.refine(Correction(body=guess), 1, plain.grids, held=True)
        fits.append(fit_body(as_stated, start, None, part_of(tick, 0, 0.5)))
    if may_move and (search.moving or not fits):
        moved = fit_body(search, plain, None, part_of(tick, 0.5, 1))
        return moved if not fits or moved.score > WORTH_MOVING * fits[0].score else fits[0]
    return fits[0] if fits else None


def find_outline(search: Search, speed: float) -> Body | None:
    """The body of that speed, with the geometry as stated. Its skin shows best where one speed focuses the scan."""
    focused = search.climb(search.peaks[0], 1) if search.peaks else search.refine(Correction(), 1, held=True)
    as_stated, guess = Search(search.views, None), _body(visible_outline(focused.images[0], focused.grids[0]), speed)
    start = as_stated.refine(Correction(body=guess), 1, focused.grids, held=True)
    return fit_body(as_stated, start, speed).correction.body


def fit_body(search: Search, fit: Fit, speed: float | None, tick: Tick = ignore) -> Fit:
    """Find the outline and, unless it is given, the speed. The offset moves if the search may move it."""
    water = search.views.layout.speed_of_sound + fit.correction.speed
    grid, rng = fit.grids[0], np.random.default_rng(0)
    held = search.moving is None
    # An estimate is an outline as `_ellipses` takes it, the share of time saved, and a change of the offset.
    estimate = np.r_[visible_outline(fit.images[0], grid), 0.03 if speed is None else 1 - water / speed, 0]
    spread = np.r_[np.full(5, 0.12 * estimate[2]), 0.025 * (speed is None), 0.05e-3 * (not held)]
    for index in range(ROUNDS):
        tick(index / ROUNDS)
        patches, visible = _Patches(search, fit, held), _widths(visible_outline(fit.images[0], grid)[None])
        if body := fit.correction.body:
            estimate = np.r_[_outline(body.centre, body.radii, body.angle), 1 - water / body.speed_of_sound, 0]
        deviation = spread / 1.8**index
        for _ in range(GENERATIONS):
            tried = estimate + deviation * rng.standard_normal((POPULATION, len(estimate)))
            if speed is None:
                tried[:, 5] = tried[:, 5].clip(-LARGEST_SAVING, LARGEST_SAVING)
            scores = patches.score(tried)[0]
            beyond = (_widths(tried) - visible) / OUTLINE_SLACK
            misfit = np.where(beyond < 0, beyond**2, np.log1p(beyond**2)).mean(1)  # a dark skin lies farther out
            elite = tried[np.argsort(-scores * (1 - misfit / 100))[:ELITE]]
            estimate, deviation = elite.mean(0), 0.6 * elite.std(0) + 0.4 * deviation
        body = _body(estimate, speed or water / (1 - float(estimate[5])))
        offset = float(patches.score(estimate[None])[1][0])
        found = search.refine(search.moved(replace(fit.correction, body=body), offset), 1, fit.grids, held)
        # A patch stands for one place, which misleads at a bright skin. The whole image has the last word.
        fit = found if found.score > fit.score or not fit.correction.body else fit
    return fit


def visible_outline(image: np.ndarray, grid: Grid) -> np.ndarray:
    """The outline whose width in each direction is that of the bright structure."""
    energy = np.square(np.abs(image)).ravel()
    bright = np.flatnonzero(energy > max(np.quantile(energy, 0.97), energy.max() / 50))
    rows, columns = np.unravel_index(bright if len(bright) else [energy.argmax()], image.shape)
    along = np.outer(grid.x[columns], np.cos(DIRECTIONS)) + np.outer(grid.y[rows], np.sin(DIRECTIONS))
    low, high = np.quantile(along, [0.005, 0.995], axis=0)
    centre = np.linalg.lstsq(np.c_[np.cos(DIRECTIONS), np.sin(DIRECTIONS)], (low + high) / 2)[0]
    # The square of an ellipse's half width is a constant plus a sinusoid of twice the direction.
    squares = np.square((high - low) / 2)
    mean, swing = squares.mean(), 2 * np.mean(squares * np.exp(2j * DIRECTIONS))
    radii = np.sqrt(np.maximum([mean + abs(swing), mean - abs(swing)], (5 * grid.spacing) ** 2))
    return _outline(centre, radii, np.angle(swing) / 2)


class _Patches:
    """The agreement of a fit's brightest patches, by direction and offset."""

    def __init__(self, search: Search, fit: Fit, held: bool) -> None:
        grid, image, self._held = fit.grids[0], np.pad(search.focused(fit)[0], PATCH // 2), held
        stride, self._step = PATCH // 3, grid.spacing / 8
        window = np.outer(*[taper(PATCH, 0.5)] * 2)
        patches = np.lib.stride_tricks.sliding_window_view(image, (PATCH, PATCH))[::stride, ::stride] * window
        energy = np.square(np.abs(patches))
        totals = energy.sum((2, 3)) + 1e-30
        rows, columns = np.unravel_index(np.argsort(-totals, axis=None)[:PATCHES], totals.shape)
        energy, totals, inside = energy[rows, columns], totals[rows, columns], np.arange(PATCH) - PATCH // 2
        self._x = grid.x[0] + grid.spacing * (columns * stride + energy.sum(1) @ inside / totals)
        self._y = grid.y[0] + grid.spacing * (rows * stride + energy.sum(2) @ inside / totals)
        self._weights = np.sqrt(totals) / np.sqrt(totals).sum()

        products = opposed(fft.fft2(patches[rows, columns]), 2, search.views, grid.spacing)
        products /= np.sqrt(np.abs(products).sum((1, 2), keepdims=True)) + 1e-30  # so that no one patch decides
        self._reach = round(PATCH / 4 * grid.spacing / self._step)
        offsets = np.arange(-self._reach, self._reach + 1) * self._step
        self._table = np.stack([by_direction(each, grid.spacing, offsets, ANGLES) for each in products])
        self._table[..., [0, -1]] = 0
        self._rows = np.arange(self._table[..., 0].size).reshape(len(products), ANGLES) * len(offsets) + self._reach

        self._now = np.zeros((1, 1, 1), np.float32)
        if body := fit.correction.body:
            saved = 1 - (search.views.layout.speed_of_sound + fit.correction.speed) / body.speed_of_sound
            self._now = self._gains(np.r_[_outline(body.centre, body.radii, body.angle), saved][None])

    def score(self, estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The agreement with each estimate, and the change of offset that goes with it."""
        changes = self._now - self._gains(estimates)
        # The image is already at its best offset, so an estimate's own is counted from the one that keeps the mean.
        offsets = np.zeros(len(estimates)) if self._held else estimates[:, 6] - changes.mean(2) @ self._weights
        steps = np.rint((changes + offsets[:, None, None].astype(np.float32)) / np.float32(self._step))
        found = self._table.take(self._rows + steps.clip(-self._reach, self._reach).astype(np.intp))
        return np.abs(found.sum((1, 2))), offsets

    def _gains(self, estimates: np.ndarray) -> np.ndarray:
        """d x chord / 2, as (estimates, patches, directions)."""
        x, y, first, second, angle, saved = np.vstack([_ellipses(estimates), estimates[:, 5]])[..., None, None].astype(
            np.float32
        )
        directions = DIRECTIONS.astype(np.float32)
        across = self._y[:, None].astype(np.float32) - y, self._x[:, None].astype(np.float32) - x
        miss = across[0] * np.cos(directions) - across[1] * np.sin(directions)
        width = np.square(first * np.sin(directions - angle)) + np.square(second * np.cos(directions - angle))
        return saved * first * second / width * np.sqrt((width - np.square(miss)).clip(0))


def _outline(centre: ArrayLike, radii: ArrayLike, angle: float) -> np.ndarray:
    """The centre, the mean radius, and the swing about it as a cosine and a sine, which suit a near circle too."""
    swing = np.subtract(*np.asarray(radii)) / 2
    return np.r_[centre, np.asarray(radii).mean(), swing * np.cos(2 * angle), swing * np.sin(2 * angle)]


def _ellipses(estimates: np.ndarray) -> np.ndarray:
    """Back from `_outline`: x, y, the two radii and the angle, as (5, estimates)."""
    x, y, radius, c, s = estimates.T[:5]
    radius = np.abs(radius)
    swing = np.minimum(np.hypot(c, s), 0.6 * radius)
    return np.stack([x, y, radius + swing, radius - swing, np.arctan2(s, c) / 2])


def _body(outline: np.ndarray, speed: float) -> Body:
    x, y, first, second, angle = _ellipses(outline[None])[:, 0].tolist()
    return Body(float(speed), (x, y), (first, second), angle)


def _widths(estimates: np.ndarray) -> np.ndarray:
    """How far each outline reaches in each direction of a whole turn."""
    x, y, first, second, angle = _ellipses(estimates)[..., None]
    directions = np.r_[DIRECTIONS, DIRECTIONS + np.pi]
    own = np.hypot(first * np.cos(directions - angle), second * np.sin(directions - angle))
    return own + x * np.cos(directions) + y * np.sin(directions)
