"""Peeling one image. Detectors held out of the fit say when to stop, and how far to believe the model.

The host waits for the GPU once a round, to read the held-out error.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from pa_tui.methods.peel.arrays import Arrays, Pause
from pa_tui.methods.peel.model import Model, Sources
from pa_tui.methods.peel.solver import ratio
from pa_tui.progress import Tick

ROUND_STEPS, FINAL_STEPS = 10, 14  # of the solver
PATIENCE, PROGRESS = 2, 0.02  # stop after that many rounds in which the held-out error fell by less than that share
NOISE = 0.08  # the fit's noise level, over the held-out detectors' ratio of unexplained to explained signal
SHARPEN, SHARPEST = 0.15, 1.5  # the variance's exponent rises from 1, so each round's model is sparser
CHANCE = 4  # standard deviations by which a prediction must beat luck
REFUND, REFUND_FROM = 1.4, 0.17  # its size; and the variance, over the model's mean, at which half is given
ROUNDS_SHARE = 0.6  # of the progress


@dataclass(frozen=True)
class Peeled:
    image: Tensor  # (z, y, x): the model as the dense array sees it
    traces: Tensor  # (detectors, span): the model as the real array hears it
    explained: float  # share of the held-out signal


@dataclass(frozen=True)
class _Round:
    error: float  # share of the held-out signal left unexplained
    agreement: float  # the multiple of the prediction, at most 1, that fits the held-out traces best
    beats_chance: bool
    sharpness: float
    variance: Tensor
    pull: Tensor


def peel(traces: Tensor, arrays: Arrays, rounds: int, tick: Tick) -> Peeled | None:
    """The model of (detectors, samples), or None where it predicts nothing."""
    signal = traces[:, arrays.span] * arrays.window
    scale = signal.abs().max()
    signal = ratio(signal, scale)
    model = Model(signal, arrays.real.layout)
    best = _best_round(signal, model, arrays, rounds, tick)
    if not best.beats_chance:
        return None

    pause = partial(tick, ROUNDS_SHARE)
    solve = partial(model.solve, signal, arrays.real, noise=_noise(best.error), steps=FINAL_STEPS, pause=pause)
    sources = solve(best.variance, start=torch.zeros_like(signal).index_copy_(0, arrays.fitted_rows, best.pull))
    sources = solve(model.variance(model.image(sources, arrays.real, pause), best.sharpness), start=sources.pull)

    # A held-out detector is twice as far from a fitted one as any virtual detector is, so `agreement` errs low.
    used = scale * best.agreement**0.5
    pause = partial(tick, (1 + ROUNDS_SHARE) / 2)
    image = arrays.dense.image(model.predict(sources, arrays.dense, pause), pause)
    if not model.grid.is_plane:  # a plane's model holds every pixel, and gains only noise from a refund
        image += _refund(signal, model, sources, arrays, best.error, pause)
    return Peeled(image.mul_(used), model.predict(sources, arrays.real, pause).mul_(used), 1 - best.error)


def _best_round(signal: Tensor, model: Model, arrays: Arrays, rounds: int, tick: Tick) -> _Round:
    known, unknown = signal[arrays.fitted_rows], signal[arrays.held_rows]
    # Luck explains one part in as many as there are independent samples: the count times the share of the band in use.
    power = model.spectrum(unknown)
    independent = arrays.window[arrays.held_rows].sum() * ratio(power.mean().square(), power.square().mean())
    luck = CHANCE**2 / independent.clamp_min(1)
    # The held-out traces stay out of the first variance too: where their noise adds up, it would predict itself.
    image, pull, error = arrays.fitted.image(known, partial(tick, 0)), None, 0.5
    best, stale = None, 0
    for number in range(rounds):
        fraction = ROUNDS_SHARE * number / rounds
        pause, sharpness = partial(tick, fraction), min(1 + SHARPEN * number, SHARPEST)
        variance = model.variance(image, sharpness)
        sources = model.solve(known, arrays.fitted, variance, _noise(error), pull, ROUND_STEPS, pause)
        pull, prediction = sources.pull, model.predict(sources, arrays.real, pause)
        guess = prediction[arrays.held_rows]
        multiple = ratio((guess * unknown).sum(), guess.square().sum()).clamp(0, 1)
        shares = _unexplained(known, prediction[arrays.fitted_rows]), _unexplained(unknown, multiple * guess)
        misfit, error, agreement, threshold = torch.stack([*shares, multiple, luck]).tolist()
        tick(fraction, {"fit": misfit, "held-out": error})

        stale = 0 if best is None or error < best.error * (1 - PROGRESS) else stale + 1
        if best is None or error < best.error:
            best = _Round(error, agreement, 1 - error > threshold, sharpness, variance, pull)
        if stale == PATIENCE or number == rounds - 1:
            break
        image = model.image(sources, arrays.fitted, pause)
    assert best is not None
    return best


def _refund(signal: Tensor, model: Model, sources: Sources, arrays: Arrays, error: float, pause: Pause) -> Tensor:
    """What the fit took from the faint structure that it found.

    A fit explains a little of each faint vessel's signal with other voxels, and so leaves less of it in the leftover
    than an unseen detector would. This puts the residual back at about its held-out size, where the model has
    found something. The refund vanishes both when the prediction is perfect and when it is worthless.
    """
    residual = model.filter(sources.pull, model.pulse.square())
    residual *= REFUND * (1 - error) ** 2 * ratio(error * signal.square().sum(), residual.square().sum()).sqrt()
    strength = ratio(sources.variance, REFUND_FROM * sources.variance[sources.voxels].mean()).square_()
    return arrays.real.image(residual, pause) * (strength / (1 + strength)).view(model.grid.shape)


def _noise(error: float) -> float:
    return NOISE * max(error, 0.01) / max(1 - error, 0.1)


def _unexplained(traces: Tensor, prediction: Tensor) -> Tensor:
    energy = traces.square().sum()
    return 1 - ratio(energy - (traces - prediction).square().sum(), energy)
