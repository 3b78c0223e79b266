"""Back-projection beside gapat and PATATO (the `bench` extra), on the same traces and voxels.

Times are warm, and the best of a few calls. Each peer's image is compared with ours, to show that both did the job.
"""

import subprocess
import sys
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from benchmarks import peer_process
from benchmarks.peer_process import fastest
from benchmarks.scenes import simulate
from pa_tui.pipeline.device import choose_device
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Scene

VOLUMES = {"cpu": Scene(detectors=512, size=128), "cuda": Scene(detectors=1024, size=256)}
FRAME = Scene(array="ring", detectors=256, size=333, spacing_mm=0.075)
FRAMES = {"cpu": 16, "cuda": 512}
PEER_SECONDS = {"cpu": 300, "cuda": 60}


def run(device: str) -> None:
    chosen = choose_device(device)
    kind, volume = chosen.torch.type, VOLUMES[chosen.torch.type]
    print(f"One image of {volume.size}^3 from {volume.detectors} detectors, {chosen.label}")
    compare(volume, 1, chosen.torch, ("gapat", "patato"))
    print(f"{FRAMES[kind]} frames of {FRAME.size}^2 from {FRAME.detectors} detectors, {chosen.label}")
    compare(FRAME, FRAMES[kind], chosen.torch, ("patato",))


def compare(scene: Scene, frames: int, device: torch.device, peers: tuple[str, ...]) -> None:
    one, layout = simulate(scene)
    raw = one * torch.linspace(1, 2, frames)[:, None, None]
    filtered = filter_traces(raw.to(device), layout, "ubp", None)

    def on_device() -> torch.Tensor:
        images = backproject(filtered, layout)
        images.flatten()[-1].item()  # waits for a GPU
        return images

    def whole_call() -> torch.Tensor:
        return backproject(filter_traces(raw.to(device), layout, "ubp", None), layout).cpu()

    # Each peer is held against our time for the work that it does.
    (bare, images), (whole, _) = fastest(on_device, 3), fastest(whole_call, 3)
    ours = {"patato": bare, "gapat": whole}
    _print("pa-tui", bare, frames, "filtered traces to images, on the device")
    _print("pa-tui", whole, frames, "raw traces to images, from and to host memory")

    with tempfile.TemporaryDirectory() as folder:
        case, answer = Path(folder, "case.npz"), Path(folder, "answer.npz")
        np.savez(
            case,
            raw=raw[:1].numpy(),
            filtered=filtered.cpu().numpy(),
            positions=layout.positions,
            normals=layout.normals,
            counts=layout.grid.shape[::-1],
            spacing=layout.grid.spacing,
            rate=layout.sampling_rate,
            speed=layout.speed_of_sound,
        )
        for peer in peers:
            if obstacle := run_peer(peer, str(device), case, answer):
                print(f"  {peer:<14}skipped: {obstacle}")
                continue
            with np.load(answer) as found:
                seconds = float(found["seconds"])
                likeness = np.corrcoef(found["image"].ravel(), images[0].cpu().numpy().ravel())[0, 1]
            work = "raw traces, less its start-up" if peer == "gapat" else "filtered traces"
            verdict = f"{work}; pa-tui is {seconds / ours[peer]:.1f}x as fast; images correlate {likeness:.2f}"
            _print(f"{peer} {version(peer)}", seconds, frames, verdict)


def run_peer(peer: str, device: str, case: Path, answer: Path) -> str | None:
    """Why it gave no answer, if so."""
    if find_spec(peer.partition("-")[0]) is None:
        return "not installed"
    command = [sys.executable, "-P", peer_process.__file__, peer, device, case, answer]
    limit = PEER_SECONDS[device.partition(":")[0]]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return f"took over {limit} s"
    return f"exit status {done.returncode}: {done.stderr.strip().rpartition(chr(10))[2]}" if done.returncode else None


def _print(name: str, seconds: float, frames: int, remark: str) -> None:
    figure = f"{seconds * 1e3:9.1f} ms" if frames == 1 else f"{frames / seconds:9.1f} frames/s"
    print(f"  {name:<14}{figure}  {remark}", flush=True)
