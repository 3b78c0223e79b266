"""Frames of a stored array, one at a time."""

import hashlib
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

import numpy as np

from pa_tui.acquisition.containers.stored import Stored, along, damage_as_error, reading
from pa_tui.acquisition.model import Recording

ORDER = ("frame", "wavelength", "detector", "time")
BLOCK_BYTES = 4 * 2**20
INTERLEAVED_BYTES = (32 * 2**20, 512 * 2**20)


@dataclass(eq=False)
class FrameReader:
    """Reads one frame at a time. It keeps a block of neighbouring frames, so that the file is opened less often."""

    source: Path
    data: Stored
    axes: tuple[str, ...]
    groups: np.ndarray  # (frames, averaged): the file's frames that are averaged into each frame
    channels: np.ndarray
    pulse_factors: np.ndarray  # (the file's frames, wavelengths)
    channel_factors: np.ndarray  # one for each of `channels`
    _block: tuple[int, np.ndarray] = field(default=(-1, np.empty(0)), repr=False)

    def __call__(self, frame: int) -> np.ndarray:
        first, *rest = self.groups[frame]
        with reading(self.source):
            traces = self._pulses(first)
            for other in rest:
                traces += self._pulses(other)
        return traces / np.float32(1 + len(rest)) if rest else traces

    def _pulses(self, frame: int) -> np.ndarray:
        axis = self.axes.index("frame") if "frame" in self.axes else None
        size = 1 if axis is None else self._block_frames(axis)
        start = frame - frame % size
        held, block = self._block
        if held != start:
            self._block = (-1, block := np.empty(0))  # free it before the next is read
            stop = min(start + size, len(self.pulse_factors))
            span = (0, 0, self.data.shape[0]) if axis is None else (axis, start, stop)
            block = in_order(self.data.read(*span), self.axes)
            if len(block) > 1:
                self._block = (start, block)
        traces = block[frame - start]
        if not np.array_equal(self.channels, np.arange(traces.shape[1])):
            traces = traces[:, self.channels]
        factors = np.outer(self.pulse_factors[frame], self.channel_factors)
        return np.multiply(traces, factors[..., None], dtype=np.float32, order="C")

    def _block_frames(self, axis: int) -> int:
        """How many frames to read at once: more where they are interleaved, as in IPASC, and a read scans the file."""
        interleaved = prod(self.data.shape[:axis]) > 1
        budget = int(np.clip(self.data.nbytes // 32, *INTERLEAVED_BYTES)) if interleaved else BLOCK_BYTES
        return self.data.stride(axis, budget)


def ordered_shape(shape: tuple[int, ...], axes: tuple[str, ...]) -> tuple[int, ...]:
    """The counts of frames, wavelengths, detectors and samples."""
    lengths = dict(zip(axes, shape, strict=True))
    return tuple(lengths.get(name, 1) * (lengths.get("row", 1) if name == "detector" else 1) for name in ORDER)


def in_order(values: np.ndarray, axes: tuple[str, ...]) -> np.ndarray:
    """An array with those axes as (frame, wavelength, detector, time). A raster scan's detectors go row by row."""
    order = ("", "frame", "wavelength", "row", "detector", "time")
    moved = values.transpose(sorted(range(len(axes)), key=lambda axis: order.index(axes[axis])))
    return moved.reshape(ordered_shape(values.shape, axes))


def ordered(data: Stored, axes: tuple[str, ...]) -> Stored:
    """The same stored array as (frame, wavelength, detector, time)."""

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        if ORDER[axis] in axes and not (ORDER[axis] == "detector" and "row" in axes):
            return in_order(data.read(axes.index(ORDER[axis]), start, stop), axes)
        return in_order(data.read(0, 0, data.shape[0]), axes)[along(axis, start, stop)]

    return Stored(ordered_shape(data.shape, axes), data.dtype, read)


def first_traces(data: Stored, axes: tuple[str, ...]) -> np.ndarray:
    """(detectors, samples) of the first pulse, as they are stored."""
    with damage_as_error():
        return ordered(data, axes).read(0, 0, 1)[0, 0].astype(np.float32)


def digest(source: Path, recording: Recording) -> str:
    recording = replace(recording, **recording.fingerprinted)
    facts = (recording.data.shape, recording.sampling_rate, recording.delay)
    hashed = hashlib.sha256(repr(facts).encode())
    for name in ("positions", "speed_of_sound", "fov", "wavelengths_nm", "energy", "z"):
        hashed.update(np.asarray(getattr(recording, name), float).tobytes())
    with reading(source):
        for slab in recording.data.slabs():
            hashed.update(np.ascontiguousarray(slab).reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()[:32]
