"""Forward projection of points and its transpose on the CPU. Lengths are in samples."""

import numba
import numpy as np

CHUNK = 1024  # points whose delays stay in the first-level cache
f32 = np.float32


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _locate(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, detector: np.ndarray, samples: int, index: np.ndarray, part: np.ndarray
) -> None:
    """Where each point falls in a trace. Points unheard go to the two spare samples past the record.

    The arithmetic is a loop of its own, free of look-ups, so that LLVM vectorises it.
    """
    px, py, pz, nx, ny, nz, first = (
        detector[0],
        detector[1],
        detector[2],
        detector[3],
        detector[4],
        detector[5],
        detector[6],
    )
    last, spare = f32(samples - 1), f32(samples)
    for k in range(len(x)):
        dx, dy, dz = x[k] - px, y[k] - py, z[k] - pz
        delay = np.sqrt(dx * dx + dy * dy + dz * dz) - first
        heard = (dx * nx + dy * ny + dz * nz > 0) & (delay >= 0) & (delay < last)
        delay = delay if heard else spare
        whole = np.int32(delay)
        index[k], part[k] = whole, delay - f32(whole)


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True, nogil=True)
def scatter(points: np.ndarray, amplitudes: np.ndarray, detectors: np.ndarray, samples: int) -> np.ndarray:
    traces = np.empty((len(detectors), samples), f32)
    for d in numba.prange(len(detectors)):
        index, part = np.empty(CHUNK, np.uint32), np.empty(CHUNK, f32)
        # The amplitude and its later share go side by side, so that a point touches one sample and not two.
        sums = np.zeros((samples + 1, 2), f32)
        for start in range(0, len(amplitudes), CHUNK):
            chunk = slice(start, start + CHUNK)
            values = amplitudes[chunk]
            _locate(points[0][chunk], points[1][chunk], points[2][chunk], detectors[d], samples, index, part)
            for k in range(len(values)):
                at, value, share = index[k], values[k], part[k]
                sums[at, 0] += value
                sums[at, 1] += value * share
        traces[d, 0] = sums[0, 0] - sums[0, 1]
        for t in range(1, samples):
            traces[d, t] = sums[t, 0] - sums[t, 1] + sums[t - 1, 1]
    return traces


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True, nogil=True)
def gather(points: np.ndarray, padded: np.ndarray, detectors: np.ndarray) -> np.ndarray:
    """`padded` holds the traces and then two zeros each."""
    count, samples = points.shape[1], padded.shape[1] - 2
    sums = np.zeros(count, f32)
    for block in numba.prange((count + CHUNK - 1) // CHUNK):
        chunk = slice(block * CHUNK, (block + 1) * CHUNK)
        index, part, total = np.empty(CHUNK, np.uint32), np.empty(CHUNK, f32), sums[chunk]
        for d in range(len(detectors)):
            _locate(points[0][chunk], points[1][chunk], points[2][chunk], detectors[d], samples, index, part)
            trace = padded[d]
            for k in range(len(total)):
                earlier = trace[index[k]]
                total[k] += earlier + part[k] * (trace[index[k] + np.uint32(1)] - earlier)
    return sums
