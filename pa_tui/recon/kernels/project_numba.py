"""Forward projection of points and its transpose on the CPU. Each value is four floats: two complex channels."""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

from pa_tui.recon.kernels.backproject_numba import LANES, _add_samples

CHUNK = 512  # points whose delays and sums stay in the first-level cache
f32 = np.float32


def scatter(points: Tensor, amplitudes: Tensor, detectors: Tensor, rate: float, samples: int) -> Tensor:
    """(pairs, points, 4) amplitudes to (pairs, detectors, samples, 4) traces."""
    return torch.from_numpy(_scatter(points.numpy(), amplitudes.numpy(), detectors.numpy(), f32(rate), samples))


def gather(points: Tensor, traces: Tensor, detectors: Tensor, rate: float) -> Tensor:
    return torch.from_numpy(_gather(points.numpy(), traces.numpy(), detectors.numpy(), f32(rate)))


def gather_real(points: Tensor, traces: Tensor, detectors: Tensor, rate: float) -> Tensor:
    """One real (detectors, samples) channel to (points,), eight points at a time: half the work of `gather`."""
    lines = torch.complex(traces[:, :-1], traces.diff()).contiguous().view(torch.int64)
    return torch.from_numpy(_gather_real(points.numpy(), lines.numpy(), detectors.numpy(), f32(rate)))


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _locate(
    points: np.ndarray, chunk: slice, detector: np.ndarray, rate: f32, samples: int, index: np.ndarray, part: np.ndarray
) -> None:
    """Where each point falls in a trace. It is a loop of its own, free of look-ups, so that LLVM vectorises it."""
    x, y, z = points[0][chunk], points[1][chunk], points[2][chunk]
    px, py, pz, first, last = detector[0], detector[1], detector[2], detector[3], f32(samples - 2)
    for k in range(len(x)):
        dx, dy, dz = x[k] - px, y[k] - py, z[k] - pz
        delay = min(max((np.sqrt(dx * dx + dy * dy + dz * dz) - first) * rate, f32(0)), last)
        whole = np.int32(delay)
        index[k], part[k] = whole, delay - f32(whole)


@intrinsic
def _add_shares(typing_context: Any, target: Any, to: Any, source: Any, at: Any, part: Any) -> Any:
    """target[to : to + 8] += source[at : at + 8] x (1 - part four times, then part four times), counting in floats.

    It is spelt out as one vector because LLVM leaves a loop with look-ups in it scalar.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        floats, word = ir.VectorType(ir.FloatType(), 8), ir.IntType(32)

        def address(argument: int) -> ir.Value:
            array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            return builder.bitcast(builder.gep(array.data, [arguments[argument + 1]]), floats.as_pointer())

        def multiply_add(one: ir.Value, other: ir.Value, term: ir.Value) -> ir.Value:
            return builder.fadd(builder.fmul(one, other, flags=["contract"]), term, flags=["contract"])

        part = builder.insert_element(floats(None), arguments[4], word(0))
        part = builder.shuffle_vector(part, part, ir.VectorType(word, 8)([0] * 8))
        shares = multiply_add(part, floats([-1.0] * 4 + [1.0] * 4), floats([1.0] * 4 + [0.0] * 4))
        target, source = address(0), address(2)
        total = multiply_add(builder.load(source, align=4), shares, builder.load(target, align=4))
        builder.store(total, target, align=4)

    return numba.void(target, numba.uint64, source, numba.uint64, numba.float32), generate


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True, nogil=True)
def _scatter(points: np.ndarray, amplitudes: np.ndarray, detectors: np.ndarray, rate: f32, samples: int) -> np.ndarray:
    pairs, given, _ = amplitudes.shape
    twice, places, count = np.empty((pairs, given, 8), f32), np.empty((3, given), f32), 0
    for k in range(given):  # silent points are left out: most of a sparse model's are
        sounds = False
        for pair in range(pairs):
            for lane in range(4):
                twice[pair, count, lane] = twice[pair, count, lane + 4] = amplitudes[pair, k, lane]
                sounds |= amplitudes[pair, k, lane] != 0
        for axis in range(3):
            places[axis, count] = points[axis, k]
        count += sounds
    traces = np.empty((pairs, len(detectors), samples, 4), f32)
    for d in numba.prange(len(detectors)):
        index, part = np.empty(CHUNK, np.uint32), np.empty(CHUNK, f32)
        # A sample's share and the next one's go side by side: overlapping stores would stall the processor.
        sums = np.zeros((pairs, samples, 8), f32)
        for start in range(0, count, CHUNK):
            chunk = slice(start, min(start + CHUNK, count))
            _locate(places, chunk, detectors[d], rate, samples, index, part)
            for pair in range(pairs):
                total, values = sums[pair], twice[pair, chunk]
                for k in range(len(values)):
                    _add_shares(total, 8 * index[k], values, 8 * k, part[k])  # type: ignore[call-arg]
        for pair in range(pairs):
            for t in range(samples):
                for lane in range(4):  # before the first sample comes the last, to which nothing is added
                    traces[pair, d, t, lane] = sums[pair, t, lane] + sums[pair, t - 1, lane + 4]
    return traces


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True, nogil=True)
def _gather(points: np.ndarray, traces: np.ndarray, detectors: np.ndarray, rate: f32) -> np.ndarray:
    pairs, _, samples, _ = traces.shape
    count = points.shape[1]
    values = np.empty((pairs, count, 4), f32)
    for block in numba.prange((count + CHUNK - 1) // CHUNK):
        start = np.int64(block) * CHUNK  # prange counts in unsigned integers
        size = min(CHUNK, count - start)
        index, part, sums = np.empty(CHUNK, np.uint32), np.empty(CHUNK, f32), np.zeros((pairs, CHUNK, 8), f32)
        for d in range(len(detectors)):
            _locate(points, slice(start, start + size), detectors[d], rate, samples, index, part)
            for pair in range(pairs):
                total, trace = sums[pair], traces[pair, d]
                for k in range(size):
                    _add_shares(total, 8 * k, trace, 4 * index[k], part[k])  # type: ignore[call-arg]
        for pair in range(pairs):
            for k in range(size):
                for lane in range(4):
                    values[pair, start + k, lane] = sums[pair, k, lane] + sums[pair, k, lane + 4]
    return values


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True, nogil=True)
def _gather_real(points: np.ndarray, lines: np.ndarray, detectors: np.ndarray, rate: f32) -> np.ndarray:
    """A line packs a sample and the step to the next one, as in back-projection's table."""
    count, samples = points.shape[1], lines.shape[1] + 1
    values = np.empty(count, f32)
    for block in numba.prange((count + CHUNK - 1) // CHUNK):
        start = np.int64(block) * CHUNK
        size = min(CHUNK, count - start)
        index, part = np.zeros(CHUNK, np.uint32), np.zeros(CHUNK, f32)
        sums, weights = np.zeros(CHUNK, f32), np.ones(CHUNK, f32)
        for d in range(len(detectors)):
            _locate(points, slice(start, start + size), detectors[d], rate, samples, index, part)
            for k in range(0, size, LANES):
                _add_samples(sums, lines[d], index, part, weights, k)  # type: ignore[call-arg]
        values[start : start + size] = sums[:size]
    return values
