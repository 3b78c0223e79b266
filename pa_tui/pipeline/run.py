"""One scan to one result: read, filter, back-project, clean, score, write. Every interface's runs are made here."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from pa_tui.acquisition import Acquisition
from pa_tui.config import Settings, override
from pa_tui.pipeline.batches import read_batches, read_shot
from pa_tui.pipeline.device import Device, choose_device, run_on_device
from pa_tui.pipeline.imaging import Imager, Images
from pa_tui.pipeline.reporter import Reporter
from pa_tui.pipeline.scoring import score_run
from pa_tui.pipeline.startup_check import load_cpu_kernel
from pa_tui.progress import Report, Stage, ignore
from pa_tui.results import Result
from pa_tui.results.plan import Plan, plan_run
from pa_tui.results.writer import RunWriter, new_run

VERSIONS = {"pa-tui": version("pa-tui"), "torch": torch.__version__}
IMAGES_DONE = 0.95  # of a run's progress
LEARNING_SHARE = 0.3  # of that, at least, for the first batch: a method that learns spends its time there


def warm_up(settings: Settings) -> Device:
    """Load the kernels now, so that the first scan does not wait for them."""
    load_cpu_kernel()
    return choose_device(settings.device)


def process(
    source: Path, settings: Settings, out: Path, report: Report = ignore, *, overrides: Mapping[str, Any] | None = None
) -> Result:
    """Add a run of that scan to the results folder `out`."""
    return make_run(plan_run(source, settings, out, overrides), report)


def make_run(plan: Plan, report: Report = ignore, *, live_previews: bool = True) -> Result:
    """A run that fails or is cancelled leaves nothing in the results folder."""
    reporter = Reporter(report, live_previews and report is not ignore, plan.seconds)
    return run_on_device(plan.settings.device, partial(_attempt, plan, reporter))


def preview(acquisition: Acquisition, settings: Settings, report: Report) -> None:
    """Report the first direct image, and write nothing."""
    direct, shot = override(settings, {"method": "ubp"}), read_shot(acquisition, 0, 0)
    reporter = Reporter(report)
    run_on_device(settings.device, lambda device: Imager(acquisition, direct, device.torch, reporter).images(shot))


def _attempt(plan: Plan, reporter: Reporter, device: Device) -> Result:
    reporter.losses.clear()
    with reporter.stage(Stage.READ):
        imager = Imager(plan.acquisition, plan.settings, device.torch, reporter)
    with ExitStack() as stack:
        writer = _write_images(plan, imager, reporter, stack)
        plan.check_unchanged()
        with reporter.stage(Stage.SCORE, 0.97):
            metrics, regions = score_run(plan, writer, device.torch)
        with reporter.stage(Stage.WRITE, 1):
            details = {"seconds": reporter.seconds, "device": device.label, "versions": VERSIONS}
            path = writer.seal(
                metrics | imager.metrics,
                [*imager.flags, *device.flags],
                details,
                imager.arrays,
                reporter.losses,
                regions,
            )
    return Result(path)


def _write_images(plan: Plan, imager: Imager, reporter: Reporter, stack: ExitStack) -> RunWriter:
    """The file is opened only once the first images are on screen."""
    acquisition = plan.acquisition
    batches, writer = read_batches(acquisition), None
    left, done = acquisition.frames * len(acquisition.wavelengths_nm), 0.0
    while left:
        with reporter.stage(Stage.READ):
            shots = next(batches)
        least = LEARNING_SHARE if imager.cleaner and not writer else 0
        share = (IMAGES_DONE - done) * max(len(shots.places) / left, least)
        images = imager.images(shots, done, done + share)
        with reporter.stage(Stage.WRITE):
            writer = writer or stack.enter_context(new_run(plan))
            for kind in list(images):
                _put(writer, kind, shots.places, images.pop(kind))
        left, done = left - len(shots.places), done + share
    assert writer is not None
    writer.finish_images()
    return writer


def _put(writer: RunWriter, kind: str, places: list[tuple[int, int]], images: Images) -> None:
    volumes = None if images.volumes is None else images.volumes.cpu().numpy()
    projections = {view: stack.cpu().numpy() for view, stack in images.projections.items()}
    for index, place in enumerate(places):
        volume = None if volumes is None else volumes[index]
        writer.put(kind, place, volume, {view: stack[index] for view, stack in projections.items()})
