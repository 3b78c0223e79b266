"""The image that a dense array on the same aperture would give of the model's sources."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pa_tui.geometry.grid import Grid
from pa_tui.methods.peel.arrays import dense_array
from pa_tui.methods.peel.band import Band, Segments
from pa_tui.methods.peel.lattice import Points
from pa_tui.progress import Tick
from pa_tui.recon.backproject import backproject_subsets
from pa_tui.recon.memory import piece, upload

LOBES = 8  # of the Lanczos kernel that interpolates from the band's grid to the image's
SAMPLES_AT_ONCE = 1 << 22


class DenseArray:
    """It back-projects onto the coarsest grid that holds the band, and interpolates from there."""

    def __init__(self, band: Band) -> None:
        self._band, grid, device = band, band.layout.grid, band.window.device
        layout = dense_array(band.layout)
        self._segments = Segments.of(layout, device)
        nearest, farthest = (distance - layout.first_sample for distance in layout.distances())
        step = grid.spacing / (2 * band.top * band.voxel)
        axes = [_coarser(axis, step) for axis in grid.axes]
        spare = 4 / band.top  # the coarse grid reaches a little further
        self._first = int(np.clip(nearest.min() - spare, 0, band.samples - 1))
        self._samples = int(np.clip(farthest.max() + spare, self._first + 1, band.samples)) - self._first
        self._layout = replace(layout, delay=layout.delay + self._first / layout.sampling_rate, grid=Grid(*axes))
        offsets = [(fine - coarse[:, None]) / step for fine, coarse in zip(grid.axes, axes, strict=True)]
        self._weights = [
            None if coarse is fine else upload(_lanczos(offset), device)
            for fine, coarse, offset in zip(grid.axes, axes, offsets, strict=True)
        ][::-1]

    def image(self, sources: Points, amplitudes: Tensor, tick: Tick) -> Tensor:
        """(images, z, y, x) of sources with these amplitudes."""
        band, segments, count = self._band, self._segments, len(amplitudes)
        traces = band.window.new_empty(count, self._layout.detectors, self._samples)
        size = max(1, piece(SAMPLES_AT_ONCE) // (count * band.length))
        for start in range(0, self._layout.detectors, size):
            rows = slice(start, start + size)
            spectra = sources.sound(amplitudes, segments.detectors[rows])
            traces[:, rows] = band.recorded(spectra, segments.starts[rows] - self._first, self._samples)
        images = backproject_subsets(traces, self._layout, None, tick)[0]
        for weights in self._weights:  # each axis comes back last, so three turns restore all
            images = images.movedim(1, -1) if weights is None else torch.tensordot(images, weights, ([1], [0]))
        return images


def _coarser(axis: np.ndarray, step: float) -> np.ndarray:
    """An axis with that step, and two more points at each end. The same axis where that would save nothing."""
    count = int(np.ptp(axis) / step) + 5
    return axis if count >= len(axis) else axis.mean() + (np.arange(count) - (count - 1) / 2) * step


def _lanczos(offset: np.ndarray) -> np.ndarray:
    return (np.sinc(offset) * np.sinc(offset / LOBES) * (np.abs(offset) < LOBES)).astype(np.float32)
