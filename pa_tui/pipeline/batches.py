"""A scan's frames, read a few at a time and made ready to back-project."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pa_tui.acquisition import Acquisition
from pa_tui.acquisition.checks import FrameCheck, check_frame
from pa_tui.errors import ScanError
from pa_tui.geometry.layout import Layout
from pa_tui.recon.filters import filter_traces
from pa_tui.recon.memory import piece

BATCH_VALUES = 1 << 23  # voxels or samples, whichever are more


@dataclass(frozen=True)
class Shots:
    """Raw traces of laser shots in which the same detectors worked."""

    places: list[tuple[int, int]]  # (frame, wavelength)
    raw: np.ndarray  # (shots, usable detectors, samples)
    usable: np.ndarray

    def filtered(self, acquisition: Acquisition, device: torch.device) -> tuple[Tensor, Layout]:
        layout = acquisition.layout.select(self.usable)
        return filter_traces(
            torch.from_numpy(self.raw).to(device), layout, acquisition.filter, acquisition.band
        ), layout


def load_frame(acquisition: Acquisition, frame: int, device: torch.device) -> tuple[Tensor, Layout]:
    """Filtered (wavelengths, detectors, samples) of one frame's usable detectors, and their layout."""
    return _read(acquisition, frame)[0].filtered(acquisition, device)


def read_batches(acquisition: Acquisition, checks: list[FrameCheck]) -> Iterator[Shots]:
    """Every shot once, adding each frame's check to `checks`.

    The first batch starts with frame 0 and is spread over the scan, since methods that learn do so from it.
    """
    layout, wavelengths = acquisition.layout, len(acquisition.wavelengths_nm)
    most = max(1, piece(BATCH_VALUES) // max(layout.grid.size, layout.detectors * acquisition.samples))
    spread = np.linspace(0, acquisition.frames - 1, max(1, most // wavelengths)).round().astype(int).tolist()
    held: list[Shots] = []
    for frame in dict.fromkeys([*spread, *range(acquisition.frames)]):
        shots, check = _read(acquisition, frame)
        checks.append(check)
        if held and not np.array_equal(shots.usable, held[0].usable):
            yield _join(held)
        for wavelength in range(wavelengths):
            held.append(Shots([shots.places[wavelength]], shots.raw[wavelength : wavelength + 1], shots.usable))
            if len(held) == most:
                yield _join(held)
    if held:
        yield _join(held)


def _read(acquisition: Acquisition, frame: int) -> tuple[Shots, FrameCheck]:
    raw = acquisition.read_frame(frame)
    check = check_frame(raw)
    usable = check.usable
    if not usable.any():
        if acquisition.frames == 1:
            raise ScanError(
                f"{acquisition.source.name}: no channel holds usable samples. Check the detectors, and rescan."
            )
        raw, usable = np.zeros_like(raw), ~usable  # flagged by its check; the other frames are still worth having
    places = [(frame, wavelength) for wavelength in range(len(raw))]
    return Shots(places, raw if usable.all() else raw[:, usable], usable), check


def _join(held: list[Shots]) -> Shots:
    """Empty the list into one batch."""
    raw = held[0].raw if len(held) == 1 else np.concatenate([shots.raw for shots in held])
    joined = Shots([shots.places[0] for shots in held], raw, held[0].usable)
    held.clear()
    return joined
