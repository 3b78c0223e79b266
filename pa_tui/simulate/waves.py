"""The sound of a phantom in a uniform, lossless medium. It shares no code with the reconstruction that it tests."""

import numpy as np

from pa_tui.simulate.phantoms import Phantom

OVERSAMPLING = 4
PAIRS_AT_ONCE = 1 << 19


def pressure(
    phantom: Phantom,
    positions: np.ndarray,
    sampling_rate: float = 40e6,
    samples: int = 2048,
    speed_of_sound: float = 1500.0,
    delay: float = 0.0,
) -> np.ndarray:
    """float32 (detectors, samples) at point detectors, the first sample `delay` seconds after the pulse.

    A Gaussian absorber p0(r) sends out (d - ct) p0(d - ct) / 2d, so the arrivals are binned in time and
    convolved once with that wave.
    """
    step = speed_of_sound / sampling_rate / OVERSAMPLING
    half = int(np.ceil(5 * phantom.cell / step))
    ahead = np.arange(-half, half + 1) * step / phantom.cell
    wave = (ahead * phantom.cell * np.exp(-(ahead**2) / 2) / (2 * np.pi) ** 1.5).astype(np.float32)
    bins = samples * OVERSAMPLING + 2 * half + 2
    traces = np.zeros((len(positions), samples), np.float32)
    if not len(phantom.centres):
        return traces
    squares = (phantom.centres**2).sum(1)
    rows = max(1, PAIRS_AT_ONCE // max(len(squares), bins))
    for first in range(0, len(positions), rows):
        near = positions[first : first + rows]
        distance = np.sqrt(np.maximum((near**2).sum(1)[:, None] + squares - 2 * near @ phantom.centres.T, step**2))
        place = (distance - delay * speed_of_sound) / step + half
        strength = phantom.amplitudes / (2 * distance) * ((place >= 0) & (place < bins - 1))
        whole = place.clip(0, bins - 2).astype(np.int64)
        later = strength * (place - whole)
        index = (whole + bins * np.arange(len(near))[:, None]).ravel()
        size = bins * len(near)
        arrivals = np.bincount(index, (strength - later).ravel(), size) + np.bincount(index + 1, later.ravel(), size)
        windows = np.lib.stride_tricks.sliding_window_view(arrivals.astype(np.float32).reshape(-1, bins), len(wave), 1)
        heard = slice(max(0, whole.min() - 2 * half) // OVERSAMPLING, min(samples, whole.max() // OVERSAMPLING + 2))
        traces[first : first + rows, heard] = np.einsum("dsw,w->ds", windows[:, ::OVERSAMPLING][:, heard], wave)
    return traces
