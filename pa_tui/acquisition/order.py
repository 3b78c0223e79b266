"""Whether the channels are in the order of the geometry: neighbouring detectors hear things at similar times."""

from collections.abc import Callable

import numpy as np

from pa_tui.acquisition.noise import baselines
from pa_tui.errors import ScanError

FEWEST_CHANNELS = 24  # fewer are too far apart to resemble their neighbours
SMOOTH = 0.25  # a `_roughness`: it is near 1 for shuffled channels, and about 5 / count for a ring in order
RUNS, RUN_LENGTH = 8, 16  # the channels that are looked at for interleaving


def arrival_curves(traces: np.ndarray) -> np.ndarray:
    """The share of each trace's energy that has arrived by each sample, counting only its strong part.

    The area between two such curves is how far in time the energy of one must move to match the other.
    """
    offsets = np.abs(np.nan_to_num(traces - baselines(traces), posinf=0, neginf=0), dtype=float)
    energy = (np.square(offsets / offsets.max(1, keepdims=True).clip(1e-300)) - 0.25).clip(0).cumsum(1)
    return energy / energy[:, -1:].clip(1e-300)


def looks_interleaved(traces: np.ndarray, positions: np.ndarray) -> bool:
    """Whether channels resemble the next but one far more than the next, although the next is said to be nearer.

    That is so for a binary mask of k-Wave, which lists a ring row by row, and for two banks that are wired alternately.
    """
    if len(traces) < FEWEST_CHANNELS:
        return False
    rows = np.linspace(0, len(traces) - RUN_LENGTH, RUNS).astype(int)[:, None] + np.arange(RUN_LENGTH)
    curves = arrival_curves(traces[rows.ravel(), :: -(-traces.shape[1] // 512)]).reshape(*rows.shape, -1)
    if (curves[..., -1] == 0).mean() > 0.25:  # unused channels resemble one another
        return False

    def apart(values: np.ndarray, lag: int) -> float:
        return float(np.median(np.abs(values[:, lag:] - values[:, :-lag]).sum(-1)))

    return apart(curves, 1) > 3 * max(apart(curves, 2), 1) and apart(positions[rows], 1) < apart(positions[rows], 2)


def in_mask_order(positions: np.ndarray, cell: np.ndarray, traces: Callable[[], np.ndarray]) -> np.ndarray | None:
    """The positions as k-Wave lists the cells of a binary mask (x fastest); None if the traces are in the given order.

    `cell` is the simulation's grid step along x, y and z.
    """
    cells = np.rint(positions / cell)
    if len(np.unique(cells, axis=0)) < len(cells) or len(_drawn_circle(cells)) == len(cells):
        cells = _drawn_circle(cells)
    order = np.lexsort(cells.T)
    if len(cells) == len(positions) and (np.diff(order) == 1).all():
        return None
    curves = arrival_curves(traces())
    given = _roughness(curves, positions)
    masked = _roughness(curves, cells[order]) if len(cells) == len(positions) else np.inf
    if min(given, masked) > SMOOTH + 8 / len(positions):
        raise ScanError(
            "k-Wave lists a binary mask's sensors row by row, and these do not fit the array in the settings. "
            "Simulate with --copy_sensor_mask, or list the sensors in that order in array.positions."
        )
    # An object that is symmetric about the y axis is smooth in both orders, and then k-Wave's own is the likelier.
    return None if masked > max(SMOOTH, 1.25 * given) else cells[order] * cell


def _drawn_circle(cells: np.ndarray) -> np.ndarray:
    """Every cell on a circle of that radius in x-y, as k-Wave's makeCircle draws it."""
    radius = np.rint(np.linalg.norm(cells, axis=1).mean())
    across = np.arange(radius + 1)
    octant = np.c_[across, np.rint(np.sqrt(radius**2 - across**2))]
    octant = octant[octant[:, 0] <= octant[:, 1]]
    quadrant = np.vstack([octant, octant[:, ::-1]])
    circle = np.unique(np.vstack([quadrant * (x, y) + 0.0 for x in (1, -1) for y in (1, -1)]), axis=0)
    return np.pad(circle, ((0, 0), (0, 1)))


def _roughness(curves: np.ndarray, positions: np.ndarray) -> float:
    """How much each channel differs from its two nearest neighbours, over how much it differs from any other."""
    from scipy.spatial import KDTree

    near = KDTree(positions).query(positions, [2, 3])[1].clip(0, len(positions) - 1)
    others = np.random.default_rng(0).integers(len(positions), size=near.shape)
    local, overall = (sum(np.abs(curves - curves[column]).sum() for column in pairs.T) for pairs in (near, others))
    return local / overall if overall > curves.shape[0] else 0.0  # alike to within a sample: any order will do
