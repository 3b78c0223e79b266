"""A body in the water, with a speed of sound of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, degrees, radians, sin
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Body:
    """An ellipse in x-y, the same at every z. Sound is taken to cross its outline without bending."""

    speed_of_sound: float  # m/s
    centre: tuple[float, float]  # m
    radii: tuple[float, float]  # m
    angle: float = 0.0  # of the first radius, in radians from +x towards +y

    @classmethod
    def from_setting(cls, speed_of_sound: float, outline: Sequence[float]) -> Self:
        x, y, first, second, angle = outline
        return cls(speed_of_sound, (x * 1e-3, y * 1e-3), (first * 1e-3, second * 1e-3), radians(angle))

    @property
    def outline(self) -> list[float]:
        """As `signal.body_outline` takes it: the centre and the radii in mm, and the angle in degrees."""
        lengths = (round(float(length) * 1e3, 3) for length in (*self.centre, *self.radii))
        return [*lengths, round(degrees(self.angle), 1)]

    @property
    def to_circle(self) -> np.ndarray:
        """The 2 x 2 matrix that takes an offset from the centre to where the outline is the unit circle."""
        along, across = cos(self.angle), sin(self.angle)
        return np.array([[along, across], [-across, along]]) / np.array(self.radii)[:, None]
