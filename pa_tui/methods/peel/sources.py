"""The sources of the Gaussian model: each point of the lattice is a complex variable with a variance of its own.

In a uniform medium every amplitude s_j would be real, once the receiver's phase is taken out. In tissue a view
disagrees with the opposite one, and an imaginary part takes that up. So E|s_j|^2 = v_j and E s_j^2 = realness x v_j,
and the evidence chooses both: the magnitude of `realness` runs from 0 (any phase) to 1 (real), and its angle is twice
the receiver's phase.
"""

import numpy as np
import torch
from torch import Tensor

from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.evidence import mackay, seen_and_due, white_noise
from pa_tui.methods.peel.lattice import PLANE_POOL, VOLUME_POOL, Lattice
from pa_tui.methods.peel.solver import power, ratio

# Each of these is the best of a few values, on the scans in docs/peel.md.
PLANE_TILT, VOLUME_TILT = 0.25, 1  # a point's pulse is sharper than the traces, by this power of the frequency
KEPT = 3  # the model holds the likeliest points only: this many for each complex sample of the traces
DRAWN_BLUR = 2.5  # the drawn scan's pull is blurred that much wider, since it is a single random sample
PRIOR = 1e-3  # see `mackay`
MOST_REAL = 0.98  # leaves 1 % of the variance imaginary, from which the evidence can raise it again
DRAWS = 1_048_573  # random values that a larger lattice repeats; a prime, so that repeats do not line up


class Sources:
    def __init__(self, band: Band, lattice: Lattice, random: np.random.Generator) -> None:
        device, self._lattice = band.window.device, lattice
        tilt, pool = (PLANE_TILT, PLANE_POOL) if band.layout.grid.is_plane else (VOLUME_TILT, VOLUME_POOL)
        self._most = min(KEPT * band.window.numel(), lattice.most)
        self._variance = (band.window.sum(1).mean() / (2 * lattice.size)).expand(lattice.size)  # half the traces' power
        self._realness = torch.zeros((), dtype=torch.complex64, device=device)
        self._narrow, self._wide = lattice.blur(pool), lattice.blur(DRAWN_BLUR * pool)
        self._draws = white_noise(random, (min(lattice.size, DRAWS),), device)
        pulse = lattice.flat_pulse * (band.frequency / band.top) ** tilt
        self.points = lattice.points(torch.arange(1, device=device), pulse)  # as good as none, until `learn` finds some
        self._kept_variance = self._variance[:1]

    def amplitudes(self, dual: Tensor) -> Tensor:
        """The likeliest ones, given the spectra of C^-1 y."""
        return self._respond(self.points.pull(dual))

    def overlap(self, spectra: Tensor) -> Tensor:
        """For each channel, the energy of its back-projection, weighted by the variances."""
        return power(self.points.pull(spectra)) @ self._kept_variance

    def draw(self) -> Tensor:
        """The spectra of one random set of sources. The same random numbers serve every round."""
        draws, share = self._draws[self.points.indices % len(self._draws)], 1 + (1 - power(self._realness)).sqrt()
        amplitudes = (draws * share + draws.conj() * self._realness) * (self._kept_variance / (2 * share)).sqrt()
        return self.points.sound(amplitudes[None])

    def learn(self, dual: Tensor) -> None:
        """One step of MacKay's rule for every point of the lattice, kept or not."""
        variance, pulls = self._variance, self._lattice.pulls(dual, self.points.pulse)
        parts = (seen_and_due((pull.addcmul(pull.conj(), self._realness) * pull.conj()).real) for pull in pulls)
        seen, due = torch.cat([torch.stack(part) for part in parts], 1)
        if len(self._kept_variance) > 1:
            self._learn_realness(self.points.pull(dual))
        energy = self._narrow(seen.mul_(variance).mul_(variance))
        self._variance = mackay(energy, self._narrow(self._wide(due).mul_(variance)), PRIOR)
        self.points = self._lattice.largest(self._variance, self._most, self.points.pulse)
        self._kept_variance = self._variance[self.points.indices]

    def _learn_realness(self, pull: Tensor) -> None:
        """MacKay's rule for the shares of the variance along the sources' mean phase and across it.

        Their ratio is (1 + |realness|) / (1 - |realness|), so the rule adds to its inverse hyperbolic tangent. From
        zero it would take more rounds than there are, so there its step is tripled.
        """
        variance = self._kept_variance
        phase = (self._respond(pull[:-1]).square() * ratio(torch.ones_like(variance), variance)).sum().sgn()
        along = ratio((pull.square() * phase.conj()).real @ variance, power(pull) @ variance)
        seen, due = (each.clamp(-0.999, 0.999).atanh() for each in seen_and_due(along))
        before = (self._realness * phase.conj()).real
        self._realness = phase * (before.atanh() + (3 - 2 * before.square()) * (seen - due)).tanh().clamp(0, MOST_REAL)

    def _respond(self, pull: Tensor) -> Tensor:
        return pull.addcmul(pull.conj(), self._realness).mul_(self._kept_variance)
