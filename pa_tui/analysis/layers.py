"""Everything that can be read off a run's images: its wavelengths, and the absorbers that they unmix into."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pa_tui.analysis.spectra import SO2, THB
from pa_tui.analysis.stack import WHOLE, Box, Stack, with_span
from pa_tui.analysis.unmixing import Unmixer, weakest_signal
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.errors import AnalysisError
from pa_tui.geometry.grid import VIEWS

ENVELOPE = "envelope"
SAMPLED_FRAMES, SAMPLED_VALUES = 5, 1 << 22  # the most that are read to set the mask and the colour scales
SLAB_VALUES = 1 << 21

Values = dict[str, np.ndarray]
"""By layer. The stored images and their envelope are (frames, wavelengths, ...), and the others (frames, ...)."""


@dataclass(frozen=True)
class Envelope:
    """For a linear probe whose image swings about zero, so that a mean of its values says nothing."""

    of_plane: Callable[[np.ndarray], np.ndarray]  # works on each line of depth alone
    depth_axis: int  # of (z, y, x)


class Layers:
    """`obstacle` says why these images must not be unmixed."""

    def __init__(
        self,
        stack: Stack,
        settings: UnmixingSettings,
        envelope: Envelope | None = None,
        obstacle: str = "",
    ) -> None:
        self.stack, self.grid, self.settings, self._envelope = stack, stack.grid, settings, envelope
        self.spectral = ENVELOPE if envelope else stack.kind  # the layer that is unmixed, and that a spectrum shows
        self.unmixer: Unmixer | None = None
        self.refusal = obstacle  # why there is no unmixer
        if not obstacle:
            try:
                self.unmixer = Unmixer(stack.wavelengths_nm, settings)
            except AnalysisError as error:
                self.refusal = str(error)

    @property
    def unmixed_names(self) -> tuple[str, ...]:
        return self.unmixer.names if self.unmixer else ()

    def require_unmixer(self) -> Unmixer:
        if self.unmixer is None:
            raise AnalysisError(f"{self.stack.name} cannot be unmixed: {self.refusal}")
        return self.unmixer

    def as_asked(self) -> Self:
        """Images that cannot be unmixed can still be measured, unless spectra or wavelengths were named for them."""
        if (self.settings.spectra or self.settings.wavelengths_nm) and len(self.stack.wavelengths_nm) > 1:
            self.require_unmixer()
        return self

    @property
    def weakest(self) -> float:
        """The THb up to which sO2 is masked. One value serves all frames, so that the mask makes no trend."""
        return self._sample[0]

    def sampled(self, name: str) -> list[np.ndarray]:
        """An absorber's main projection in a few frames from all over the scan, from which to set a colour scale."""
        return self._sample[1][name]

    @cached_property
    def _sample(self) -> tuple[float, dict[str, list[np.ndarray]]]:
        unmixer, stack, levels = self.require_unmixer(), self.stack, []
        projections: dict[str, list[np.ndarray]] = {}
        size = self.grid.size * len(stack.wavelengths_nm)
        planes = slice(None, None, 1 if self.grid.is_plane else -(-size // SAMPLED_VALUES))
        for values in self.read(with_span(WHOLE, 0, planes), stack.spread(min(SAMPLED_FRAMES, SAMPLED_VALUES // size))):
            amounts = {name: unmixer.amounts(images) for name, images in values.items()}
            for total, signed in zip(amounts[self.spectral][THB], amounts[stack.kind][THB], strict=True):
                levels.append(weakest_signal(total, signed, self.settings.threshold))
            for name, frames in amounts[self.spectral].items():
                projections.setdefault(name, []).extend(frames.max(1 + VIEWS[self.grid.main_view]))
        # The lowest, or a bolus of dye would mask the blood in the frames before it. A blank frame has no level.
        return min((level for level in levels if level > 0), default=0), projections

    def read(self, box: Box = WHOLE, frames: range | None = None) -> Iterator[Values]:
        """The stored images and any envelope, a few frames at a time."""
        if self._envelope is None:
            yield from ({self.stack.kind: block} for block in self.stack.blocks(box, frames))
            return
        of_plane, depth = self._envelope.of_plane, self._envelope.depth_axis
        wanted = with_span(WHOLE, depth, box[depth])
        for block in self.stack.blocks(with_span(box, depth, slice(None)), frames):
            planes = block.squeeze(2 + VIEWS[self.grid.main_view])
            envelope = np.array([[of_plane(plane) for plane in frame] for frame in planes]).reshape(block.shape)
            yield {self.stack.kind: block[..., *wanted], ENVELOPE: envelope[..., *wanted]}

    def with_unmixed(self, values: Values) -> Values:
        """What `read` gave, or any voxels or linear mixtures taken from that; and their absorbers, if possible."""
        return values | (self.unmixer.unmix(values[self.spectral], self.weakest) if self.unmixer else {})

    def unmix(self, frame: int, box: Box = WHOLE) -> dict[str, np.ndarray]:
        """One frame's absorbers, each (z, y, x)."""
        unmixer, (values,) = self.require_unmixer(), self.read(box, self.one_frame(frame))
        return {name: layer[0] for name, layer in unmixer.unmix(values[self.spectral], self.weakest).items()}

    def one_frame(self, frame: int) -> range:
        if not -self.stack.frames <= frame < self.stack.frames:
            raise AnalysisError(
                f"{self.stack.name} has no frame {frame}: it holds {self.stack.frames}, counted from 0."
            )
        return range(frame % self.stack.frames, frame % self.stack.frames + 1)

    def slice(self, frame: int, view: str, index: int) -> dict[str, np.ndarray]:
        layers = self.unmix(frame, with_span(WHOLE, VIEWS[view], slice(index, index + 1)))
        return {name: layer.squeeze(VIEWS[view]) for name, layer in layers.items()}

    def brightest(self, box: Box, frame: int, wavelength: int | None) -> int:
        """The place of the highest value in a line of voxels: at that wavelength, or else of THb."""
        if wavelength is None:
            return int(self.unmix(frame, box)[THB].argmax())
        (values,) = self.read(box, self.one_frame(frame))
        return int(values[self.spectral][0, wavelength].argmax())

    def projections(self, frame: int) -> dict[str, dict[str, np.ndarray]]:
        """By view and layer: an amount's maximum along the line of sight, and the sO2 where THb has its maximum."""
        if self.grid.is_plane:
            return {self.grid.main_view: self.slice(frame, self.grid.main_view, 0)}
        depth = self.grid.shape[0]
        count = max(1, SLAB_VALUES * depth // (self.grid.size * len(self.stack.wavelengths_nm)))
        parts: dict[str, list[dict[str, np.ndarray]]] = {view: [] for view in VIEWS}
        for first in range(0, depth, count):
            slab = self.unmix(frame, with_span(WHOLE, 0, slice(first, first + count)))
            for view, axis in VIEWS.items():
                parts[view].append(_project(slab, axis))
            parts["xy"] = [_project(_joined(parts["xy"], np.stack), 0)]
        return {view: _joined(each, np.concatenate) for view, each in parts.items()}


def _project(layers: dict[str, np.ndarray], axis: int) -> dict[str, np.ndarray]:
    brightest = layers[THB].argmax(axis, keepdims=True)
    return {
        name: np.take_along_axis(layer, brightest, axis).squeeze(axis) if name == SO2 else layer.max(axis)
        for name, layer in layers.items()
    }


def _joined(parts: list[dict[str, np.ndarray]], join: Callable[..., np.ndarray]) -> dict[str, np.ndarray]:
    return {name: join([part[name] for part in parts]) for name in parts[0]}
