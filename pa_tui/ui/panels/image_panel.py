"""The image panel, and the functions that decide its picture and titles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from PIL import Image
from rich.text import Text
from textual.geometry import Region

from pa_tui.analysis.unmixing import CAUTION
from pa_tui.engine.model import RunSummary, ScanSummary, State
from pa_tui.errors import ResultError
from pa_tui.geometry.grid import VIEWS
from pa_tui.methods.registry import METHODS
from pa_tui.results.appearance import white_of
from pa_tui.terminal.graphics import Graphics
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.panels.base import Line, Panel
from pa_tui.ui.panels.status import checkpoint_flags
from pa_tui.ui.render import cells, pixels
from pa_tui.ui.render.cells import Drawing, bar_line, draw
from pa_tui.ui.render.palette import ColourDepth
from pa_tui.ui.render.pixels import paint
from pa_tui.ui.render.raster import Picture, Window
from pa_tui.ui.state.display import DisplayOptions, ImageAddress, Layer
from pa_tui.ui.state.images import Diagnostic, RunImages
from pa_tui.ui.state.reads import SlowReadError
from pa_tui.ui.state.view_model import ViewModel
from pa_tui.ui.theme import BAD, MUTED

PLACEHOLDERS = {
    State.OLD: "This scan was here before the folder was watched.\n\nr processes it, and O all the old scans.",
    State.ARRIVING: "The scanner is still writing this scan.",
    State.WAITING: "This scan looks unfinished. It is tried again by itself.",
    State.QUEUED: "Queued. ! moves it to the front.",
    State.CANCELLED: "Cancelled. T tries again.",
}


@dataclass(frozen=True)
class PanelImage:
    title: str
    content: Drawing | str  # a string says why there is no picture
    subtitle: Text | str = ""
    style: str = MUTED  # of a string


class ImagePanel(Panel):
    """With graphics it leaves its picture's cells blank, and offers `pixels` for the overlay to lay on them."""

    _numbers = count(1)

    def __init__(self, *, bars: bool = True) -> None:
        super().__init__(self._lines, "")
        self.image = PanelImage("", "")
        self.pixels: Image.Image | None = None
        self.number = next(self._numbers)
        self.has_bars = bars
        self._graphics: Graphics | None = getattr(self.app, "graphics", None)

    @property
    def picture_region(self) -> Region:
        return self.region.shrink((1, 1, 1 + self.has_bars, 1))

    def show(self, image: PanelImage) -> None:
        if image != self.image:
            self.image = image
            self.title, self.subtitle = image.title, image.subtitle
            self.redraw()

    def use_graphics(self, graphics: Graphics | None) -> None:
        if graphics != self._graphics:
            self._graphics = graphics
            self.redraw()

    def point_at(self, x: int, y: int) -> tuple[float, float] | None:
        """The picture's point under that cell of the screen. It may lie outside the picture."""
        content, area = self.image.content, self.picture_region
        if not isinstance(content, Drawing) or not area.area:
            return None
        if self.pixels is None:
            return cells.point_at(content, *area.size, x - area.x, y - area.y)
        across, down = (x - area.x + 0.5) / area.width, (y - area.y + 0.5) / area.height
        return pixels.point_at(content, *self.pixels.size, across * self.pixels.width, down * self.pixels.height)

    def _lines(self, width: int, height: int) -> Sequence[Line]:
        content, graphics, lines_high = self.image.content, self._graphics, height - self.has_bars
        self.pixels = None
        if isinstance(content, Drawing):
            if graphics is None or lines_high < 1 or content.palette.depth is ColourDepth.ASCII:
                return draw(content, width, height, self.has_bars)
            size = graphics.picture_size(width, lines_high)
            self.pixels, raster = paint(content, *size, graphics.colours)
            return [*[Text()] * lines_high, bar_line(content, raster.pixel_width * graphics.cell[0], width, False)]
        lines = Text(content, self.image.style).wrap(self.app.console, min(max(width - 4, 4), 60))
        for line in lines:
            line.rstrip()
            line.align("center", width)
        return [*[Text()] * ((height - len(lines)) // 2), *lines]


def direct(model: ViewModel, offset: int = 0) -> PanelImage:
    shown, run = model.shown, model.run
    if shown is None or (address := shown.address(model.options, offset)) is None:
        return _placeholder(model, "Direct")
    borrowed = f" of {labels.run_name(shown.run)}" if run and shown.run.id != run.id else ""
    title = f"Direct UBP{borrowed} · {describe_position(shown, address)}"
    return run_image(title, shown, "ubp", address, model.options, subtitle=describe_frame(shown, address))


def second(model: ViewModel, offset: int = 0) -> PanelImage:
    """The cleaned image, or the layer that the operator put in its place."""
    layer, scan, run = model.options.layer, model.scans.selected, model.run
    if scan and layer in model.diagnostics and offset == 0:
        return _diagnostic_image(model, scan, layer)
    if run is None:
        return PanelImage("Cleaned", "")
    images = model.images(run)
    address = images.address(model.options, offset)
    if address is None or run.method == "ubp" or run.state in (State.FAILED, State.CANCELLED):
        return _placeholder(model, "Cleaned") if model.shown and model.shown.grid else PanelImage("Cleaned", "")
    if layer is Layer.REMOVED:
        title = f"Removed by {method_name(run)} · {describe_position(images, address)}"
        address = replace(address, absorber=None)
        return run_image(title, images, "removed", address, model.options, "direct − cleaned, on its own scale")
    title = f"Cleaned {method_name(run)} · {describe_position(images, address)}"
    shown = run_image(
        title, images, "clean", address, model.options, Text(CAUTION, MUTED) if address.absorber else caution(run)
    )
    return shown if shown.content else _placeholder(model, title)


def has_second(model: ViewModel) -> bool:
    """Whether the second panel has anything to show. In a narrow terminal it then replaces the direct image."""
    failed = model.run and model.run.state is State.FAILED and model.shown and model.shown.grid
    return bool(failed) or model.options.layer in model.diagnostics or isinstance(second(model).content, Drawing)


def run_image(
    title: str, images: RunImages, kind: str, address: ImageAddress, options: DisplayOptions, subtitle: Text | str
) -> PanelImage:
    """One of a run's images. Direct and cleaned images share the direct image's colour scale."""
    try:
        if address.absorber and (refusal := images.layers(kind).refusal):
            return PanelImage(title, labels.paragraphs(f"No {address.absorber} here: {refusal}"))
        picture = images.picture(kind, address)
        scale = images.scale("removed" if kind == "removed" else "ubp", address.absorber)
        depth_view = images.depth_view()
    except ResultError as error:
        return unread(title, error)
    if picture is None:
        return PanelImage(title, "", subtitle)
    locked = kind != "removed" and options.locked_absorber == address.absorber and options.locked_scale
    black, white = locked or scale
    content = drawing(picture, white, options, kind == "removed" or options.signed, black)
    changes = {
        printable(address.absorber or ""): address.absorber,
        "envelope": depth_view.envelope and not address.absorber,
        f"{depth_view.gain_db_per_cm:+g} dB/cm": depth_view.gain_db_per_cm and not address.absorber,
        "scale locked": locked,
    }
    return PanelImage(" · ".join([title, *filter(changes.get, changes)]), content, subtitle)


def unread(title: str, error: ResultError) -> PanelImage:
    return PanelImage(title, labels.paragraphs(str(error)), style=MUTED if isinstance(error, SlowReadError) else BAD)


def caution(run: RunSummary) -> Text:
    """What goes under a cleaned image: its verdict, and a warning."""
    parts = [labels.verdict(run.metrics.get("verdict")) if run.result else Text("preview", MUTED)]
    if checkpoint_flags(run):
        parts.append(Text("! may invent anatomy", f"bold {BAD}"))
    else:
        parts.append(Text("not for amplitudes", MUTED))
    return Text(" · ", MUTED).join(part for part in parts if part)


def drawing(picture: Picture, white: float, options: DisplayOptions, signed: bool = False, black: float = 0) -> Drawing:
    so2 = picture.saturation is not None
    signed = signed and not so2
    black = 0 if signed or options.range_db else black
    white = black + (white - black) / options.contrast
    content = Drawing(picture, white, options.palette(signed, so2), options.gamma, options.window, black=black)
    content = replace(content, ends=("sO2 0", "100%")) if so2 else content
    return replace(content, signed=signed, range_db=0 if signed else options.range_db, rulers=options.rulers)


def method_name(run: RunSummary) -> str:
    if run.method == "auto" and run.state is State.RUNNING:
        return "ZS-A2A, then peel"  # only ZS-A2A sends previews
    subset, detectors = labels.run_subset(run), run.metrics.get("detectors")
    method = run.metrics.get("cleaned_by", run.method)
    name = METHODS[method].title if method in METHODS else printable(method)
    return f"{name} {subset}/{detectors}" if subset and detectors else f"{name} {subset}".strip()


def describe_position(images: RunImages, address: ImageAddress) -> str:
    grid = images.grid
    if grid is None or grid.is_plane:
        return address.view
    if address.index is None:
        return f"MAP {address.view}"
    axis = "zyx"[VIEWS[address.view]]
    positions = getattr(grid, axis)
    return f"{axis} {positions[address.index] * 1e3:+.2f} mm ({address.index + 1}/{len(positions)})"


def describe_frame(images: RunImages, address: ImageAddress) -> str:
    wavelength, total = images.wavelengths_nm[address.wavelength], len(images.wavelengths_nm)
    parts = [f"frame {address.frame + 1}/{images.frames}"] if images.frames > 1 else []
    if parts and images.result and (times := images.result.frame_times_s):
        parts.append(f"{times[address.frame]:.4g} s")
    if images.result and images.result.averaged:
        parts.append(f"mean of {images.result.averaged} still frames")
    if address.absorber:
        parts.append(CAUTION)
    elif total > 1:
        parts.append(f"{f'{wavelength:.0f} nm' if wavelength else 'wavelength'} ({address.wavelength + 1}/{total})")
    elif wavelength:
        parts.append(f"{wavelength:.0f} nm")
    return " · ".join(parts)


def _placeholder(model: ViewModel, title: str) -> PanelImage:
    scan, run = model.scans.selected, model.run
    if scan is None:
        folder = "the watched folder" if model.client.demo else model.client.folder
        waiting = f"Waiting for the first scan in {folder}\n\nPress ? for the keys."
        return PanelImage(title, "" if model.scans.by_id else labels.paragraphs(waiting))
    state = run.state if run else scan.state
    if run and (error := model.images(run).error):
        return unread(title, error)
    detail = (run and run.error) or scan.detail
    if state is State.FAILED:
        return PanelImage("Failed", f"{labels.paragraphs(detail)}\n\n{_after_failure(model)}", style=BAD)
    if run and state is State.RUNNING:
        return PanelImage(title, f"{labels.STAGES.get(run.stage, 'starting').capitalize()}…")
    if state is State.DONE:
        return PanelImage(title, "This run cleaned nothing. m picks a method.")
    return PanelImage(title, f"{PLACEHOLDERS.get(state, '')}\n\n{labels.paragraphs(detail)}".strip())


def _after_failure(model: ViewModel) -> str:
    keys = "T tries again, and R with other settings. i shows the log."
    return f"{keys}\n{labels.paragraphs(f'Settings: {model.status.config}')}" if model.status.config else keys


def _diagnostic_image(model: ViewModel, scan: ScanSummary, layer: Layer) -> PanelImage:
    shown, diagnostic, options = model.shown, model.diagnostics[layer], model.options
    address = (shown and shown.address(options)) or ImageAddress("")
    arguments: dict[str, object] = {"frame": address.frame, "wavelength": address.wavelength}
    # The sinogram needs only an xy slice's index, because a sweep's xy slices are its frames.
    if address.index is not None and (layer is Layer.VARIATION or address.view == "xy"):
        arguments |= {"view": address.view, "index": address.index}
    diagnostic.ask(scan.id, arguments, model.run.overrides if model.run else {})
    title = "Raw sinogram" if layer is Layer.SINOGRAM else "Variation"
    if (answer := diagnostic.answer) is None or (picture := diagnostic.picture) is None:
        return pending_diagnostic(title, diagnostic, model)
    if layer is Layer.VARIATION:
        content = replace(
            drawing(picture, 100, options), white=100, range_db=0, gamma=2 * options.gamma, ends=("100%", "0%")
        )
        title = f"Variation of {answer['subsets']} subsets"
        if not (shown and shown.grid and shown.grid.is_plane):
            title += f" · {'zyx'[VIEWS[str(answer['view'])]]} {answer['position'] * 1e3:+.2f} mm"
        return PanelImage(title, content, "bright: steady · dark: artifact")
    bad, times = answer["bad"], picture.columns
    content = replace(
        drawing(picture, white_of(picture.values, 0.995), options),
        window=Window(),
        flagged_rows=tuple(np.flatnonzero(bad).tolist()),
        caption=f"{times[0]:.0f} → {times[-1]:.0f} µs, {answer['detectors']} detectors ↑",
    )
    return PanelImage(title, content, "magnitude · " + ("▶ marks bad channels" if bad.any() else "no bad channels"))


def pending_diagnostic(title: str, diagnostic: Diagnostic, model: ViewModel) -> PanelImage:
    if diagnostic.error:
        return PanelImage(title, labels.paragraphs(diagnostic.error), style=BAD)
    return PanelImage(title, "Reading the scan…" if model.status.alive else "This needs the engine.", style=MUTED)
