"""Where the detectors and voxels are: all that back- and forward projection need to know."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pa_tui.geometry.body import Body
from pa_tui.geometry.grid import Grid


@dataclass(frozen=True, eq=False)
class Layout:
    positions: np.ndarray  # (detectors, 3) m
    normals: np.ndarray  # (detectors, 3) towards the tissue; the length is the element's relative area
    sampling_rate: float  # Hz
    speed_of_sound: float  # m/s
    delay: float  # s from the laser pulse to the first sample
    grid: Grid
    body: Body | None = None  # with one, `speed_of_sound` is that of the water around it
    f_number: float = 0.0  # of the receive aperture; 0: every detector counts at every angle

    @property
    def detectors(self) -> int:
        return len(self.positions)

    @property
    def first_sample(self) -> float:
        """Sample periods from the pulse to the start of the record."""
        return self.delay * self.sampling_rate

    @property
    def depth_direction(self) -> str | None:
        """Where a linear probe looks, such as "+z". None for any other array."""
        spread = np.linalg.svd(self.positions - self.positions.mean(0), compute_uv=False)
        if len(spread) < 2 or spread[1] >= 0.01 * spread[0]:
            return None
        facing = self.normals.mean(0)
        axis = int(np.abs(facing).argmax())
        return f"{'+' if facing[axis] > 0 else '-'}{'xyz'[axis]}"

    def select(self, detectors: np.ndarray | slice) -> Self:
        return replace(self, positions=self.positions[detectors], normals=self.normals[detectors])

    def acceptance(self, cosines: np.ndarray) -> np.ndarray:
        """The receive aperture's weight for sound at an angle t to a detector's normal: 1 / (1 + (2 F tan t)^8).

        It is a half where a flat array's aperture is as wide as the depth over F, and over 0.9 within three quarters
        of that. It is never zero, so a voxel that no detector faces squarely is still imaged by the best placed.
        """
        squared = np.square(cosines)
        inside, outside = squared**4, (4 * self.f_number**2 * (1 - squared)) ** 4
        return inside / (inside + outside + 1e-30) if self.f_number else np.ones_like(squared)

    def in_samples(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Detector positions and the x, y, z axes for the kernels: in sample periods from the grid's centre."""
        scale, centre = self.sampling_rate / self.speed_of_sound, self.grid.centre
        axes = [(axis - middle) * scale for axis, middle in zip(self.grid.axes, centre, strict=True)]
        return (self.positions - centre) * scale, axes

    def body_in_samples(self) -> np.ndarray:
        """The body for the kernels: its centre's x and y, `to_circle` by rows, and the share of time saved in it.

        Empty if there is none.
        """
        if self.body is None:
            return np.zeros(0, np.float32)
        scale, saved = self.sampling_rate / self.speed_of_sound, 1 - self.speed_of_sound / self.body.speed_of_sound
        centre = (self.body.centre - self.grid.centre[:2]) * scale
        return np.r_[centre, self.body.to_circle.ravel() / scale, saved].astype(np.float32)

    def distances(self) -> tuple[np.ndarray, np.ndarray]:
        """From each detector to the nearest and the farthest point of the grid, in sample periods.

        With a body, they are bounds on the travel times.
        """
        positions, axes = self.in_samples()
        corner = np.array([axis[-1] for axis in axes])
        nearest = np.linalg.norm(np.maximum(np.abs(positions) - corner, 0), axis=1)
        slowness = self.speed_of_sound / self.body.speed_of_sound if self.body else 1
        return nearest * min(slowness, 1), np.linalg.norm(np.abs(positions) + corner, axis=1) * max(slowness, 1)


def move_outwards(positions: np.ndarray, centre: np.ndarray, offset: float, ovality: Sequence[float]) -> np.ndarray:
    """Add offset + ovality[0] cos 2a + ovality[1] sin 2a to each distance from `centre`; a is the angle in x-y."""
    outwards = unit(positions - centre)
    x, y, _ = outwards.T
    return positions + outwards * (offset + ovality[0] * (x * x - y * y) + ovality[1] * 2 * x * y)[:, None]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scaled to length one along the last axis. A zero vector stays zero."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-30)
