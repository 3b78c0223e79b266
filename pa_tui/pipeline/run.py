"""One scan to one result: read, filter, back-project, clean, score, write. Every interface's runs are made here."""

import traceback
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import torch

from pa_tui.acquisition import Acquisition
from pa_tui.config import Settings, override
from pa_tui.errors import Cancelled, PaTuiError, ScanError
from pa_tui.flags import Flag
from pa_tui.gpu import describe_error
from pa_tui.methods.registry import METHODS
from pa_tui.pipeline.assumptions import completed, filter_to_keep
from pa_tui.pipeline.batches import Shots, read_batches, read_shot
from pa_tui.pipeline.device import Device, choose_device, is_callers_own, record_success, run_on_device
from pa_tui.pipeline.imaging import Imager, Images
from pa_tui.pipeline.reporter import Reporter
from pa_tui.pipeline.scoring import score_run
from pa_tui.pipeline.startup_check import load_cpu_kernel
from pa_tui.progress import Report, Stage, ignore
from pa_tui.results import Result, instruments
from pa_tui.results.history import read_runs
from pa_tui.results.needs import Needs
from pa_tui.results.plan import CLEANING_FAILED, Plan, plan_run
from pa_tui.results.settings import settings_digest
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


def make_run(plan: Plan, report: Report = ignore, *, live_previews: bool = True, keep_free: float = 0) -> Result:
    """If the cleaner fails, the direct image is saved as a run of its own. Any other failure leaves nothing.

    The result must leave `keep_free` bytes on its disk.
    """
    needs = Needs.of(plan.acquisition, plan.settings)
    needs.check_can_ever_fit(plan.folder.parent, keep_free)
    needs.check_fits_now(plan.folder.parent, keep_free)
    reporter = Reporter(report, live_previews and report is not ignore, plan.seconds)
    try:
        with needs.explaining_lack_of_memory():
            return run_on_device(plan.settings.device, partial(_attempt, plan, reporter, ()))
    except (Cancelled, ScanError, OSError):
        raise
    except Exception as error:
        if METHODS[plan.settings.method].cleaner is None or is_callers_own(error):
            raise
        traceback.clear_frames(error.__traceback__)  # they hold the cleaner's tensors
        fail_with_direct_image(plan, error, reporter)


def fail_with_direct_image(plan: Plan, failure: Exception, reporter: Reporter) -> NoReturn:
    """Save the direct image of a run whose cleaner failed, and raise that failure."""
    with suppress(Exception):  # the first failure is the one to report
        saved = f"The direct image is saved as {_save_direct(plan, failure, reporter).name}."
        if isinstance(failure, PaTuiError):
            failure.args = (f"{failure} {saved}",)
        else:
            failure.add_note(saved)
    raise failure


def preview(acquisition: Acquisition, settings: Settings, report: Report, out: Path | None = None) -> None:
    """Report the first direct image as a run into `out` would make it, and write nothing."""
    direct, reporter = override(settings, {"method": "ubp"}), Reporter(report)
    with Needs.of(acquisition, direct).explaining_lack_of_memory():
        shot = read_shot(acquisition, 0, 0)

        def attempt(device: Device) -> None:
            Imager(completed(acquisition, settings, device.torch, out), direct, device.torch, reporter).images(shot)

        run_on_device(settings.device, attempt)


def _save_direct(plan: Plan, failure: Exception, reporter: Reporter) -> Path:
    settings = override(plan.settings, {"method": "ubp"})
    direct = replace(plan, settings=settings, digest=settings_digest(settings))
    for run in read_runs(plan.folder):
        if (run.fingerprint, run.settings_digest) == (direct.fingerprint, direct.digest):
            return run.path
    flag = Flag(CLEANING_FAILED, f"not cleaned, because {plan.settings.method} failed: {describe_error(failure)}")
    return run_on_device(settings.device, partial(_attempt, direct, reporter, [flag])).path


def _attempt(plan: Plan, reporter: Reporter, flags: Sequence[Flag], device: Device) -> Result:
    reporter.losses.clear()
    with reporter.stage(Stage.READ):
        opened, out = plan.acquisition, plan.folder.parent
        plan = replace(plan, acquisition=completed(opened, plan.settings, device.torch, out))
        chosen = filter_to_keep(opened, plan.settings, device.torch, out)
        size = plan.acquisition.frames, len(plan.acquisition.wavelengths_nm)
        imager = Imager(plan.acquisition, plan.settings, device.torch, reporter, run_size=size)
    with ExitStack() as stack:
        writer = _write_images(plan, imager, reporter, stack)
        plan.check_unchanged()
        with reporter.stage(Stage.SCORE, 0.97):
            metrics, regions = score_run(plan, writer, device.torch)
        with reporter.stage(Stage.WRITE, 1):
            writer.wait()
        # Nothing that the GPU can fail at comes after the seal, or the run would be stored twice.
        details = {"seconds": reporter.seconds, "device": device.label, "versions": VERSIONS}
        flags = [*flags, *imager.flags, *device.flags]
        path = writer.seal(metrics | imager.metrics, flags, details, imager.arrays, reporter.losses, regions)
    if chosen:
        instruments.remember(out, opened, chosen)
    record_success(device)
    return Result(path)


def _write_images(plan: Plan, imager: Imager, reporter: Reporter, stack: ExitStack) -> RunWriter:
    """The next batch is read, and the last images are written, while the device works."""
    acquisition = plan.acquisition
    batches = stack.enter_context(closing(read_batches(acquisition)))
    open_file = cache(lambda: stack.enter_context(new_run(plan)))  # only once the first image is on screen

    def write(kind: str, shots: Shots, images: Images) -> None:
        with reporter.stage(Stage.WRITE):
            volumes = None if images.volumes is None else images.volumes.cpu().numpy()
            projections = {view: each.cpu().numpy() for view, each in images.projections.items()}
            open_file().put(kind, shots.places, volumes, projections)

    left, done = acquisition.frames * len(acquisition.wavelengths_nm), 0.0
    while left:
        with reporter.stage(Stage.READ):
            shots = next(batches)
        least = LEARNING_SHARE if imager.cleaner and not done else 0
        share = (IMAGES_DONE - done) * max(len(shots.places) / left, least)
        images = imager.images(shots, done, done + share, partial(write, "ubp", shots))
        if "clean" in images:
            write("clean", shots, images["clean"])
        del images  # before the next batch needs the memory
        left, done = left - len(shots.places), done + share
    open_file().finish_images()
    return open_file()
