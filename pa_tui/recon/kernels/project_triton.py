"""Forward projection of points and its transpose on the GPU. Lengths are in samples."""

import torch
import triton
import triton.language as tl
from torch import Tensor

POINTS = 128  # of one program: one for each thread
DETECTORS = 32  # of one program; splitting them keeps the card busy when the points are few


@triton.jit
def _share(points, count, total, POINTS: tl.constexpr, DETECTORS: tl.constexpr):  # type: ignore[no-untyped-def]
    """This program's points and first detector. Programs that run together differ in detectors, so add far apart."""
    groups = tl.cdiv(total, DETECTORS)
    at = tl.program_id(0) // groups * POINTS + tl.arange(0, POINTS)
    real = at < count
    x, y, z = tl.load(points + at, real), tl.load(points + count + at, real), tl.load(points + 2 * count + at, real)
    return at, real, x, y, z, tl.program_id(0) % groups * DETECTORS


@triton.jit
def _locate(x, y, z, row, samples):  # type: ignore[no-untyped-def]
    dx, dy, dz = x - tl.load(row), y - tl.load(row + 1), z - tl.load(row + 2)
    delay = tl.sqrt(dx * dx + dy * dy + dz * dz) - tl.load(row + 6)
    facing = dx * tl.load(row + 3) + dy * tl.load(row + 4) + dz * tl.load(row + 5)
    whole = delay.to(tl.int32)
    return whole, delay - whole, (facing > 0) & (delay >= 0) & (delay < samples - 1)


@triton.jit(do_not_specialize=["count", "total", "samples"])
def _scatter(  # type: ignore[no-untyped-def]
    points, amplitudes, detectors, traces, count, total, samples, POINTS: tl.constexpr, DETECTORS: tl.constexpr
):
    at, real, x, y, z, first = _share(points, count, total, POINTS, DETECTORS)
    amplitude = tl.load(amplitudes + at, real)
    for offset in range(DETECTORS):
        d = first + offset
        if d < total:
            whole, part, heard = _locate(x, y, z, detectors + d * 8, samples)
            earlier = traces + d.to(tl.int64) * samples + whole
            tl.atomic_add(earlier, amplitude * (1 - part), real & heard, sem="relaxed")
            tl.atomic_add(earlier + 1, amplitude * part, real & heard, sem="relaxed")


@triton.jit(do_not_specialize=["count", "total", "samples"])
def _gather(  # type: ignore[no-untyped-def]
    points, traces, detectors, sums, count, total, samples, POINTS: tl.constexpr, DETECTORS: tl.constexpr
):
    at, real, x, y, z, first = _share(points, count, total, POINTS, DETECTORS)
    subtotal = tl.zeros((POINTS,), tl.float32)
    for offset in range(DETECTORS):
        d = first + offset
        if d < total:
            whole, part, heard = _locate(x, y, z, detectors + d * 8, samples)
            where = traces + d.to(tl.int64) * samples + whole
            earlier, later = tl.load(where, real & heard, 0.0), tl.load(where + 1, real & heard, 0.0)
            subtotal += earlier + part * (later - earlier)
    tl.atomic_add(sums + at, subtotal, real, sem="relaxed")


def scatter(points: Tensor, amplitudes: Tensor, detectors: Tensor, samples: int) -> Tensor:
    traces = points.new_zeros(len(detectors), samples)
    _launch(_scatter, points, amplitudes, detectors, traces, samples)
    return traces


def gather(points: Tensor, traces: Tensor, detectors: Tensor) -> Tensor:
    sums = points.new_zeros(points.shape[1])
    _launch(_gather, points, traces, detectors, sums, traces.shape[1])
    return sums


def _launch(
    kernel: triton.JITFunction, points: Tensor, source: Tensor, detectors: Tensor, target: Tensor, samples: int
) -> None:
    count, total = points.shape[1], len(detectors)
    with torch.cuda.device_of(points):
        programs = (triton.cdiv(count, POINTS) * triton.cdiv(total, DETECTORS),)
        kernel[programs](
            points, source, detectors, target, count, total, samples, POINTS, DETECTORS, enable_fp_fusion=True
        )
