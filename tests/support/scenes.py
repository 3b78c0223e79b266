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


def travel_time(detector, points, speed, body):
    """Along straight paths to points (..., 3). Where each crosses the body's outline is found by bisection."""
    paths = points - detector
    time = np.linalg.norm(paths, axis=-1) / speed
    if body is None:
        return time
    start, along = (detector[..., :2] - body.centre) @ body.to_circle.T, paths[..., :2] @ body.to_circle.T
    deepest = (-(along * start).sum(-1) / np.square(along).sum(-1)).clip(0, 1)
    crossings = []
    for end in (0.0, 1.0):
        inside, outside = deepest, np.full_like(deepest, end)
        for _ in range(30):
            middle = (inside + outside) / 2
            within = np.square(start + middle[..., None] * along).sum(-1) < 1
            inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
        crossings.append(inside)
    return time * (1 - (crossings[1] - crossings[0]) * (1 - speed / body.speed_of_sound))


def traces_through(body, points, positions, samples, width=7e-5):
    """Of Gaussian balls at `points` (m), in water at 1500 m/s that may hold a body, at 40 MHz."""
    times = travel_time(positions[:, None], points, 1500, body)
    traces = np.zeros((len(positions), samples), np.float32)
    for arrivals in times.T:
        near = np.rint(arrivals * 40e6).astype(int)[:, None] + np.arange(-12, 13)
        ahead = (arrivals[:, None] - near / 40e6) * 1500 / width
        traces[np.arange(len(positions))[:, None], near] += ahead * np.exp(-(ahead**2) / 2)
    return traces
