"""Forward projection of points and its transpose on the GPU. Each value is four floats: two complex channels.

Both give the same bits on every run. `gather` adds in a fixed order, and `scatter` adds integers, whose sum does not
depend on the order.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

POINTS = 128  # of one program: one for each thread
DETECTORS = 32  # of one program of `scatter`; splitting them keeps the card busy when the points are few
FULL_SCALE = 2.0**30  # the integer that stands for the largest amplitude; 64 bits hold the sum of 2^33 of them


@triton.jit
def _points(points, count, block, POINTS: tl.constexpr):  # type: ignore[no-untyped-def]
    at = block * POINTS + tl.arange(0, POINTS)
    real = at < count
    x, y = tl.load(points + at, real, 0.0), tl.load(points + count + at, real, 0.0)
    return at, real, x, y, tl.load(points + 2 * count + at, real, 0.0)


@triton.jit
def _locate(x, y, z, row, rate, samples):  # type: ignore[no-untyped-def]
    dx, dy, dz = x - tl.load(row), y - tl.load(row + 1), z - tl.load(row + 2)
    delay = (tl.sqrt(dx * dx + dy * dy + dz * dz) - tl.load(row + 3)) * rate
    delay = tl.minimum(tl.maximum(delay, 0.0), samples - 2.0)
    whole = delay.to(tl.int32)
    return whole, delay - whole


@triton.jit
def _add_shares(earlier, amplitude, part, real):  # type: ignore[no-untyped-def]
    later = amplitude * part
    tl.atomic_add(earlier, (amplitude - later).to(tl.int32).to(tl.int64), real, sem="relaxed")
    tl.atomic_add(earlier + 4, later.to(tl.int32).to(tl.int64), real, sem="relaxed")


@triton.jit
def _interpolate(earlier, part):  # type: ignore[no-untyped-def]
    value = tl.load(earlier)
    return value + part * (tl.load(earlier + 4) - value)


@triton.jit(do_not_specialize=["count", "total", "samples"])
def _scatter(  # type: ignore[no-untyped-def]
    points, amplitudes, detectors, traces, rate, count, total, samples, POINTS: tl.constexpr, DETECTORS: tl.constexpr
):
    # Programs that run together differ in their detectors, so they add far apart.
    groups, pair = tl.cdiv(total, DETECTORS), tl.program_id(1).to(tl.int64)
    at, real, x, y, z = _points(points, count, tl.program_id(0) // groups, POINTS)
    source = amplitudes + (pair * count + at) * 4
    a, b = tl.load(source, real, 0.0), tl.load(source + 1, real, 0.0)
    c, d = tl.load(source + 2, real, 0.0), tl.load(source + 3, real, 0.0)
    first = tl.program_id(0) % groups * DETECTORS
    for detector in range(first, tl.minimum(first + DETECTORS, total)):
        whole, part = _locate(x, y, z, detectors + detector * 4, rate, samples)
        earlier = traces + ((pair * total + detector) * samples + whole) * 4
        _add_shares(earlier, a, part, real)
        _add_shares(earlier + 1, b, part, real)
        _add_shares(earlier + 2, c, part, real)
        _add_shares(earlier + 3, d, part, real)


@triton.jit(do_not_specialize=["count", "total", "samples"])
def _gather(points, traces, detectors, sums, rate, count, total, samples, POINTS: tl.constexpr):  # type: ignore[no-untyped-def]
    pair = tl.program_id(1).to(tl.int64)
    at, real, x, y, z = _points(points, count, tl.program_id(0), POINTS)
    a = tl.zeros((POINTS,), tl.float32)
    b, c, d = a, a, a
    for detector in range(total):
        whole, part = _locate(x, y, z, detectors + detector * 4, rate, samples)
        earlier = traces + ((pair * total + detector) * samples + whole) * 4
        a += _interpolate(earlier, part)
        b += _interpolate(earlier + 1, part)
        c += _interpolate(earlier + 2, part)
        d += _interpolate(earlier + 3, part)
    target = sums + (pair * count + at) * 4
    tl.store(target, a, real)
    tl.store(target + 1, b, real)
    tl.store(target + 2, c, real)
    tl.store(target + 3, d, real)


def scatter(points: Tensor, amplitudes: Tensor, detectors: Tensor, rate: float, samples: int) -> Tensor:
    """(pairs, points, 4) amplitudes to (pairs, detectors, samples, 4) traces."""
    (pairs, count, _), total = amplitudes.shape, len(detectors)
    unit = (amplitudes.abs().amax() / FULL_SCALE).clamp_min(torch.finfo(torch.float32).tiny)
    traces = points.new_zeros((pairs, total, samples, 4), dtype=torch.int64)
    with torch.cuda.device_of(points):
        programs = triton.cdiv(count, POINTS) * triton.cdiv(total, DETECTORS), pairs
        _scatter[programs](
            points,
            amplitudes / unit,
            detectors,
            traces,
            rate,
            count,
            total,
            samples,
            POINTS,
            DETECTORS,
            enable_fp_fusion=True,
        )
    return traces * unit


def gather(points: Tensor, traces: Tensor, detectors: Tensor, rate: float) -> Tensor:
    (pairs, total, samples, _), count = traces.shape, points.shape[1]
    sums = points.new_empty(pairs, count, 4)
    with torch.cuda.device_of(points):
        _gather[triton.cdiv(count, POINTS), pairs](
            points, traces, detectors, sums, rate, count, total, samples, POINTS, enable_fp_fusion=True
        )
    return sums
