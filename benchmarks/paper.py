"""The ZS-A2A paper's simulation, on our phantoms: 512 of a sphere's 2,048 detectors, scored against all of them.

The published recipe trains for every image, so all methods are scored on the few that it has time for: the slice
with the most structure, and the xy projection. The CPU takes a smaller volume, and a window of each image.
"""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from time import perf_counter

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from benchmarks.scenes import simulate
from pa_tui.config import load_settings
from pa_tui.geometry.grid import Grid
from pa_tui.methods.base import Batch
from pa_tui.metrics.contrast import choose_boxes, cnr
from pa_tui.metrics.similarity import psnr
from pa_tui.pipeline import imaging
from pa_tui.pipeline.device import choose_device
from pa_tui.pipeline.reporter import Reporter
from pa_tui.progress import ignore
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Scene

DETECTORS, STRIDE = 2048, 4
SUBSETS = {"vessels": 400, "discs": 448}
SIZES = {"cpu": (128, 64), "cuda": (256, 256)}  # voxels along the volume's edge, and along a scored image's
BM3D_NOISE = (1, 2, 4)  # times the true error; the best by PSNR counts, which favours BM3D
# The paper's tables 1 and 2, as (PSNR, CNR) of the slice and the projection. Its simple phantom stands for the discs.
PAPER = {
    "vessels": {
        "direct": ((32.66, 13.32), (30.59, 26.18)),
        "BM3D": ((34.05, 18.66), (31.11, 49.54)),
        "ZS-A2A": ((34.83, 34.49), (31.22, 66.89)),
    },
    "discs": {
        "direct": ((31.11, 38.61), (29.91, 24.61)),
        "BM3D": ((32.23, 82.44), (30.52, 34.36)),
        "ZS-A2A": ((32.61, 110.04), (30.24, 55.24)),
    },
}

Scores = tuple[tuple[float, float | None], ...]


@dataclass(frozen=True)
class Cut:
    """A scored image: a window on one z slice, or on the maximum over all."""

    z: slice
    rows: slice
    columns: slice

    @classmethod
    def richest(cls, reference: Tensor, side: int, projection: bool) -> "Cut":
        images = (reference.amax(0, keepdim=True) if projection else reference).clamp_min(0).square().cpu().numpy()
        starts = images.shape[-1] - side + 1
        energy = ndimage.uniform_filter(images, (1, side, side))[:, side // 2 :, side // 2 :][:, :starts, :starts]
        z, row, column = np.unravel_index(energy.argmax(), energy.shape)
        return cls(np.s_[:] if projection else np.s_[z : z + 1], np.s_[row : row + side], np.s_[column : column + side])

    def of(self, volumes: Tensor) -> Tensor:
        """(..., z, y, x) to (..., 1, rows, columns)."""
        return volumes[..., self.z, self.rows, self.columns].amax(-3, keepdim=True)

    def grid(self, whole: Grid) -> Grid:
        return Grid(whole.x[self.columns], whole.y[self.rows], whole.z[self.z][:1])


def run(device: str) -> None:
    chosen = choose_device(device)
    size, side = SIZES[chosen.torch.type]
    print(f"{size}^3 voxels of 0.1 mm, images of {side}^2, {chosen.label}. The paper has 256^3 and whole images.")
    for phantom in SUBSETS:
        experiment(Scene(phantom=phantom, detectors=DETECTORS, size=size, seed=1), side, chosen.torch)


def experiment(scene: Scene, side: int, device: torch.device) -> None:
    raw, layout = simulate(scene)
    traces = filter_traces(raw.to(device), layout, "ubp", None)
    reference, subset, tick = backproject(traces, layout), SUBSETS[scene.phantom], Reporter(ignore).tick
    cuts = [Cut.richest(reference, side, projection) for projection in (False, True)]
    traces, layout = traces[None, ::STRIDE].contiguous(), layout.select(np.s_[::STRIDE])

    def cleaner(method: str, recipe: str = "fast"):
        settings = load_settings(None, {"method": method, "zs_a2a": {"subset": subset, "recipe": recipe}})
        return imaging.make_cleaner(settings)

    batch = imaging.reconstruct(traces, layout, "ubp", cleaner("zs-a2a"), tick)
    direct = batch.direct[0]

    def score(images: list[Tensor]) -> Scores:
        return tuple(
            _score(image, cut, direct, reference, layout.grid) for image, cut in zip(images, cuts, strict=True)
        )

    before = score([cut.of(direct) for cut in cuts])
    print(f"\n{scene.phantom}, subsets of {subset}")
    print(f"{'':<18}{'slice PSNR':>16}{'slice CNR':>17}{'MAP PSNR':>16}{'MAP CNR':>17}  whole volume")
    _row("direct", before, before, f"{psnr(direct, reference):.1f} dB")
    if find_spec("bm3d"):
        _row("BM3D", score([_bm3d(cut.of(direct), cut.of(reference)) for cut in cuts]), before)
    else:
        print(f"{'BM3D':<18}skipped: not installed")

    start = perf_counter()
    images = [cleaner("zs-a2a", "published").run(_cut_batch(batch, cut), tick).volumes[0] for cut in cuts]
    scores, each = score(images), (perf_counter() - start) / len(cuts)
    minutes = each * layout.grid.size / side**2 / 60
    _row("published recipe", scores, before, f"{minutes:.0f} min, extrapolated from {each:.0f} s an image")

    for name, method in (("fast recipe", "zs-a2a"), ("peel", "peel")):
        start, chosen = perf_counter(), cleaner(method)
        volume = chosen.run(imaging.reconstruct(traces, layout, "ubp", chosen, tick), tick).volumes[0]
        remark = f"{psnr(volume, reference):.1f} dB in {perf_counter() - start:.1f} s"
        _row(name, score([cut.of(volume) for cut in cuts]), before, remark)
    for name, scores in PAPER[scene.phantom].items():
        _row(f"paper: {name}", scores, PAPER[scene.phantom]["direct"])


def _cut_batch(batch: Batch, cut: Cut) -> Batch:
    layout = replace(batch.layout, grid=cut.grid(batch.layout.grid))
    return replace(batch, layout=layout, direct=cut.of(batch.direct), pair=cut.of(batch.pair))


def _score(image: Tensor, cut: Cut, direct: Tensor, reference: Tensor, whole: Grid) -> tuple[float, float | None]:
    """Negative values count as zero, as in the paper's images. The regions are the ones that the product chooses."""
    grid, (after, before) = cut.grid(whole), (each[0].cpu().numpy() for each in (image, cut.of(direct)))
    return psnr(image, cut.of(reference)), cnr(after.clip(0), before, choose_boxes(before, grid), grid)


def _bm3d(image: Tensor, reference: Tensor) -> Tensor:
    from bm3d import bm3d

    peak = float(image.max())
    error, scaled = float((image - reference).std()) / peak, image[0].cpu().numpy() / peak
    tries = [torch.from_numpy(bm3d(scaled, factor * error))[None].to(image) * peak for factor in BM3D_NOISE]
    return max(tries, key=lambda tried: psnr(tried, reference))


def _row(name: str, scores: Scores, before: Scores, remark: str = "") -> None:
    cells = ""
    for (decibels, contrast), (old_decibels, old_contrast) in zip(scores, before, strict=True):
        gain = f"{contrast:.1f} ({contrast / old_contrast:.1f}x)" if contrast and old_contrast else "flat background"
        cells += f"{decibels:8.1f} ({decibels - old_decibels:+5.1f}){gain:>17}"
    print(f"{name:<18}{cells}  {remark}".rstrip(), flush=True)
