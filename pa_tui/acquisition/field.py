"""The grid that a scan is reconstructed on."""

from math import prod

import numpy as np

from pa_tui.acquisition.limits import check_limit
from pa_tui.acquisition.model import Origin
from pa_tui.errors import ScanError
from pa_tui.geometry.grid import Grid, voxel_counts
from pa_tui.geometry.surface import Surface, depth_direction

SPACINGS = [digits * scale for scale in (1e-6, 1e-5, 1e-4, 1e-3, 1e-2) for digits in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5)]
USUAL_SPACING = 1e-4
PLANE_BUDGET, VOLUME_BUDGET, DERIVED_VOLUME_BUDGET = 1024**2, 256**3, 128**3


def derive_fov(positions: np.ndarray, surface: Surface, reach: tuple[float, float]) -> np.ndarray:
    """Around the focus of a curved array, or in front of a flat one. `reach` is the distances that the record spans."""
    low, high = positions.min(0), positions.max(0)
    if surface.kind in ("line", "plane"):
        near = max(reach[0], 0)
        far = min(reach[1], near + max(float((high - low).max()), 0.02))
        flat = high - low < 0.02 * (high - low).max()
        low, high = np.where(flat, surface.centre, low), np.where(flat, surface.centre, high)
        front = np.outer((near, far), depth_direction(surface).round(2))
        low, high = low + front.min(0), high + front.max(0)
    elif surface.kind == "surface":
        low, high = (low + high) / 2 - 0.3 * (high - low), (low + high) / 2 + 0.3 * (high - low)
    else:
        inside, share = (0.7, 0.35) if surface.kind == "curve" else (0.5, 0.2)
        if surface.kind == "curve" and np.linalg.norm(positions.mean(0) - surface.centre) > 0.6 * surface.radius:
            share = 0.5  # half a ring or less is a handheld probe, whose subject is wider than a mouse
        half = np.full(3, min(inside * surface.radius, max(0.0125, share * surface.radius)))
        if surface.kind == "curve":
            half[np.abs(surface.basis[2]) > 0.999] = 0
        low, high = surface.centre - half, surface.centre + half
    return np.c_[low, high].ravel().round(7) + 0.0


def usual_spacing(fov: np.ndarray, sample_length: float, fov_origin: Origin) -> float:
    """0.1 mm; finer for a fast digitiser, and coarser until the grid is affordable."""
    finest = max((step for step in SPACINGS if step <= min(USUAL_SPACING * 1.001, 6 * sample_length)), default=0)
    volume_budget = DERIVED_VOLUME_BUDGET if fov_origin == Origin.ASSUMED else VOLUME_BUDGET
    budget = volume_budget if (fov[1::2] > fov[::2]).all() else PLANE_BUDGET
    affordable = (step for step in SPACINGS if step >= finest and prod(voxel_counts(fov.tolist(), step)) <= budget)
    return next(affordable, SPACINGS[-1])


def make_grid(fov: np.ndarray, spacing: float, planes: int = 1) -> Grid:
    """`planes` is how many such grids will be stacked into one volume."""
    remedy = "Raise grid.spacing_mm or narrow grid.fov_mm"
    check_limit("voxels along an axis", float(np.ptp(fov.reshape(3, 2), axis=1).max()) / spacing, remedy)
    check_limit("voxels", planes * prod(voxel_counts(fov.tolist(), spacing)), remedy)
    return Grid.from_fov(fov.tolist(), spacing)


def check_reached(fov: np.ndarray, positions: np.ndarray, reach: tuple[float, float]) -> None:
    low, high = fov[::2], fov[1::2]
    nearest = np.linalg.norm(positions - positions.clip(low, high), axis=1)
    farthest = np.linalg.norm(np.maximum(np.abs(positions - low), np.abs(positions - high)), axis=1)
    if not ((nearest <= reach[1]) & (farthest >= reach[0])).any():
        raise ScanError(
            f"no sample reaches the grid: it lies {nearest.min() * 1e3:.4g} to {farthest.max() * 1e3:.4g} mm from the "
            f"detectors, and the record covers {reach[0] * 1e3:.4g} to {reach[1] * 1e3:.4g} mm. Check grid.fov_mm, "
            "signal.sampling_rate_mhz, signal.delay_us and the array's size."
        )
