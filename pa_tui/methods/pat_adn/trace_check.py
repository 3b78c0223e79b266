"""What a checkpoint adds or erases, checked against the traces.

The direct image d is the object plus streaks that are unrelated to it. The energy n of those streaks can be measured
anywhere, by back-projecting the traces with random signs: the object then cancels. So in each octave, with <.> a mean
over the surroundings and c the checkpoint's image,

    shown = <c d> / <c c>, from 0 to 1          the share of what it draws that the traces show
    rest  = d - shown x c                       what it takes away
    checked = shown x c + (1 - MARGIN x n / <rest rest>)+ x rest

The last term gives back whatever was taken away beyond the streaks. A peak that was drawn too broad is too small for
such means, so each pixel that stands far above the streaks also gets back what it lost beyond them. Nothing here can
tell a structure from streaks of its own strength, so a checkpoint can still invent or erase at that level.
"""

import torch
from torch import Tensor

from pa_tui.geometry.grid import VIEWS
from pa_tui.geometry.neighbours import random_signs
from pa_tui.methods.base import Batch
from pa_tui.methods.blur import blur
from pa_tui.methods.guard import Guard
from pa_tui.progress import Tick, part_of
from pa_tui.recon.backproject import backproject_subsets
from pa_tui.recon.memory import piece, upload

OCTAVES = (1, 2, 4, 8)  # the blurs between them, in pixels. What is coarser is left to the alias guard.
SURROUNDINGS = 3  # times the octave's blur
# With less, streaks come back between the shipped checkpoint's discs. With more, it erases more of a measured mouse.
MARGIN = 1.2
CLEAR_PEAK = 3.5  # times the streaks' amplitude; at 3 streaks return inside the shipped checkpoint's discs
PEAK_SURROUNDINGS = 6  # pixels, over which that amplitude is taken
DRAWS_IN_A_PLANE = 4  # of signs: one draw of 16 varies too much. A volume has many more detectors.
PIXELS_AT_ONCE = 1 << 20


def check_against_traces(clean: Tensor, batch: Batch, guard: Guard, tick: Tick) -> tuple[Tensor, float]:
    """The checked (images, z, y, x), and the correction's energy over that of the direct images' fine structure."""
    axis = VIEWS[batch.layout.grid.main_view] - 3
    clean = guard.highpass(clean - batch.direct).add_(batch.direct)
    streaks = guard.highpass(_scrambled(batch, part_of(tick, 0, 0.5)))
    direct, drawn = (each.movedim(axis, -3).flatten(0, 1) for each in (batch.direct, clean))
    streaks, checked = streaks.movedim(axis, -3).flatten(1, 2), torch.empty_like(direct)
    count = max(1, piece(PIXELS_AT_ONCE) // direct[0].numel())
    for first in range(0, len(direct), count):
        part = slice(first, first + count)
        checked[part] = _check(torch.cat([direct[None, part], drawn[None, part], streaks[:, part]]))
        tick(0.5 + 0.5 * first / len(direct))
    checked = checked.unflatten(0, (len(clean), -1)).movedim(-3, axis).contiguous()
    corrected, fine = (guard.highpass(each).double().square().sum() for each in (checked - clean, batch.direct.clone()))
    return checked, float(corrected / fine.clamp_min(1e-300))


def _scrambled(batch: Batch, tick: Tick) -> Tensor:
    """(draws, images, z, y, x), from the traces with random signs."""
    draws = DRAWS_IN_A_PLANE if batch.layout.grid.is_plane else 1
    signs = random_signs(batch.layout, draws)[:, None, :, None]
    return backproject_subsets(upload(signs, batch.traces.device) * batch.traces, batch.layout, None, tick)[0]


def _check(stack: Tensor) -> Tensor:
    """`stack` is (direct, drawn, and each draw of streaks) by (slices, rows, columns)."""
    peaks = stack[0].abs().amax((1, 2), keepdim=True)
    finer, checked = stack / peaks.clamp_min(1e-30), torch.zeros_like(stack[0])
    for width in OCTAVES:
        coarser, wide = _in_slices(finer, width), SURROUNDINGS * width
        octave, finer = finer - coarser, coarser
        direct, drawn = octave[:2]
        streaks, both, own = _in_slices(torch.stack([octave[2:].square().mean(0), drawn * direct, drawn * drawn]), wide)
        drawn = drawn * (both / (own + 1e-20)).clamp(0, 1)
        rest = direct - drawn
        checked += drawn + rest * (1 - MARGIN * streaks / (_in_slices(rest * rest, wide) + 1e-20)).clamp_min(0)
    return _with_peaks(checked + finer[1], stack / peaks.clamp_min(1e-30)) * peaks


def _with_peaks(checked: Tensor, stack: Tensor) -> Tensor:
    direct, streaks = stack[0], _in_slices(stack[2:].square().mean(0), PEAK_SURROUNDINGS) + 1e-20
    clear = 1 - 1 / (1 + (direct.clamp_min(0).square() / (CLEAR_PEAK**2 * streaks)) ** 4)
    lost = (direct - checked).clamp_min(0)
    return checked + clear * lost * (1 - streaks / (lost * lost + 1e-20)).clamp_min(0)


def _in_slices(slices: Tensor, width: float) -> Tensor:
    return blur(slices.reshape(-1, 1, *slices.shape[-2:]), width).view(slices.shape)
