"""The grid that a scan is reconstructed on."""

from collections.abc import Callable
from math import prod

import numpy as np

from pa_tui.acquisition.account import Account
from pa_tui.acquisition.limits import check_limit
from pa_tui.acquisition.model import Origin, Recording
from pa_tui.acquisition.side import faces_outward, flat_direction
from pa_tui.config import Settings
from pa_tui.errors import ScanError
from pa_tui.geometry.grid import Grid, voxel_counts
from pa_tui.geometry.layout import unit
from pa_tui.geometry.surface import Surface, encloses

SPACINGS = [digits * scale for scale in (1e-6, 1e-5, 1e-4, 1e-3, 1e-2) for digits in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5)]
USUAL_SPACING = 1e-4
TOO_WIDE = 3  # times what the array and its record span: such a field of view is in the wrong unit
PLANE_BUDGET, VOLUME_BUDGET, DERIVED_VOLUME_BUDGET = 1024**2, 256**3, 128**3


def choose_fov(
    recording: Recording,
    settings: Settings,
    positions: np.ndarray,
    surface: Surface,
    reach: tuple[float, float],
    focus: Callable[[], tuple[float, float]],
    account: Account,
) -> tuple[np.ndarray, bool | None]:
    """The field of view, and whether a curved array faces outward (None: wherever that field of view lies).

    The record spans the distances in `reach`. For `focus`, see `faces_outward`.
    """
    array, outward = settings.array, None
    fov = _stated_fov(recording.fov, settings.grid.fov_mm, positions, surface, reach, account)
    if surface.kind in ("line", "plane"):
        if fov is None:
            fov = _flat_fov(positions, surface, reach, flat_direction(surface, array.facing, reach[1], account))
    elif fov is None or array.facing:
        facing = array.facing or ("inward" if array.shape or recording.concave else None)
        outward = faces_outward(positions, surface, facing, focus, account)
    if fov is None:
        fov = _convex_fov(positions, surface, reach) if outward else _concave_fov(positions, surface)
    _check_reached(fov, positions, reach)
    return fov, outward


def _stated_fov(
    own: np.ndarray | None,
    setting_mm: tuple[float, ...] | None,
    positions: np.ndarray,
    surface: Surface,
    reach: tuple[float, float],
    account: Account,
) -> np.ndarray | None:
    """The setting, else the file's field of view if it is believable."""
    size = float(np.ptp(positions, axis=0).max())
    useful = size + 2 * reach[1] if surface.kind in ("line", "plane") else max(size, reach[1])
    widest = max(TOO_WIDE * useful, 0.05)
    believable = None
    if own is not None and own.size == 6 and np.abs(own).max() <= 1:
        extents = np.ptp(own.reshape(3, 2), axis=1)
        believable = (
            np.sort(own.reshape(3, 2)).ravel() if (extents > 0).sum() >= 2 and extents.max() <= widest else None
        )
    account.note_origin("grid", setting_mm, believable)
    if setting_mm is None:
        if own is not None and believable is None:
            account.flag("fov_assumed", "the file's field of view is implausible, so one was derived from the array")
        return believable
    fov = np.array(setting_mm) * 1e-3
    if believable is not None and not np.allclose(believable, fov, atol=1e-6):
        account.flag("overridden", "grid.fov_mm overrides the file's field of view")
    if (width := np.ptp(fov.reshape(3, 2), axis=1).max()) > widest:
        account.flag("fov_too_wide", f"grid.fov_mm spans {width * 1e3:.0f} mm, far more than the scan can show")
    return fov


def _flat_fov(positions: np.ndarray, surface: Surface, reach: tuple[float, float], direction: np.ndarray) -> np.ndarray:
    """In front of a line or a plane that looks in that direction."""
    low, high = positions.min(0), positions.max(0)
    flat = high - low < 0.02 * (high - low).max()
    low, high = np.where(flat, surface.centre, low), np.where(flat, surface.centre, high)
    front = np.outer(_depths(positions, reach), direction.round(2))
    return _edges(low + front.min(0), high + front.max(0))


def _convex_fov(positions: np.ndarray, surface: Surface, reach: tuple[float, float]) -> np.ndarray:
    """The box around the fan in front of a convex array."""
    fan = np.vstack([positions + depth * unit(positions - surface.centre) for depth in _depths(positions, reach)])
    flat = (np.abs(surface.basis[2]) > 0.999) & (surface.kind == "curve")
    return _edges(np.where(flat, surface.centre, fan.min(0)), np.where(flat, surface.centre, fan.max(0)))


def _concave_fov(positions: np.ndarray, surface: Surface) -> np.ndarray:
    """Around the centre of curvature, or else the middle of the array."""
    if surface.kind == "surface":
        low, high = positions.min(0), positions.max(0)
        return _edges((low + high) / 2 - 0.3 * (high - low), (low + high) / 2 + 0.3 * (high - low))
    inside, share = (0.7, 0.35) if surface.kind == "curve" else (0.5, 0.2)
    if surface.kind == "curve" and not encloses(positions, surface):
        share = 0.5  # half a ring or less is a handheld probe, whose subject is wider than a mouse
    half = np.full(3, min(inside * surface.radius, max(0.0125, share * surface.radius)))
    if surface.kind == "curve":
        half[np.abs(surface.basis[2]) > 0.999] = 0
    return _edges(surface.centre - half, surface.centre + half)


def _depths(positions: np.ndarray, reach: tuple[float, float]) -> tuple[float, float]:
    """The range of depths to image: the array's width and at least 20 mm, but no more than the record reaches."""
    near = max(reach[0], 0)
    return near, min(reach[1], near + max(float(np.ptp(positions, axis=0).max()), 0.02))


def _edges(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.c_[low, high].ravel().round(7) + 0.0


def usual_spacing(fov: np.ndarray, sample_length: float, fov_origin: Origin, wavelength: float = np.inf) -> float:
    """The default voxel size: 0.1 mm, finer for a fast digitiser or to hold `wavelength`, coarser for a large grid."""
    coarsest = min(USUAL_SPACING * 1.001, 6 * sample_length, wavelength / 2)
    finest = max((step for step in SPACINGS if step <= coarsest), default=0)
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


def _check_reached(fov: np.ndarray, positions: np.ndarray, reach: tuple[float, float]) -> None:
    low, high = fov[::2], fov[1::2]
    nearest = np.linalg.norm(positions - positions.clip(low, high), axis=1)
    farthest = np.linalg.norm(np.maximum(np.abs(positions - low), np.abs(positions - high)), axis=1)
    if not ((nearest <= reach[1]) & (farthest >= reach[0])).any():
        raise ScanError(
            f"no sample reaches the grid: it lies {nearest.min() * 1e3:.4g} to {farthest.max() * 1e3:.4g} mm from the "
            f"detectors, and the record covers {reach[0] * 1e3:.4g} to {reach[1] * 1e3:.4g} mm. Check grid.fov_mm, "
            "signal.sampling_rate_mhz, signal.delay_us and the array's size."
        )
