"""How far each frame lies from the subject's usual position.

In each tile a frame is fitted as  a x reference - b . gradient(reference) + c,  by least squares: the step of Lucas and
Kanade (1981), with a gain and an offset. Its shift is b / a. The gain keeps a change of brightness, as in an oxygen
challenge, from counting as motion. The score is the mean length of the tiles' shifts, each weighted by a and by the
tile's contrast. It is right for shifts up to about a vessel's width, and beyond that it is merely large.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pa_tui.analysis.regions import MM
from pa_tui.analysis.stack import Stack
from pa_tui.errors import AnalysisError

FEWEST_FRAMES = 3  # with two, neither is the usual position
SIDE, TILE = 128, 16  # images are averaged down to about that side, and fitted in tiles of that many pixels
REFERENCE_FRAMES = 41
RIDGE = 0.05  # of a tile's gradient energy: a straight vessel says nothing about a shift along it
# A frame has moved if it scores above both: this share of an averaged pixel, which a change of contrast alone can
# reach in a measured mouse, and this multiple of what noise scores, as the stillest tenth of the frames show it.
LEAST_SHIFT, ABOVE_NOISE = 0.2, 2.5
DIMMEST = 0.3  # of the usual gain. Noise scores higher in a dim frame, but one as dim as a missed pulse is flagged.


@dataclass(frozen=True, eq=False)
class Motion:
    """For each frame, at the wavelength and in the view where it moved most."""

    shift_mm: np.ndarray
    limit_mm: np.ndarray

    @property
    def moved(self) -> np.ndarray:
        return self.shift_mm > self.limit_mm

    @property
    def summary(self) -> str:
        """With most frames moving, as in a drift, there is no usual position to judge them by."""
        moved, frames = int(self.moved.sum()), len(self.moved)
        return f"{moved} of {frames} frames moved" + "; too many to trust the rest" * (2 * moved > frames)


def measure_motion(stacks: Iterable[tuple[str, Stack]]) -> Motion:
    """From the stacks of some views of one scan: a plane, or a volume's projections."""
    shifts, limits = np.concatenate([_shifts(stack, view) for view, stack in stacks], -1)
    worst = (shifts / limits).argmax(1, keepdims=True)
    return Motion(*(np.take_along_axis(each, worst, 1)[:, 0] for each in (shifts, limits)))


def check_enough_frames(frames: int, name: str) -> None:
    if frames < FEWEST_FRAMES:
        raise AnalysisError(f"{name} has too few frames to tell which moved. That takes {FEWEST_FRAMES}.")


def _shifts(stack: Stack, view: str) -> np.ndarray:
    """The shifts and their limits, each (frames, wavelengths)."""
    check_enough_frames(stack.frames, stack.name)
    columns, rows = stack.grid.view_axes(view)
    factors = [max(1, round(len(axis) / SIDE)) for axis in (rows, columns)]
    steps = [
        stack.grid.steps["xyz".index(name)] * MM * factor for name, factor in zip(view[::-1], factors, strict=True)
    ]

    def read(frames: range | None = None) -> Iterator[np.ndarray]:
        return (
            _reduced(block.reshape(*block.shape[:2], len(rows), -1), factors) for block in stack.blocks(frames=frames)
        )

    sample = np.concatenate([images for frames in _sampled(stack.frames) for images in read(frames)])
    # The median blends the positions, so the frames that are nearest to it make the reference.
    nearest = Reference(np.median(sample, 0), steps).fit(sample)[0].max(1).argsort()[: max(1, len(sample) // 3)]
    reference = Reference(sample[nearest].mean(0), steps)
    shifts, gains = np.concatenate([reference.fit(images) for images in read()], 1)
    gains = np.maximum(gains, DIMMEST * np.median(gains, 0)).clip(1e-30)
    noise = np.quantile(shifts * gains, 0.1, 0, method="lower") / gains
    return np.array([shifts, np.maximum(LEAST_SHIFT * min(steps), ABOVE_NOISE * noise)])


def _sampled(frames: int) -> list[range]:
    """At uneven steps, since even ones could keep time with the breathing."""
    if frames <= REFERENCE_FRAMES:
        return [range(frames)]
    chosen = np.sort(np.random.default_rng(0).choice(frames, REFERENCE_FRAMES, replace=False))
    return [range(frame, frame + 1) for frame in chosen]


class Reference:
    """The usual position, as (wavelengths, rows, columns) with those steps in mm."""

    def __init__(self, images: np.ndarray, steps: list[float]) -> None:
        self._unit = 1 / np.abs(images).max((1, 2), keepdims=True).clip(1e-30)
        images = images * self._unit
        padded = np.pad(images, [(0, 0), (1, 1), (1, 1)], "edge")
        down, across = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
        basis = _tiles(np.stack([images, down / (2 * steps[0]), across / (2 * steps[1])])).transpose(1, 2, 0, 3)
        basis = (basis - basis.mean(-1, keepdims=True)).astype(float)
        products = basis @ basis.swapaxes(-1, -2)
        contrast = products[..., 1, 1] + products[..., 2, 2]
        products += RIDGE * contrast[..., None, None] * np.diag([0, 1, 1]) + 1e-12 * np.eye(3)
        # (wavelengths, tiles, 3, pixels): gives a and b from a tile, times the tile's weight.
        self._fit = (np.linalg.solve(products, basis) * contrast[..., None, None]).astype(np.float32)
        self._furthest = TILE * max(steps)

    def fit(self, images: np.ndarray) -> np.ndarray:
        """The shift and the gain of each of (frames, wavelengths, rows, columns). A blank one gets the furthest."""
        fitted = self._fit @ np.moveaxis(_tiles(images * self._unit), 0, -1)
        gain, shift = fitted[:, :, 0].clip(0).sum(1), np.hypot(fitted[:, :, 1], fitted[:, :, 2]).sum(1)
        shift = np.divide(shift, gain, out=np.full_like(gain, self._furthest), where=gain * self._furthest > shift)
        return np.array([shift.T * self._fit.any((1, 2, 3)), gain.T])


def _reduced(images: np.ndarray, factors: list[int]) -> np.ndarray:
    """(..., rows, columns) summed over blocks of that size, and blurred with the kernel 1 2 1."""
    for factor in factors:
        count = images.shape[-2] // factor * factor
        images = sum(images[..., first:count:factor, :] for first in range(1, factor)) + images[..., :count:factor, :]
        if images.shape[-2] > 4:
            images = images[..., :-1, :] + images[..., 1:, :]
            images = images[..., :-1, :] + images[..., 1:, :]
        images = images.swapaxes(-1, -2)
    return images


def _tiles(images: np.ndarray) -> np.ndarray:
    """(..., tiles, pixels), as near to `TILE` pixels a side as divides the image."""
    *leading, rows, columns = images.shape
    down, across = max(1, round(rows / TILE)), max(1, round(columns / TILE))
    high, wide = rows // down, columns // across
    top, left = rows % down // 2, columns % across // 2
    cut = images[..., top : top + down * high, left : left + across * wide]
    return cut.reshape(*leading, down, high, across, wide).swapaxes(-2, -3).reshape(*leading, down * across, -1)
