"""The line, curve or surface that detectors lie on, and from it their normals and areas."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pa_tui.geometry.layout import unit

FLAT = 0.01  # a spread below this share of the next larger one counts as none
HOLE = 4  # a gap this many times the pitch around it is an opening, and adds to no element's area
NEIGHBOURS = 24
FEWEST_FOR_A_SIDE = 8  # any few points lie on some circle or sphere


@dataclass(frozen=True, eq=False)
class Surface:
    kind: Literal["line", "curve", "plane", "sphere", "surface"]
    centre: np.ndarray  # of curvature for a curve or sphere, else of the detectors
    radius: float  # mean distance from that centre
    basis: np.ndarray  # principal directions as rows, widest first


def fit_surface(positions: np.ndarray) -> Surface:
    middle = positions.mean(0)
    offsets = positions - middle
    variances, vectors = np.linalg.eigh(offsets.T @ offsets)
    spreads, basis = np.sqrt(variances.clip(0))[::-1], vectors.T[::-1]
    size = float(np.linalg.norm(offsets, axis=1).mean())
    if spreads[1] <= FLAT * spreads[0] / 10:
        return Surface("line", middle, size, basis)
    flat = spreads[2] <= FLAT * spreads[1]
    span = basis[:2] if flat else basis
    local = offsets @ span.T
    centre = np.linalg.lstsq(2 * local, (local**2).sum(1) - (local**2).sum(1).mean())[0]
    radii = np.linalg.norm(local - centre, axis=1)
    if radii.std() < (0.2 if flat else 0.03) * min(radii.mean(), size):
        return Surface("curve" if flat else "sphere", middle + centre @ span, float(radii.mean()), basis)
    if spreads[1] <= 2 * FLAT * spreads[0] and _single_file(offsets @ basis[0], spreads[1]):
        return Surface("line", middle, size, basis)
    return Surface("plane" if flat else "surface", middle, size, basis)


def _single_file(places: np.ndarray, scatter: float) -> bool:
    """Tells a line with measured, slightly scattered positions from a narrow matrix of elements."""
    return bool(np.median(np.diff(np.sort(places))) > scatter)


def depth_direction(surface: Surface) -> np.ndarray:
    """The default direction in which a line or a plane faces: +z if it can, else +y, else +x."""
    options = [across(surface, axis) for axis in np.eye(3)[::-1]]
    return unit(next(option for option in options if np.linalg.norm(option) > 0.5))


def encloses(positions: np.ndarray, surface: Surface) -> bool:
    """Whether a curved array wraps around its centre: more than half a ring, or about a hemisphere."""
    return bool(np.linalg.norm(positions.mean(0) - surface.centre) <= 0.6 * surface.radius)


def weighted_normals(
    positions: np.ndarray, targets: np.ndarray, in_plane: bool = False, outward: bool | None = None
) -> np.ndarray:
    """Normals on the side of the array where `targets`, one point or many, lie.

    Their lengths are the elements' shares of the surface, with a mean of one. `in_plane` says that the image lies in
    the detectors' own plane, so that they outline it whatever their shape. `outward` gives a curved array's side.
    """
    targets = np.atleast_2d(targets)
    target = targets.mean(0)
    _, first, spot, repeats = np.unique(
        _spot_keys(positions), return_index=True, return_inverse=True, return_counts=True
    )
    points = positions[first]
    surface = fit_surface(points)
    if surface.kind == "line":
        normals = np.broadcast_to(_facing_from_line(surface, targets), points.shape)
        areas = _along_curve(points, points @ surface.basis[0])[1]
    elif surface.kind == "curve" or (surface.kind == "plane" and in_plane):
        local = (points - (surface.centre if surface.kind == "curve" else target)) @ surface.basis[:2].T
        tangents, areas = _along_curve(points, np.arctan2(local[:, 1], local[:, 0]))
        circular = np.hypot(*local.T).std() < FLAT * surface.radius
        normals = surface.centre - points if circular else np.cross(tangents, surface.basis[2])
    else:
        normals, areas = _lattice_cells(points)
        if surface.kind == "sphere":
            normals = surface.centre - points
        elif surface.kind == "plane":
            normals = np.broadcast_to(depth_direction(surface), points.shape)
    towards = target - points
    normals = unit(np.where(np.linalg.norm(normals, axis=1, keepdims=True) > 0, normals, towards))
    normals = np.where((normals * towards).sum(1, keepdims=True) < -1e-9, -normals, normals)
    if len(points) >= FEWEST_FOR_A_SIDE and surface.kind in ("curve", "sphere", "surface"):
        normals = _on_one_side(normals, points, surface, targets, outward)
    shares = (areas / repeats)[spot]
    return normals[spot] * (shares / shares.mean())[:, None]


def _facing_from_line(line: Surface, targets: np.ndarray) -> np.ndarray:
    """The direction from a line to the targets; if they lie evenly about it, one in which they extend."""
    offsets = across(line, targets - line.centre)
    if np.linalg.norm(offsets.mean(0)) > 1e-9:
        return offsets.mean(0)
    usual = depth_direction(line)
    if np.abs(offsets @ usual).max() > 1e-9 or np.abs(offsets).max() <= 1e-9:
        return usual
    return offsets[offsets.sum(1).argmax()]


def _on_one_side(
    normals: np.ndarray, points: np.ndarray, surface: Surface, targets: np.ndarray, outward: bool | None
) -> np.ndarray:
    """Turn all normals to one face of the array. Each on its own would face a shallow grid through a convex probe."""
    if surface.kind == "surface":
        axis = np.linalg.eigh(normals.T @ normals)[1][:, -1]
        is_sheet = np.quantile(np.abs(normals @ axis), 0.05) > 0.3
        if not is_sheet:  # it surrounds the grid, or has no clear shape
            return -normals if outward else normals
        inwards = np.broadcast_to(axis, points.shape)
    else:
        inwards = surface.centre - points
    normals = np.where((normals * inwards).sum(1, keepdims=True) < 0, -normals, normals)
    if surface.kind != "surface" and outward is None and encloses(points, surface):
        outward = bool(np.linalg.norm(targets.mean(0) - surface.centre) > surface.radius)
    if outward is None or surface.kind == "surface":  # each target votes for its side of the detector nearest to it
        some = slice(None, None, -(-len(points) // 1024))
        nearest = ((points[some] ** 2).sum(1) - 2 * targets @ points[some].T).argmin(1)
        outward = bool(np.sign(((targets - points[some][nearest]) * normals[some][nearest]).sum(1)).sum() < 0)
    return -normals if outward else normals


def _spot_keys(positions: np.ndarray) -> np.ndarray:
    """An integer for each detector, equal for those within a millionth of the array's size of one another."""
    cells = np.rint((positions - positions.mean(0)) * (2**19 / (np.ptp(positions) or 1))).astype(np.int64) + 2**20
    return cells[:, 0] << 42 | cells[:, 1] << 21 | cells[:, 2]


def _along_curve(points: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curve's tangent at each point, and each point's share of its length: half way to each neighbour."""
    order = np.argsort(places)
    chords = np.roll(points[order], -1, 0) - points[order]
    gaps = np.linalg.norm(chords, axis=1)
    typical = np.median(gaps)
    hole = gaps > HOLE * np.maximum(np.maximum(np.roll(gaps, 1), np.roll(gaps, -1)), typical)
    inner = np.delete(gaps, gaps.argmax())
    even = len(points) < 3 or np.ptp(inner) < 0.1 * typical
    hole[gaps.argmax()] |= even or np.isclose(gaps.max(), inner.sum(), rtol=0.05)  # from one end back to the other
    chords[hole], gaps[hole] = 0, 0
    sides = (~hole).astype(int) + np.roll(~hole, 1)
    lengths = np.where(sides > 0, (gaps + np.roll(gaps, 1)) / sides.clip(1), typical)
    rank = np.argsort(order)
    return (chords + np.roll(chords, 1, 0))[rank], np.ones(len(points)) if even else lengths[rank]


def _lattice_cells(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normals and areas of the cells spanned by each point's nearest neighbour and its nearest one across that.

    Unlike a count of neighbours, this holds at the rim, and where rows are much closer than columns.
    """
    from scipy.spatial import KDTree

    tree, count = KDTree(points), min(NEIGHBOURS, len(points) - 1)
    normals, areas, nearest = np.empty_like(points), np.empty(len(points)), []
    for start in range(0, len(points), 2**14):
        part = slice(start, start + 2**14)
        distances, indices = tree.query(points[part], range(2, count + 2))
        offsets = points[indices] - points[part, None]
        cosines = np.einsum("nkc,nc->nk", offsets, offsets[:, 0]) / (distances * distances[:, :1])
        across = np.abs(cosines) < 0.75
        found = across.any(1)
        normals[part] = np.cross(offsets[:, 0], offsets[np.arange(len(offsets)), across.argmax(1)])
        areas[part] = np.where(found, np.linalg.norm(normals[part], axis=1), distances[:, 0] * distances[:, -1])
        nearest.append(indices[:, :4])
    low, high = np.quantile(areas, [0.05, 0.95])
    if high < (1.4 if len(points) > 64 else 2.5) * low:  # few points cannot lie on a regular lattice
        return normals, np.ones(len(points))
    return normals, (areas + areas[np.concatenate(nearest)].mean(1)) / 2  # steadier on scattered points


def across(surface: Surface, vector: np.ndarray) -> np.ndarray:
    """The part of a vector that is perpendicular to a line or a plane."""
    span = surface.basis[: 1 if surface.kind == "line" else 2]
    return vector - (vector @ span.T) @ span
