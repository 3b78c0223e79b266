"""Which detectors lie beside and opposite each other, on an array of any shape."""

import numpy as np
from scipy.spatial import KDTree

from pa_tui.geometry.layout import Layout, unit

CANDIDATES = 1024  # the nearest detectors that are tried: enough for rows 500 pitches apart
CONE = 0.5  # a neighbour lies within 60 degrees of its direction, which a turned arc's next row does from four turns on
GAP = 2.2  # a link this many times a typical detector's longest spans a gap; one dead element leaves 2


def neighbours(layout: Layout, chosen: np.ndarray) -> np.ndarray:
    """(chosen, 4) indices: the nearest detector each way along the row, and each way across it.

    A row runs towards the nearest detector of all. Where there is no neighbour, as at a rim, at a gap or across a
    ring, the index is the detector's own.
    """
    positions, own = layout.positions, chosen[:, None]
    lengths, nearest = KDTree(positions).query(positions[chosen], list(range(1, min(CANDIDATES, len(positions)) + 1)))
    lengths[lengths < 1e-7] = np.inf  # itself, or a repeat of its position
    ways, facing = unit(positions[nearest] - positions[own]), unit(layout.normals[chosen])
    across = unit(np.cross(facing, ways[np.arange(len(chosen)), lengths.argmin(1)]))
    along = np.cross(across, facing)
    in_cone = np.stack([along, -along, across, -across], 1) @ ways.transpose(0, 2, 1) > CONE
    reach = np.where(in_cone, lengths[:, None], np.inf)
    shortest = reach.min(2)
    typical = np.median(np.nan_to_num(shortest, posinf=0).max(1))
    return np.where(shortest <= GAP * typical, np.take_along_axis(nearest, reach.argmin(2), 1), own)


def random_signs(layout: Layout, draws: int) -> np.ndarray:
    """(draws, detectors). Back-projected with these, the traces give streaks as strong as their own, and no object.

    Detectors that face each other draw the same streaks, which add up, so they share a sign.
    """
    directions = unit(layout.positions - layout.grid.centre)
    tree = KDTree(directions)
    angle = min(np.median(tree.query(directions, [2])[0]), 2)
    _, opposite = tree.query(-directions, distance_upper_bound=angle / 5)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (draws, layout.detectors))
    return signs[:, np.minimum(np.arange(layout.detectors), opposite)]
