"""Parametric detector arrays, as (detectors, 3) positions in metres."""

import numpy as np

GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def ring(count: int, radius: float) -> np.ndarray:
    """A ring in the x-y plane, starting on +x and turning towards +y."""
    return arc(count, radius, 0, 2 * np.pi / count)


def sphere(count: int, radius: float) -> np.ndarray:
    return _fibonacci_cap(count, radius, rim=1.0)


def bowl(count: int, radius: float) -> np.ndarray:
    """The hemisphere below z = 0."""
    return _fibonacci_cap(count, radius, rim=0.0)


def _fibonacci_cap(count: int, radius: float, rim: float) -> np.ndarray:
    rank = np.arange(count) + 0.5
    height = -1 + (rim + 1) * rank / count
    across = np.sqrt(1 - height**2)
    return radius * np.c_[across * np.cos(rank * GOLDEN_ANGLE), across * np.sin(rank * GOLDEN_ANGLE), height]


def arc(count: int, radius: float, start: float, step: float) -> np.ndarray:
    """An arc in the x-y plane. Angles are in radians, from +x towards +y."""
    angle = start + step * np.arange(count)
    return radius * np.c_[np.cos(angle), np.sin(angle), np.zeros(count)]


def linear(count: int, pitch: float) -> np.ndarray:
    """A line along x, centred on the origin."""
    return planar(count, 1, pitch, pitch)


def planar(columns: int, rows: int, pitch: float, step: float) -> np.ndarray:
    """A matrix centred in the plane z = 0, row by row: x varies fastest."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    return np.c_[(column - (columns - 1) / 2) * pitch, (row - (rows - 1) / 2) * step, np.zeros(len(row))]
