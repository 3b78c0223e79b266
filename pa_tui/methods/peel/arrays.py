"""The detectors that are held out of a fit, and a dense array on the aperture of a sparse one, whatever its shape."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from pa_tui.geometry.layout import Layout, unit
from pa_tui.geometry.neighbours import GAP, neighbours

GROUP = 8  # one detector is held out of each group of this many neighbours
# Refine to at least that many times the detectors, within these counts: three halvings of a curve, two of a surface.
# With fewer, the virtual array's own streaks are most of the error that is left.
GROWTH, ENOUGH = 7, 14_000
FEWEST_FOR_PLANE, FEWEST_FOR_VOLUME = 400, 2500
CANDIDATES = 24  # nearest detectors tried as neighbours: enough for rows ten pitches apart


def dense_array(layout: Layout) -> Layout:
    """Put a detector midway between each two neighbours, again and again. Gaps and the rim stay as they are."""
    dense, wanted = _merge_repeats(layout), fewest_virtual(layout)
    while dense.detectors < wanted and len(links := _links_across_rows(dense)) and not _resolves_grid(dense, links):
        dense = _subdivide(dense, links)
    while dense.detectors < wanted:
        links = _links(dense.positions)
        if not len(links) or _resolves_grid(dense, links):
            break
        dense = _subdivide(dense, links)
    return dense


def fewest_virtual(layout: Layout) -> int:
    fewest = FEWEST_FOR_PLANE if layout.grid.is_plane else FEWEST_FOR_VOLUME
    return min(max(GROWTH * layout.detectors, fewest), ENOUGH)


def _merge_repeats(layout: Layout) -> Layout:
    _, first, group = np.unique(layout.positions.round(7), axis=0, return_index=True, return_inverse=True)
    normals = np.zeros((len(first), 3))
    np.add.at(normals, group.ravel(), layout.normals)
    return replace(layout, positions=layout.positions[first], normals=normals)


def _links(positions: np.ndarray) -> np.ndarray:
    """Pairs with no third detector in the ball between them (the Gabriel graph), which suits curves and surfaces."""
    if len(positions) < 3:
        return np.empty((0, 2), int)
    tree = KDTree(positions)
    nearest = tree.query(positions, min(CANDIDATES + 1, len(positions)))[1]
    own = np.arange(len(positions))[:, None]
    codes = np.unique((np.minimum(own, nearest) * len(positions) + np.maximum(own, nearest))[nearest != own])
    links = np.stack(np.divmod(codes, len(positions)), 1)
    lengths = _lengths(positions, links)
    clear = tree.query(positions[links].mean(1), [3])[0][:, 0] > 0.501 * lengths
    if not clear.any():
        return links[clear]
    return links[clear & (lengths < GAP * np.quantile(lengths[clear], 0.75))]


def _links_across_rows(layout: Layout) -> np.ndarray:
    """Pairs between rows that lie far apart for their pitch, as a turned arc's do. `_links` would miss them."""
    own = np.arange(layout.detectors)
    others = neighbours(layout, own)
    lengths = np.linalg.norm(layout.positions[others] - layout.positions[:, None], axis=2)
    if np.median(lengths[:, 2:].max(1)) <= GAP * np.median(lengths[:, :2].max(1)):
        return np.empty((0, 2), int)
    pairs = np.c_[own.repeat(2), others[:, 2:].ravel()]
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)


def _lengths(positions: np.ndarray, links: np.ndarray) -> np.ndarray:
    return np.linalg.norm(positions[links[:, 0]] - positions[links[:, 1]], axis=1)


def _resolves_grid(layout: Layout, links: np.ndarray) -> bool:
    """Whether neighbours see every voxel within half a voxel of each other, so that no streaks are left."""
    reach = np.linalg.norm([np.ptp(axis) / 2 for axis in layout.grid.axes])
    distance = np.linalg.norm(layout.positions[links[:, 0]] - layout.grid.centre, axis=1)
    shift = _lengths(layout.positions, links) * reach / np.maximum(distance, reach)
    return bool(shift.max() < layout.grid.spacing / 2)


def _subdivide(layout: Layout, links: np.ndarray) -> Layout:
    """Each detector shares its area with the new ones beside it, so every direction keeps its weight in the image."""
    areas = np.linalg.norm(layout.normals, axis=1, keepdims=True)
    facing = unit(layout.normals)
    shares = areas / (1 + np.bincount(links.ravel(), minlength=layout.detectors)[:, None] / 2)
    ends, normals = layout.positions[links], facing[links]
    between = unit(normals.sum(1))
    sagitta = ((normals[:, 0] - normals[:, 1]) * (ends[:, 1] - ends[:, 0])).sum(1, keepdims=True) / 8
    return replace(
        layout,
        positions=np.r_[layout.positions, ends.mean(1) - sagitta * between],
        normals=np.r_[facing * shares, between * shares[links].mean(1)],
    )


def held_out(layout: Layout) -> np.ndarray:
    """A mask of detectors spread evenly over the array. Every n-th channel can be one row, or one spiral.

    No two face each other. Such a pair shares one view, and without it a ring's model is blind in that direction.
    """
    facing = np.rint(100 * unit(layout.normals)).astype(int)
    held, opposites = np.zeros(layout.detectors, bool), set()
    for group in _groups(layout.positions, np.arange(layout.detectors), layout.detectors // GROUP):
        places = layout.positions[group]
        middle_first = group[np.linalg.norm(places - places.mean(0), axis=1).argsort()]
        chosen = min(middle_first, key=lambda detector: tuple(facing[detector]) in opposites)
        held[chosen] = True
        opposites.add(tuple(-facing[chosen]))
    return held


def _groups(positions: np.ndarray, members: np.ndarray, count: int) -> list[np.ndarray]:
    """That many equal groups of neighbours, by cutting across the longest side."""
    if count == 1:
        return [members]
    places, half = positions[members], count // 2
    ordered = members[places[:, np.ptp(places, axis=0).argmax()].argsort(kind="stable")]
    cut = len(members) * half // count
    return _groups(positions, ordered[:cut], half) + _groups(positions, ordered[cut:], count - half)
