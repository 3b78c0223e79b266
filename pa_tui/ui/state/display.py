"""The operator's display options. They carry over from scan to scan, so that scans can be compared."""

from dataclasses import dataclass, field
from enum import StrEnum

from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.results.appearance import DepthView
from pa_tui.ui.render.palette import SO2_MAP, ColourDepth, Palette, palette
from pa_tui.ui.render.raster import Window


class Layer(StrEnum):
    """What the second panel shows beside the direct image."""

    CLEAN = "clean"
    REMOVED = "removed"
    VARIATION = "variation"
    SINOGRAM = "sinogram"


@dataclass(frozen=True)
class ImageAddress:
    """Names one 2-D image of a result: a projection or a slice, of one frame and wavelength."""

    view: str
    index: int | None = None  # of the slice; None for the projection
    frame: int = 0
    wavelength: int = 0
    absorber: str | None = None  # an unmixed layer, in place of the wavelength


@dataclass
class DisplayOptions:
    depth: ColourDepth
    colour_map: str
    ascii_only: bool = False
    grey_only: bool = False
    view: str = "xy"
    slicing: bool = False
    slices: dict[str, int] = field(default_factory=dict)  # by view; the middle one until it is moved
    frame: int = 0
    wavelength: int = 0
    absorber: str | None = None  # shown in place of the wavelength, for scans that have it
    unmixing: UnmixingSettings | None = None  # None: as configured
    still: bool = False  # the average of the frames that did not move, in place of the frames
    window: Window = field(default_factory=Window)
    contrast: float = 1.0
    gamma: float = 1.0
    signed: bool = False  # values below zero get colours of their own
    locked_scale: tuple[float, float] | None = None  # black and white, held from scan to scan
    locked_absorber: str | None = None  # whose scale that is
    range_db: float = 0.0  # 0 is a linear scale
    depth_view: DepthView = field(default_factory=DepthView)
    rulers: bool = False
    playing: bool = False  # the frames, as a film
    layer: Layer = Layer.CLEAN
    flipped: bool = False  # where one image fits, it is the direct one
    images_only: bool = False

    def palette(self, signed: bool = False, so2: bool = False) -> Palette:
        depth = ColourDepth.ASCII if self.ascii_only else self.depth
        return palette(
            depth, "grey" if self.grey_only else SO2_MAP if so2 else "signed" if signed else self.colour_map, so2
        )

    def address(self, grid: Grid, frames: int, wavelengths: int, offset: int = 0) -> ImageAddress:
        """The result's nearest image to the chosen one. `offset` steps on to the following views."""
        views = grid.views
        view = views[((views.index(self.view) if self.view in views else 0) + offset) % len(views)]
        count = grid.shape[VIEWS[view]]
        index = min(self.slices.get(view, count // 2), count - 1) if self.slicing and count > 1 else None
        return ImageAddress(view, index, min(self.frame, frames - 1), min(self.wavelength, wavelengths - 1))
