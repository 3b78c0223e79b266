"""PAT-ADN: the time of a training step and of one image."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from torch import Tensor

from pa_tui.methods.pat_adn.catalog import SHIPPED
from pa_tui.methods.pat_adn.checkpoint import load_checkpoint
from pa_tui.methods.pat_adn.inference import Runner, clean_images
from pa_tui.methods.pat_adn.networks import Remover
from pa_tui.methods.pat_adn.settings import TrainingSettings
from pa_tui.methods.pat_adn.training.trainer import Trainer
from pa_tui.pipeline.device import choose_device


def run(device: str) -> None:
    chosen = choose_device(device)
    print(f"PAT-ADN on {chosen.label}")
    on_gpu = chosen.torch.type == "cuda"
    settings, side = (TrainingSettings(), 256) if on_gpu else (TrainingSettings(width=8, batch=1), 128)
    trainer = Trainer(settings, chosen.torch)
    sparse, full = torch.rand(2, settings.batch, 1, side, side, device=chosen.torch) * 2 - 1
    step = _milliseconds(lambda: trainer.train_step(sparse, full, 1000), 10)
    print(f"  training step, width {settings.width}, batch {settings.batch}, {side}^2: {step:.1f} ms")
    removers = {
        "width 64": (Remover(64), 256),
        "width 64, the authors' layout": (Remover(64, 3, "reflect"), 256),
        "ring16-demo": (load_checkpoint(SHIPPED / "ring16-demo.safetensors")[0], 128),
    }
    for name, (remover, side) in removers.items():
        work = partial(clean_images, Runner(remover, chosen.torch), torch.randn(1, side, side, device=chosen.torch))
        print(f"  one {side}^2 image, {name}: {_milliseconds(work, 50 if on_gpu else 3):.2f} ms")


def _milliseconds(work: Callable[[], Tensor], repeats: int) -> float:
    """The median, after two calls in which anything is compiled or captured."""
    times = []
    for _ in range(2 + repeats):
        began = time.perf_counter()
        work().sum().item()  # waits for the GPU
        times.append(time.perf_counter() - began)
    return 1e3 * median(times[2:])
