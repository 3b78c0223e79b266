"""The four methods side by side, and peeling on faulty scans. `python -m benchmarks.peel` redraws the docs' picture."""

import resource
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from torch import Tensor

from benchmarks.scenes import simulate
from pa_tui.config import load_settings
from pa_tui.geometry.layout import Layout
from pa_tui.metrics.similarity import psnr
from pa_tui.pipeline import imaging
from pa_tui.pipeline.device import choose_device
from pa_tui.pipeline.reporter import Reporter
from pa_tui.pipeline.run import process
from pa_tui.progress import ignore
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Scene, write_scan

NAMES = {"ubp": "UBP", "zs-a2a": "ZS-A2A", "pat-adn": "PAT-ADN (ring16-demo)", "peel": "Peel", "dense": "Dense scan"}
SCENES = {
    "Discs, ring of 16": Scene(phantom="discs", array="ring", detectors=16, size=128, seed=1001),
    "Vessels, ring of 16": Scene(array="ring", detectors=16, size=128, seed=1002),
    "Vessels, sphere of 96": Scene(detectors=96, size=128, seed=1003),
}
SMALL = Scene(array="bowl", detectors=64, size=64, seed=1004)
LARGE = {"cpu": Scene(array="bowl", detectors=256, size=128), "cuda": Scene(array="bowl", detectors=1024, size=256)}
PLANE = Scene(array="ring", detectors=64, size=256, noise=0.1)
PANEL, CAPTION, GAP = 256, 24, 6


@dataclass(frozen=True)
class Scan:
    raw: Tensor
    layout: Layout

    @classmethod
    def of(cls, scene: Scene, device: str, dense: bool = False) -> "Scan":
        raw, layout = simulate(
            scene.model_copy(update={"detectors": max(512, 24 * scene.detectors)}) if dense else scene
        )
        return cls(raw.to(choose_device(device).torch), layout)

    def image(self, method: str) -> tuple[Tensor, float | None]:
        """The method's image, and the share of the held-out signal that it explains."""
        kind = "hilbert" if self.layout.grid.is_plane else "ubp"
        traces = filter_traces(self.raw, self.layout, kind, None)
        cleaner = imaging.make_cleaner(load_settings(None, {"method": method, "pat_adn.checkpoint": "ring16-demo"}))
        if cleaner is None:
            return backproject(traces, self.layout), None
        tick = Reporter(ignore).tick
        batch = imaging.reconstruct(traces[None], self.layout, kind, cleaner, tick)
        cleaned = cleaner.run(batch, tick)
        return cleaned.volumes[0], cleaned.metrics.get("explained")


def run(device: str) -> None:
    print(f"{choose_device(device).label}. PSNR is against the direct image of a dense scan.")
    for title, images in side_by_side(device):
        print(f"  {title}")
        dense = images.pop("dense")
        for method, image in images.items():
            print(f"    {method:<8} {psnr(image, dense):5.1f} dB  {vessels(image, dense)}", flush=True)
    print("  64^3, bowl of 64: dB gained over the direct image")
    for fault, scan, reference in faults(device):
        (direct, _), (plain, _), (peeled, explained) = map(scan.image, ("ubp", "zs-a2a", "peel"))
        gains = [psnr(image, reference) - psnr(direct, reference) for image in (plain, peeled)]
        print(f"    {fault:<28} zs-a2a {gains[0]:4.1f}  peel {gains[1]:4.1f}  explained {explained:4.0%}", flush=True)
    for scene, frames in ((LARGE[choose_device(device).torch.type], 3), (PLANE, 21)):
        first = cost(scene, device)
        further = (cost(scene.model_copy(update={"frames": frames}), device) - first) / (frames - 1)
        print(f"    a further frame takes {further / first:.2f} of the first")


def cost(scene: Scene, device: str) -> float:
    """Seconds from a file to its result. The runs above have loaded the kernels."""
    settings = load_settings(None, {"method": "peel", "device": device, "grid.spacing_mm": scene.spacing_mm})
    with TemporaryDirectory() as home:
        write_scan(scan := Path(home, "scan.hdf5"), scene)
        seconds = process(scan, settings, Path(home, "out")).seconds["total"]
    shape = f"{scene.frames} x {scene.size}^{2 if scene.array == 'ring' else 3}"
    memory = f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB at the peak so far"
    if torch.cuda.is_initialized():
        memory += f", {torch.cuda.max_memory_reserved(choose_device(device).torch) / 1e9:.2f} GB on the GPU"
    print(f"  {shape}, {scene.array} of {scene.detectors}: peel takes {seconds:.2f} s; {memory}", flush=True)
    return seconds


def side_by_side(device: str) -> Iterator[tuple[str, dict[str, Tensor]]]:
    for title, scene in SCENES.items():
        scan = Scan.of(scene, device)
        methods = ["ubp", "zs-a2a", *(["pat-adn"] if scene.array == "ring" else []), "peel"]
        images = {method: scan.image(method)[0] for method in methods}
        yield title, images | {"dense": Scan.of(scene, device, dense=True).image("ubp")[0]}


def vessels(image: Tensor, reference: Tensor) -> str:
    """In a volume: the amplitude that bright and faint vessels keep, and how much of the faint ones stands clear."""
    if len(image) == 1:
        return ""
    values, level = (each.cpu().numpy() / reference.max().item() for each in (image, reference))
    nearby = ndimage.maximum_filter(level, 5)
    bright, faint = level > 0.3, (level > 0.08) & (level < 0.25) & (level > 0.8 * nearby)
    clear = (values[faint] > np.quantile(values[nearby < 0.05], 0.999)).mean()
    kept = [values[where].sum() / level[where].sum() for where in (bright, faint)]
    return f"bright vessels keep {kept[0]:.0%}, faint ones {kept[1]:.0%}; {clear:.0%} of the faint stand clear"


def faults(device: str) -> Iterator[tuple[str, Scan, Tensor]]:
    scan, dense_scan = Scan.of(SMALL, device), Scan.of(SMALL, device, dense=True)
    dense = dense_scan.image("ubp")[0]
    random = torch.randn(scan.raw.shape, generator=torch.Generator().manual_seed(0)).to(scan.raw)
    yield "as simulated", scan, dense
    yield "white noise, half the signal", replace(scan, raw=scan.raw + 0.5 * scan.raw.std() * random), dense
    yield "gains off by 20%", replace(scan, raw=scan.raw * (1 + 0.2 * random[:, :1])), dense
    alive = torch.arange(SMALL.detectors, device=scan.raw.device)[:, None] % 20 != 7
    yield "5% of channels dead, kept", replace(scan, raw=scan.raw * alive), dense
    fast = [replace(each, layout=replace(each.layout, speed_of_sound=1515)) for each in (scan, dense_scan)]
    yield "speed of sound off by 1%", fast[0], fast[1].image("ubp")[0]


def picture() -> Image.Image:
    """A row for each scene, on its dense image's scale. Grey is the square root of the amplitude, to show the faint."""
    sheet = Image.new("L", (len(NAMES) * (PANEL + GAP) + GAP, CAPTION + len(SCENES) * (PANEL + GAP)), 40)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for row, (title, images) in enumerate(side_by_side("cpu")):
        top = CAPTION + row * (PANEL + GAP)
        for column, (method, name) in enumerate(NAMES.items()):
            left = GAP + column * (PANEL + GAP)
            if row == 0:
                pen.text((left, 3), name, 255, font)
            if method not in images:
                pen.text((left + PANEL / 2, top + PANEL / 2), "no checkpoint for this array", 170, font, "mm")
                continue
            grey = (images[method].amax(0) / images["dense"].max()).clamp(0, 1).sqrt().flip(0) * 255
            sheet.paste(
                Image.fromarray(grey.byte().numpy()).resize((PANEL, PANEL), Image.Resampling.NEAREST), (left, top)
            )
        pen.text((2 * GAP, top + GAP), title, 255, font, stroke_width=2, stroke_fill=0)
    return sheet


if __name__ == "__main__":
    picture().save(Path(__file__).parents[1] / "docs" / "methods.png", optimize=True)
