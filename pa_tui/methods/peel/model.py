"""The sources and the noise as Gaussian variables, whose variances are learned by maximising the evidence."""

from collections.abc import Callable, Iterator
from functools import reduce
from math import ceil, pi, prod

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import fft, ifft

from pa_tui.methods.peel.band import Band
from pa_tui.methods.peel.solver import conjugate_residuals, power, ratio
from pa_tui.recon.memory import piece, upload
from pa_tui.recon.project import Projector

SURROUND = 1.6
KEPT, FEWEST_KEPT = {1: 1, 2: 1 / 2, 3: 1 / 20}, 1 << 15
OVERSAMPLING = 5
POOLED = 24
WIDER = 2.5
TILT = 0.5
SCALES = (1,)
NOISE_FLOOR = 0.03
NOISE_WIDTH = 16
SOURCE_PRIOR, NOISE_PRIOR, SPECTRUM_PRIOR = 1e-3, 0.3, 0.1
SPECTRUM_WIDTH = 0.25
PULSE_STEP, NOISE_STEP = 0.5, 0.5
REAL_STEP, MOST_REAL = 3, 0.98
THETA = 1
DRAWS = 1_048_573
PAIRS_AT_ONCE = {"cpu": 1 << 27, "cuda": 1 << 34}  # of a point and a detector, between pauses

Pause = Callable[[], None]


class Sources:
    def __init__(self, band: Band, scale: int, random: np.random.Generator, pause: Pause) -> None:
        grid, device, self.pause = band.layout.grid, band.window.device, pause
        self.size, self.band_size = ceil(band.size / scale), band.size
        self.dimensions = max(1, sum(count > 1 for count in grid.shape))
        self.step = scale / band.top / 2
        widths = np.array(grid.shape) * grid.steps[::-1] / grid.spacing * band.voxel * SURROUND ** (1 / self.dimensions)
        self.shape = tuple(ceil(w / self.step) if n > 1 else 1 for n, w in zip(grid.shape, widths, strict=True))
        count, samples = prod(self.shape), next_fast_len(OVERSAMPLING * self.size)
        self.projector = Projector(band.segments.detectors, samples / band.length, samples)

        rise = torch.arange(self.size, device=device) / self.size
        droop = torch.sinc(torch.arange(self.size, device=device) / samples) ** 2  # of linear interpolation
        self.pulse = band.shape[: self.size] * rise**TILT / droop / band.size**0.5
        if scale > 1:
            self.pulse *= torch.cos((2 * rise - 1).clamp_min(0) * pi / 2)
        self.variance = (band.window.sum(1).mean() / 2 / count).expand(count)
        self.realness = torch.zeros((), dtype=torch.complex64, device=device)
        width = POOLED ** (1 / self.dimensions) / (4 * pi) ** 0.5
        self._blurs = [[gaussian(torch.arange(n, device=device), k * width) for n in self.shape] for k in (1, WIDER)]
        self._draws = white_noise(random, (min(count, DRAWS),), device)
        self._keep(torch.arange(1, device=device))

    def _keep(self, indices: Tensor) -> None:
        self.kept, self.points, self.kept_variance = indices, self._places(indices), self.variance[indices]

    def _places(self, indices: Tensor) -> Tensor:
        deep, down, across = self.shape
        rows = indices // across
        places = indices % across - (across - 1) / 2, rows % down - (down - 1) / 2, rows // down - (deep - 1) / 2
        return torch.stack(places) * self.step

    def sound(self, amplitudes: Tensor, detectors: Tensor | None = None) -> Tensor:
        projector = self.projector
        if detectors is not None:
            projector = Projector(detectors, projector.rate, projector.samples)
        parts = []
        for rows in self._pieces(
            len(projector.detectors), max(len(self.kept), 16 * projector.samples) * len(amplitudes)
        ):
            parts.append(fft(projector.select(rows).project(self.points, amplitudes))[..., : self.size] * self.pulse)
        spectra = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        return (
            spectra
            if self.size == self.band_size
            else torch.nn.functional.pad(spectra, (0, self.band_size - self.size))
        )

    def _tables(self, spectra: Tensor) -> Tensor:
        return ifft(spectra[..., : self.size] * self.pulse, self.projector.samples, norm="forward")

    def _pull(self, spectra: Tensor) -> Tensor:
        tables = self._tables(spectra)
        parts = [
            self.projector.transpose(self.points[:, part].contiguous(), tables)
            for part in self._pieces(len(self.kept), tables.shape[0] * tables.shape[1])
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def amplitudes(self, spectra: Tensor) -> Tensor:
        return self._respond(self._pull(spectra))

    def _respond(self, pull: Tensor) -> Tensor:
        return pull.addcmul(pull.conj(), self.realness).mul_(self.kept_variance)

    def draw(self) -> Tensor:
        draws, share = self._draws[self.kept % len(self._draws)], 1 + (1 - power(self.realness)).sqrt()
        amplitudes = (draws * share + draws.conj() * self.realness) * (self.kept_variance / (2 * share)).sqrt()
        return self.sound(amplitudes[None])

    def learn(self, spectra: Tensor, first: bool) -> None:
        tables, count = self._tables(spectra), len(self.variance)
        seen, due = torch.empty((2, count), device=spectra.device)
        for part in self._pieces(count, tables.shape[0] * max(tables.shape[1], 64)):
            pull = self.projector.transpose(
                self._places(torch.arange(part.start, part.stop, device=seen.device)), tables
            )
            energy = power(pull) + (pull.square() * self.realness.conj()).real
            seen[part], due[part] = energy[:-1].mean(0), energy[-1]
        if not first:
            pull = self._pull(spectra)
            change = spectrum_change(spectra, self.sound(self._respond(pull)))[: self.size]
            self.pulse = self.pulse * change**PULSE_STEP
            moments = (pull.square() * self.kept_variance).sum(1) / (power(pull) * self.kept_variance).sum(1).clamp_min(
                1e-30
            )
            found, expected = moments[:-1].mean(), moments[-1]
            move = (found - expected) / (1 - found * expected.conj())
            move = move.sgn() * (
                (1 + (REAL_STEP - 1) * (1 - power(self.realness))) * move.abs().clamp_max(0.99).atanh()
            ).tanh().clamp_max(MOST_REAL)
            realness = (self.realness + move) / (1 + self.realness * move.conj())
            self.realness = realness.sgn() * realness.abs().clamp_max(MOST_REAL)
        energy = self._blur(seen.mul_(self.variance).mul_(self.variance), 0)
        freedom = self._blur(self._blur(due, 1).mul_(self.variance), 0)
        self.variance = mackay(energy, freedom, SOURCE_PRIOR) / THETA
        most = max(FEWEST_KEPT, int(KEPT[self.dimensions] * count))
        self.pause()
        self._keep(self.variance.topk(min(most, count), sorted=False).indices.sort().values)

    def _blur(self, values: Tensor, which: int) -> Tensor:
        values = values.view(self.shape)
        for weights in self._blurs[which]:
            self.pause()
            values = torch.tensordot(values, weights, ([0], [0]))  # the axis comes back last: three turns restore all
        return values.flatten()

    def _pieces(self, count: int, pairs_each: int) -> Iterator[slice]:
        size = max(1, piece(2 * PAIRS_AT_ONCE[self.variance.device.type]) // pairs_each)
        for start in range(0, count, size):
            self.pause()
            yield slice(start, min(start + size, count))


class Noise:
    def __init__(self, band: Band, random: np.random.Generator) -> None:
        device = band.window.device
        self.variance, self.spectrum = torch.full_like(band.window, 0.5), torch.ones(band.size, device=device)
        self._blur = gaussian(torch.arange(band.size, device=device), NOISE_WIDTH)
        self._draws = white_noise(random, (2, *band.window.shape), device)

    def sound(self, amplitudes: Tensor) -> Tensor:
        return fft(amplitudes, norm="ortho") * self.spectrum

    def _pull(self, spectra: Tensor) -> Tensor:
        return ifft(spectra * self.spectrum, norm="ortho")

    def amplitudes(self, spectra: Tensor) -> Tensor:
        return self._pull(spectra) * self.variance

    def draw(self) -> Tensor:
        return self.sound(self._draws[:1] * self.variance.sqrt()) + NOISE_FLOOR**0.5 * self._draws[1]

    def learn(self, spectra: Tensor, first: bool) -> None:
        energy = power(self._pull(spectra)) * self.variance
        change = spectrum_change(spectra, self.sound(self.amplitudes(spectra)))
        self.spectrum = self.spectrum * change**NOISE_STEP
        self.variance = mackay((energy[:-1].mean(0) * self.variance) @ self._blur, energy[-1] @ self._blur, NOISE_PRIOR)


class Model:
    def __init__(self, band: Band, seed: int, pause: Pause) -> None:
        random = np.random.default_rng(seed)
        self.sources, self.noise = [Sources(band, scale, random, pause) for scale in SCALES], Noise(band, random)
        self._parts: list[Sources | Noise] = [*self.sources, self.noise]
        self._hiss = white_noise(random, (1, *band.window.shape), band.window.device)
        self._smooth = spectrum_blur(band.size, band.window.device)

    def draw(self) -> Tensor:
        return ifft(sum((part.draw() for part in self.sources), self.noise.draw()), norm="ortho")

    def amplitudes(self, dual: Tensor) -> list[Tensor]:
        spectra = fft(dual, norm="ortho")
        return [part.amplitudes(spectra) for part in self.sources]

    def sound(self, amplitudes: list[Tensor], detectors: Tensor | None = None) -> Tensor:
        return reduce(
            Tensor.add_, (part.sound(each, detectors) for part, each in zip(self.sources, amplitudes, strict=True))
        )

    def _covariance(self, traces: Tensor) -> Tensor:
        spectra = fft(traces, norm="ortho")
        total = spectra * NOISE_FLOOR
        for part in self._parts:
            total += part.sound(part.amplitudes(spectra))
        return total

    def solve(self, traces: Tensor, window: Tensor, start: Tensor | None, steps: int) -> Tensor:
        hiss = self._hiss * window
        relax = ratio(window.sum() / window.shape[1], power(self._covariance(hiss)).sum((0, 1)) @ self._smooth).sqrt()
        return conjugate_residuals(
            lambda rows: ifft(self._covariance(rows), norm="ortho").mul_(window),
            lambda rows: ifft(fft(rows).mul_(relax)).mul_(window),
            traces * window,
            start,
            steps,
        )

    def learn(self, dual: Tensor, first: bool = False) -> None:
        spectra = fft(dual, norm="ortho")
        for part in self._parts:
            part.learn(spectra, first)


def mackay(energy: Tensor, freedom: Tensor, prior: float) -> Tensor:
    return ratio(energy.add_(energy.mean(), alpha=prior), freedom.add_(freedom.mean(), alpha=prior))


def spectrum_change(dual: Tensor, sound: Tensor) -> Tensor:
    work = ((dual.conj() * sound).real.sum(1) @ spectrum_blur(dual.shape[-1], dual.device)).clamp_min_(0)
    seen, due = (ratio(each, each.mean()) + SPECTRUM_PRIOR for each in (work[:-1].mean(0), work[-1]))
    return seen / due


def spectrum_blur(size: int, device: torch.device) -> Tensor:
    return gaussian(torch.arange(3, size + 3, device=device).log(), SPECTRUM_WIDTH)


def gaussian(places: Tensor, width: float) -> Tensor:
    """The matrix that blurs a row vector of values at these places."""
    offset = (places[:, None] - places) / width
    weights = torch.exp(-offset.square().clamp_max(16) / 2) * (offset.abs() < 4)
    return weights / weights.sum(0)


def white_noise(random: np.random.Generator, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Complex, with a variance of 1. It is drawn on the CPU, so that every device gets the same."""
    return upload(
        random.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * np.float32(0.5**0.5), device
    )
