"""From raw traces to the ones that are back-projected."""

from math import ceil, log2, pi

import numpy as np
import torch
from torch import Tensor

from pa_tui.geometry.layout import Layout
from pa_tui.recon.memory import piece, upload

SPIKE_SECONDS = 0.5e-6  # the laser's electrical spike; sound travels 0.75 mm in that time
BUTTERWORTH_ORDER = 4
RESPONSE_FLOOR = 0.02  # of the response's peak: deconvolution boosts no frequency over 25 times more than that one
BASELINE_SAMPLES = 128
BRIDGE_PERIODS = 2  # a cosine ramp this many periods long has under 7 % of a step at that frequency and above
CHUNK_SAMPLES = 1 << 24  # bounds the temporaries of a scanned array's traces


def filter_traces(
    raw: Tensor,
    layout: Layout,
    kind: str,
    band: tuple[float, float] | None,
    *,
    phase: float = 0.0,
    impulse_response: np.ndarray | None = None,
    time_factors: np.ndarray | None = None,
) -> Tensor:
    """Remove the baseline and the laser spike, undo the receiver, band-pass (Hz), and apply "ubp", "hilbert" or "none".

    The traces are (..., detectors, samples), and are left as they were. The receiver is undone by multiplying each
    sample by its `time_factors`, deconvolving the `impulse_response`, and turning every frequency back by `phase`.
    """
    samples = raw.shape[-1]
    rows = raw.reshape(-1, samples)
    filtered = torch.empty_like(rows)
    count = max(1, piece(CHUNK_SAMPLES) // samples)
    turn, transfer = phase + pi / 2 * (kind == "hilbert"), None
    if band is not None or turn or impulse_response is not None:
        transfer = _transfer(samples, layout.sampling_rate, band, turn, impulse_response)
    blanked = min(max(0, ceil(SPIKE_SECONDS * layout.sampling_rate - layout.first_sample)), samples - 1)
    gap = _padded(samples) - samples + blanked
    bridging = band is not None and gap * band[0] >= BRIDGE_PERIODS * layout.sampling_rate
    for source, target in zip(rows.split(count), filtered.split(count), strict=True):
        traces = _remove_baseline_and_spike(source, blanked)
        if time_factors is not None:
            traces *= upload(time_factors, traces.device)
        if transfer is not None:
            traces = _shape_spectrum(_bridged(traces, blanked, gap) if bridging else traces, transfer)[:, :samples]
        target.copy_(_universal(traces, layout.first_sample) if kind == "ubp" else traces)
    return filtered.view(raw.shape)


def _remove_baseline_and_spike(traces: Tensor, blanked: int) -> Tensor:
    samples = traces.shape[1]
    # Unlike the mean, the median is not moved by one strong absorber.
    baseline = traces[:, blanked :: max(1, samples // BASELINE_SAMPLES)].median(dim=1, keepdim=True).values
    traces = traces - baseline
    traces[:, :blanked] = 0
    return traces


def _bridged(traces: Tensor, blanked: int, gap: int) -> Tensor:
    """Padded with a slow ramp from the last sample round to the first that is not blanked.

    Zeros would leave a step at each end, which a band-pass turns into a bright line under a linear probe.
    """
    ramp = torch.linspace(0, pi / 2, gap, device=traces.device).sin().square()
    bridge = traces[:, -1:] + (traces[:, blanked, None] - traces[:, -1:]) * ramp
    return torch.cat([bridge[:, gap - blanked :], traces[:, blanked:], bridge[:, : gap - blanked]], 1)


def hilbert(traces: Tensor) -> Tensor:
    """The Hilbert transform of (detectors, samples)."""
    samples = traces.shape[1]
    return _shape_spectrum(traces, _transfer(samples, 1, None, pi / 2, None))[:, :samples]


def _padded(samples: int) -> int:
    """A fast length for the FFT, with room that keeps the ends from wrapping round."""
    unit = 1 << max(1, int(log2(samples)) - 2)
    return ceil(1.2 * samples / unit) * unit


def _transfer(
    samples: int, rate: float, band: tuple[float, float] | None, turn: float, impulse_response: np.ndarray | None
) -> np.ndarray:
    """The factor for each frequency: a Butterworth band-pass without its phase, times exp(-i turn) / response."""
    padded = _padded(samples)
    frequency = np.fft.rfftfreq(padded, 1 / rate)
    low, high = band or (0, np.inf)
    with np.errstate(over="ignore"):
        gain = (1 + (frequency / high) ** (2 * BUTTERWORTH_ORDER)) ** -0.5
        gain *= (1 + (low / frequency.clip(1e-30)) ** (2 * BUTTERWORTH_ORDER)) ** -0.5
    factor = gain * np.exp(-1j * turn)
    if impulse_response is not None:
        factor *= _inverse(impulse_response, padded)
    factor[[0, -1]] = factor[[0, -1]].real  # cuFFT's answer is undefined if the DC or the Nyquist term is imaginary
    return factor.astype(np.complex64)


def _inverse(response: np.ndarray, length: int) -> np.ndarray:
    """Wiener's inverse, H* / (|H|^2 + floor^2), under the Hann window over all frequencies that PATATO uses."""
    centred = np.bincount((np.arange(len(response)) - len(response) // 2) % length, response, length)
    spectrum = np.fft.rfft(centred)
    power = np.abs(spectrum) ** 2
    window = np.cos(np.linspace(0, pi / 2, len(spectrum))) ** 2
    return window * spectrum.conj() / (power + RESPONSE_FLOOR**2 * power.max())


def _shape_spectrum(traces: Tensor, transfer: np.ndarray) -> Tensor:
    padded = 2 * (len(transfer) - 1)
    spectra = torch.fft.rfft(traces, padded).mul_(upload(transfer, traces.device))
    return torch.fft.irfft(spectra, padded)


def _universal(traces: Tensor, first_sample: float) -> Tensor:
    """b = 2p - 2t dp/dt. The unit of time cancels, so it is counted in samples from the pulse."""
    time = torch.arange(traces.shape[1], device=traces.device) + first_sample
    return torch.gradient(traces, dim=1)[0].mul_(-2 * time).add_(traces, alpha=2)
