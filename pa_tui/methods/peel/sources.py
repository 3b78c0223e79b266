"""The sources: points on a lattice, each a complex Gaussian variable with a variance of its own.

The spectrum of detector d's analytic trace is pulse(f) x sum over j of s_j exp(-2 pi i f delay_dj). In a uniform medium
every s_j would be real, once the receiver's phase is taken out. In tissue a view disagrees with the opposite one, and
an imaginary part takes that up. So E|s_j|^2 = v_j and E s_j^2 = realness x v_j, and the evidence chooses both: the
magnitude of `realness` runs from 0 (any phase) to 1 (real), and its angle is twice the receiver's phase.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from math import ceil, prod

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import fft, ifft

from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.evidence import gaussian_blur, mackay, seen_and_due, white_noise
from pa_tui.methods.peel.solver import power, ratio
from pa_tui.recon.memory import piece
from pa_tui.recon.project import Projector


@dataclass(frozen=True)
class Shape:
    """What differs between planes and volumes. Each value is the best of a few, on the scans in docs/peel.md."""

    tilt: float  # a point's pulse is sharper than the traces of edges or vessels, by this power of the frequency
    kept: float  # the model holds the likeliest points only: this many for each complex sample of the traces
    pooled: float  # lattice steps over which points share their evidence; with fewer, variances follow the streaks
    refit: bool  # see below


PLANE = Shape(tilt=0.25, kept=3, pooled=1.75, refit=False)
VOLUME = Shape(tilt=1, kept=2, pooled=0.8, refit=True)
MOST_KEPT = 0.4  # of the lattice; more adds time and no quality
# A volume has more unknowns than samples, so its many weak points take signal from faint vessels. Its image therefore
# comes from a refit with half as many unknowns as samples, whose variances are flattened by a power and multiplied.
# On simulated vessel trees that lifts faint vessels by about 0.07 of their amplitude; a plane would lose 0.5 dB.
REFIT_UNKNOWNS, REFIT_POWER, REFIT_GAIN = 0.5, 0.5, 10
SURROUND = 1.6  # the lattice's area or volume over the grid's: what lies just outside streaks into the image
DRAWN_BLUR = 2.5  # the drawn scan's pull is blurred that much wider, since it is a single random sample
PRIOR = 1e-3  # see `mackay`
MOST_REAL = 0.98  # leaves 1 % of the variance imaginary, from which the evidence can raise it again
OVERSAMPLING = 5  # samples to the shortest wave: linear interpolation then errs by about 2 % in mid-band
DRAWS = 1_048_573  # random values that a larger lattice repeats; a prime, so that repeats do not line up
PAIRS_AT_ONCE = {"cpu": 1 << 27, "cuda": 1 << 34}  # of a point and a detector, between pauses


class Sources:
    """Spectra are (channels, detectors, band.size), and amplitudes (channels, kept points)."""

    def __init__(self, band: Band, random: np.random.Generator, pause: Callable[[], None]) -> None:
        grid, device, self._pause = band.layout.grid, band.window.device, pause
        dimensions, self._shape = max(1, sum(n > 1 for n in grid.shape)), PLANE if grid.is_plane else VOLUME
        self._step = 1 / (2 * band.top)  # half the shortest wave
        steps = grid.steps[::-1] / grid.spacing * band.voxel * SURROUND ** (1 / dimensions) / self._step
        self._counts = [ceil(n * step) if n > 1 else 1 for n, step in zip(grid.shape, steps, strict=True)]
        count, samples = prod(self._counts), next_fast_len(OVERSAMPLING * band.size)
        self._samples = band.window.numel()
        self._most = ceil(min(self._shape.kept * self._samples, MOST_KEPT * count))
        self._projector = Projector(band.segments.detectors, samples / band.length, samples)

        bins = torch.arange(band.size, device=device)
        droop = torch.sinc(bins / samples).square()  # of linear interpolation
        self._pulse = band.shape * (bins / band.size) ** self._shape.tilt / droop / band.size**0.5
        self._variance = (band.window.sum(1).mean() / (2 * count)).expand(count)  # half of the traces' power
        self.realness = torch.zeros((), dtype=torch.complex64, device=device)
        self._narrow, self._wide = (
            [gaussian_blur(torch.arange(n, device=device), each) for n in self._counts]
            for each in (self._shape.pooled, DRAWN_BLUR * self._shape.pooled)
        )
        self._draws = white_noise(random, (min(count, DRAWS),), device)
        self._keep(torch.arange(1, device=device))  # as good as none, until `learn` has found some

    def amplitudes(self, dual: Tensor) -> Tensor:
        """The likeliest ones, given the spectra of C^-1 y."""
        return self._respond(self._pull(dual))

    def overlap(self, spectra: Tensor) -> Tensor:
        """For each channel, the energy of its back-projection, weighted by the variances."""
        return power(self._pull(spectra)) @ self._kept_variance

    def sound(self, amplitudes: Tensor, detectors: Tensor | None = None) -> Tensor:
        """The spectra at the scan's own detectors, or at these rows of another array's `Segments`."""
        projector = self._projector if detectors is None else replace(self._projector, detectors=detectors)
        pairs = max(len(self._kept), 16 * projector.samples) * ceil(len(amplitudes) / 2)
        parts = [
            fft(projector.select(rows).project(self._points, amplitudes))[..., : len(self._pulse)] * self._pulse
            for rows in self._pieces(len(projector.detectors), pairs)
        ]
        return _joined(parts)

    def draw(self) -> Tensor:
        """The spectra of one random set of sources. The same random numbers serve every round."""
        draws, share = self._draws[self._kept % len(self._draws)], 1 + (1 - power(self.realness)).sqrt()
        amplitudes = (draws * share + draws.conj() * self.realness) * (self._kept_variance / (2 * share)).sqrt()
        return self.sound(amplitudes[None])

    def learn(self, dual: Tensor) -> None:
        """One step of MacKay's rule for every point of the lattice, kept or not."""
        tables, variance = self._tables(dual), self._variance
        seen, due = variance.new_empty(2, len(variance))
        for part in self._pieces(len(variance), max(tables.shape[1], 128) * len(dual) // 2):
            points = self._places(torch.arange(part.start, part.stop, device=dual.device))
            pull = self._projector.transpose(points, tables)
            seen[part], due[part] = seen_and_due((pull.addcmul(pull.conj(), self.realness) * pull.conj()).real)
        if len(self._kept) > 1:
            self._learn_realness(self._pull(dual))
        energy = self._blurred(seen.mul_(variance).mul_(variance), self._narrow)
        freedom = self._blurred(self._blurred(due, self._wide).mul_(variance), self._narrow)
        self._variance = mackay(energy, freedom, PRIOR)
        self._pause()
        self._keep(_largest(self._variance, self._most))

    def for_image(self) -> "Sources":
        """The sources that the image is made from. In a volume they are fewer, and freer."""
        if not self._shape.refit:
            return self
        # A complex sample is two numbers. A source is two as well, or one if it is real.
        count = ceil(REFIT_UNKNOWNS * self._samples * (1 + float(power(self.realness))))
        refit = copy(self)
        refit._keep(self._kept[_largest(self._kept_variance, min(count, len(self._kept)))])
        typical = ratio(refit._kept_variance.square().sum(), refit._kept_variance.sum())
        refit._kept_variance = REFIT_GAIN * typical * ratio(refit._kept_variance, typical) ** REFIT_POWER
        return refit

    def _learn_realness(self, pull: Tensor) -> None:
        """MacKay's rule for the shares of the variance along the sources' mean phase and across it.

        Their ratio is (1 + |realness|) / (1 - |realness|), so the rule adds to its inverse hyperbolic tangent. From
        zero it would take more rounds than there are, so there its step is tripled.
        """
        variance = self._kept_variance
        phase = (self._respond(pull[:-1]).square() * ratio(torch.ones_like(variance), variance)).sum().sgn()
        along = ratio((pull.square() * phase.conj()).real @ variance, power(pull) @ variance)
        seen, due = (each.clamp(-0.999, 0.999).atanh() for each in seen_and_due(along))
        before = (self.realness * phase.conj()).real
        self.realness = phase * (before.atanh() + (3 - 2 * before.square()) * (seen - due)).tanh().clamp(0, MOST_REAL)

    def _respond(self, pull: Tensor) -> Tensor:
        return pull.addcmul(pull.conj(), self.realness).mul_(self._kept_variance)

    def _pull(self, dual: Tensor) -> Tensor:
        tables = self._tables(dual)
        parts = self._pieces(len(self._kept), tables.shape[1] * ceil(len(dual) / 2))
        return _joined([self._projector.transpose(self._points[:, part].contiguous(), tables) for part in parts])

    def _tables(self, spectra: Tensor) -> Tensor:
        return ifft(spectra * self._pulse, self._projector.samples, norm="forward")

    def _keep(self, indices: Tensor) -> None:
        self._kept, self._points, self._kept_variance = indices, self._places(indices), self._variance[indices]

    def _places(self, indices: Tensor) -> Tensor:
        deep, down, across = self._counts
        rows = indices // across
        places = indices % across - (across - 1) / 2, rows % down - (down - 1) / 2, rows // down - (deep - 1) / 2
        return torch.stack(places) * self._step

    def _blurred(self, values: Tensor, blurs: list[Tensor]) -> Tensor:
        values = values.view(self._counts)
        for blur in blurs:
            self._pause()
            values = torch.tensordot(values, blur, ([0], [0]))  # the axis comes back last, so three turns restore all
        return values.flatten()

    def _pieces(self, count: int, pairs_each: int) -> Iterator[slice]:
        size = max(1, piece(PAIRS_AT_ONCE[self._pulse.device.type]) // pairs_each)
        for start in range(0, count, size):
            self._pause()
            yield slice(start, min(start + size, count))


def _largest(values: Tensor, count: int) -> Tensor:
    """Their indices, in order: neighbouring points read neighbouring samples."""
    return values.topk(count, sorted=False).indices.sort().values


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)
