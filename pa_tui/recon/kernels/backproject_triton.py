"""The back-projection kernel for CUDA. `recon/backproject.py` has the equation.

Each thread owns a column of voxels, held as a tuple of 1-D tensors: the same arithmetic on 2-D blocks is half as fast.
A warp covers neighbouring columns, so that its look-ups fall in one or two cache lines.
For a far detector at distance D and angle t to the column, the voxel at u from its middle is at
D + u cos t + u^2 sin^2 t / 2D, which needs no square root. Near detectors get a launch of their own, with `EXACT`.
"""

# ruff: noqa: RUF005 (Triton has no starred expressions)
# mypy: disable-error-code="assignment, attr-defined, misc, var-annotated"

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from pa_tui.recon.memory import upload

THREADS, LONGEST_COLUMN = 128, 16
FAR = 0.021  # half a column over its distance, below which the weight is a line to within 1e-3
DELAY_ERROR = 4e-3  # samples that the parabola may miss by, at the worst voxel; its error is at most 0.2 u^3 / D^2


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
    """Add each detector to the `sums` and `weights` whose bits are set in its entry of `outputs`."""
    # The kernel's own axes are (lanes, rows of lanes, column). A plane's thin axis gives the rows.
    counts = [len(axis) for axis in axes]
    order = [1, 0, 2] if counts[0] == 1 else [0, 2, 1] if counts[2] < min(counts[1], 4) else [0, 1, 2]
    lengths, strides = [counts[a] for a in order], [(1, counts[0], counts[0] * counts[1])[a] for a in order]
    steps = [float(np.ptp(axes[a])) / max(1, counts[a] - 1) for a in order]
    column = min(LONGEST_COLUMN, 1 << (lengths[2].bit_length() - 1))
    rows = 8 if lengths[1] >= 4 else 1
    blocks = [
        triton.cdiv(length, block) for length, block in zip(lengths, (THREADS // rows, rows, column), strict=True)
    ]

    # One launch for each set of outputs, and within it for the far and the near detectors.
    launches = 2 * outputs + (~_is_far(detectors, axes, (column - 1) / 2 * steps[2]) | bool(len(body) or f_number))
    packed = np.c_[detectors[:, order], detectors[:, 3:6][:, order], detectors[:, 6], np.arange(len(detectors))]
    kinds, sizes = np.unique(launches, return_counts=True)
    groups = upload(packed[np.argsort(launches, kind="stable")].astype(np.float32), sums.device).split(sizes.tolist())
    # The body's centre and the two rows of its matrix, along the kernel's axes; then the share of time saved.
    vectors = np.pad(body[:6].reshape(-1, 2), ((0, 0), (0, 1)))[:, order]
    ellipse = upload(np.r_[vectors.ravel(), body[6:]], sums.device) if len(body) else None
    with torch.cuda.device_of(sums):
        for kind, group in zip(kinds.tolist(), groups, strict=True):
            _accumulate[(int(np.prod(blocks)), len(table))](
                *(table, group, ellipse, float(f_number) or None, sums, weights),
                *(len(group), table.shape[1], table.shape[2], kind // 2, len(weights)),
                *(*lengths, *strides, *steps),
                ROWS=rows,
                COLUMN=column,
                EXACT=bool(kind % 2),
                num_warps=THREADS // 32,
                enable_fp_fusion=True,
            )


def _is_far(detectors: np.ndarray, axes: list[np.ndarray], half_column: float) -> np.ndarray:
    """Detectors for which, along any column, the delay is a parabola and the weight a positive line."""
    positions, normals, corner = detectors[:, :3], detectors[:, 3:6], np.array([axis[-1] for axis in axes])
    nearest = np.linalg.norm(np.maximum(np.abs(positions) - corner, 0), axis=1)
    least_facing = -(positions * normals).sum(1) - np.abs(normals) @ corner
    return (half_column < FAR * nearest) & (0.2 * half_column**3 < DELAY_ERROR * nearest**2) & (least_facing > 0)


@triton.jit
def _share_inside(a: tl.tensor, b: tl.tensor, along_a: tl.tensor, along_b: tl.tensor) -> tl.tensor:
    """Of the path from (a, b) along that vector, in the unit circle."""
    root = tl.rsqrt(along_a * along_a + along_b * along_b + 1e-12)
    middle = -(a * along_a + b * along_b) * root * root
    squared = tl.maximum(middle * middle - (a * a + b * b - 1) * root * root, 1e-20)
    half = squared * tl.rsqrt(squared)
    return tl.maximum(tl.minimum(middle + half, 1.0) - tl.maximum(middle - half, 0.0), 0.0)


@triton.jit
def _acceptance(cosine: tl.tensor, f_number: tl.tensor) -> tl.tensor:
    """`Layout.acceptance`."""
    inside, outside = cosine * cosine, 4 * f_number * f_number * (1 - cosine * cosine)
    inside, outside = inside * inside, outside * outside
    root = inside * tl.rsqrt(inside * inside + outside * outside + 1e-30)
    return root * root


# Unspecialised sizes keep every grid and array on the same few compiled kernels.
@triton.jit(
    do_not_specialize=["count", "traces", "width", "outputs", "kinds", "nx", "ny", "nz", "sx", "sy", "sz"],
)
def _accumulate(
    table: tl.tensor,
    detectors: tl.tensor,
    body: tl.tensor,  # or None, which compiles a kernel without it
    f_number: tl.tensor,  # likewise
    sums: tl.tensor,
    weights: tl.tensor,
    count: int,
    traces: int,
    width: int,
    outputs: int,
    kinds: int,
    nx: int,
    ny: int,
    nz: int,
    sx: int,
    sy: int,
    sz: int,
    step_x: float,
    step_y: float,
    step_z: float,
    ROWS: tl.constexpr,
    COLUMN: tl.constexpr,
    EXACT: tl.constexpr,
) -> None:
    thread, image = tl.arange(0, 128), tl.program_id(1).to(tl.int64)
    across, down = tl.cdiv(nx, 128 // ROWS), tl.cdiv(ny, ROWS)
    ix, iy = tl.program_id(0) % across * (128 // ROWS), tl.program_id(0) // across % down * ROWS
    if ROWS == 1:
        ix, iy = ix + thread, iy + 0 * thread
    else:  # four warps of 8 x 4
        ix, iy = ix + thread // 32 % 2 * 8 + thread % 8, iy + thread // 64 * 4 + thread % 32 // 8
    # Threads and columns that overhang the grid are pulled back inside it, and what they repeat is not stored.
    own_z = tl.program_id(0) // (across * down) * COLUMN
    iz = tl.minimum(own_z, nz - COLUMN)
    x = (tl.minimum(ix, nx - 1) - (nx - 1) * 0.5) * step_x
    y = (tl.minimum(iy, ny - 1) - (ny - 1) * 0.5) * step_y
    z = (iz + (COLUMN - nz) * 0.5) * step_z

    zero = tl.zeros((128,), tl.float32)
    weight_middle, weight_slope = zero, zero
    totals = ()
    for _ in tl.static_range(COLUMN):
        totals = totals + (zero,)
    weight_totals = totals
    for d in range(count):
        row = detectors + d * 8
        dx, dy, dz = x - tl.load(row), y - tl.load(row + 1), z - tl.load(row + 2)
        normal_z, start = tl.load(row + 5), tl.load(row + 6)
        sideways = dx * dx + dy * dy + 1e-12
        facing = dx * tl.load(row + 3) + dy * tl.load(row + 4)
        # Adding 2^23 - 0.5 leaves a delay's whole part in the low bits of the float, at the speed of an addition.
        trace = table + ((image * traces + tl.load(row + 7).to(tl.int64)) * width - 0x4B000000)
        if body is not None:  # the detector and the path, where the body's outline is the unit circle
            px, py = tl.load(row) - tl.load(body), tl.load(row + 1) - tl.load(body + 1)
            pz, saved = tl.load(row + 2) - tl.load(body + 2), tl.load(body + 9)
            a_x, a_y, a_z = tl.load(body + 3), tl.load(body + 4), tl.load(body + 5)
            b_x, b_y, b_z = tl.load(body + 6), tl.load(body + 7), tl.load(body + 8)
            a, b = px * a_x + py * a_y + pz * a_z, px * b_x + py * b_y + pz * b_z
            a_xy, b_xy = dx * a_x + dy * a_y, dx * b_x + dy * b_y
        if f_number is not None:
            normal_x, normal_y = tl.load(row + 3), tl.load(row + 4)
            per_area = tl.rsqrt(normal_x * normal_x + normal_y * normal_y + normal_z * normal_z + 1e-30)
        if not EXACT:
            squared = sideways + dz * dz
            inverse = tl.rsqrt(squared)
            cosine, cubed = dz * inverse, inverse * inverse * inverse
            delay0, delay1 = squared * inverse - start, cosine * step_z
            delay2 = 0.5 * inverse * (1 - cosine * cosine) * step_z * step_z
            weight0 = (facing + dz * normal_z) * cubed
            weight1 = (normal_z * cubed - 3 * weight0 * cosine * inverse) * step_z
            weight_middle += weight0
            weight_slope += weight1
        new_totals, new_weight_totals = (), ()
        for k in tl.static_range(COLUMN):
            u = k - (COLUMN - 1) * 0.5
            if EXACT:
                height = dz + u * step_z
                squared = sideways + height * height
                inverse = tl.rsqrt(squared)
                distance = squared * inverse
                if body is not None:
                    distance -= distance * saved * _share_inside(a, b, a_xy + height * a_z, b_xy + height * b_z)
                delay = distance - start
                weight = tl.maximum(facing + height * normal_z, 0.0) * (inverse * inverse * inverse)
                if f_number is not None:
                    weight *= _acceptance(weight * squared * per_area, f_number)
                new_weight_totals = new_weight_totals + (weight_totals[k] + weight,)
            else:
                delay, weight = (delay2 * u + delay1) * u + delay0, weight1 * u + weight0
            line = tl.load(trace + (delay + 8388607.5).to(tl.uint32, bitcast=True))
            intercept = line.to(tl.int32).to(tl.float32, bitcast=True)
            slope = (line >> 32).to(tl.int32).to(tl.float32, bitcast=True)
            new_totals = new_totals + (totals[k] + weight * (intercept + delay * slope),)
        totals = new_totals
        if EXACT:
            weight_totals = new_weight_totals

    voxels, voxel = nx.to(tl.int64) * ny * nz, ix * sx + iy * sy + iz * sz
    first_own = tl.where((ix < nx) & (iy < ny), own_z - iz, COLUMN)
    first_weighed = first_own + image * COLUMN  # the images share their weights, so only the first adds them
    for output in range(kinds):
        if (outputs >> output) & 1:
            for k in tl.static_range(COLUMN):
                at = sums + (output * tl.num_programs(1) + image) * voxels + (voxel + k * sz)
                tl.store(at, tl.load(at, first_own <= k) + totals[k], first_own <= k)
                added = weight_totals[k] + weight_middle + weight_slope * (k - (COLUMN - 1) * 0.5)
                at = weights + output * voxels + (voxel + k * sz)
                tl.store(at, tl.load(at, first_weighed <= k) + added, first_weighed <= k)
