"""Which processor does the work."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch

from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.recon.backproject import backproject


@dataclass(frozen=True)
class Device:
    torch: torch.device
    label: str
    notice: str | None = None  # why a GPU that was wanted, or is there, goes unused


@cache
def choose_device(name: str) -> Device:
    """The named GPU if the back-projection kernel runs on it, else the CPU."""
    if name == "cpu" or (name == "auto" and not _has_nvidia_driver()):
        return _cpu()
    if not torch.cuda.is_available():
        cause = "torch finds no usable GPU" if torch.version.cuda else "this is a CPU build of torch"
        return _cpu(f"Working on the CPU: {cause}.")
    gpu = torch.device("cuda", torch.device("cuda" if name == "auto" else name).index or 0)
    try:
        run_small_backprojection(gpu)
    except Exception as error:  # Triton passes on whatever its compiler, linker and driver raise
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        return _cpu(f"Working on the CPU: the kernel failed on {gpu}: {cause}")
    return Device(gpu, torch.cuda.get_device_name(gpu))


def run_small_backprojection(device: torch.device) -> None:
    """Compile or load the kernel, and wait for its answer."""
    positions = np.array([[0.0, 0.0, 0.05], [0.0, 0.0, 0.002]])
    layout = Layout(positions, -positions, 40e6, 1500.0, 0.0, Grid.from_fov([-8e-4, 8e-4] * 3, 1e-4))
    image = backproject(torch.ones(2, 2048, device=device), layout).cpu()
    if not torch.allclose(image, torch.ones(()), atol=1e-3):
        raise RuntimeError("it gave a wrong image")


def _has_nvidia_driver() -> bool:
    return torch.cuda.is_available() or Path("/dev/nvidiactl").exists()


def _cpu(notice: str | None = None) -> Device:
    return Device(torch.device("cpu"), f"CPU x{torch.get_num_threads()}", notice)
