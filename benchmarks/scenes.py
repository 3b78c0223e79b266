"""Simulated scans held in memory, for benchmarks that leave the files out."""

import numpy as np
import torch

from pa_tui.recon.grid import Grid
from pa_tui.recon.layout import Layout
from pa_tui.simulate import Scene, make_phantom, pressure
from pa_tui.simulate.scans import SAMPLING_RATE


def simulate(scene: Scene) -> tuple[torch.Tensor, Layout]:
    """Noiseless raw (detectors, samples) on the CPU, and their layout."""
    positions, grid = scene.positions, Grid.from_fov(scene.fov, scene.spacing_mm * 1e-3)
    raw = pressure(make_phantom(scene), positions, SAMPLING_RATE, scene.samples, scene.speed_of_sound)
    normals = -positions / np.linalg.norm(positions, axis=1, keepdims=True)
    return torch.from_numpy(raw), Layout(positions, normals, SAMPLING_RATE, scene.speed_of_sound, 0.0, grid)
