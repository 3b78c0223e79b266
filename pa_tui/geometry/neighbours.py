"""Which detectors are neighbours, on an array of any shape."""

import numpy as np
from scipy.spatial import KDTree

GAP = 2.2  # a link this many times the usual length spans a gap; one dead element leaves 2
CANDIDATES = 24  # nearest detectors tried as neighbours: enough for rows ten pitches apart


def links(positions: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
    """(links, 2) indices: each detector, or each `chosen` one, with each of its neighbours. No link spans a gap.

    Neighbours have no third detector in the ball between them (the Gabriel graph), which suits curves and surfaces.
    The positions must all differ.
    """
    if len(positions) < 3:
        return np.empty((0, 2), int)
    tree, own = KDTree(positions), np.arange(len(positions)) if chosen is None else chosen
    nearest = tree.query(positions[own], min(CANDIDATES + 1, len(positions)))[1][:, 1:]
    pairs = np.c_[own.repeat(nearest.shape[1]), nearest.ravel()]
    lengths = np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
    clear = tree.query(positions[pairs].mean(1), [3])[0][:, 0] > 0.501 * lengths
    if not clear.any():
        return pairs[clear]
    return pairs[clear & (lengths < GAP * np.quantile(lengths[clear], 0.75))]
