"""Learning each frame's model, and choosing it by how well it predicts detectors that it has not seen.

The host waits for the GPU once for each model that it tries, and up to four times for each frame.
"""

from math import ceil
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.fft import fft, ifft

from pa_tui.methods.peel.arrays import held_out
from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.gaussian import GaussianModel
from pa_tui.methods.peel.lattice import Lattice, Points
from pa_tui.methods.peel.solver import power, ratio
from pa_tui.methods.peel.sparse import SparseModel
from pa_tui.progress import Tick, ignore
from pa_tui.recon.memory import upload

# A frame that overlaps the model less than this much of what the last one did starts afresh. A measured frame that is
# delayed by 0.1 mm has 0.93 or more, and follows at a loss of 0.3 dB or less; delayed by 0.45 mm it has 0.72.
ALIKE = 0.85
CHANCE = 3.5  # standard deviations by which a prediction must beat luck
# What the sparse model must explain to be taken at all, since it draws specks where it is wrong; and to be taken in a
# volume without trying the other. Simulated vessel trees reach 0.84 or more, and speckle or noise under 0.1.
LEAST, AMPLE = 0.4, 0.8
FEW = 64  # detectors. A plane with more has only the Gaussian model: the sparse one gains little there, and takes long


class Model(Protocol):
    """A round is `fit` and then `learn`. A window is 1 at the samples that may be used."""

    def start(self, traces: Tensor, window: Tensor) -> None: ...

    def fit(self, window: Tensor) -> None: ...

    def prediction(self) -> tuple[Tensor, Tensor]:
        """The spectra that the last `fit` gives at every detector, and the real ones."""

    def learn(self) -> None: ...

    def overlap(self, traces: Tensor) -> Tensor:
        """How much of these traces, and of the last frame's, comes from where the sources are. It needs no solving."""

    def follow(self, traces: Tensor) -> None:
        """Move on to a further frame, in one round."""

    def sources(self, traces: Tensor, learned_from: bool) -> tuple[Points, Tensor]:
        """The latest frame's points and amplitudes, at the wavelengths that it was `learned_from` or at others.

        Every wavelength passes through the same linear map.
        """


class Trial(NamedTuple):
    model: Model
    explained: float  # the share of the held-out signal that the model predicts
    predicts: bool  # whether that beats luck
    losses: list[dict[str, float]]  # of each round: the share of the signal missed at fitted and at held-out detectors


class Fit:
    """The model of one array's latest frame. Traces are `Band.whitened` (wavelengths, detectors, size)."""

    def __init__(self, band: Band, seed: int) -> None:
        self.band, self._seed, self._fraction = band, seed, 0.0
        self.tick: Tick = ignore

    def learn(self, traces: Tensor, rounds: int) -> None:
        """Learn from nothing. The model that does better in the first half of the rounds goes on to the rest."""
        self.model, self.explained, self.predicts, losses = self._better_trial(traces, rounds)
        for each in losses:
            self.tick(self._fraction, each)
        if not self.predicts:
            return
        self.model.learn()
        for left in range(rounds // 2, 0, -1):
            self.model.fit(self.band.window)
            self.model.learn()
            self._advance(left)

    def follow(self, traces: Tensor) -> bool:
        """Move on to a further frame, unless it is too unlike the last."""
        self._fraction = 0
        now, before = self.model.overlap(traces).tolist()
        if alike := now > ALIKE * before:
            self.model.follow(traces)
        return alike

    def _better_trial(self, traces: Tensor, rounds: int) -> Trial:
        """The likelier model goes first, and the other is tried only where it could win."""
        band, lattice = self.band, Lattice(self.band, lambda: self.tick(self._fraction))
        if band.layout.grid.is_plane:
            gaussian = self._try(GaussianModel(band, lattice, self._seed), traces, rounds)
            if gaussian.explained < LEAST or band.layout.detectors > FEW:
                return gaussian
            sparse = self._try(SparseModel(band, lattice), traces, rounds)
        else:
            sparse = self._try(SparseModel(band, lattice), traces, rounds)
            if sparse.predicts and sparse.explained > AMPLE:
                return sparse
            gaussian = self._try(GaussianModel(band, lattice, self._seed), traces, rounds)
        return sparse if sparse.predicts and sparse.explained > max(LEAST, gaussian.explained) else gaussian

    def _try(self, model: Model, traces: Tensor, rounds: int) -> Trial:
        """The first half of the rounds. Some detectors are held out of them, and of the rough start too."""
        held = upload(held_out(self.band.layout).astype(np.float32), traces.device)
        known, tests = self.band.window * (1 - held[:, None]), []
        model.start(traces, known)
        for number in range(ceil(rounds / 2)):
            if number:
                model.learn()
            model.fit(known)
            self._advance(rounds - number)
            tests.append(self._test(model, held))
        misfits, explained, scores = torch.stack(tests, 1).tolist()
        losses = [{"fit": fit, "held-out": 1 - share} for fit, share in zip(misfits, explained, strict=True)]
        return Trial(model, explained[-1], scores[-1] > CHANCE, losses)

    def _advance(self, rounds_left: int) -> None:
        """After a round. How many trials there will be is not known, so each takes its share of what is left."""
        self._fraction += (1 - self._fraction) / (rounds_left + 1)

    def _test(self, model: Model, held: Tensor) -> Tensor:
        """The share missed at the fitted detectors, that explained at the `held` ones, and its score against luck."""
        band, (guess, truth) = self.band, model.prediction()
        guess, weight = fft(ifft(guess) * band.window), band.colour.square()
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
        return torch.stack([misfit, explained, scores.clamp_min(0).norm()])
