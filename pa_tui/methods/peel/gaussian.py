"""The model for any object: sources plus noise, all Gaussian. `evidence.py` explains how it learns.

Traces here are `Band.whitened` ones, (channels, detectors, band.size) with a mean power of 1. For given variances the
likeliest sources are linear in the traces, through the dual C^-1 y, where C is the covariance of sources and noise.
"""

import numpy as np
import torch
from torch import Tensor
from torch.fft import fft, ifft

from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.evidence import gaussian_blur, mackay, seen_and_due, white_noise
from pa_tui.methods.peel.lattice import Lattice, Points
from pa_tui.methods.peel.solver import conjugate_residuals, power, ratio
from pa_tui.methods.peel.sources import Sources
from pa_tui.recon.memory import upload

NOISE_FLOOR = 0.03  # white noise that is always assumed. It bounds how stiff C is, so that a few steps solve it
NOISE_WIDTH = 16  # samples over which the noise's variance is pooled; with 4 it takes half of a mouse's fine detail
NOISE_PRIOR = 0.3  # see `mackay`; from 0.03 to 3 the images hardly change
# Steps of the solver in a round and for the image. More cost time, and the measured scans gain little.
ROUND_STEPS, IMAGE_STEPS = 4, 10
COMPONENTS = 3  # the most mixtures of a frame's wavelengths that the variances are learned from


class Noise:
    """What no source explains, such as echoes and pick-up: a variance for each detector and moment, and a spectrum."""

    def __init__(self, band: Band, random: np.random.Generator) -> None:
        device, bins = band.window.device, torch.arange(band.size, device=band.window.device)
        self._variance, self._spectrum = torch.full_like(band.window, 0.5), torch.ones(band.size, device=device)
        self._in_time, self._in_frequency = gaussian_blur(bins, NOISE_WIDTH), band.in_frequency
        self.draws = white_noise(random, (2, *band.window.shape), device)

    def covariance(self, spectra: Tensor) -> Tensor:
        return self._sound(self._pull(spectra) * self._variance).add_(spectra, alpha=NOISE_FLOOR)

    def draw(self) -> Tensor:
        return self._sound(self.draws[:1] * self._variance.sqrt()).add_(self.draws[1], alpha=NOISE_FLOOR**0.5)

    def learn(self, dual: Tensor) -> None:
        pull = self._pull(dual)
        # The same rule by frequency. Only the spectrum's shape is learned there, since the variances set the level.
        work = (dual.conj() * self._sound(pull * self._variance)).real.sum(1) @ self._in_frequency
        seen, due = (ratio(each, each.mean()) + NOISE_PRIOR for each in seen_and_due(work.clamp_min_(0)))
        self._spectrum = self._spectrum * (seen / due).sqrt()
        seen, due = seen_and_due(power(pull) * self._variance)
        self._variance = mackay((seen * self._variance) @ self._in_time, due @ self._in_time, NOISE_PRIOR)

    def _pull(self, spectra: Tensor) -> Tensor:
        return ifft(spectra * self._spectrum, norm="ortho")

    def _sound(self, amplitudes: Tensor) -> Tensor:
        return fft(amplitudes, norm="ortho").mul_(self._spectrum)


class GaussianModel:
    def __init__(self, band: Band, lattice: Lattice, seed: int) -> None:
        random, self._band = np.random.default_rng(seed), band
        self._sources, self._noise = Sources(band, lattice, random), Noise(band, random)
        self._relax = torch.ones_like(band.frequency)

    def start(self, traces: Tensor, window: Tensor) -> None:
        self._components, self._unmix = _principal_components(traces)
        self._image_steps = IMAGE_STEPS
        # With no sources yet, C is half the identity. The drawn scan is raised to the traces' power.
        self._dual = self._with_drawn(self._components * 0.5**0.5) * (window * 2**1.5)
        self.learn()

    def fit(self, window: Tensor) -> None:
        # Long waves reach many detectors alike, which makes C stiff. Measure by how much, for `_solve` to undo it.
        response = power(self._covariance(self._noise.draws[:1] * window)).sum((0, 1)) @ self._band.in_frequency
        self._relax = ratio(response.mean(), response).sqrt()
        self._dual = self._solve(self._with_drawn(self._components), window, self._dual, ROUND_STEPS)

    def prediction(self) -> tuple[Tensor, Tensor]:
        spectra = self._sources.points.sound(self._sources.amplitudes(fft(self._dual[:-1], norm="ortho")))
        return spectra, fft(self._components, norm="ortho")

    def learn(self) -> None:
        spectra = fft(self._dual, norm="ortho")
        self._sources.learn(spectra)
        self._noise.learn(spectra)

    def overlap(self, traces: Tensor) -> Tensor:
        mixed = _principal_components(traces)[0]
        if len(mixed) != len(self._components):
            return torch.zeros(2)
        spectra = fft(torch.cat([mixed, self._components]), norm="ortho") * self._relax.sqrt()
        return self._sources.overlap(spectra).view(2, -1).sum(1)

    def follow(self, traces: Tensor) -> None:
        """The last frame's dual is a good start, so half of a round's steps do, and a round's for the image."""
        self._components, self._unmix = _principal_components(traces)
        self._dual = self._solve(self._with_drawn(self._components), self._band.window, self._dual, ROUND_STEPS // 2)
        self._image_steps = ROUND_STEPS
        self.learn()

    def sources(self, traces: Tensor, learned_from: bool) -> tuple[Points, Tensor]:
        start = torch.tensordot(self._unmix, self._dual[:-1], 1) if learned_from else None
        steps = self._image_steps if learned_from and len(traces) < len(self._dual) else IMAGE_STEPS
        dual = self._solve(traces, self._band.window, start, steps)
        return self._sources.points, self._sources.amplitudes(fft(dual, norm="ortho"))

    def _with_drawn(self, traces: Tensor) -> Tensor:
        """The traces, and after them a scan drawn from the model."""
        return torch.cat([traces, ifft(self._sources.draw() + self._noise.draw(), norm="ortho")])

    def _solve(self, traces: Tensor, window: Tensor, start: Tensor | None, steps: int) -> Tensor:
        """The dual of the samples where `window` is 1."""
        return conjugate_residuals(
            lambda rows: ifft(self._covariance(rows), norm="ortho").mul_(window),
            lambda rows: ifft(fft(rows).mul_(self._relax)).mul_(window),
            traces * window,
            start,
            steps,
        )

    def _covariance(self, traces: Tensor) -> Tensor:
        """The spectra of C x traces."""
        spectra, sources = fft(traces, norm="ortho"), self._sources
        return sources.points.sound(sources.amplitudes(spectra)).add_(self._noise.covariance(spectra))


def _principal_components(traces: Tensor) -> tuple[Tensor, Tensor]:
    """The strongest mixtures of the wavelengths, with a wavelength's power; and the matrix that takes them back.

    Their count is odd, because with the drawn scan they fill the kernels' pairs of channels.
    """
    if len(traces) == 1:
        return traces, torch.ones_like(traces[:, 0, :1])
    count, rows = COMPONENTS if len(traces) >= COMPONENTS else 1, torch.view_as_real(traces).flatten(1)
    vectors = np.linalg.eigh((rows @ rows.T).cpu().numpy())[1][:, -count:]
    vectors = vectors * np.where(vectors[-1] < 0, -1, 1)  # the same signs in every frame
    mix, scale = upload(vectors.astype(np.complex64), traces.device), (count / len(traces)) ** 0.5
    return torch.tensordot(mix.T * scale, traces, 1), mix / scale
