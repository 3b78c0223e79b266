"""Learning a frame's model, and testing it on detectors that it has not seen.

The host waits for the GPU once in each round that is tested, to read the errors.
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
from pa_tui.progress import Tick, ignore
from pa_tui.recon.memory import upload

ROUND_STEPS, FINAL_STEPS = 4, 10  # of the solver
TESTED = 0.5  # the share of the rounds in which detectors are held out
CHANCE = 3.5  # standard deviations by which a prediction must beat luck
COMPONENTS = 3  # the most spectral components that the variances are learned from


class Fit:
    """The model of one array's latest frame."""

    def __init__(self, band: Band, seed: int) -> None:
        self.band, self._seed = band, seed
        self._held = upload(held_out(band.layout)[:, None].astype(np.float32), band.window.device)
        octave = (band.frequency / band.alias).clamp(0.25, 2**4).log2().floor()
        self._octaves = (octave[:, None] == torch.arange(-2, 5, device=octave.device)).float()
        self.explained = 0.0  # the share of the held-out signal that the model predicts
        self.predicts = False  # whether that beats luck
        self.tick: Tick = ignore
        self._fraction = 0.0

    def learn(self, white: Tensor, rounds: int) -> Tensor:
        """Learn from a frame's whitened (wavelengths, detectors, size). Return a start for `solve`."""
        band, (components, unmix) = self.band, _principal_components(white)
        self.model = model = Model(band, self._seed, lambda: self.tick(self._fraction))
        tested, known = ceil(TESTED * rounds), band.window * (1 - self._held)
        dual = torch.cat([components, 2**0.5 * model.draw()]) * known * 2
        model.learn(dual, first=True)
        for number in range(rounds):
            self._fraction = number / (rounds + 1)
            window = known if number < tested else band.window
            dual = model.solve(torch.cat([components, model.draw()]), window, dual, ROUND_STEPS)
            if number < tested:
                self._test(components, dual[:-1])
            model.learn(dual)
        return torch.tensordot(unmix, dual[:-1], 1)

    def solve(self, white: Tensor, start: Tensor | None) -> list[Tensor]:
        return self.model.amplitudes(self.model.solve(white, self.band.window, start, FINAL_STEPS))

    def _test(self, white: Tensor, dual: Tensor) -> None:
        """Compare the model's traces with the real ones, and report both curves."""
        band = self.band
        guess = fft(ifft(self.model.sound(self.model.amplitudes(dual))) * band.window)
        truth, weight = fft(white, norm="ortho"), band.colour.square()
        agreement = (guess * truth.conj()).real.mul_(self._held).sum(0)
        # Each octave's correlation, in standard deviations of what luck gives.
        scores = ratio(agreement.sum(0) @ self._octaves, (agreement.square().sum(0) @ self._octaves).sqrt())
        misfit = ratio(*((power(each) @ weight).sum(0) @ (1 - self._held[:, 0]) for each in (truth - guess, truth)))
        guessed, heard = ((power(each) @ weight).sum(0) @ self._held[:, 0] for each in (guess, truth))
        shared = (agreement @ weight).sum()
        multiple = ratio(shared, guessed).clamp(0, 1)  # the best one: the model is surer between fitted detectors
        explained = ratio(multiple * (2 * shared - multiple * guessed), heard)
        fit, self.explained, score = torch.stack([misfit, explained, scores.clamp_min(0).norm()]).tolist()
        self.predicts = score > CHANCE
        self.tick(self._fraction, {"fit": fit, "held-out": 1 - self.explained})


def _principal_components(white: Tensor) -> tuple[Tensor, Tensor]:
    count = min(len(white), COMPONENTS)
    count -= 1 - count % 2
    if len(white) == 1:
        return white, torch.ones_like(white[:, 0, :1])
    rows = torch.view_as_real(white).flatten(1)
    vectors = np.linalg.eigh((rows @ rows.T).cpu().numpy())[1][:, -count:]
    mix, scale = upload(vectors.astype(np.complex64), white.device), (count / len(white)) ** 0.5
    return torch.tensordot(mix.T * scale, white, 1), mix / scale
