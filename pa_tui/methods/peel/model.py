"""The model of a frame's traces: sources plus noise, all Gaussian. `evidence.py` explains how it learns.

Traces here are `Band.whitened` ones, (channels, detectors, band.size) with a mean power of 1. For given variances the
likeliest sources are linear in the traces, through the dual C^-1 y, where C is the covariance of sources and noise.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.fft import fft, ifft

from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.evidence import gaussian_blur, mackay, seen_and_due, white_noise
from pa_tui.methods.peel.solver import conjugate_residuals, power, ratio
from pa_tui.methods.peel.sources import Sources

NOISE_FLOOR = 0.03  # white noise that is always assumed. It bounds how stiff C is, so that a few steps solve it
NOISE_WIDTH = 16  # samples over which the noise's variance is pooled; with 4 it takes half of a mouse's fine detail
NOISE_PRIOR = 0.3  # see `mackay`; from 0.03 to 3 the images hardly change
SPECTRUM_WIDTH = 0.25  # spectra are pooled over this much of the frequency's natural logarithm


class Noise:
    """What no source explains, such as echoes and pick-up: a variance for each detector and moment, and a spectrum."""

    def __init__(self, band: Band, random: np.random.Generator) -> None:
        device, bins = band.window.device, torch.arange(band.size, device=band.window.device)
        self._variance, self._spectrum = torch.full_like(band.window, 0.5), torch.ones(band.size, device=device)
        self._in_time = gaussian_blur(bins, NOISE_WIDTH)
        self.in_frequency = gaussian_blur((bins + 3).log(), SPECTRUM_WIDTH)  # the lowest bins pool with a neighbour
        self.draws = white_noise(random, (2, *band.window.shape), device)

    def covariance(self, spectra: Tensor) -> Tensor:
        return self._sound(self._pull(spectra) * self._variance).add_(spectra, alpha=NOISE_FLOOR)

    def draw(self) -> Tensor:
        return self._sound(self.draws[:1] * self._variance.sqrt()).add_(self.draws[1], alpha=NOISE_FLOOR**0.5)

    def learn(self, dual: Tensor) -> None:
        pull = self._pull(dual)
        # The same rule by frequency. Only the spectrum's shape is learned there, since the variances set the level.
        work = (dual.conj() * self._sound(pull * self._variance)).real.sum(1) @ self.in_frequency
        seen, due = (ratio(each, each.mean()) + NOISE_PRIOR for each in seen_and_due(work.clamp_min_(0)))
        self._spectrum = self._spectrum * (seen / due).sqrt()
        seen, due = seen_and_due(power(pull) * self._variance)
        self._variance = mackay((seen * self._variance) @ self._in_time, due @ self._in_time, NOISE_PRIOR)

    def _pull(self, spectra: Tensor) -> Tensor:
        return ifft(spectra * self._spectrum, norm="ortho")

    def _sound(self, amplitudes: Tensor) -> Tensor:
        return fft(amplitudes, norm="ortho").mul_(self._spectrum)


class Model:
    def __init__(self, band: Band, seed: int, pause: Callable[[], None]) -> None:
        random = np.random.default_rng(seed)
        self.sources, self._noise = Sources(band, random, pause), Noise(band, random)
        self._relax = torch.ones_like(band.frequency)

    def with_drawn(self, traces: Tensor) -> Tensor:
        """The traces, and after them a scan drawn from the model."""
        return torch.cat([traces, ifft(self.sources.draw() + self._noise.draw(), norm="ortho")])

    def precondition(self, sources: Sources, window: Tensor) -> None:
        """Long waves reach many detectors alike, which makes C stiff. Measure by how much, for `solve` to undo it."""
        response = power(self._covariance(sources, self._noise.draws[:1] * window)).sum((0, 1))
        response = response @ self._noise.in_frequency
        self._relax = ratio(response.mean(), response).sqrt()

    def solve(self, sources: Sources, traces: Tensor, window: Tensor, start: Tensor | None, steps: int) -> Tensor:
        """The dual of the samples where `window` is 1."""
        return conjugate_residuals(
            lambda rows: ifft(self._covariance(sources, rows), norm="ortho").mul_(window),
            lambda rows: ifft(fft(rows).mul_(self._relax)).mul_(window),
            traces * window,
            start,
            steps,
        )

    def overlap(self, traces: Tensor) -> Tensor:
        """How much of each channel comes from where the sources are expected. It needs no solving."""
        return self.sources.overlap(fft(traces, norm="ortho") * self._relax.sqrt())

    def learn(self, dual: Tensor) -> None:
        """From the dual of traces `with_drawn`."""
        spectra = fft(dual, norm="ortho")
        self.sources.learn(spectra)
        self._noise.learn(spectra)

    def _covariance(self, sources: Sources, traces: Tensor) -> Tensor:
        """The spectra of C x traces."""
        spectra = fft(traces, norm="ortho")
        return sources.sound(sources.amplitudes(spectra)).add_(self._noise.covariance(spectra))
