"""Choosing less to back-project, for pictures that must come at once."""

from dataclasses import replace
from math import ceil

import numpy as np
import torch
from torch import Tensor

from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.geometry.layout import Layout
from pa_tui.geometry.surface import fit_surface
from pa_tui.recon.backproject import backproject

PLANE_SEARCH_WORK = 8_000_000  # voxels x detectors at each speed
PLANE_SEARCH_SPEEDS = np.linspace(0.92, 1.08, 15)  # of the layout's own: from cold water to muscle


def thin(layout: Layout, most: int) -> np.ndarray:
    """At most that many of the detectors, over the same aperture."""
    if layout.detectors <= most:
        return np.arange(layout.detectors)
    if fit_surface(layout.positions).kind in ("line", "curve"):
        return np.arange(0, layout.detectors, ceil(layout.detectors / most))
    # At random, because every n-th element of a spiral or a matrix can be one side of it.
    return np.sort(np.random.default_rng(0).choice(layout.detectors, most, replace=False))


def sampled(traces: Tensor, layout: Layout, work: int, detectors: int = 512) -> tuple[Tensor, Layout]:
    """The same aperture and field with at most that many detectors, and `work` voxels x detectors."""
    if layout.detectors > detectors:
        kept = thin(layout, detectors)
        traces, layout = traces[kept], layout.select(kept)
    grid, voxels = layout.grid, work / layout.detectors
    share = min(1.0, voxels / grid.size) ** (1 / (2 if grid.is_plane else 3))
    axes = (np.linspace(axis[0], axis[-1], max(1, round(len(axis) * share))) for axis in grid.axes)
    return traces, replace(layout, grid=Grid(*axes))


def telling_plane(traces: Tensor, layout: Layout) -> tuple[str, int]:
    """The view and index of a plane that holds structure, even if the layout's speed is wrong."""
    grid = layout.grid
    if grid.is_plane:
        return grid.main_view, 0
    # Under a one-sided array the image slides along the line of sight as the speed changes: keep that in the plane.
    sight = (layout.normals / np.linalg.norm(layout.normals, axis=1).mean()).mean(0)
    view = "xz" if abs(sight[2]) > 0.25 else "xy"
    traces, coarse = sampled(traces, layout, PLANE_SEARCH_WORK)
    speeds = layout.speed_of_sound * PLANE_SEARCH_SPEEDS
    images = torch.stack([backproject(traces, replace(coarse, speed_of_sound=speed)) for speed in speeds])
    # The fourth power lets the speeds near the focus decide.
    weights = (images / images.abs().max()).pow(4).sum(0).movedim(VIEWS[view], 0).sum((1, 2))
    across = 2 - VIEWS[view]
    position = coarse.grid.axes[across][int(weights.nan_to_num().argmax())]
    return view, int(np.abs(grid.axes[across] - position).argmin())
