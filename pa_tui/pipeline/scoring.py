"""The figures that go with a run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pa_tui.acquisition import open_scan
from pa_tui.config import Settings
from pa_tui.errors import ResultError, ScanError
from pa_tui.geometry.grid import Grid
from pa_tui.metrics.similarity import psnr, ssim
from pa_tui.pipeline.batches import load_frame
from pa_tui.recon.backproject import backproject
from pa_tui.results import Result


def similarity_scores(images: Mapping[str, Tensor], reference: Tensor, label: str) -> dict[str, Any]:
    def scores(measure: Any) -> dict[str, float | None]:
        return {"clean": None} | {kind: measure(image, reference) for kind, image in images.items()}

    return {"psnr": scores(psnr), "ssim": scores(ssim), "reference": label}


def load_reference(path: Path, settings: Settings, grid: Grid, device: torch.device) -> Tensor:
    """The first direct image of a result file, or of a dense scan read with these settings, on that grid."""
    try:
        result = Result(path)
    except ResultError:
        dense = open_scan(path, settings)
        if dense.stack_z is not None:
            raise ScanError(f"{path.name}: a sweep cannot be a reference. Process it, and give its result.") from None
        traces, layout = load_frame(dense, 0, device)
        return backproject(traces[0], replace(layout, grid=grid))
    if result.grid.shape != grid.shape or not all(map(np.allclose, result.grid.axes, grid.axes)):
        raise ScanError(f"{path.name}: the reference is on another grid. Give its scan, or process it on this grid.")
    return torch.from_numpy(result.volume("ubp")).to(device)
