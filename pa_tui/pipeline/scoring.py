"""The figures that go with a run."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import degrees
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pa_tui.acquisition import open_scan
from pa_tui.config import Settings, override
from pa_tui.errors import ResultError, ScanError
from pa_tui.geometry.grid import Grid
from pa_tui.metrics import Metrics, Scores
from pa_tui.metrics.contrast import CnrBoxes, choose_boxes, contrast_scores
from pa_tui.metrics.similarity import psnr, ssim
from pa_tui.pipeline.assumptions import with_body
from pa_tui.pipeline.batches import load_frame
from pa_tui.recon.backproject import backproject
from pa_tui.results import Result, read_notes
from pa_tui.results.plan import Plan
from pa_tui.results.writer import RunWriter


def score_run(plan: Plan, writer: RunWriter, device: torch.device) -> tuple[Metrics, CnrBoxes]:
    """The figures of the run's first image, and the CNR boxes that this image suggests."""
    grid = writer.grid
    fresh = choose_boxes(writer.first["ubp"][grid.main_view], grid)
    metrics = contrast_scores(writer.first, writer.settle_cnr_boxes(read_notes(plan.folder), fresh), grid)
    if path := plan.settings.metrics.reference:
        alike = {"signal.filter": plan.acquisition.filter, "signal.phase_deg": degrees(plan.acquisition.phase)}
        reference = load_reference(path, override(plan.settings, alike), grid, device)
        volumes = {kind: torch.from_numpy(volume).to(reference) for kind, volume in writer.first_volumes().items()}
        metrics |= similarity_scores(volumes, reference, path.name)
    return metrics, fresh


def similarity_scores(images: Mapping[str, Tensor], reference: Tensor, label: str) -> Metrics:
    def scores(measure: Callable[[Tensor, Tensor], float]) -> Scores:
        clean = measure(images["clean"], reference) if "clean" in images else None
        return {"ubp": measure(images["ubp"], reference), "clean": clean}

    return {"psnr": scores(psnr), "ssim": scores(ssim), "reference": label}


def load_reference(path: Path, settings: Settings, grid: Grid, device: torch.device) -> Tensor:
    """The first direct image of a result file, or of a dense scan read with these settings, on that grid."""
    try:
        result = Result(path)
    except ResultError:
        dense = open_scan(path, settings)
        if dense.stack_z is not None:
            raise ScanError(f"{path.name}: a sweep cannot be a reference. Process it, and give its result.") from None
        traces, layout = load_frame(with_body(dense, settings, device), 0, device)
        return backproject(traces[0], replace(layout, grid=grid))
    if result.grid.shape != grid.shape or not all(map(np.allclose, result.grid.axes, grid.axes)):
        raise ScanError(f"{path.name}: the reference is on another grid. Give its scan, or process it on this grid.")
    return torch.from_numpy(result.volume("ubp")).to(device)
