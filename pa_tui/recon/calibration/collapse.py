"""Telling points from tubes that have collapsed, in a plane seen from one side.

At an offset of its radius, a tube's near wall focuses to as sharp a point as a wire gives. Its far wall, however dim,
then focuses at the same place, one diameter of offset farther on. The true offset lies midway.
"""

from dataclasses import replace

import numpy as np
from scipy import fft, ndimage

from pa_tui.recon.calibration.scores import Curve, by_direction, turn
from pa_tui.recon.calibration.search import Fit, Search
from pa_tui.recon.calibration.views import taper

POINTS, FAINTEST = 5, 0.5  # the brightest, with at least that share of the first one's amplitude
AROUND = 10  # voxels to either side of a point
POINTED = 0.8  # a peak over the most that its spectrum allows; the walls of open tubes gave 0.5 to 0.77
FAR_WALL, CLEAR_WALL = 0.2, 0.3  # of the point's amplitude; the arcs of other points reached 0.2 on simulations


def with_tubes_opened(search: Search, fits: list[Fit]) -> list[Fit]:
    """If the best fit's points have far walls, the fit that opens them joins it, with the same score."""
    best, *others = fits
    if search.opposed or search.dimensions == 3 or not best.settling or not (places := _points(best.images[0])):
        return fits
    spacing, wavelength = best.grids[0].spacing, search.views.wavelength
    count, spectrum = round(2 * search.views.reach / spacing), fft.fft2(best.images[0])
    offsets = np.arange(-count, count + 1) * spacing / 2
    amplitudes = [np.abs(by_direction(_centred(spectrum, place), spacing, offsets / 2, 1)[0]) for place in places]
    shares = np.median([each / each[count] for each in amplitudes], axis=0)
    curve = Curve(offsets, shares, np.zeros(len(shares)), np.zeros((len(shares), 2)))
    wall = next((peak for peak in curve.peaks(shares, wavelength) if abs(offsets[peak]) > wavelength), None)
    if wall is None or shares[wall] < FAR_WALL:
        return fits
    midway = search.moved(best.correction, (curve.summit(wall) - best.residual) / 2)
    opened = replace(search.refine(midway, 1, best.grids, held=True), score=best.score, phase=best.phase)
    return search.distinct([opened, best, *others] if shares[wall] > CLEAR_WALL else [best, opened, *others])


def _points(image: np.ndarray) -> list[tuple[int, int]]:
    """The rows and columns of the brightest peaks, if most of them are points."""
    size, edge = np.abs(image), 2 * AROUND + 1
    tops = np.flatnonzero((size == ndimage.maximum_filter(size, edge)) & (size > FAINTEST * size.max()))
    places = [divmod(int(top), size.shape[1]) for top in tops[np.argsort(-size.flat[tops])[:POINTS]]]
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(image, AROUND), (edge, edge))
    window = np.outer(*[taper(edge, 0.35)] * 2)
    pointed = [size[place] / np.abs(fft.fft2(patches[place] * window)).mean() for place in places]
    return places if places and np.median(pointed) > POINTED else []


def _centred(spectrum: np.ndarray, place: tuple[int, int]) -> np.ndarray:
    """With that voxel moved to the origin."""
    rows, columns = (2 * np.pi * fft.fftfreq(length) for length in spectrum.shape)
    return spectrum * turn(rows[:, None] * place[0] + columns * place[1])
