"""The speed of sound at which the two halves of the array see the same picture.

Sharpness is no guide: at a wrong speed a disc's wall collapses to a point, sharper than the disc. The halves'
envelopes coincide everywhere only at the right speed. Envelopes, because the halves of a bowl or an arc see different
wave directions, and so their signed images never agree.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.geometry.layout import Layout
from pa_tui.progress import Tick, ignore
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import hilbert

REACH = 0.08  # of the starting speed, to either side: from cold water to muscle
SPEEDS = 81
MAX_DETECTORS = 512
WORK = 16_000_000  # voxels x detectors at each speed
COMPRESSION = 0.75  # a power below 1 keeps one bright spot from deciding
TOP = 0.7  # the peak is the part of the curve above this share of its height
MIN_HEIGHT = 5  # of a clear peak above the curve's median, in chance scores


@dataclass(frozen=True)
class Focus:
    speeds: np.ndarray  # m/s
    scores: np.ndarray  # agreement between the halves, -1 to 1
    best: float
    doubt: str | None  # why `best` should not be trusted


def search_speed(traces: Tensor, layout: Layout, tick: Tick = ignore) -> Focus:
    """Score the speeds around the layout's own. `traces` is (detectors, samples), filtered."""
    traces, layout = sampled(traces, layout, WORK)
    analytic = _analytic(traces)
    side = _one_half(layout)
    halves = [(analytic[:, half].contiguous(), layout.select(half)) for half in (side, ~side) if half.any()]
    speeds = _speeds_around(layout.speed_of_sound, SPEEDS)
    shared, chance, powers = np.zeros((3, len(speeds)))
    for index, speed in enumerate(speeds if len(halves) == 2 else ()):
        tick(index / len(speeds))
        first, second = (_detail(backproject(pair, replace(half, speed_of_sound=speed))) for pair, half in halves)
        shared[index], powers[index] = np.vdot(first, second), np.linalg.norm(first) * np.linalg.norm(second)
        chance[index] = np.vdot(first, np.roll(second, np.array(second.shape) // 3, (0, 1, 2)))
    # A correlation, damped at speeds that carry the object out of the field: two empty images agree on nothing.
    scale = np.maximum(powers, max(powers.max() / 2, 1e-30))
    return judge_curve(speeds, shared / scale, float(np.quantile(np.abs(chance / scale), 0.75)))


def judge_curve(speeds: np.ndarray, scores: np.ndarray, chance: float) -> Focus:
    """Locate the peak by its centroid, which a ragged top does not move. `chance` is what unrelated images score."""
    floor, summit = np.median(scores), int(scores.argmax())
    height = scores[summit] - floor
    if height <= 0:
        return Focus(speeds, scores, float(np.median(speeds)), "the score is the same at every speed")
    excess = scores - floor - TOP * height
    tops, count = ndimage.label(excess > 0)
    peak = tops == tops[summit]
    best = float(np.average(speeds[peak], weights=excess[peak]))
    # A one-sided array collapses a tube's near wall at one speed and its far wall at another, with a saddle between.
    shoulder = max(scores[: summit + 1].min(), scores[summit:].min()) > scores[summit] / 2
    doubts = {
        "no speed stands out from the rest": height < MIN_HEIGHT * chance,
        "the score still rises at the end of the range; move the speed that way and search again": peak[[0, -1]].any(),
        "several speeds score about the same": count > 1,
        "a wide range of speeds scores about the same": shoulder,
    }
    return Focus(speeds, scores, best, next((doubt for doubt, applies in doubts.items() if applies), None))


def telling_plane(traces: Tensor, layout: Layout) -> tuple[str, int]:
    """The view and index of a plane that holds structure, even if the layout's speed is wrong."""
    grid = layout.grid
    if grid.is_plane:
        return grid.main_view, 0
    # Under a one-sided array the image slides along the line of sight as the speed changes: keep that in the plane.
    sight = (layout.normals / np.linalg.norm(layout.normals, axis=1).mean()).mean(0)
    view = "xz" if abs(sight[2]) > 0.25 else "xy"
    traces, coarse = sampled(traces, layout, WORK // 2)
    speeds = _speeds_around(layout.speed_of_sound, 15)
    images = torch.stack([backproject(traces, replace(coarse, speed_of_sound=speed)) for speed in speeds])
    # The fourth power lets the speeds near the focus decide.
    weights = (images / images.abs().max()).pow(4).sum(0).movedim(VIEWS[view], 0).sum((1, 2))
    across = 2 - VIEWS[view]
    position = coarse.grid.axes[across][int(weights.nan_to_num().argmax())]
    return view, int(np.abs(grid.axes[across] - position).argmin())


def _speeds_around(speed: float, count: int) -> np.ndarray:
    return speed * np.linspace(1 - REACH, 1 + REACH, count)


def sampled(traces: Tensor, layout: Layout, work: int, detectors: int = MAX_DETECTORS) -> tuple[Tensor, Layout]:
    """The same aperture and field with at most that many detectors, and `work` voxels x detectors."""
    if layout.detectors > detectors:
        # At random, because every n-th element of a spiral or a matrix can be one side of it.
        kept = np.sort(np.random.default_rng(0).choice(layout.detectors, detectors, replace=False))
        traces, layout = traces[kept], layout.select(kept)
    grid, voxels = layout.grid, work / layout.detectors
    share = min(1.0, voxels / grid.size) ** (1 / (2 if grid.is_plane else 3))
    axes = (np.linspace(axis[0], axis[-1], max(1, round(len(axis) * share))) for axis in grid.axes)
    return traces, replace(layout, grid=Grid(*axes))


def _analytic(traces: Tensor) -> Tensor:
    """The traces and their Hilbert transform, (2, detectors, samples), scaled so that no square overflows."""
    traces = traces / traces.abs().max().clamp_min(torch.finfo(traces.dtype).tiny)
    return torch.stack([traces, hilbert(traces)])


def _one_half(layout: Layout) -> np.ndarray:
    """The detectors on one side of a cut across the array's longest extent."""
    offsets = layout.positions - layout.positions.mean(0)
    along = offsets @ np.linalg.svd(offsets, full_matrices=False).Vh[0]
    return along > np.median(along)


def _detail(analytic: Tensor) -> np.ndarray:
    """The envelope less its broad haze, which both halves share at any speed."""
    envelope = torch.hypot(*analytic).pow(COMPRESSION).cpu().numpy()
    return envelope - ndimage.uniform_filter(envelope, [length // 12 * 2 + 3 for length in envelope.shape])
