"""One scan to one result: read, filter, back-project, clean, score, write. Every interface calls `process`."""

import gc
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from pa_tui.acquisition import Acquisition, fingerprint, open_scan, signature
from pa_tui.acquisition.checks import FrameCheck, describe
from pa_tui.config import Settings
from pa_tui.errors import IncompleteScanError, ScanError
from pa_tui.metrics.contrast import Regions, choose_regions, contrast_scores
from pa_tui.pipeline import imaging
from pa_tui.pipeline.batches import read_batches
from pa_tui.pipeline.device import Device, choose_device, run_small_backprojection
from pa_tui.pipeline.imaging import Images
from pa_tui.pipeline.reporter import Reporter
from pa_tui.pipeline.scoring import load_reference, similarity_scores
from pa_tui.progress import Preview, Report, Stage, ignore
from pa_tui.recon.memory import pieces_divided_by
from pa_tui.recon.projections import first_projections
from pa_tui.results import Notes, read_notes, resolve_settings, scan_folder, settings_digest
from pa_tui.results.settings import describe_settings, placement_digest
from pa_tui.results.writer import RunWriter, new_run

VERSIONS = {"pa-tui": version("pa-tui"), "torch": torch.__version__}


@dataclass(frozen=True)
class Run:
    path: Path
    metrics: dict[str, Any]
    seconds: dict[str, float]
    flags: tuple[str, ...]


def warm_up(settings: Settings) -> Device:
    """Load the kernel now, so that the first scan does not wait for it."""
    device = choose_device(settings.device)
    run_small_backprojection(device.torch)
    return device


def process(
    source: Path,
    settings: Settings,
    out: Path,
    report: Report = ignore,
    *,
    overrides: Mapping[str, Any] | None = None,
    flags: Sequence[str] = (),
    live_previews: bool = True,
) -> Run:
    """Add a run of that scan to the results folder `out`. A run that fails or is cancelled leaves nothing there.

    `overrides` beat the scan's profile and accepted speed of sound; `flags` are stored with the result.
    """
    settings = resolve_settings(settings, source, out, overrides)
    device = choose_device(settings.device)
    reporter = Reporter(report, live_previews and report is not ignore)

    def attempt(device: Device, *notes: str) -> Run:
        reporter.losses.clear()
        with torch.cuda.device(device.torch) if device.torch.type == "cuda" else nullcontext():
            return _Attempt(source, settings, out.absolute(), device, reporter, [*flags, *notes]).run()

    for divisor, notes in ((1, []), (16, ["GPU memory ran short: done in smaller pieces"])):
        try:
            with pieces_divided_by(divisor):
                return attempt(device, *notes)
        except torch.OutOfMemoryError:
            pass  # its traceback holds the tensors until this block is left
        gc.collect()
        torch.cuda.empty_cache()
    return attempt(choose_device("cpu"), "GPU memory ran out: done on the CPU")


class _Attempt:
    def __init__(
        self, source: Path, settings: Settings, out: Path, device: Device, reporter: Reporter, flags: list[str]
    ) -> None:
        self.source, self.settings, self.out, self.device = source, settings, out, device
        self.reporter, self.flags = reporter, flags
        self.checks: list[FrameCheck] = []

    def run(self) -> Run:
        reporter = self.reporter
        with reporter.stage(Stage.READ):
            self.acquisition, self.signature = _open(self.source, self.settings)
            self.cleaner = imaging.make_cleaner(self.settings)
        with ExitStack() as stack:
            writer = self._write_images(stack)
            with reporter.stage(Stage.READ):
                digest = fingerprint(self.acquisition)
                if signature(self.source) != self.signature:
                    raise IncompleteScanError(f"{self.source.name}: changed while it was read. Try it again.")
            return self._seal(writer, digest)

    def _write_images(self, stack: ExitStack) -> RunWriter:
        acquisition, reporter, cleaner = self.acquisition, self.reporter, self.cleaner
        batches, writer = read_batches(acquisition, self.checks), None
        left, fraction = acquisition.frames * len(acquisition.wavelengths_nm), 0.0
        while left:
            with reporter.stage(Stage.READ):
                shots = next(batches)
            # A method that learns spends its time on the first batch.
            share = (0.95 - fraction) * max(len(shots.places) / left, 0.3 if cleaner and not writer else 0)
            with reporter.stage(Stage.FILTER):
                traces, layout = shots.filtered(acquisition, self.device.torch)
            with reporter.stage(Stage.BACKPROJECT, fraction + share * (0.1 if cleaner else 1)):
                batch = imaging.reconstruct(traces, layout, acquisition.filter, cleaner, reporter.tick)
                images = {"ubp": Images.of(batch.direct, layout.grid)}
                if not images["ubp"].finite:
                    raise ScanError(f"{self.source.name}: its samples are too large to be real. Check input.dtype.")
                if not writer:
                    reporter.show(Preview("ubp", first_projections(images["ubp"].projections), layout.grid))
            if cleaner:
                with reporter.stage(Stage.CLEAN, fraction + share):
                    images["clean"] = imaging.clean(batch, cleaner, reporter.tick)
                    if not writer:
                        reporter.show(Preview("clean", first_projections(images["clean"].projections), layout.grid))
            with reporter.stage(Stage.WRITE):
                writer = writer or stack.enter_context(new_run(self.out, acquisition))
                for kind in list(images):
                    _put(writer, kind, shots.places, images.pop(kind))
            left, fraction = left - len(shots.places), fraction + share
            del batch
        assert writer is not None
        writer.finish_images()
        return writer

    def _seal(self, writer: RunWriter, digest: str) -> Run:
        acquisition, settings, cleaner, grid = self.acquisition, self.settings, self.cleaner, writer.grid
        with self.reporter.stage(Stage.SCORE, 0.97):
            fresh = choose_regions(writer.first["ubp"][grid.main_view], grid)

            def settle_regions(notes: Notes) -> Regions:
                return notes.settle_regions(placement_digest(settings), grid.main_view, fresh)

            regions = settle_regions(read_notes(scan_folder(self.out, self.source)))
            metrics = contrast_scores(writer.first, regions, grid) | (cleaner.details if cleaner else {})
            if path := settings.metrics.reference:
                reference = load_reference(path, settings, grid, self.device.torch)
                volumes = {kind: torch.from_numpy(v).to(reference) for kind, v in writer.first_volumes().items()}
                metrics |= similarity_scores(volumes, reference, path.name)
        found = describe(self.checks, acquisition.channels)
        flags = tuple(dict.fromkeys([*found, *self.flags, *acquisition.flags, *(cleaner.flags if cleaner else ())]))
        with self.reporter.stage(Stage.WRITE, 1):
            details = {
                "created": time.time(),
                "seconds": self.reporter.seconds,
                "flags": flags,
                "origins": dict(acquisition.origins),
                "fingerprint": digest,
                "settings_digest": settings_digest(settings),
                "wavelengths_nm": acquisition.wavelengths_nm,
                "device": self.device.label,
                "versions": VERSIONS,
            }
            arrays = cleaner.arrays if cleaner else {}
            described = describe_settings(settings, acquisition)
            path = writer.seal(described, metrics, details, arrays, self.reporter.losses, settle_regions)
        return Run(path, metrics, self.reporter.seconds, flags)


def _open(source: Path, settings: Settings) -> tuple[Acquisition, object]:
    try:
        before = signature(source)
    except OSError:
        before = None  # `open_scan` says why
    return open_scan(source, settings), before


def _put(writer: RunWriter, kind: str, places: list[tuple[int, int]], images: Images) -> None:
    volumes = None if images.volumes is None else images.volumes.cpu().numpy()
    projections = {view: stack.cpu().numpy() for view, stack in images.projections.items()}
    for index, place in enumerate(places):
        volume = None if volumes is None else volumes[index]
        writer.put(kind, place, volume, {view: stack[index] for view, stack in projections.items()})
