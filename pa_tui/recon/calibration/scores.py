"""How well a complex image would be focused if every path were longer by some offset.

Where detectors face each other, the score is their agreement. A real object has Z(k) Z(-k) = |Z(k)|^2, so in

    A(e) = sum_k Z(k) Z(-k) exp(2i |k| e) / sum_k |Z(k) Z(-k)|

the object cancels: |A| peaks at the true offset, and its angle there is twice the receiver's phase.

Where they do not, any offset explains the traces by some object, and the score is how little of the field that object
fills. In a plane that is a mean of logarithms, since powers of the brightest voxels prefer a tube collapsed to a line.
In a volume, where streaks fill all but the object, it is the fourth moment.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product

import numpy as np
from scipy import fft, ndimage

from pa_tui.recon.calibration.views import Views, taper

WHITENING = 0.8  # of the spectrum's fall: enough for edges to count beside the bulk, and short of lifting the noise
ANGLES = 24  # over half a turn
DIRECTIONS = (np.arange(ANGLES) + 0.5) * np.pi / ANGLES
BINS = 4  # to a step of the spectrum, so that a bin's phase holds over the whole reach
OVAL_STEPS = 8  # to either side
FLOOR = 0.1  # of the mean energy, below which a voxel is empty; from 1 up, curved vessels collapse on simulated arcs


@dataclass(frozen=True)
class Curve:
    """Scores from 0 to 1 by offset, in metres."""

    offsets: np.ndarray
    scores: np.ndarray
    phases: np.ndarray  # of the picture in the image, radians; agreement leaves its sign open
    ovalities: np.ndarray  # (offsets, 2) that go with each score

    def prominence(self, width: float) -> np.ndarray:
        """The scores less their trend over that width."""
        sigma = width / np.diff(self.offsets)[0]
        margin = min(len(self.scores) - 1, round(3 * sigma) + 1)
        continued = np.pad(self.scores, margin, "reflect", reflect_type="odd")
        return self.scores - ndimage.gaussian_filter1d(continued, sigma)[margin:-margin]

    def peaks(self, heights: np.ndarray, apart: float) -> list[int]:
        """The local maxima by falling height, each at least `apart` from any higher one."""
        scores = self.scores
        found: list[int] = []
        tops = np.flatnonzero((scores[1:-1] > scores[:-2]) & (scores[1:-1] >= scores[2:])) + 1
        tops = tops[heights[tops] > 0]
        for top in tops[np.argsort(-heights[tops])]:
            if all(abs(self.offsets[top] - self.offsets[other]) >= apart for other in found):
                found.append(int(top))
        return found

    def summit(self, index: int) -> float:
        """The offset of that peak, between the steps."""
        if not 0 < index < len(self.scores) - 1:
            return float(self.offsets[index])
        return float(self.offsets[index] + vertex(self.scores[index - 1 : index + 2]) * np.diff(self.offsets)[0])

    def phase_at(self, offset: float, period: float) -> float:
        return float(np.interp(offset, self.offsets, np.unwrap(self.phases, period=period)))

    @property
    def best(self) -> int:
        return int(self.scores.argmax())

    @property
    def at_end(self) -> bool:
        """Whether the best score is the first or the last, and so no peak."""
        return self.best in (0, len(self.scores) - 1)


def vertex(three: np.ndarray | Sequence[float]) -> float:
    """Where the parabola through values at -1, 0 and 1 peaks; with no peak, 0."""
    bend = three[0] - 2 * three[1] + three[2]
    return float((three[0] - three[2]) / (2 * bend)) if bend < 0 else 0.0


@lru_cache(maxsize=8)
def polar(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The frequency (cycles a voxel) at each place of a spectrum, and its angle from the last axis."""
    axes = np.meshgrid(*(fft.fftfreq(length).astype(np.float32) for length in shape), indexing="ij", sparse=True)
    radius = np.sqrt(sum(axis**2 for axis in axes))
    return radius, np.broadcast_to(np.arctan2(axes[-2], axes[-1]), shape)


def opposed(spectra: np.ndarray, dimensions: int, views: Views, spacing: float) -> np.ndarray:
    """Z(k) Z(-k) over the last axes, whitened."""
    axes = tuple(range(-dimensions, 0))
    return whitened(spectra * np.roll(np.flip(spectra, axes), 1, axes), dimensions, views, spacing)


def whitened(products: np.ndarray, dimensions: int, views: Views, spacing: float) -> np.ndarray:
    """Products of two spectra, over the last axes, made nearly white within the band that holds signal."""
    radius = polar(shape := products.shape[-dimensions:])[0]
    shell = np.rint(radius * min(shape)).astype(np.intp)
    sizes = np.bincount(shell.ravel()).clip(1)
    level = np.bincount(shell.ravel(), np.abs(products).reshape(-1, shell.size).mean(0)) / sizes
    frequency = np.arange(len(level)) / min(shape)
    weight = views.trust(frequency / spacing, spacing) ** 2 / (level + 1e-4 * level.max() + 1e-30) ** WHITENING
    # A volume's shells grow with the frequency, and under a sparse array the outer ones hold only streaks.
    weight *= (frequency > 1.5 / min(shape)) / frequency.clip(1e-3) ** (dimensions - 2)
    return products * weight.astype(np.float32)[shell]


def by_direction(products: np.ndarray, spacing: float, offsets: np.ndarray, angles: int) -> np.ndarray:
    """The sums of products x exp(2i |k| e), as (angles, offsets)."""
    (radius, angle), scale = polar(products.shape), BINS * max(products.shape)
    sectors = (angle % np.pi / np.pi * angles).astype(np.intp) % angles
    bins, flat = (np.rint(radius * scale).astype(np.intp) * angles + sectors).ravel(), products.ravel()
    size = (int(bins.max()) // angles + 1) * angles
    binned = np.bincount(bins, flat.real, size) + 1j * np.bincount(bins, flat.imag, size)
    turns = np.outer(np.arange(size // angles) / (scale * spacing), 4 * np.pi * offsets).astype(np.float32)
    return binned.reshape(-1, angles).T.astype(np.complex64) @ turn(turns)


def agreement(
    images: Sequence[np.ndarray], views: Views, spacing: float, reach: float, step: float, oval_step: float = 0
) -> Curve:
    """With `oval_step`, which needs images of x-y, each offset is scored with the ovality that suits it best."""
    shape = images[0].shape
    window = reduce(np.multiply.outer, (taper(length, 0.2) for length in shape))
    spectra = fft.fftn(np.stack(images) * window, axes=range(1, len(shape) + 1))
    products = opposed(spectra, len(shape), views, spacing)
    count, stride = round(reach / step), max(1, round(oval_step / step))
    angles, spare = (ANGLES, 2 * OVAL_STEPS * stride) if oval_step else (1, 0)
    offsets = np.arange(-count - spare, count + spare + 1) * step
    by_angle = by_direction(products.sum(0), spacing, offsets, angles) / (np.abs(products).sum() + 1e-30)

    steps = range(-OVAL_STEPS, OVAL_STEPS + 1) if oval_step else [0]
    ovals = np.array(list(product(steps, steps))) * stride
    shifts = np.rint(ovals @ [np.cos(2 * DIRECTIONS), np.sin(2 * DIRECTIONS)]).astype(int) + spare
    runs = np.lib.stride_tricks.sliding_window_view(by_angle, 2 * count + 1, axis=1)
    sums = sum(runs[index, shifts[:, index]] for index in range(angles))
    chosen = np.abs(sums).argmax(0)
    best = np.take_along_axis(sums, chosen[None], 0)[0]
    return Curve(offsets[spare : spare + len(best)], np.abs(best), np.angle(best) / 2, ovals[chosen] * step)


def sparsity(images: Sequence[np.ndarray], spacing: float, reach: float, step: float, floor: float | None) -> Curve:
    """1 - the geometric over the arithmetic mean of (energy + floor); with no floor, 1 - 2 / the kurtosis.

    Speckle scores 0.32 by the first and 0 by the second. The phase is that of the brightest voxels.
    """
    axes, count = range(1, images[0].ndim + 1), max(round(reach / step), int(reach > 0))
    wave = polar(images[0].shape)[0] * np.float32(2 * np.pi / spacing)
    stack = np.stack(images)
    stack /= np.sqrt(np.mean(np.abs(stack) ** 2)) + np.float32(1e-30)
    spectra, onwards = fft.fftn(stack, axes=axes) * turn(wave * (-count * step)), turn(wave * step)
    scores, phases = np.zeros((2, 2 * count + 1))
    for index in range(len(scores)):
        moved = fft.ifftn(spectra, axes=axes)
        energy = np.square(moved.real) + np.square(moved.imag)
        if floor is None:
            scores[index] = 1 - 2 / max(float(np.square(energy).mean()), 2)
        else:
            scores[index] = 1 - np.exp(np.log(energy + np.float32(floor)).mean()) / (1 + floor) if energy.any() else 0
        phases[index] = np.angle((moved * energy).sum())
        spectra *= onwards
    return Curve(np.arange(-count, count + 1) * step, scores.clip(0), phases, np.zeros((len(scores), 2)))


def reweighted(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """With its spectrum multiplied by `gain`."""
    return fft.ifftn(fft.fftn(image) * gain.astype(np.complex64))


def lengthened(image: np.ndarray, spacing: float, offset: float) -> np.ndarray:
    """As it would be with every path longer by that much."""
    return reweighted(image, turn(polar(image.shape)[0] * np.float32(2 * np.pi * offset / spacing)))


def turn(angles: np.ndarray) -> np.ndarray:
    """exp(i angles), in single precision."""
    return (np.cos(angles) + 1j * np.sin(angles)).astype(np.complex64)
