"""Simulated scans held in memory, for benchmarks that leave the files out."""

import torch

from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.simulate import Scene, make_phantom, pressure
from pa_tui.simulate.scans import SAMPLING_RATE


def simulate(scene: Scene) -> tuple[torch.Tensor, Layout]:
    """Noiseless raw (detectors, samples) on the CPU, and their layout."""
    raw = pressure(make_phantom(scene), scene.positions, SAMPLING_RATE, scene.samples, scene.speed_of_sound)
    return torch.from_numpy(raw), layout_of(scene)


def layout_of(scene: Scene) -> Layout:
    grid = Grid.from_fov(scene.fov, scene.spacing_mm * 1e-3)
    return Layout(scene.positions, -scene.positions / scene.radius, SAMPLING_RATE, scene.speed_of_sound, 0.0, grid)
