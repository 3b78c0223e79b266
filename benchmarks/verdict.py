"""The verdict beside the truth: thin a dense scan, clean it well and badly, and compare with the dense image.

With PA_TUI_DATA set, the measured mouse is among the scans.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from benchmarks.scenes import simulate
from pa_tui import load
from pa_tui.config import load_settings
from pa_tui.geometry.layout import Layout
from pa_tui.methods.base import Cleaned
from pa_tui.pipeline import imaging
from pa_tui.pipeline.batches import load_frame
from pa_tui.pipeline.device import choose_device
from pa_tui.pipeline.verdict import Evidence
from pa_tui.progress import ignore
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Scene

METHODS = {
    "peel": {"method": "peel"},
    "zs-a2a": {"method": "zs-a2a"},
    "wrong checkpoint": {"method": "pat-adn", "pat_adn.checkpoint": "ring16-demo"},
}


def run(device: str) -> None:
    print(f"{'':36}{'true dB':>8}{'estimate':>9}  verdict  share of the method's time")
    for name, traces, layout, kind, dense in _scans(choose_device(device).torch):
        direct = backproject(traces, layout)
        Evidence.of(traces, layout).judge(direct, direct)  # loads the kernel for the slices
        for label, cleaned, seconds in _images(traces, layout, kind, direct):
            began, clean = time.perf_counter(), cleaned.volumes
            assert clean is not None
            judged = Evidence.of(traces, layout, cleaned.flags).judge(direct, clean)
            share = f"{(time.perf_counter() - began) / seconds:.1%}" if seconds else ""
            errors = [float((image - dense).square().mean()) for image in (direct, clean)]
            true = f"{10 * torch.tensor(errors[0] / errors[1]).log10():8.1f}" if all(errors) else " " * 8
            estimate = judged["verdict_figures"]["gain_db"]
            print(f"{name:18}{label:18}{true}{estimate:9.1f}  {judged['verdict']:9}{share}", flush=True)


def _scans(device: torch.device) -> Iterator[tuple[str, Tensor, Layout, str, Tensor]]:
    """Each with its name, sparse traces, layout and filter, and the dense image."""
    if data := os.environ.get("PA_TUI_DATA"):
        mouse = load(Path(data) / "mouse_patato" / "test_data.hdf5").acquisition
        traces, layout = load_frame(mouse, 0, device)
        dense = backproject(traces[:1], layout)
        for stride in (8, 4, 2, 1):
            kept = slice(None, None, stride)
            yield f"mouse, {layout.detectors // stride}", traces[:1, kept], layout.select(kept), mouse.filter, dense

    def sphere(detectors: int) -> tuple[Tensor, Layout]:
        raw, layout = simulate(Scene(detectors=detectors, size=96))
        return filter_traces(raw[None].to(device), layout, "ubp", None), layout

    yield "sphere, 96", *sphere(96), "ubp", backproject(*sphere(1536))


def _images(traces: Tensor, layout: Layout, kind: str, direct: Tensor) -> Iterator[tuple[str, Cleaned, float]]:
    for label, overrides in METHODS.items():
        began, cleaner = time.perf_counter(), imaging.make_cleaner(load_settings(None, overrides))
        assert cleaner is not None
        cleaned, _ = imaging.clean(imaging.reconstruct(traces, layout, kind, cleaner, ignore), cleaner, ignore)
        yield label, cleaned, time.perf_counter() - began
    yield "blurred", Cleaned(torch.from_numpy(gaussian_filter(direct.cpu().numpy(), 1)).to(direct)), 0
    yield "thresholded", Cleaned(direct * (direct > 0.2 * direct.max())), 0
    yield "halved", Cleaned(direct / 2), 0
