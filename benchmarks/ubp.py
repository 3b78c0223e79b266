"""Back-projection over the range of real sizes. On a GPU, each image is also checked against the CPU's."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks.peer_process import fastest
from benchmarks.scenes import layout_of
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.pipeline.device import choose_device
from pa_tui.recon.backproject import backproject, backproject_subsets
from pa_tui.simulate import Scene

VOLUMES = {
    "cpu": [(64, 16), (64, 8192), (101, 300), (128, 512), (256, 256), (512, 16)],
    "cuda": [(64, 16), (64, 8192), (101, 300), (128, 512), (256, 1024), (333, 1000), (512, 1024), (512, 8192)],
}


def run(device: str) -> None:
    chosen = choose_device(device)
    print(f"{chosen.label}, white-noise traces; best of three calls")
    for size, detectors in VOLUMES[chosen.torch.type]:
        measure(f"{size}^3, sphere of {detectors}", layout_of(Scene(size=size, detectors=detectors)), chosen.torch)
    subsets = np.random.default_rng(0).random((2, 512)) < 0.78
    measure("128^3 x 512 with both subsets", layout_of(Scene(size=128, detectors=512)), chosen.torch, subsets=subsets)

    matrix = np.c_[arrays.ring(256, 0.005)[:, :2] * np.linspace(0, 1, 256)[:, None], np.zeros(256)]
    close = Layout(
        matrix, np.tile([0, 0, 1.0], (256, 1)), 40e6, 1500, 0, Grid.from_fov([-0.0064, 0.0064] * 2 + [0, 0.0128], 1e-4)
    )
    measure("128^3 touching a flat array of 256", close, chosen.torch)
    measure("the same with a receive aperture", replace(close, f_number=1.2), chosen.torch)
    ring = layout_of(Scene(array="ring", size=333, detectors=256, spacing_mm=0.075))
    for frames in (1, 16):
        measure(f"{frames} x 333^2, ring of 256", ring, chosen.torch, frames)


def measure(
    name: str, layout: Layout, device: torch.device, frames: int = 1, subsets: np.ndarray | None = None
) -> None:
    traces = torch.randn(frames, layout.detectors, 2560, generator=torch.Generator().manual_seed(0))
    work = partial(backproject_subsets, traces.to(device), layout, subsets)
    seconds, _ = fastest(lambda: work().flatten()[-1].item(), 3)
    pairs = frames * layout.detectors * layout.grid.size
    line = f"  {name:<36}{seconds * 1e3:9.1f} ms {pairs / seconds / 1e9:8.2f} G voxel-detector pairs/s"
    if device.type == "cuda":
        # The last planes: cheap for the CPU, and where a wrong stride or edge would show.
        expected = backproject(traces, replace(layout, grid=replace(layout.grid, z=layout.grid.z[-2:])))
        error = float((work()[0, :, -2:].cpu() - expected).norm() / expected.norm())
        line += f"   off the CPU's by {error:.1e}"
        if not error < 2e-3:
            raise SystemExit(f"{line}: too much")
    print(line, flush=True)
