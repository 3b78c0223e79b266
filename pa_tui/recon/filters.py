"""From raw traces to the ones that are back-projected."""

from math import ceil, log2

import numpy as np
import torch
from torch import Tensor

from pa_tui.geometry.layout import Layout
from pa_tui.recon.memory import piece, upload

SPIKE_SECONDS = 0.5e-6  # the laser's electrical spike; sound travels 0.75 mm in that time
BUTTERWORTH_ORDER = 4
BASELINE_SAMPLES = 128
CHUNK_SAMPLES = 1 << 24  # bounds the temporaries of a scanned array's traces


def filter_traces(raw: Tensor, layout: Layout, kind: str, band: tuple[float, float] | None) -> Tensor:
    """Remove the baseline and the laser spike, band-pass (Hz), and apply "ubp", "hilbert" or "none".

    The traces are (..., detectors, samples), and are left as they were.
    """
    rows = raw.reshape(-1, raw.shape[-1])
    filtered = torch.empty_like(rows)
    count = max(1, piece(CHUNK_SAMPLES) // rows.shape[1])
    for source, target in zip(rows.split(count), filtered.split(count), strict=True):
        traces = _remove_baseline_and_spike(source, layout)
        if band is not None or kind == "hilbert":
            traces = _shape_spectrum(traces, layout.sampling_rate, band, quadrature=kind == "hilbert")
        target.copy_(_universal(traces, layout.first_sample) if kind == "ubp" else traces)
    return filtered.view(raw.shape)


def _remove_baseline_and_spike(traces: Tensor, layout: Layout) -> Tensor:
    samples = traces.shape[1]
    blanked = min(max(0, ceil(SPIKE_SECONDS * layout.sampling_rate - layout.first_sample)), samples - 1)
    # Unlike the mean, the median is not moved by one strong absorber.
    baseline = traces[:, blanked :: max(1, samples // BASELINE_SAMPLES)].median(dim=1, keepdim=True).values
    traces = traces - baseline
    traces[:, :blanked] = 0
    return traces


def hilbert(traces: Tensor) -> Tensor:
    """The Hilbert transform of (detectors, samples)."""
    return _shape_spectrum(traces, 1, None, quadrature=True)


def _shape_spectrum(traces: Tensor, rate: float, band: tuple[float, float] | None, quadrature: bool) -> Tensor:
    """A Butterworth band-pass without its phase, and for `quadrature` a turn of -90 degrees."""
    samples = traces.shape[1]
    unit = 1 << max(1, int(log2(samples)) - 2)
    padded = ceil(1.2 * samples / unit) * unit  # a fast length, with room that keeps the ends from wrapping round
    frequency = np.fft.rfftfreq(padded, 1 / rate)
    low, high = band or (0, np.inf)
    with np.errstate(over="ignore"):
        gain = (1 + (frequency / high) ** (2 * BUTTERWORTH_ORDER)) ** -0.5
        gain *= (1 + (low / frequency.clip(1e-30)) ** (2 * BUTTERWORTH_ORDER)) ** -0.5
    if quadrature:
        gain[[0, -1]] = 0  # cuFFT's answer is undefined if the DC or the Nyquist term is imaginary
    factor = (-1j * gain).astype(np.complex64) if quadrature else gain.astype(np.float32)
    return torch.fft.irfft(torch.fft.rfft(traces, padded).mul_(upload(factor, traces.device)), padded)[:, :samples]


def _universal(traces: Tensor, first_sample: float) -> Tensor:
    """b = 2p - 2t dp/dt. The unit of time cancels, so it is counted in samples from the pulse."""
    time = torch.arange(traces.shape[1], device=traces.device) + first_sample
    return torch.gradient(traces, dim=1)[0].mul_(-2 * time).add_(traces, alpha=2)
