"""Small scans with known contents."""

import numpy as np

from pa_tui.geometry import arrays
from pa_tui.simulate import Phantom, pressure, write_ipasc

RING = arrays.ring(32, 0.008)
PLANE = [-1.6e-3, 1.6e-3, -1.2e-3, 1.2e-3, 0, 0]


def point(x_mm, y_mm, z_mm=0.0, amplitude=1.0):
    return Phantom(np.array([[x_mm, y_mm, z_mm]]) * 1e-3, np.array([amplitude]))


def ring_traces(phantom):
    return pressure(phantom, RING, samples=384)


def write_point(path, traces=None):
    """By default a point on the voxel at x = 0.55 mm, y = -0.35 mm."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_ipasc(path, ring_traces(point(0.55, -0.35)) if traces is None else traces, RING, PLANE)
    return path


def brightest_mm(volume, grid):
    z, y, x = np.unravel_index(volume.argmax(), volume.shape)
    return tuple(round(float(value) * 1e3, 3) for value in (grid.x[x], grid.y[y], grid.z[z]))
