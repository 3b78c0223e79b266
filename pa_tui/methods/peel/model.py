"""A model of the sources, and its fit to some detectors' traces.

The traces are taken for `pulse * project(sources) + noise`, each source a Gaussian variable with a variance of its own.
`solve` finds the likeliest sources, and `variance` is high where they turned out strong. Taking turns, the two draw the
model into the vessels of a sparse scene, and leave it smooth in dense tissue.
"""

from dataclasses import dataclass

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from pa_tui.geometry.layout import Layout
from pa_tui.methods.peel.arrays import Array, Pause
from pa_tui.methods.peel.solver import conjugate_residuals, ratio
from pa_tui.recon.memory import piece

PLANE_POINTS, VOLUME_POINTS, VOLUME_SHARE = 1 << 18, 1 << 16, 1 / 64  # the most voxels that a model holds
PLANE_TILT, VOLUME_TILT = 0.5, 1.2  # powers of frequency by which the pulse is sharper than the traces
WHITE_NOISE = 0.02  # of the traces' strongest frequency
ENVELOPE, NARROWEST_ENVELOPE = 0.14, 0.8  # in wavelengths, and in voxels
VARIANCE_FLOOR = 0.02  # of the model's mean: every voxel has it, so that a faint one can still grow
PAIRS_AT_ONCE = {"cpu": 1 << 28, "cuda": 1 << 32}  # of a point and a detector, between pauses


@dataclass(frozen=True)
class Sources:
    voxels: Tensor  # indices into the flattened image
    points: Tensor
    amplitudes: Tensor
    variance: Tensor  # of every voxel of the flattened image
    pull: Tensor  # (detectors, samples), the whitened residual: amplitudes = variance * transpose(pulse * pull)


class Model:
    """The pulse that one image's traces show, and all that depends on it."""

    def __init__(self, traces: Tensor, layout: Layout) -> None:
        self.grid, self.samples = layout.grid, traces.shape[1]
        self.padded = next_fast_len(self.samples * 5 // 4, real=True)
        voxel = self.grid.spacing * layout.sampling_rate / layout.speed_of_sound
        frequency = torch.fft.rfftfreq(self.padded, 1 / voxel, device=traces.device)  # cycles per voxel
        power = self.spectrum(traces)
        self.noise = ratio(power, power.max()) + WHITE_NOISE
        # The band comes from the traces, so it fits any transducer and filter. It ends at what the voxels can hold.
        tilt = PLANE_TILT if self.grid.is_plane else VOLUME_TILT
        pulse = power.sqrt() * frequency**tilt * (1 + (2 * frequency) ** 8).rsqrt()
        self.pulse = ratio(pulse, pulse.max())
        wavelength = ratio(self.pulse.square().sum(), (self.pulse.square() * frequency).sum())
        width = (ENVELOPE * wavelength).clamp_min(NARROWEST_ENVELOPE)
        self.blurs = [_gaussian(count, width) for count in self.grid.shape]

    def filter(self, traces: Tensor, gain: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(traces, self.padded) * gain, self.padded)[:, : self.samples]

    def spectrum(self, traces: Tensor) -> Tensor:
        power = torch.fft.rfft(traces, self.padded).abs().square().mean(0)
        return torch.nn.functional.avg_pool1d(power[None], 7, 1, 3, count_include_pad=False)[0]

    def predict(self, sources: Sources, array: Array, pause: Pause) -> Tensor:
        traces = sources.amplitudes.new_empty(array.layout.detectors, self.samples)
        count = max(16, piece(PAIRS_AT_ONCE[traces.device.type]) // max(len(sources.voxels), 64 * self.samples))
        for start in range(0, len(traces), count):
            pause()
            rows = slice(start, start + count)
            traces[rows] = self.filter(
                array.projector.select(rows).project(sources.points, sources.amplitudes), self.pulse
            )
        return traces

    def image(self, sources: Sources, array: Array, pause: Pause) -> Tensor:
        """The sources, and what each voxel left out of the model would have taken."""
        if len(sources.voxels) == self.grid.size:
            return sources.amplitudes.view(self.grid.shape)
        pull = array.image(self.filter(sources.pull, self.pulse * len(sources.pull)), pause).flatten()
        return pull.mul_(sources.variance).index_copy_(0, sources.voxels, sources.amplitudes).view(self.grid.shape)

    def variance(self, image: Tensor, sharpness: float) -> Tensor:
        """A power of the image's local strength, taken over enough voxels to bridge the pulse's zeros."""
        energy = ratio(image, image.abs().max()).square_()
        for blur in self.blurs:
            energy = torch.tensordot(energy, blur, ([0], [1]))  # the axis comes back last, so three turns restore all
        return energy.pow_(sharpness / 2).flatten()

    def solve(
        self,
        traces: Tensor,
        array: Array,
        variance: Tensor,
        noise: float,
        start: Tensor | None,
        steps: int,
        pause: Pause,
    ) -> Sources:
        """`noise` is relative to the model's own power; `start` is an earlier solution's `pull`."""
        projector, voxels = array.projector, self._likeliest(variance)
        points = projector.points(voxels)
        variance = variance + VARIANCE_FLOOR * variance[voxels].mean()
        heard = projector.project(points, variance[voxels])
        variance *= ratio(heard.sum(), heard.square().sum())  # a typical sample now has a variance of 1
        prior = variance[voxels]

        def echo(rows: Tensor) -> Tensor:
            pause()
            return projector.project(points, prior * projector.transpose(points, rows))

        # Long waves reach many detectors alike, which makes the system stiff. Measure by how much, to undo it.
        probe = self.filter(traces, self.noise.rsqrt())
        stiffness = ratio(self.spectrum(echo(probe)), self.spectrum(probe)).sqrt().clamp_min(1)
        signal = self.pulse.square()
        noise_power = self.noise * (noise * (signal * stiffness).sum() / self.noise.sum())
        relax = ratio(torch.ones_like(signal), signal * stiffness + noise_power)

        def covariance(rows: Tensor) -> Tensor:
            return self.filter(echo(self.filter(rows, self.pulse)), self.pulse) + self.filter(rows, noise_power)

        pull = conjugate_residuals(covariance, lambda rows: self.filter(rows, relax), traces, start, steps)
        return Sources(
            voxels, points, prior * projector.transpose(points, self.filter(pull, self.pulse)), variance, pull
        )

    def _likeliest(self, variance: Tensor) -> Tensor:
        most = PLANE_POINTS if self.grid.is_plane else max(VOLUME_POINTS, int(VOLUME_SHARE * self.grid.size))
        if most >= self.grid.size:
            return torch.arange(self.grid.size, device=variance.device)
        return variance.topk(most, sorted=False).indices.sort().values


def _gaussian(count: int, width: Tensor) -> Tensor:
    """The matrix that blurs an axis."""
    index = torch.arange(count, device=width.device)
    offset = (index[:, None] - index) / width
    weights = torch.exp(-offset.square() / 2) * (offset.abs() <= 3)
    return weights / weights.sum(1, keepdim=True)
