"""Random objects, as clouds of small absorbers around the origin."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Phantom:
    centres: np.ndarray  # (absorbers, 3) m
    amplitudes: np.ndarray  # initial pressure of the cell that each stands for
    cell: float = 1e-4  # m: that cell's edge, and the standard deviation of each absorber's Gaussian blur


def discs(size: int, cell: float, rng: np.random.Generator) -> Phantom:
    """Two to nine flat discs, which may overlap, in a square of `size` cells in the x-y plane."""
    y, x = np.mgrid[:size, :size] - (size - 1) / 2 + rng.uniform(-0.5, 0.5, (2, 1, 1))
    image = np.zeros((size, size))
    for _ in range(rng.integers(2, 10)):
        radius = max(1.5, size * rng.uniform(0.02, 0.095))
        at = rng.uniform(-0.36, 0.36, 2) * size
        image[np.hypot(x - at[0], y - at[1]) < radius] = rng.uniform(0.3, 1)
    filled = image > 0
    return Phantom(cell * np.c_[x[filled], y[filled], np.zeros(filled.sum())], image[filled], cell)


def pair(size: int, cell: float, rng: np.random.Generator, flat: bool = False) -> Phantom:
    """Two straight vessels along y, `size` / 5 cells either side of x = 0, `size` / 2 long and `size` / 16 wide."""
    along, radius = np.arange(-size / 4, size / 4, 0.5), max(1.0, size / 32)
    nodes = [(np.array([side * size / 5, y, 0]), radius, 1.0) for side in (-1, 1) for y in along]
    return _fill_tubes(nodes, np.array([1, 1, 0 if flat else 1]), cell, rng)


def vessels(size: int, cell: float, rng: np.random.Generator, flat: bool = False) -> Phantom:
    """Branching vessels, thinner and fainter at each fork, in a cube of `size` cells (a square, if flat)."""
    free = np.array([1, 1, 0 if flat else 1])
    reach = 0.44 * size
    nodes: list[tuple[np.ndarray, float, float]] = []
    branches = []
    for _ in range(1 if flat else 2 + size // 100):
        root = _unit(rng.normal(size=3) * free) * 0.38 * size
        branches.append((root, _unit(-root), float(np.clip(size / 40, 1.3, 3.5)), rng.uniform(0.7, 1), 0))
    while branches:
        at, heading, radius, amplitude, forks = branches.pop()
        bend = rng.normal(size=3) * free * 1.2 / size
        for _ in range(int(2 * size * rng.uniform(0.2, 0.33) * 0.85**forks)):
            heading = _unit(heading + bend + rng.normal(size=3) * free * 0.03)
            at = at + heading / 2
            if np.abs(at).max() > reach:
                break
            nodes.append((at, radius, amplitude))
        else:
            if forks < (3 if flat else 4):
                aside = _unit(np.cross(heading, [0, 0, 1] if flat else rng.normal(size=3)))
                for side in (-1, 1):
                    turned = _unit(heading + side * rng.uniform(0.3, 0.8) * aside)
                    thinner = max(0.6, radius * rng.uniform(0.65, 0.85))
                    branches.append((at, turned, thinner, amplitude * rng.uniform(0.7, 0.95), forks + 1))
    return _fill_tubes(nodes, free, cell, rng)


def _fill_tubes(
    nodes: list[tuple[np.ndarray, float, float]], free: np.ndarray, cell: float, rng: np.random.Generator
) -> Phantom:
    """Put one absorber in each cell within a node's radius, all shifted so that they miss the voxel centres."""
    at, radius, amplitude = (np.array(column) for column in zip(*nodes, strict=True))
    span = np.arange(-int(radius.max()) - 1, int(radius.max()) + 2)
    ball = np.stack(np.meshgrid(*(span if axis else [0] for axis in free)), -1).reshape(-1, 3)
    cells = np.rint(at).astype(np.int32)[:, None] + ball
    value = amplitude[:, None] * np.clip(radius[:, None] + 0.5 - np.linalg.norm(cells - at[:, None], axis=2), 0, 1)
    cells, value = cells[value > 0], value[value > 0]
    strongest_first = np.argsort(-value)
    keys = np.ravel_multi_index(tuple((cells - cells.min(0)).T), tuple(np.ptp(cells, axis=0) + 1))
    kept = strongest_first[np.unique(keys[strongest_first], return_index=True)[1]]
    return Phantom(cell * (cells[kept] + rng.uniform(-0.5, 0.5, 3) * free), value[kept], cell)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
