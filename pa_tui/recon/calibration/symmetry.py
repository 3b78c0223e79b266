"""How well a plane seen from one side would be focused, judged by what is round in it: points, wires and tubes.

A round object at x has a real spectrum but for its place, so the square of a patch's spectrum is

    P(k)^2 = |P(k)|^2 exp(2i (phase - k.x - |k| e))

and at the true offset e it transforms back into one sharp point, whatever the object's size. Sparsity, in contrast,
prefers a tube a little collapsed. Long shapes, such as a vessel that lies in the plane, give no peak.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from pa_tui.geometry.grid import Grid
from pa_tui.recon.calibration.scores import Curve, polar, turn, vertex, whitened
from pa_tui.recon.calibration.views import Views, taper

POINT_PATCH, TUBE_PATCH = 4e-3, 9e-3  # m. A patch must hold its object whole, but the larger it is the more it errs.
PATCH_VOXELS = 16, 128  # the least and the most along an edge
PATCHES, FAINTEST = 24, 0.02  # at most that many, with that share of the brightest one's energy
ROUND, FEWEST = 0.7, 3  # a patch's score, and how many such patches can check each other
STEPS = 8  # to either side, over a wavelength
FINER = 4  # samples to a voxel where the phase is read, which then errs by under 5 degrees


@dataclass(frozen=True)
class RoundObjects:
    places: np.ndarray  # (objects, 3) m
    offsets: np.ndarray  # m, at which each is in focus
    weights: np.ndarray  # that sum to one

    @property
    def scatter(self) -> float:
        return float(np.sqrt(self.weights @ np.square(self.offsets - self.weights @ self.offsets)))


class Symmetry:
    """Each patch's score by offset: the point's fourth moment, over that of the same spectrum with no phase."""

    def __init__(self, image: np.ndarray, grid: Grid, views: Views, size: float) -> None:
        edge = fft.next_fast_len(int(np.clip(size / grid.spacing, *PATCH_VOXELS)))
        energy = ndimage.gaussian_filter(np.square(np.abs(image)), edge / 8, mode="constant")
        tops = np.flatnonzero((energy == ndimage.maximum_filter(energy, 3)) & (energy >= FAINTEST * energy.max()))
        tops = tops[np.argsort(-energy.flat[tops])[:PATCHES]]
        at = np.unravel_index(tops, grid.shape)[::-1]
        self._places = np.stack([axis[index] for axis, index in zip(grid.axes, at, strict=True)], 1)
        window = np.outer(*[taper(edge, 0.35)] * 2)
        patches = np.lib.stride_tricks.sliding_window_view(np.pad(image, edge // 2), window.shape)
        patches = patches[np.unravel_index(tops, image.shape)] * window

        squares = whitened(np.square(fft.fft2(patches)), 2, views, grid.spacing)
        self._squares = squares / (np.sqrt(np.square(np.abs(squares)).mean((1, 2), keepdims=True)) + np.float32(1e-30))
        self._wave = polar(window.shape)[0] * np.float32(4 * np.pi / grid.spacing)
        self.offsets = np.linspace(-views.wavelength, views.wavelength, 2 * STEPS + 1, dtype=np.float32)
        self._moments = np.stack([_fourth_moments(self._squares * turn(self._wave * each)) for each in self.offsets], 1)
        self.scores = self._moments / (_fourth_moments(np.abs(self._squares))[:, None] + 1e-30)

    def curve(self) -> Curve:
        """Of the whole image. The few patches that hold a whole object decide; the best gives height and phase."""
        sums = np.linalg.norm(self._moments, axis=0) + 1e-30
        best = sums.argmax()
        roundest = self._moments[:, best].argmax()
        phases = [_phase_at_peak(self._squares[roundest] * turn(self._wave * each)) / 2 for each in self.offsets]
        scores = sums / sums[best] * self.scores[roundest, best]
        return Curve(self.offsets.astype(float), scores, np.array(phases), np.zeros((len(sums), 2)))

    def objects(self) -> RoundObjects | None:
        """The patches that peak clearly, unless they are too few."""
        tops = self.scores.argmax(1)
        kept = np.flatnonzero((tops > 0) & (tops < 2 * STEPS) & (self.scores.max(1) >= ROUND))
        if len(kept) < FEWEST:
            return None
        threes = self.scores[kept[:, None], tops[kept, None] + [-1, 0, 1]]
        offsets = self.offsets[tops[kept]] + np.array([vertex(three) for three in threes]) * np.diff(self.offsets)[0]
        weights = threes @ [-1, 2, -1] / (1.05 - threes[:, 1])  # sharp and high peaks err least
        return RoundObjects(self._places[kept], offsets, weights / weights.sum())


def _fourth_moments(spectra: np.ndarray) -> np.ndarray:
    points = fft.ifft2(spectra)
    return np.square(np.square(points.real) + np.square(points.imag)).sum((1, 2), dtype=float)


def _phase_at_peak(spectrum: np.ndarray) -> float:
    """Of its transform, between the voxels."""
    nearest = np.unravel_index(np.abs(fft.ifft2(spectrum)).argmax(), spectrum.shape)
    around, frequency = np.linspace(-1, 1, 2 * FINER + 1), fft.fftfreq(len(spectrum))
    rows, columns = (turn(2 * np.pi * np.outer(index + around, frequency)) for index in nearest)
    close = rows @ spectrum @ columns.T
    return float(np.angle(close.flat[np.abs(close).argmax()]))
