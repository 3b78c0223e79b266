"""A scan's frames, read a few at a time and made ready to back-project."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pa_tui.acquisition import Acquisition
from pa_tui.acquisition.checks import FrameCheck, check_frame
from pa_tui.errors import ScanError
from pa_tui.geometry.layout import Layout
from pa_tui.recon.filters import filter_traces
from pa_tui.recon.memory import piece, upload

BATCH_VALUES = 1 << 23  # voxels or samples, whichever are more


@dataclass(frozen=True)
class Shots:
    """Raw traces of laser shots in which the same detectors worked."""

    places: list[tuple[int, int]]  # (frame, wavelength)
    raw: np.ndarray  # (shots, usable detectors, samples)
    usable: np.ndarray
    checks: dict[int, FrameCheck]  # by frame

    def only(self, index: int) -> "Shots":
        return Shots([self.places[index]], self.raw[index : index + 1], self.usable, self.checks)

    def filtered(self, acquisition: Acquisition, device: torch.device) -> tuple[Tensor, Layout]:
        layout = acquisition.layout.select(self.usable)
        traces = filter_traces(
            upload(self.raw, device),
            layout,
            acquisition.filter,
            acquisition.band,
            phase=acquisition.phase,
            impulse_response=acquisition.impulse_response,
            time_factors=acquisition.time_factors,
        )
        return traces, layout


def read_shot(acquisition: Acquisition, frame: int, wavelength: int) -> Shots:
    return _read(acquisition, frame).only(wavelength)


def load_frame(acquisition: Acquisition, frame: int, device: torch.device) -> tuple[Tensor, Layout]:
    """Filtered (wavelengths, detectors, samples) of one frame's usable detectors, and their layout."""
    return _read(acquisition, frame).filtered(acquisition, device)


def read_batches(acquisition: Acquisition) -> Generator[Shots, None, None]:
    """Every shot once. While the caller works on one batch, a thread reads the next."""
    layout = acquisition.layout
    most = max(1, piece(BATCH_VALUES) // max(layout.grid.size, layout.detectors * acquisition.samples))
    batches = _batches(acquisition, most)
    shots = next(batches, None)
    with ThreadPoolExecutor(1, "reader") as reader:
        while shots is not None:
            coming = reader.submit(next, batches, None)
            yield shots
            shots = coming.result()


def _batches(acquisition: Acquisition, most: int) -> Iterator[Shots]:
    wavelengths = len(acquisition.wavelengths_nm)
    held: list[Shots] = []
    empty = 0
    for shots in _frames(acquisition, max(1, most // wavelengths)):
        empty += shots.checks[shots.places[0][0]].empty
        if empty == acquisition.frames:
            raise _no_signal(acquisition)
        if held and not np.array_equal(shots.usable, held[0].usable):
            yield _join(held)
        for wavelength in range(wavelengths):
            held.append(shots.only(wavelength))
            if len(held) == most:
                yield _join(held)
    if held:
        yield _join(held)


def _frames(acquisition: Acquisition, first_batch: int) -> Iterator[Shots]:
    """Methods learn from the first batch, so its frames are spread over the scan.

    It starts with frame 0, unless most of that frame's channels failed and the middle frame has twice as many.
    """
    spread = np.linspace(0, acquisition.frames - 1, first_batch).round().astype(int).tolist()
    order, middle = list(dict.fromkeys([*spread, *range(acquisition.frames)])), acquisition.frames // 2
    first = [_read(acquisition, order.pop(0))]  # in a list, so that it is freed once it is taken
    if middle and first[0].usable.mean() < 0.5 and _read(acquisition, middle).usable.sum() >= 2 * first[0].usable.sum():
        order = list(dict.fromkeys([middle, *order, 0]))
    else:
        yield first.pop()
    yield from (_read(acquisition, frame) for frame in order)


def _read(acquisition: Acquisition, frame: int) -> Shots:
    raw = acquisition.read_frame(frame)
    check = check_frame(raw, acquisition.layout, last=frame == acquisition.frames - 1)
    usable = check.usable
    if acquisition.frames == 1 and (check.empty or not usable.any()):
        raise _no_signal(acquisition)
    if not usable.any():
        raw, usable = np.zeros_like(raw), ~usable  # flagged by its check; the other frames are still worth having
    places = [(frame, wavelength) for wavelength in range(len(raw))]
    return Shots(places, raw if usable.all() else raw[:, usable], usable, {frame: check})


def _no_signal(acquisition: Acquisition) -> ScanError:
    return ScanError(
        f"{acquisition.source.name}: no channel holds usable samples: each is constant or not finite. "
        "Check the laser and the detectors, and rescan."
    )


def _join(held: list[Shots]) -> Shots:
    """Join the shots into one batch, and empty the list to free them."""
    raw = held[0].raw if len(held) == 1 else np.concatenate([shots.raw for shots in held])
    checks = {frame: check for shots in held for frame, check in shots.checks.items()}
    joined = Shots([shots.places[0] for shots in held], raw, held[0].usable, checks)
    held.clear()
    return joined
