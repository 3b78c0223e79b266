"""The back-projection kernel for the CPU."""

import numba
import numpy as np
from torch import Tensor

f32 = np.float32
TILE = 512  # neighbouring voxels: they read a few cache lines of each trace, and their sums stay in the first cache


def overhang(axes: list[np.ndarray]) -> np.ndarray:
    """How far past the grid the kernel computes, along x, y and z."""
    return np.zeros(3)


def accumulate(
    table: Tensor, detectors: np.ndarray, axes: list[np.ndarray], sums: Tensor, weights: Tensor, outputs: int
) -> None:
    """Add these detectors to the `sums` and `weights` of each output whose bit is set."""
    x, y, z = (axis.astype(f32) for axis in axes)
    flat_sums, flat_weights = sums.flatten(2).numpy(), weights.flatten(1).numpy()
    _accumulate(
        table.numpy(), detectors, x, y, z, _tile_shape(len(x), len(y), len(z)), flat_sums, flat_weights, outputs
    )


def _tile_shape(*counts: int) -> tuple[int, int, int]:
    """Edges along x, y and z: as near a cube as the grid allows, and longest in x, where memory is contiguous."""
    edges = [min(16, counts[0]), 1, 1]
    while 2 * np.prod(edges) <= TILE and (growing := [axis for axis in range(3) if edges[axis] < counts[axis]]):
        edges[min(growing, key=edges.__getitem__)] *= 2
    return edges[0], edges[1], edges[2]


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True, nogil=True)
def _accumulate(
    table: np.ndarray,
    detectors: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    edges: tuple[int, int, int],
    sums: np.ndarray,
    weights: np.ndarray,
    outputs: int,
) -> None:
    across, down, deep = -(-len(x) // edges[0]), -(-len(y) // edges[1]), -(-len(z) // edges[2])
    for tile in numba.prange(across * down * deep):
        at = np.int64(tile)
        x0, y0, z0 = at % across * edges[0], at // across % down * edges[1], at // (across * down) * edges[2]
        points, voxels, count = np.empty((3, TILE), f32), np.empty(TILE, np.uint64), 0
        for iz in range(z0, min(z0 + edges[2], len(z))):
            for iy in range(y0, min(y0 + edges[1], len(y))):
                for ix in range(x0, min(x0 + edges[0], len(x))):
                    points[0, count], points[1, count], points[2, count] = x[ix], y[iy], z[iz]
                    voxels[count] = (iz * len(y) + iy) * len(x) + ix
                    count += 1
        total, weight = _sum_tile(table, detectors, points[0], points[1], points[2], count)
        for output in range(len(weights)):
            if outputs >> output & 1:
                for k in range(count):
                    weights[output, voxels[k]] += weight[k]
                for image in range(len(table)):
                    for k in range(count):
                        sums[output, image, voxels[k]] += total[image, k]


@numba.njit(fastmath=True, error_model="numpy", cache=True, nogil=True)
def _sum_tile(
    table: np.ndarray, detectors: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Geometry, look-ups and sums are three loops, so that LLVM vectorises the first and the last."""
    total, total_weight = np.zeros((len(table), TILE), f32), np.zeros(TILE, f32)
    delay, weight = np.empty(TILE, f32), np.empty(TILE, f32)
    entry, packed = np.empty(TILE, np.uint32), np.empty(TILE, np.int64)
    lines = packed.view(f32)
    for d in range(len(detectors)):
        px, py, pz, nx, ny, nz, start, _ = detectors[d]
        for k in range(count):
            dx, dy, dz = x[k] - px, y[k] - py, z[k] - pz
            squared = dx * dx + dy * dy + dz * dz + f32(1e-12)
            distance = np.sqrt(squared)
            weight[k] = max(dx * nx + dy * ny + dz * nz, f32(0)) / (squared * distance)
            total_weight[k] += weight[k]
            delay[k] = distance - start
            entry[k] = np.int32(delay[k])
        for image in range(len(table)):
            trace, image_total = table[image, d], total[image]
            for k in range(count):
                packed[k] = trace[entry[k]]
            for k in range(count):
                image_total[k] += weight[k] * (lines[2 * k] + delay[k] * lines[2 * k + 1])
    return total, total_weight
