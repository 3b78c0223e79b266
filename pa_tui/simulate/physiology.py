"""What changes from pulse to pulse in a simulated subject: the blood's colour, and breathing."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from pa_tui.analysis.spectra import load_spectra
from pa_tui.section import Section
from pa_tui.simulate.phantoms import Phantom

Share = Annotated[float, Field(ge=0, le=1)]
BREATH = (0, 0, 0, 0, 0, 1, 0.5, 0)  # the shift in each frame of one breath: a gasp, as under anaesthesia
BREATH_DIRECTION = np.array([0.6, 0.8, 0])


class Physiology(Section):
    """Whatever lies at x < 0 is a vein, and the rest an artery. The light is the same everywhere."""

    wavelengths_nm: tuple[Annotated[float, Field(ge=400, le=1000)], ...] = ()  # none: one grey image a frame
    frame_interval_s: float = Field(1.0, gt=0)
    vein_so2: Share = 0.6
    artery_so2: Share = 0.95
    challenge_s: float | None = Field(None, ge=0)  # from then on the vein has `challenge_so2`
    challenge_so2: Share = 0.8
    breathing_mm: float = Field(0.0, ge=0, le=5)

    def times_s(self, frames: int) -> np.ndarray:
        return np.arange(frames) * self.frame_interval_s

    def so2(self, frames: int) -> np.ndarray:
        """(frames, 2): the vein's and the artery's."""
        challenged = self.times_s(frames) >= (np.inf if self.challenge_s is None else self.challenge_s - 1e-9)
        return np.c_[np.where(challenged, self.challenge_so2, self.vein_so2), np.full(frames, self.artery_so2)]

    def shifts_mm(self, frames: int) -> np.ndarray:
        return np.resize(BREATH, frames) * self.breathing_mm

    def absorption(self, frames: int) -> np.ndarray:
        """(frames, parts, wavelengths), where 1 is the most that any blood absorbs at these wavelengths."""
        if not self.wavelengths_nm:
            return np.ones((frames, 1, 1))
        spectra = np.array([spectrum.at(self.wavelengths_nm) for spectrum in load_spectra()])
        so2 = self.so2(frames)
        return np.stack([1 - so2, so2], -1) @ spectra / spectra.max()

    def parts(self, phantom: Phantom, shift_mm: float) -> Iterator[Phantom]:
        """The vein and the artery in that position; or the whole phantom, if it has no colour."""
        is_vein, centres = phantom.centres[:, 0] < 0, phantom.centres + shift_mm * 1e-3 * BREATH_DIRECTION
        for part in (is_vein, ~is_vein) if self.wavelengths_nm else (np.ones_like(is_vein),):
            yield replace(phantom, centres=centres[part], amplitudes=phantom.amplitudes[part])
