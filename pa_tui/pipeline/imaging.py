"""From raw traces to images, flags and a method's figures. Every interface makes its images here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pa_tui.acquisition import Acquisition
from pa_tui.acquisition.checks import FrameCheck, describe
from pa_tui.config import Settings
from pa_tui.errors import MethodError, ScanError
from pa_tui.flags import Flag
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.methods.base import Batch, Cleaned, Cleaner
from pa_tui.methods.registry import METHODS
from pa_tui.metrics import Metrics
from pa_tui.pipeline.batches import Shots
from pa_tui.pipeline.reporter import Reporter
from pa_tui.pipeline.verdict import Evidence
from pa_tui.progress import Preview, Stage, Tick, ignore
from pa_tui.recon.backproject import backproject_subsets
from pa_tui.recon.projections import first_projections, project_maxima

DIRECT_SHARE = 0.1  # of a batch's progress, where it is also cleaned


@dataclass(frozen=True)
class Images:
    volumes: Tensor | None  # (images, z, y, x); None where only the projections were cleaned
    projections: dict[str, Tensor]  # (images, rows, columns) by view

    @classmethod
    def of(cls, cleaned: Cleaned | Tensor, grid: Grid) -> Self:
        if isinstance(cleaned, Tensor):
            return cls(cleaned, project_maxima(cleaned, grid))
        return cls(None, dict(cleaned.projections)) if cleaned.volumes is None else cls.of(cleaned.volumes, grid)

    @property
    def finite(self) -> bool:
        """A NaN or an infinity anywhere shows in the extremes."""
        parts = self.projections.values() if self.volumes is None else [self.volumes]
        return all(extreme.isfinite() for part in parts for extreme in part.aminmax())


class Imager:
    """Images one scan a batch at a time, and gathers what the batches say about it."""

    def __init__(
        self,
        acquisition: Acquisition,
        settings: Settings,
        device: torch.device,
        reporter: Reporter,
        run_size: tuple[int, int] = (1, 1),
    ) -> None:
        """`run_size` is how many frames and wavelengths will be asked for."""
        self.cleaner = make_cleaner(settings)
        self.metrics = Metrics()
        self.evidence: Evidence | None = None  # of the first batch, once it is cleaned
        self.arrays: dict[str, np.ndarray] = {}
        self._acquisition, self._device, self._reporter, self._run_size = acquisition, device, reporter, run_size
        self._checks: dict[int, FrameCheck] = {}
        self._method_flags: list[Flag] = []

    @property
    def flags(self) -> tuple[Flag, ...]:
        found = describe(list(self._checks.values()), self._acquisition.channels)
        return tuple(dict.fromkeys([*found, *self._acquisition.flags, *self._method_flags]))

    def images(
        self, shots: Shots, start: float = 0, end: float = 1, on_direct: Callable[[Images], object] = ignore
    ) -> dict[str, Images]:
        """The "ubp" images and, if the method cleans, the "clean" ones. Progress goes from `start` to `end`."""
        acquisition, reporter, cleaner, first = self._acquisition, self._reporter, self.cleaner, not self._checks
        self._checks |= shots.checks
        with reporter.stage(Stage.FILTER):
            traces, layout = shots.filtered(acquisition, self._device)
        with reporter.stage(Stage.BACKPROJECT, start + (end - start) * (DIRECT_SHARE if cleaner else 1)):
            batch = reconstruct(traces, layout, acquisition.filter, cleaner, reporter.tick)
            batch = replace(batch, places=shots.places, run_size=self._run_size)
            images = {"ubp": Images.of(batch.direct, layout.grid)}
            if not images["ubp"].finite:
                if batch.direct.is_cuda:  # the CPU then decides whether the scan is at fault
                    raise FloatingPointError("It gave values that are not finite")
                raise ScanError(f"{acquisition.source.name}: its samples are too large to be real. Check input.dtype.")
            if first:
                reporter.depth_direction = layout.depth_direction
                reporter.show(Preview("ubp", first_projections(images["ubp"].projections), layout.grid))
        on_direct(images["ubp"])
        if cleaner:
            with reporter.stage(Stage.CLEAN, end):
                cleaned, images["clean"] = clean(batch, cleaner, reporter.tick)
                if first:
                    reporter.show(Preview("clean", first_projections(images["clean"].projections), layout.grid))
            if first:
                with reporter.stage(Stage.SCORE):
                    self.evidence = Evidence.of(traces, layout, cleaned.flags)
                    self.metrics |= self.evidence.judge(batch.direct, cleaned.volumes)
            self.metrics |= cleaned.metrics
            self.arrays |= cleaned.arrays
            self._method_flags += cleaned.flags
        return images


def make_cleaner(settings: Settings) -> Cleaner | None:
    """None for `ubp`. Only the chosen method is imported."""
    name = METHODS[settings.method].cleaner
    return resolve_name(name)(settings) if name else None


def reconstruct(traces: Tensor, layout: Layout, kind: str, cleaner: Cleaner | None, tick: Tick) -> Batch:
    """The direct images, with those of any subsets that the cleaner asks for."""
    subsets = cleaner.subsets(layout.detectors) if cleaner else None
    images = backproject_subsets(traces, layout, subsets, tick)
    return Batch(traces, layout, kind, images[0], None if subsets is None else images[1:])


def clean(batch: Batch, cleaner: Cleaner, tick: Tick) -> tuple[Cleaned, Images]:
    cleaned = cleaner.run(batch, tick)
    images = Images.of(cleaned, batch.layout.grid)
    if not images.finite:
        raise MethodError(f"{cleaner.settings.method} gave values that are not finite. Try another method or seed.")
    return cleaned, images
