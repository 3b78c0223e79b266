"""The model for vessels and other compact absorbers in a uniform medium: few sources, none of them negative.

Light only heats, so the initial pressure is never negative. A thin vessel is heard by few detectors, and a Gaussian
model shares its sound out among all the points that might have made it, which dims it. Sources that cannot cancel each
other have no such freedom. With y the mean of the wavelengths, and A the map of `lattice.py` times each detector's
gain, this model minimises

    |y - A s|^2 / 2 + sum of penalty_j s_j,    over s >= 0

by FISTA (Beck and Teboulle, SIAM J. Imaging Sciences 2, 2009). The penalty is lower where the last round found sources
(after Candes, Wakin and Boyd, J. Fourier Anal. Appl. 14, 2008). It only chooses the points: the amplitudes that are
imaged come from least squares on those points, with no penalty and no bound, and so are linear in the traces.

Each constant is the best of a few values, on simulated vessel trees.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.fft import fft, ifft

from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.lattice import VOLUME_POOL, Lattice, Points
from pa_tui.methods.peel.solver import conjugate_residuals, dot, power, ratio

# A point's pulse is sharper than the traces by the spectrum of the object. For vessels that falls as 1 / f, and faster
# above this share of the band. It is only a start: in simulations the learned pulse is within 20 % of the truth.
KNEE = 0.18
# The penalty where there are no sources, in standard deviations of the residual's pull. On noise-free vessels the
# learned pulse comes out too sharp with 3 and too soft with 4; under noise, 4 gains 0.3 dB.
THRESHOLD = 3.5
RELIEF = 0.12  # the amplitude nearby, over its mean, that halves the penalty
KEPT = 2  # points worked on in a round, for each complex sample of the traces; with 1, faint vessels lose 2 %
STEPS = 16  # of FISTA in a round; the image's solver takes three times as many, on far fewer points


class SparseModel:
    """See `fitting.Model`. The points that it works on are chosen anew in each round."""

    def __init__(self, band: Band, lattice: Lattice) -> None:
        self._band, self._lattice, self._blur = band, lattice, lattice.blur(VOLUME_POOL)
        self._count = min(KEPT * band.window.numel(), lattice.most)
        frequency = band.frequency / band.top
        sharpening = 1 + (frequency / KNEE).square()
        # Under this weight a point's pulse rises as f in a volume and as its root in a plane. That makes all waves
        # equally stiff, so that one step length suits them.
        self._weight = (band.shape / sharpening).square()
        pulse = lattice.flat_pulse * frequency ** ((lattice.dimensions - 1) / 2) * sharpening
        self._points = lattice.points(torch.arange(1, device=pulse.device), pulse)
        self._amplitudes, self._gains = pulse.new_zeros(1), torch.ones_like(band.window[:, :1])

    def start(self, traces: Tensor, window: Tensor) -> None:
        self._heard = _mean_spectra(traces)
        self._sounded = torch.zeros_like(self._heard)

    def fit(self, window: Tensor) -> None:
        self._window = window
        self._descend(self._choose_points())

    def prediction(self) -> tuple[Tensor, Tensor]:
        return self._sounded, self._heard

    def learn(self) -> None:
        """Least squares for the pulse at each frequency, the receiver's phase included, and then for each gain."""
        sounded, heard = (fft(ifft(each[0]) * self._window) for each in (self._sounded, self._heard))
        missed = (sounded.conj() * (heard - sounded)).sum(0)
        sums = torch.stack([missed.real, missed.imag, power(sounded).sum(0)]) * self._weight
        real, imaginary, energy = sums @ self._band.in_frequency
        energy = energy + 1e-4 * energy.max()  # where the model is silent, the pulse stays
        change = torch.complex(1 + ratio(real, energy), ratio(imaginary, energy))
        self._points, sounded = replace(self._points, pulse=self._points.pulse * change), sounded * change

        step = ratio((sounded.conj() * (heard - sounded)).real @ self._weight, power(sounded) @ self._weight)
        gains = self._gains * (1 + step[:, None])
        self._gains = ratio(gains, gains.mean())  # the direct image has their mean too
        self._sounded = self._sound(self._amplitudes)

    def overlap(self, traces: Tensor) -> Tensor:
        pull = self._points.pull(torch.cat([_mean_spectra(traces), self._heard]) * self._weight)
        return power(pull) @ self._amplitudes.square()

    def follow(self, traces: Tensor) -> None:
        self._heard = _mean_spectra(traces)
        self.fit(self._band.window)

    def sources(self, traces: Tensor, learned_from: bool) -> tuple[Points, Tensor]:
        """The amplitudes found so far precondition the solver, so it settles what the traces leave open like them."""
        found = self._amplitudes.topk(max(1, int(self._amplitudes.count_nonzero())), sorted=False).indices.sort().values
        points = self._lattice.points(self._points.indices[found], self._points.pulse)

        def pull(spectra: Tensor) -> Tensor:
            return points.pull(self._gains * self._weighted(spectra), real=True)

        target, precondition = pull(fft(traces, norm="ortho")), self._amplitudes[found].mul
        solved = conjugate_residuals(
            lambda s: pull(points.sound(s + 0j) * self._gains), precondition, target, None, 3 * STEPS
        )
        return points, solved + 0j

    def _choose_points(self) -> Tensor:
        """Half stay at and around the sources so far, and half go where the residual pulls. Returns penalties."""
        lattice, pulse = self._lattice, self._points.pulse
        pull = torch.cat(
            list(lattice.pulls(self._gains * self._weighted(self._heard - self._sounded), pulse, real=True)), 1
        )[0]
        amplitudes = torch.zeros_like(pull).index_copy_(0, self._points.indices, self._amplitudes)
        nearby = self._blur(amplitudes)
        stays = nearby > nearby.topk(self._count // 2 + 1, sorted=False).values.min()
        self._points = lattice.largest(self._blur(pull).masked_fill_(stays, torch.inf), self._count, pulse)
        self._amplitudes, nearby = amplitudes[self._points.indices], nearby[self._points.indices]
        return THRESHOLD * pull.std(correction=0) / (1 + ratio(nearby, RELIEF * nearby.mean()))

    def _descend(self, penalty: Tensor) -> None:
        """The step is one over the largest curvature met so far, which spares finding the largest that there is."""
        now = ahead = self._amplitudes
        sounded = sounded_ahead = self._sound(now)
        for number in range(STEPS):
            slope = self._points.pull(self._gains * self._weighted(self._heard - sounded_ahead), real=True)[0] - penalty
            if not number:
                curvature = self._curvature(rising := slope.clamp_min(0), self._sound(rising))
            before, now = now, (ahead + ratio(slope, curvature)).clamp_min_(0)
            sounded_before, sounded = sounded, self._sound(now)
            curvature = curvature.maximum(self._curvature(now - ahead, sounded - sounded_ahead))
            reach = 1 + number / (number + 3)
            ahead, sounded_ahead = before.lerp(now, reach), sounded_before.lerp(sounded, reach)
        self._amplitudes, self._sounded = now, sounded

    def _curvature(self, step: Tensor, sound: Tensor) -> Tensor:
        return ratio(dot(sound, self._weighted(sound)), dot(step, step))

    def _sound(self, amplitudes: Tensor) -> Tensor:
        return self._points.sound(amplitudes[None] + 0j) * self._gains

    def _weighted(self, spectra: Tensor) -> Tensor:
        """The misfit is dot(residual, this of the residual): only samples in the window count."""
        return fft(ifft(fft(ifft(spectra).mul_(self._window)).mul_(self._weight)).mul_(self._window))


def _mean_spectra(traces: Tensor) -> Tensor:
    return fft(traces.mean(0, keepdim=True), norm="ortho")
