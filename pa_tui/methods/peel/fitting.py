"""Learning each frame's model, and testing it on detectors that it has not seen.

The host waits for the GPU once in each round that is tested, and up to three times for each frame.
"""

from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.fft import fft, ifft

from pa_tui.methods.peel.arrays import held_out
from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.model import Model
from pa_tui.methods.peel.solver import power, ratio
from pa_tui.methods.peel.sources import Sources
from pa_tui.progress import Tick, ignore
from pa_tui.recon.memory import upload

# Steps of the solver in a round and for the image. More cost time, and the measured scans gain little.
ROUND_STEPS, IMAGE_STEPS = 4, 10
FOLLOWING_STEPS = 2  # in the one round of a frame that starts from the last; its image takes twice as many
# A frame that overlaps the model less than this much of what the last one did starts afresh. A measured frame that is
# delayed by 0.1 mm has 0.93 or more, and follows at a loss of 0.3 dB or less; delayed by 0.45 mm it has 0.72.
ALIKE = 0.85
CHANCE = 3.5  # standard deviations by which a prediction must beat luck
COMPONENTS = 3  # the most mixtures of a frame's wavelengths that the variances are learned from


class Fit:
    """The model of one array's latest frame. Traces are `Band.whitened` (wavelengths, detectors, size)."""

    def __init__(self, band: Band, seed: int) -> None:
        self.band, self._model = band, Model(band, seed, lambda: self.tick(self._fraction))
        self.tick: Tick = ignore
        self.explained = 0.0  # the share of the held-out signal that the model predicts
        self.predicts = False  # whether that beats luck
        self._fraction = 0.0

    def learn(self, traces: Tensor, rounds: int) -> None:
        """Learn from nothing. Detectors are held out of the first half of the rounds, the rough start included."""
        model, window, (components, self._unmix) = self._model, self.band.window, _principal_components(traces)
        held = upload(held_out(self.band.layout).astype(np.float32), window.device)
        tested, known = ceil(rounds / 2), window * (1 - held[:, None])
        # With no sources yet, C is half the identity. The drawn scan is raised to the traces' power.
        self._dual = model.with_drawn(components * 0.5**0.5) * (known * 2**1.5)
        model.learn(self._dual)
        for number in range(rounds):
            self._fraction = number / (rounds + 1)
            model.precondition(model.sources, known if number < tested else window)
            self._solve(components, known if number < tested else window, ROUND_STEPS)
            if number < tested:
                self._test(components, held)
            if number + 1 == tested and not self.predicts:
                return
            model.learn(self._dual)
        self._fraction, self._steps = rounds / (rounds + 1), IMAGE_STEPS

    def follow(self, traces: Tensor) -> bool:
        """Move on to a further frame, unless it is too unlike the last."""
        components, self._unmix = _principal_components(traces)
        self._fraction, self._steps = 0, 2 * FOLLOWING_STEPS
        if len(components) != len(self._components):
            return False
        now, before = self._model.overlap(torch.cat([components, self._components])).view(2, -1).sum(1).tolist()
        if not now > ALIKE * before:
            return False
        self._solve(components, self.band.window, FOLLOWING_STEPS)
        self._model.learn(self._dual)
        return True

    def sources(self, traces: Tensor, learned_from: bool) -> tuple[Sources, Tensor]:
        """The latest frame's sources and amplitudes, at the wavelengths that it was `learned_from` or at others."""
        model, window, sources = self._model, self.band.window, self._model.sources.for_image()
        start = torch.tensordot(self._unmix, self._dual[:-1], 1) if learned_from else None
        steps = self._steps if learned_from and len(traces) < len(self._dual) else IMAGE_STEPS
        dual = model.solve(sources, traces, window, start, steps)
        return sources, sources.amplitudes(fft(dual, norm="ortho"))

    def _solve(self, components: Tensor, window: Tensor, steps: int) -> None:
        model, self._components = self._model, components
        self._dual = model.solve(model.sources, model.with_drawn(components), window, self._dual, steps)

    def _test(self, traces: Tensor, held: Tensor) -> None:
        """Compare the model's traces with the real ones, and report the errors at fitted and `held` detectors."""
        band, sources = self.band, self._model.sources
        guess = fft(ifft(sources.sound(sources.amplitudes(fft(self._dual[:-1], norm="ortho")))) * band.window)
        truth, weight = fft(traces, norm="ortho"), band.colour.square()
        agreement = (guess * truth.conj()).real.sum(0) * held[:, None]
        # Each octave's correlation, in standard deviations of what luck gives. A model may be right in only a few.
        octave = (band.frequency / band.alias).clamp(2**-2, 2**4).log2().floor()
        octaves = (octave[:, None] == torch.arange(-2, 5, device=octave.device)).float()
        scores = ratio(agreement.sum(0) @ octaves, (agreement.square().sum(0) @ octaves).sqrt())

        missed, guessed, heard = ((power(each) @ weight).sum(0) for each in (truth - guess, guess, truth))
        shared = (agreement @ weight).sum()
        multiple = ratio(shared, guessed @ held).clamp(0, 1)  # of the guess, that fits the held-out traces best
        explained = ratio(multiple * (2 * shared - multiple * (guessed @ held)), heard @ held)
        misfit = ratio(missed @ (1 - held), heard @ (1 - held))
        fit, self.explained, score = torch.stack([misfit, explained, scores.clamp_min(0).norm()]).tolist()
        self.predicts = score > CHANCE
        self.tick(self._fraction, {"fit": fit, "held-out": 1 - self.explained})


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
