"""The complex images that calibration scores, and the grids that they are made on.

Back-projecting analytic traces gives a complex image Z. Each direction of its spectrum comes from one direction of the
array, and lengthening every path by e multiplies that spectrum by exp(i |k| e). So one image stands for a whole range
of radii or delays.
"""

from dataclasses import replace
from functools import cached_property
from math import ceil, prod

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor

from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout, unit
from pa_tui.geometry.surface import Surface
from pa_tui.recon.backproject import backproject

REACH = 6.5e-3  # m of path to either side: a radius 2 mm off and a trigger 2 us off, with room to spare
VOXELS_PER_WAVE = 2.4  # at the top of the band; the limit is 2
SAMPLES_PER_WAVE = 8  # at the top of the band, where linear interpolation then loses 5 %
BOXES = 4  # of fine voxels, where the whole field would take too many
OPPOSITE = np.cos(np.radians(12))  # within this, two detectors face each other
HALF_TURN = np.cos(np.radians(176))  # simulated arcs of 170 degrees did better without the agreement of their ends


class Views:
    """One shot's traces, cut to the samples that can matter.

    `traces` is (detectors, samples), with no filter. `surface` is that of the whole array.
    """

    def __init__(self, traces: Tensor, layout: Layout, surface: Surface) -> None:
        self.surface = surface
        inwards = float(np.sum(layout.normals * (surface.centre - layout.positions))) > 0
        self.has_radius = surface.kind in ("curve", "sphere") and inwards  # a convex probe is taken as a flat one
        self.free = _free_axes(layout, surface)
        self.distance = float(np.median(np.linalg.norm(layout.positions - layout.grid.centre, axis=1)))
        self.reach = min(REACH, 0.3 * self.distance)
        self.device = traces.device

        nearest, farthest = layout.distances()
        spare = 1.5 * self.reach / layout.speed_of_sound * layout.sampling_rate
        first = int(np.clip(nearest.min() - spare - layout.first_sample, 0, max(0, traces.shape[1] - 16)))
        last = int(np.clip(farthest.max() + spare - layout.first_sample, first + 16, None))
        cut = traces[:, first:last].nan_to_num(0, 0, 0).cpu().numpy()
        cut = cut - cut.mean(1, keepdims=True)  # a baseline's error would pass for the strongest signal
        cut = cut / max(float(np.abs(cut).max()), 1e-30) * taper(cut.shape[1], 0.04)
        # With every angle, since a narrow aperture hides a wrong speed.
        self.layout = replace(layout, delay=layout.delay + first / layout.sampling_rate, f_number=0)
        self._length = 2 * fft.next_fast_len(ceil(0.55 * cut.shape[1]), real=True)
        self._spectra = fft.rfft(cut, self._length)
        self._frequency = fft.rfftfreq(self._length, layout.speed_of_sound / layout.sampling_rate)  # cycles a metre
        self._analytic: dict[float, Tensor] = {}

    @cached_property
    def _cosines(self) -> np.ndarray:
        """Between each two detectors, as seen from the field's centre."""
        directions = unit(self.layout.positions - self.layout.grid.centre).astype(np.float32)
        return np.einsum("ac,bc->ab", directions, directions)

    @property
    def spans_half_turn(self) -> bool:
        return bool(self._cosines.min() < HALF_TURN)

    @cached_property
    def opposed_share(self) -> float:
        """The share of the detectors that have another one opposite them."""
        cosines = self._cosines
        neighbour = np.median(np.sort(cosines, axis=1)[:, -min(2, len(cosines))])
        # A sparse array has no exact opposites, but a detector within most of a pitch serves.
        near = min(OPPOSITE, np.cos(0.75 * np.arccos(neighbour.clip(0.7, 1))))
        return float((cosines.min(1) < -near).mean())

    @cached_property
    def power(self) -> np.ndarray:
        """The traces' mean power at each frequency."""
        return ndimage.uniform_filter1d(np.square(np.abs(self._spectra)).mean(0, dtype=float), 5) + 1e-30

    @cached_property
    def signal_share(self) -> np.ndarray:
        """Of that power. The noise is taken to be white, and to be all that the quietest quarter of the band holds."""
        return (1 - 1.3 * np.quantile(self.power, 0.25) / self.power).clip(1e-2)

    @cached_property
    def wavelength(self) -> float:
        """The median one in a direct image, by energy."""
        return 1 / self._quantile(0.5, 2)

    @property
    def tolerance(self) -> float:
        """The error of path that counts as none: a tenth of the wavelength at the top of the band."""
        return VOXELS_PER_WAVE * self.finest_spacing / 10

    @property
    def bulk(self) -> float:
        """The traces' median wavelength over their derivative's."""
        return self._quantile(0.5, 2) / self._quantile(0.5, 0)

    @property
    def is_noisy(self) -> bool:
        """Whether nine tenths of the traces' derivative is noise."""
        return bool(np.quantile(self.power, 0.25) > 0.9 * np.average(self.power, weights=self._frequency**2))

    @property
    def finest_spacing(self) -> float:
        """The voxel that holds 95 % of a direct image's energy."""
        return 1 / (VOXELS_PER_WAVE * self._quantile(0.95, 2))

    def field(self, voxels: int, margin: float = 0) -> Grid:
        """The scan's field of view on about that many voxels at most. `margin` makes room for a blurred object."""
        grid = self.layout.grid
        halves = np.ptp(np.reshape(grid.edges, (3, 2)), axis=1) / 2
        halves = np.where(halves > 0, halves, halves.max() / 2).clip(8 * self.finest_spacing) * self.free
        if self.has_radius:  # only as far as stays clear of the detectors
            halves = halves + self.free * np.clip(0.85 * self.distance / self.free.sum() ** 0.5 - halves, 0, margin)
        spacing = max((prod(2 * halves[self.free]) / voxels) ** (1 / self.free.sum()), self.finest_spacing)
        counts = [max(16, fft.next_fast_len(round(2 * half / spacing))) if half else 1 for half in halves]
        return self._box(np.where(self.free, grid.centre, self.surface.centre), counts, spacing)

    def boxes(self, image: np.ndarray, grid: Grid, voxels: int) -> list[Grid]:
        """Grids of the finest voxels, that many in all, around the brightest parts of an image on `grid`."""
        edge = fft.next_fast_len(round((voxels / BOXES) ** (1 / self.free.sum())))
        spacing = max(self.finest_spacing, grid.spacing / 5)  # a box must hold the coarse image's blur
        width = max(1, round(edge * spacing / grid.spacing))
        energy = ndimage.gaussian_filter(np.abs(image).reshape(grid.shape) ** 4, width / 6 * self.free[::-1])
        found: list[Grid] = []
        least = energy.max() / 100
        while len(found) < BOXES and energy.max() >= least > 0:
            at = np.unravel_index(energy.argmax(), energy.shape)
            centre = np.array([axis[index] for axis, index in zip(grid.axes, at[::-1], strict=True)])
            found.append(self._box(centre, [edge if free else 1 for free in self.free], spacing))
            energy[tuple(slice(max(0, index - 3 * width // 4), index + 3 * width // 4 + 1) for index in at)] = 0
        return found or [grid]

    def image(self, layout: Layout) -> np.ndarray:
        """The complex image on a layout made from `self.layout`, without its axes of one voxel.

        Frequencies are weighted as in universal back-projection, and kept where the grid and the noise allow.
        """
        traces = self._traces(layout.grid.spacing)
        rate = layout.sampling_rate * traces.shape[-1] / self._length
        real, imaginary = backproject(traces, replace(layout, sampling_rate=rate)).cpu().numpy()
        return (real + np.complex64(1j) * imaginary).squeeze()

    def trust(self, frequency: np.ndarray, spacing: float) -> np.ndarray:
        """How much of an image on such voxels is signal at those frequencies (cycles a metre), from 0 to 1."""
        passed = np.exp(-((frequency * spacing * VOXELS_PER_WAVE) ** 8))
        return (
            passed if self.is_envelope(spacing) else passed * np.interp(frequency, self._frequency, self.signal_share)
        )

    def is_envelope(self, spacing: float) -> bool:
        """Whether the receiver hears only waves too short for such voxels. Their envelope is then imaged instead."""
        return spacing * VOXELS_PER_WAVE * self._quantile(0.02, 0) > 1

    def _traces(self, spacing: float) -> Tensor:
        key = round(spacing, 9)
        if key not in self._analytic:
            spectra = self._spectra
            if self.is_envelope(spacing):
                spectra = fft.rfft(np.abs(fft.ifft(spectra * self.signal_share.astype(np.float32), self._length)))
            top = 1 / (spacing * VOXELS_PER_WAVE * self._frequency[1])
            length = fft.next_fast_len(ceil(SAMPLES_PER_WAVE * min(top, len(self._frequency))))
            # Long waves stay: faint as they are in one trace, they add up in the image, and tell which way up it is.
            kept = np.maximum.accumulate(self.trust(self._frequency, spacing)[::-1])[::-1]
            gain = (self._frequency * spacing * kept).astype(np.float32)
            # A flat or straight object flashes at the few detectors that face it, whose streaks would hide the rest.
            energy = np.square(np.abs(spectra)) @ np.square(gain)
            gain = gain / np.sqrt(1 + energy / (np.median(energy) + 1e-6 * energy.mean() + 1e-30))[:, None]
            analytic = fft.ifft((spectra * gain)[:, : length // 2], length)
            self._analytic[key] = torch.from_numpy(np.stack([analytic.real, analytic.imag])).to(self.device)
        return self._analytic[key]

    def _quantile(self, share: float, slope: int) -> float:
        """The frequency under which lies that share of the signal's power times frequency ** slope."""
        total = np.cumsum(self.power * (self.signal_share - 1e-2 + 1e-9) ** 2 * self._frequency**slope)
        return float(self._frequency[max(2, np.searchsorted(total, share * total[-1]))])

    @staticmethod
    def _box(centre: np.ndarray, counts: list[int], spacing: float) -> Grid:
        return Grid(*(c + (np.arange(n) - (n - 1) / 2) * spacing for c, n in zip(centre, counts, strict=True)))


def taper(length: int, share: float) -> np.ndarray:
    """One in the middle, and falling as a cosine over that share of each end."""
    inside = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    return np.square(np.sin(np.pi / 2 * (inside / (share * length)).clip(0, 1))).astype(np.float32)


def _free_axes(layout: Layout, surface: Surface) -> np.ndarray:
    """Which of x, y and z the array resolves. One in a plane is calibrated in that plane, whatever the grid is."""
    if surface.kind == "line":
        extents = np.array([np.ptp(axis) for axis in layout.grid.axes]) + np.abs(surface.basis[0])
        return np.arange(3) != extents.argmin()
    along = np.abs(unit(layout.normals) @ surface.basis[2]).max() < 0.5  # as a square of probes looks along its plane
    if surface.kind == "curve" or (surface.kind == "plane" and along):
        return np.abs(surface.basis[2]) < 0.999
    return np.ones(3, bool)
