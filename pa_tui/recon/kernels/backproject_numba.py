"""The back-projection kernel for the CPU. `recon/backproject.py` has the equation.

For a detector at distance D along the unit vector u, a voxel at offset o from a tile's centre, with a = o . u, is at

    D + a + (|o|^2 - a^2) / 2D * (1 - a / D)

to third order in |o| / D. That replaces the square root for far detectors; near ones are computed exactly.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

f32 = np.float32
LANES = 8
FAR = 0.02  # a tile's radius over its distance, below which a short series errs by less than 1e-3
TILE = 512  # neighbouring voxels: they read a few cache lines of each trace, and their sums stay in the first cache


def accumulate(
    table: Tensor,
    detectors: np.ndarray,
    outputs: np.ndarray,
    axes: list[np.ndarray],
    body: np.ndarray,
    f_number: float,
    sums: Tensor,
    weights: Tensor,
) -> None:
    """Add each detector to the `sums` and `weights` whose bits are set in its entry of `outputs`, which is sorted."""
    x, y, z = (axis.astype(f32) for axis in axes)
    edges = _tile_shape(len(x), len(y), len(z))
    flat_sums, flat_weights = sums.flatten(2).numpy(), weights.flatten(1).numpy()
    for bits, first, count in zip(*np.unique(outputs, return_index=True, return_counts=True), strict=True):
        group = detectors[first : first + count]
        _accumulate(table.numpy(), first, group, x, y, z, body, f32(f_number), edges, flat_sums, flat_weights, bits)


def _tile_shape(*counts: int) -> tuple[int, int, int]:
    """Edges along x, y and z: as near a cube as the grid allows."""
    edges = [1, 1, 1]
    while edges[0] * edges[1] * edges[2] < TILE and (growing := [a for a in range(3) if edges[a] < counts[a]]):
        edges[min(growing, key=edges.__getitem__)] *= 2
    return edges[0], edges[1], edges[2]


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True, nogil=True)
def _accumulate(
    table: np.ndarray,
    first_row: int,
    detectors: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    body: np.ndarray,
    f_number: f32,
    edges: tuple[int, int, int],
    sums: np.ndarray,
    weights: np.ndarray,
    outputs: int,
) -> None:
    across, down, deep = -(-len(x) // edges[0]), -(-len(y) // edges[1]), -(-len(z) // edges[2])
    for tile in numba.prange(across * down * deep):
        at: Any = np.int64(tile)  # prange counts in unsigned integers
        x0, y0, z0 = at % across * edges[0], at // across % down * edges[1], at // (across * down) * edges[2]
        points, voxels, count = np.empty((3, TILE), f32), np.empty(TILE, np.uint64), 0
        for iz in range(z0, min(z0 + edges[2], len(z))):
            for iy in range(y0, min(y0 + edges[1], len(y))):
                for ix in range(x0, min(x0 + edges[0], len(x))):
                    points[0, count], points[1, count], points[2, count] = x[ix], y[iy], z[iz]
                    voxels[count] = (iz * len(y) + iy) * len(x) + ix
                    count += 1
        total, weight = _sum_tile(table, first_row, detectors, points[0], points[1], points[2], body, f_number, count)
        for output in range(len(weights)):
            if outputs >> output & 1:
                for k in range(count):
                    weights[output, voxels[k]] += weight[k]
                for image in range(len(table)):
                    for k in range(count):
                        sums[output, image, voxels[k]] += total[image, k]


@numba.njit(fastmath=True, error_model="numpy", cache=True, nogil=True)
def _sum_tile(
    table: np.ndarray,
    first_row: int,
    detectors: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    body: np.ndarray,
    f_number: f32,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sums and the weights of the first `count` voxels, whose first and last are opposite corners."""
    cx, cy, cz = (x[0] + x[count - 1]) / f32(2), (y[0] + y[count - 1]) / f32(2), (z[0] + z[count - 1]) / f32(2)
    padded = -(-count // LANES) * LANES
    ox, oy, oz, spread = np.zeros(TILE, f32), np.zeros(TILE, f32), np.zeros(TILE, f32), np.zeros(TILE, f32)
    for k in range(count):
        ox[k], oy[k], oz[k] = x[k] - cx, y[k] - cy, z[k] - cz
        spread[k] = ox[k] * ox[k] + oy[k] * oy[k] + oz[k] * oz[k]
    radius = np.sqrt(spread[0])

    total, total_weight = np.zeros((len(table), TILE), f32), np.zeros(TILE, f32)
    delay, weight, entry = np.zeros(TILE, f32), np.zeros(TILE, f32), np.zeros(TILE, np.uint32)
    for d in range(len(detectors)):
        px, py, pz, nx, ny, nz, start = detectors[d]
        dx, dy, dz = cx - px, cy - py, cz - pz
        distance, facing = np.sqrt(dx * dx + dy * dy + dz * dz), dx * nx + dy * ny + dz * nz
        area = np.sqrt(nx * nx + ny * ny + nz * nz)
        if radius * area < f32(0.1) * facing and radius < f32(FAR) * distance and not f_number:
            # Seen from afar, the delay is a cubic in the offset from the tile's centre, and the weight a plane.
            inverse = f32(1) / distance
            ux, uy, uz, cubed = dx * inverse, dy * inverse, dz * inverse, inverse * inverse * inverse
            middle, fall = facing * cubed, f32(3) * facing * inverse
            wx, wy, wz = (nx - fall * ux) * cubed, (ny - fall * uy) * cubed, (nz - fall * uz) * cubed
            bend, unbend, first = f32(0.5) * inverse, f32(0.5) * inverse * inverse, distance - start
            for k in range(count):
                along = ox[k] * ux + oy[k] * uy + oz[k] * uz
                delay[k] = first + along + (spread[k] - along * along) * (bend - along * unbend)
                entry[k] = np.int32(delay[k])
                weight[k] = middle + ox[k] * wx + oy[k] * wy + oz[k] * wz
                total_weight[k] += weight[k]
        else:
            for k in range(count):
                dx, dy, dz = x[k] - px, y[k] - py, z[k] - pz
                squared = dx * dx + dy * dy + dz * dz + f32(1e-12)
                distance = np.sqrt(squared)
                delay[k] = distance - start
                entry[k] = np.int32(delay[k])
                weight[k] = max(dx * nx + dy * ny + dz * nz, f32(0)) / (squared * distance)
            if f_number:  # in a loop of its own, which other arrays do not pay for
                for k in range(count):
                    weight[k] *= _acceptance(weight[k] * (delay[k] + start) ** 2 / (area + f32(1e-30)), f_number)
            for k in range(count):
                total_weight[k] += weight[k]
        if len(body):
            bx, by, m0, m1, m2, m3, saved = body
            for k in range(count):
                inside = _share_inside(px - bx, py - by, x[k] - px, y[k] - py, m0, m1, m2, m3)
                delay[k] -= (delay[k] + start) * inside * saved
                entry[k] = np.int32(delay[k])
        for image in range(len(table)):
            trace, image_total = table[image, first_row + d], total[image]
            for k in range(0, padded, LANES):
                _add_samples(image_total, trace, entry, delay, weight, k)  # type: ignore[call-arg]
    return total, total_weight


@numba.njit(fastmath=True, error_model="numpy", cache=True, inline="always")
def _acceptance(cosine: f32, f_number: f32) -> f32:
    """`Layout.acceptance`."""
    inside, outside = (cosine * cosine) ** 4, (f32(4) * f_number * f_number * (f32(1) - cosine * cosine)) ** 4
    return inside / (inside + outside + f32(1e-30))


@numba.njit(fastmath=True, error_model="numpy", cache=True, inline="always")
def _share_inside(x: f32, y: f32, dx: f32, dy: f32, a: f32, b: f32, c: f32, d: f32) -> f32:
    """Of the path from (x, y) along (dx, dy), in the ellipse that [[a, b], [c, d]] takes to the unit circle."""
    u, v, du, dv = a * x + b * y, c * x + d * y, a * dx + b * dy, c * dx + d * dy
    inverse = f32(1) / (du * du + dv * dv + f32(1e-12))
    middle = -(u * du + v * dv) * inverse
    half = np.sqrt(max(middle * middle - (u * u + v * v - f32(1)) * inverse, f32(0)))
    return max(min(middle + half, f32(1)) - max(middle - half, f32(0)), f32(0))


@intrinsic
def _add_samples(typing_context: Any, total: Any, trace: Any, entry: Any, delay: Any, weight: Any, k: Any) -> Any:
    """total += weight * (intercept + delay * slope), from trace[entry], for the `LANES` voxels from k.

    It is spelt out in vectors because LLVM leaves a loop with look-ups in it scalar.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        *arrays, k = arguments
        total, trace, entry, delay, weight = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:-1], arrays, strict=True)
        )
        floats, word = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
        total, delay, weight = (
            builder.bitcast(builder.gep(each, [k]), floats.as_pointer()) for each in (total, delay, weight)
        )
        lines = ir.VectorType(ir.DoubleType(), LANES)(None)
        entries = builder.gep(entry, [k])
        for lane in range(LANES):
            index = builder.zext(builder.load(builder.gep(entries, [word(lane)])), ir.IntType(64))
            line = builder.load(builder.bitcast(builder.gep(trace, [index]), ir.DoubleType().as_pointer()))
            lines = builder.insert_element(lines, line, word(lane))
        halves = builder.bitcast(lines, ir.VectorType(ir.FloatType(), 2 * LANES))
        intercept, slope = (
            builder.shuffle_vector(halves, halves, ir.VectorType(word, LANES)(list(range(part, 2 * LANES, 2))))
            for part in (0, 1)
        )

        def multiply_add(pointer: ir.Value, factor: ir.Value, term: ir.Value) -> ir.Value:
            product = builder.fmul(builder.load(pointer, align=4), factor, flags=["contract"])
            return builder.fadd(product, term, flags=["contract"])

        sample = multiply_add(delay, slope, intercept)
        builder.store(multiply_add(weight, sample, builder.load(total, align=4)), total, align=4)

    return numba.void(total, trace, entry, delay, weight, numba.intp), generate
