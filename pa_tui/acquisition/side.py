"""Which side of its array a scan's object is on, where no field of view says so."""

from collections.abc import Callable

import numpy as np

from pa_tui.acquisition.account import Account
from pa_tui.errors import ScanError
from pa_tui.geometry.layout import unit
from pa_tui.geometry.surface import Surface, across, depth_direction, encloses

OFF_ORIGIN = 1e-3  # m: a flat array this far beyond the origin may be looking back at it
EVENTS, ANGLES, DETECTORS = 12, 512, 96  # what `focus_on_each_side` tries
# The ratio of the two sides' focus that decides. Measured arcs of 60 to 135 degrees gave 2.7 to 26 for the right side,
# and noise gives about 1.15.
DECISIVE = 1.5


def flat_direction(surface: Surface, facing: str | None, reach: float, account: Account) -> np.ndarray:
    """Where a line or a plane looks. Its traces are the same for an object and its mirror image, so cannot tell."""
    if facing:
        axis = np.eye(3)["xyz".find(facing[1])] * (facing[0] in "+-") * (-1 if facing[0] == "-" else 1)
        if np.linalg.norm(across(surface, axis)) < 0.5:
            raise ScanError(f'its {surface.kind} cannot face "{facing}". Set array.facing to an axis across it.')
        return unit(across(surface, axis))
    direction = depth_direction(surface)
    if (beyond := surface.centre @ direction) > OFF_ORIGIN:
        direction = -direction if beyond < reach else direction
        name = "+-"[direction[axis := int(np.abs(direction).argmax())].item() < 0] + "xyz"[axis]
        account.flag("side_assumed", f"the array is assumed to face {name}; array.facing or grid.fov_mm confirms it")
    return direction


def faces_outward(
    positions: np.ndarray,
    surface: Surface,
    facing: str | None,
    focus: Callable[[], tuple[float, float]],
    account: Account,
) -> bool:
    """Whether a curved array is convex. `focus` gives `focus_on_each_side`, and is called only if it is needed."""
    if facing in ("inward", "outward"):
        return facing == "outward"
    if facing:
        raise ScanError(f'its array is curved, so array.facing cannot be "{facing}". Set it to "inward" or "outward".')
    if surface.kind == "surface" or encloses(positions, surface):
        return False
    inner, outer = focus()
    if max(inner, outer) <= DECISIVE * min(inner, outer):
        account.flag("side_assumed", "the array is assumed to face its centre; array.facing or grid.fov_mm confirms it")
    return outer > DECISIVE * inner


def focus_on_each_side(
    traces: np.ndarray, positions: np.ndarray, surface: Surface, sample_length: float, first_sample: float
) -> tuple[float, float]:
    """How well the strongest echoes focus on the inner and on the outer side of a curved array.

    A detector's strongest echo came from a half circle (or half sphere) on one side of it. All traces are summed at
    their delays to points on each half, and the sum is large only where the source really is.
    """
    chosen = np.linspace(0, len(positions) - 1, min(DETECTORS, len(positions))).astype(int)
    slopes = np.nan_to_num(np.gradient(traces[chosen].astype(float), axis=1), posinf=0, neginf=0)
    # What reaches all at once is pick-up or a layer that follows the array, unless it comes from the centre.
    off_centre = np.abs((np.arange(slopes.shape[1]) + first_sample) * sample_length / surface.radius - 1) > 0.05
    slopes -= np.median(slopes, axis=0) * off_centre
    slopes[:, : max(1, slopes.shape[1] // 32)] = slopes[:, -1] = 0
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True).clip(1e-300)
    points, rows = (positions[chosen] - surface.centre) / sample_length, np.arange(len(chosen))
    focus = np.zeros(2)
    for event in np.linspace(0, len(chosen) - 1, EVENTS + 2).astype(int)[1:-1]:
        distance = np.abs(slopes[event]).argmax() + first_sample
        outwards = _fan(unit(points[event]), surface)
        for side, sign in enumerate((-1, 1)):
            sources = points[event] + sign * distance * outwards
            squares = (sources**2).sum(1)[:, None] + (points**2).sum(1) - 2 * sources @ points.T
            delays = np.rint(np.sqrt(squares.clip(0)) - first_sample).clip(0, slopes.shape[1] - 1).astype(int)
            focus[side] += np.abs(slopes[rows, delays].sum(1)).max() ** 2
    return float(focus[0]), float(focus[1])


def _fan(normal: np.ndarray, surface: Surface) -> np.ndarray:
    """Unit vectors within 70 degrees of a normal: in an arc's plane, or all around for a cap."""
    sideways = unit(np.cross(normal, surface.basis[2 if surface.kind == "curve" else 0]))
    if surface.kind == "curve":
        angle = np.radians(np.linspace(-70, 70, ANGLES))[:, None]
        return np.cos(angle) * normal + np.sin(angle) * sideways
    first, second = (each.reshape(-1, 1) for each in np.meshgrid(*[np.tan(np.linspace(-1, 1, 48))] * 2))
    return unit(normal + first * sideways + second * np.cross(normal, sideways))
