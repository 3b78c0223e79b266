"""From filtered traces to a direct and a cleaned image: the step that runs and self-checks share."""

from dataclasses import dataclass
from importlib import import_module

from torch import Tensor

from pa_tui.config import Settings
from pa_tui.errors import MethodError
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.methods.base import Batch, Cleaner, Tick
from pa_tui.recon.backproject import backproject_subsets
from pa_tui.recon.projections import project_maxima

CLEANERS = {
    "zs-a2a": ("zs_a2a.cleaner", "ZsA2a"),
    "pat-adn": ("pat_adn.cleaner", "PatAdn"),
    "peel": ("peel.cleaner", "Peel"),
}


@dataclass(frozen=True)
class Images:
    volumes: Tensor | None  # (images, z, y, x); None where only the projections were cleaned
    projections: dict[str, Tensor]  # (images, rows, columns) by view

    @classmethod
    def of(cls, volumes: Tensor, grid: Grid) -> "Images":
        return cls(volumes, project_maxima(volumes, grid))

    @property
    def finite(self) -> bool:
        """A NaN or an infinity anywhere shows in the extremes."""
        parts = self.projections.values() if self.volumes is None else [self.volumes]
        return all(extreme.isfinite() for part in parts for extreme in part.aminmax())


def make_cleaner(settings: Settings) -> Cleaner | None:
    """None for `ubp`. Only the chosen method is imported."""
    if settings.method == "ubp":
        return None
    module, name = CLEANERS[settings.method]
    return getattr(import_module(f"pa_tui.methods.{module}"), name)(settings)


def reconstruct(traces: Tensor, layout: Layout, kind: str, cleaner: Cleaner | None, tick: Tick) -> Batch:
    """The direct images, with those of any subsets that the cleaner asks for."""
    subsets = cleaner.subsets(layout.detectors) if cleaner else None
    images = backproject_subsets(traces, layout, subsets, tick)
    return Batch(traces, layout, kind, images[0], None if subsets is None else images[1:])


def clean(batch: Batch, cleaner: Cleaner, tick: Tick) -> Images:
    projections = cleaner.clean_projections(batch, tick)
    cleaned = Images(None, projections) if projections else Images.of(cleaner.clean(batch, tick), batch.layout.grid)
    if not cleaned.finite:
        raise MethodError(f"{cleaner.settings.method} gave values that are not finite. Try another method or seed.")
    return cleaned
