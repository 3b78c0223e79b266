"""The part of the traces that peeling models: the delays that the grid can reach, in the band that holds signal.

There each trace is kept as an analytic signal with the fewest samples that hold it, and with its spectrum made flat.
Lengths are in sample periods of the scan, and frequencies in cycles to a sample.
"""

from dataclasses import dataclass
from math import ceil, floor

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import ifft, irfft, rfft, rfftfreq
from torch.nn import functional

from pa_tui.geometry.layout import Layout
from pa_tui.methods.guard import alias_limits
from pa_tui.methods.peel.evidence import gaussian_blur
from pa_tui.methods.peel.solver import power, ratio
from pa_tui.recon.memory import upload

BYPASS = 0.3  # of the alias frequency: what lies below has no streaks, and goes straight to the image
ENERGY = 0.999  # the share of the traces' energy below the top of the band; 0.9999 is slower and no better
WEAKEST = 1e-3  # of the strongest frequency's power: weaker ones are not raised to its level
MARGIN = 16  # voxels of trace kept on either side of the grid's delays; the outer half fades out
SPECTRUM_WIDTH = 0.25  # learned spectra are pooled over this much of the frequency's natural logarithm
LEFTOVER = 0.75  # of the alias frequency: see `Band.leftover`. With 1, measured scans lose up to 0.6 dB


@dataclass(frozen=True)
class Segments:
    """For each detector of an array, the samples that sound from the grid can reach."""

    detectors: Tensor  # (detectors, 4), as `Projector` takes them
    starts: Tensor  # (detectors, 1): each segment's first sample in the record, which it may precede
    spans: Tensor  # (detectors, 1): its length, margins included

    @classmethod
    def of(cls, layout: Layout, device: torch.device) -> "Segments":
        nearest, farthest = layout.distances()
        margin = MARGIN * voxel_length(layout)
        starts = np.floor(nearest - margin - layout.first_sample)
        table = np.c_[layout.in_samples()[0], starts + layout.first_sample].astype(np.float32)
        spans = (farthest - nearest + 2 * margin).astype(np.float32)
        return cls(*(upload(each, device) for each in (table, starts.astype(np.int64)[:, None], spans[:, None])))


class Band:
    """The band of one array, chosen from some (images, detectors, samples) of it."""

    def __init__(self, traces: Tensor, layout: Layout) -> None:
        self.layout, self.samples, device = layout, traces.shape[-1], traces.device
        self.voxel, self.segments = voxel_length(layout), Segments.of(layout, device)
        self.alias = layout.speed_of_sound / layout.sampling_rate / float(np.median(alias_limits(layout)))
        nearest, farthest = layout.distances()
        self.length = 2 * next_fast_len(ceil((farthest - nearest).max() / 2 + 2 * MARGIN * self.voxel), real=True)
        self._record_frequency = rfftfreq(2 * next_fast_len(self.samples, real=True), device=device)

        spectrum = power(rfft(self._cut(ratio(traces, _peaks(traces))))).mean((0, 1))
        spectrum = functional.avg_pool1d(spectrum[None], 9, 1, 4, count_include_pad=False)[0]
        needed = int((spectrum.cumsum(0) < ENERGY * spectrum.sum()).sum())
        held = floor(self.length / 2 / max(1, self.voxel))  # by the voxels, and by the samples
        self.size = min(next_fast_len(max(needed, 16)), held)
        self.top = self.size / self.length
        self.frequency, spectrum = torch.arange(self.size, device=device) / self.length, spectrum[: self.size]
        self.colour = (spectrum + WEAKEST * spectrum.max()).sqrt()
        self._fade = (1 + (self.frequency / (0.93 * self.top)) ** 24).rsqrt()  # a sharp end would ring
        self.shape = ratio(spectrum.sqrt(), self.colour) * self._fade * self._above_bypass(self.frequency)
        self.window = (self._weights(torch.arange(self.size, device=device) / self.top) == 1).float()
        # The matrix that pools a spectrum. The lowest bins pool with a neighbour.
        self.in_frequency = gaussian_blur((torch.arange(self.size, device=device) + 3).log(), SPECTRUM_WIDTH)

    def whitened(self, traces: Tensor) -> tuple[Tensor, Tensor]:
        """(images, detectors, size) as the model takes them, each with a power of 1; and the scale that each lost."""
        spectra = rfft(self._cut(ratio(traces, _peaks(traces))))[..., : self.size]
        white = ifft(spectra * ratio(self._fade, self.colour), norm="ortho") * self.window
        level = ratio(power(white).sum((1, 2), keepdim=True), self.window.sum()).sqrt()
        return white * ratio(torch.ones_like(level), level), level * _peaks(traces)

    def recorded(self, spectra: Tensor, starts: Tensor, samples: int) -> Tensor:
        """The (images, detectors, samples) of a record, from the model's spectra of segments that begin at `starts`."""
        gain = self.colour * (self.frequency > 0)  # an imaginary DC term would leave irfft undefined
        segments = functional.pad(irfft(spectra * gain, self.length), (1, 1))
        index = (torch.arange(samples, device=starts.device) - starts + 1).clamp_(0, self.length + 1)
        return segments.gather(-1, index.expand(len(spectra), -1, -1))

    def leftover(self, traces: Tensor, modelled: Tensor) -> Tensor:
        """What the real array still has to image: all that bypasses the model, and a share of what it left unexplained.

        At a frequency f above the alias frequency the array samples only about alias / f of a plane's spectrum, so only
        that share of such an image is real, and that is the gain with the least squared error (Wiener's).
        """
        unexplained = self._filtered(traces, self._above_bypass(self._record_frequency)) - modelled
        aliased = 1 - (LEFTOVER * self.alias / self._record_frequency).clamp_max(1)
        return traces - modelled - self._filtered(unexplained, aliased)

    def _above_bypass(self, frequency: Tensor) -> Tensor:
        return 1 - 1 / (1 + (frequency / (BYPASS * self.alias)) ** 6)

    def _filtered(self, traces: Tensor, gain: Tensor) -> Tensor:
        padded = 2 * (len(gain) - 1)
        return irfft(rfft(traces, padded).mul_(gain), padded)[..., : self.samples]

    def _cut(self, traces: Tensor) -> Tensor:
        time = torch.arange(self.length, device=traces.device)
        index = (self.segments.starts + time).clamp_(0, self.samples - 1).expand(len(traces), -1, -1)
        high = self._filtered(traces, self._above_bypass(self._record_frequency))
        return high.gather(-1, index).mul_(self._weights(time))

    def _weights(self, time: Tensor) -> Tensor:
        """At these times since each segment's start: 1 within, fading at its ends, and 0 outside the record."""
        sample = self.segments.starts + time
        fade = torch.minimum(time, self.segments.spans - time) / (MARGIN / 2 * self.voxel)
        return fade.clamp_(0, 1) * ((sample >= 0) & (sample < self.samples))


def voxel_length(layout: Layout) -> float:
    return layout.grid.spacing * layout.sampling_rate / layout.speed_of_sound


def _peaks(traces: Tensor) -> Tensor:
    """Each image's largest magnitude. Traces are divided by it, so that their squares fit float32 in any unit."""
    return traces.abs().amax((1, 2), keepdim=True)
