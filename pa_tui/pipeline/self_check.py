"""The self-check: thin the scan's array, clean that image, and score it against the direct image from all detectors.

Its PSNR and SSIM describe the method on a thinner array. They never describe the run's own images.
"""

from pathlib import Path

import numpy as np

from pa_tui.acquisition import fingerprint, open_scan
from pa_tui.config import Settings, override
from pa_tui.metrics import SELF_CHECK, Metrics
from pa_tui.pipeline import imaging
from pa_tui.pipeline.batches import load_frame
from pa_tui.pipeline.device import Device, run_on_device
from pa_tui.pipeline.reporter import Reporter
from pa_tui.pipeline.scoring import similarity_scores
from pa_tui.progress import Report, Stage, ignore
from pa_tui.recon.backproject import backproject_subsets
from pa_tui.recon.projections import project_maxima
from pa_tui.results import Result, edit_notes

FEWEST_DETECTORS = 64


def self_check(result: Path, report: Report = ignore, device: str | None = None) -> Metrics:
    """Score a finished run, and keep the scores in its scan's notes. Empty if no self-check is due."""
    run = Result(result)
    settings = Settings.model_validate(run.settings | ({"device": device} if device else {}))
    if not run.wants_self_check:
        return {}
    settings, reporter = (
        override(settings, {"method": run.stored_metrics.get("cleaned_by", settings.method)}),
        Reporter(report),
    )
    scores = run_on_device(settings.device, lambda chosen: _score(run, settings, reporter, chosen))
    with edit_notes(result.parent) as notes:
        notes.self_checks[result.name] = dict(scores)
    return scores


def _score(run: Result, settings: Settings, reporter: Reporter, device: Device) -> Metrics:
    stride = settings.metrics.self_check
    with reporter.stage(Stage.SELF_CHECK, 0.15):
        acquisition = open_scan(run.source, settings)
        if acquisition.layout.detectors < max(FEWEST_DETECTORS, 4 * stride):
            return {"reference": f"no self-check under {max(FEWEST_DETECTORS, 4 * stride)} detectors"}
        if fingerprint(acquisition) != run.fingerprint:
            return {"reference": "no self-check: the scan has changed since this run"}
        frame = 0 if acquisition.stack_z is None else acquisition.frames // 2
        traces, layout = load_frame(acquisition, frame, device.torch)
        if (subset := settings.zs_a2a.subset) >= 1:
            settings = override(settings, {"zs_a2a.subset": min(subset / layout.detectors, 0.999)})
        cleaner = imaging.make_cleaner(settings)
        if cleaner and (obstacle := cleaner.self_check_obstacle(len(range(0, layout.detectors, stride)))):
            return {"reference": f"no self-check: {obstacle}"}
        reference = backproject_subsets(traces[0], layout, None, reporter.tick)[0]
        if not reference.max() > 0:
            return {"reference": "no self-check: the image is empty"}
        kept = np.s_[::stride]
        batch = imaging.reconstruct(traces[:1, kept], layout.select(kept), acquisition.filter, cleaner, reporter.tick)

    with reporter.stage(Stage.SELF_CHECK, 1):
        label = f"{SELF_CHECK}1/{stride} of the detectors against all"
        images = {"ubp": batch.direct[0]}
        if cleaner:
            _, cleaned = imaging.clean(batch, cleaner, reporter.tick)
            if cleaned.volumes is not None and cleaned.volumes.equal(batch.direct):
                return {"reference": f"no self-check: the method changed nothing at {batch.layout.detectors} detectors"}
            if cleaned.volumes is None:
                reference, images["ubp"] = (
                    project_maxima(each, layout.grid)["xy"] for each in (reference, images["ubp"])
                )
                label += ", on the xy projection"
            images["clean"] = (cleaned.projections["xy"] if cleaned.volumes is None else cleaned.volumes)[0]
        return similarity_scores(images, reference, "; ".join([label, *device.flags]))
