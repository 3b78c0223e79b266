"""How the operator has chosen to look. It carries over from scan to scan, so that scans compare."""

from dataclasses import dataclass, field
from enum import StrEnum

from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.ui.render.palette import Depth, Palette, palette
from pa_tui.ui.render.raster import Window


class Layer(StrEnum):
    """What stands beside the direct image."""

    CLEAN = "clean"
    REMOVED = "removed"
    VARIATION = "variation"
    SINOGRAM = "sinogram"


@dataclass(frozen=True)
class Cut:
    """One 2-D image of a result."""

    view: str
    index: int | None = None  # of the slice; None for the projection
    frame: int = 0
    wavelength: int = 0


@dataclass
class Viewing:
    depth: Depth
    colour_map: str
    ascii_only: bool = False
    grey_only: bool = False
    view: str = "xy"
    slicing: bool = False
    slices: dict[str, int] = field(default_factory=dict)  # by view; the middle one until it is moved
    frame: int = 0
    wavelength: int = 0
    window: Window = field(default_factory=Window)
    contrast: float = 1.0
    gamma: float = 1.0
    layer: Layer = Layer.CLEAN
    flipped: bool = False  # where one image fits, it is the direct one
    images_only: bool = False

    @property
    def palette(self) -> Palette:
        return palette(Depth.ASCII if self.ascii_only else self.depth, "grey" if self.grey_only else self.colour_map)

    def cut(self, grid: Grid, frames: int, wavelengths: int, turn: int = 0) -> Cut:
        """The nearest that a result has to what was chosen. `turn` gives the views that follow the chosen one."""
        views = grid.views
        view = views[((views.index(self.view) if self.view in views else 0) + turn) % len(views)]
        count = grid.shape[VIEWS[view]]
        index = min(self.slices.get(view, count // 2), count - 1) if self.slicing and count > 1 else None
        return Cut(view, index, min(self.frame, frames - 1), min(self.wavelength, wavelengths - 1))
