"""Changing how the images are shown."""

from dataclasses import replace

from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.ui.keymap import Action, Key
from pa_tui.ui.render.palette import COLOUR_MAPS, Depth
from pa_tui.ui.render.raster import Window
from pa_tui.ui.screens.base import DeskScreen
from pa_tui.ui.state.desk import NotNow
from pa_tui.ui.state.images import RunImages
from pa_tui.ui.state.viewing import Cut, Layer

MOST_ZOOM = 32


def next_view(screen: DeskScreen) -> None:
    _volume(screen)
    screen.desk.viewing.view = _shown(screen, turn=1)[2].view
    screen.desk.viewing.window = Window()


def toggle_slices(screen: DeskScreen) -> None:
    _volume(screen)
    screen.desk.viewing.slicing ^= True


def step_slice(screen: DeskScreen, step: int) -> None:
    """From a projection, the first press goes to the slice last shown."""
    viewing, grid = screen.desk.viewing, _volume(screen)
    images, _, cut = _shown(screen)
    if images.result is None:
        raise NotNow("Slices come with the result.")
    if cut.index is not None:
        viewing.slices[cut.view] = max(0, min(cut.index + step, grid.shape[VIEWS[cut.view]] - 1))
    viewing.slicing = True


def step_frame(screen: DeskScreen, step: int) -> None:
    images, _, cut = _shown(screen)
    if images.frames == 1:
        raise NotNow("This scan has one frame." if images.result else "Frames come with the result.")
    screen.desk.viewing.frame = (cut.frame + step) % images.frames


def step_wavelength(screen: DeskScreen, step: int) -> None:
    images, _, cut = _shown(screen)
    if len(images.wavelengths_nm) == 1:
        raise NotNow("This scan has one wavelength." if images.result else "Wavelengths come with the result.")
    screen.desk.viewing.wavelength = (cut.wavelength + step) % len(images.wavelengths_nm)


def zoom(screen: DeskScreen, step: int) -> str:
    viewing = screen.desk.viewing
    viewing.window = replace(
        viewing.window, zoom=max(1, min(round(viewing.window.zoom * 2 ** (step / 2), 3), MOST_ZOOM))
    )
    _pan(screen, 0, 0)
    return f"Zoom {viewing.window.zoom:.2g}×. H J K L pan, and 0 resets."


def pan(screen: DeskScreen, right: int, up: int) -> None:
    if screen.desk.viewing.window.zoom == 1:
        raise NotNow("The whole image is in sight. + zooms in.")
    _pan(screen, right, up)


def step_contrast(screen: DeskScreen, step: int) -> str:
    viewing = screen.desk.viewing
    viewing.contrast = max(0.25, min(viewing.contrast * 1.25**step, 100))
    return f"The colour map ends at {1 / viewing.contrast:.0%} of the direct image's peak."


def step_gamma(screen: DeskScreen, step: int) -> str:
    viewing = screen.desk.viewing
    viewing.gamma = max(0.2, min(round(viewing.gamma + step / 10, 1), 3))
    return f"Gamma {viewing.gamma:g}. Below 1 lifts faint signal."


def next_colour_map(screen: DeskScreen) -> str:
    viewing = screen.desk.viewing
    if viewing.ascii_only or viewing.grey_only or viewing.depth is Depth.SIXTEEN:
        raise NotNow("Colour maps need a terminal with 256 colours or more.")
    viewing.colour_map = COLOUR_MAPS[(COLOUR_MAPS.index(viewing.colour_map) + 1) % len(COLOUR_MAPS)]
    return f"Colour map: {viewing.colour_map}."


def reset(screen: DeskScreen) -> None:
    viewing = screen.desk.viewing
    viewing.window, viewing.contrast, viewing.gamma = Window(), 1, 1
    viewing.slicing, viewing.layer = False, Layer.CLEAN


def toggle_layer(screen: DeskScreen, layer: Layer) -> None:
    viewing = screen.desk.viewing
    viewing.layer, viewing.flipped = Layer.CLEAN if viewing.layer is layer else layer, False
    for diagnostic in screen.desk.diagnostics.values():
        diagnostic.forget()


def flip(screen: DeskScreen) -> None:
    screen.desk.viewing.flipped ^= True


def toggle_images_only(screen: DeskScreen) -> None:
    screen.desk.viewing.images_only ^= True


def toggle_ascii(screen: DeskScreen) -> None:
    screen.desk.viewing.ascii_only ^= True
    for widget in screen.query("*"):
        widget.refresh()


def _shown(screen: DeskScreen, turn: int = 0) -> tuple[RunImages, Grid, Cut]:
    images = screen.desk.shown
    if images is None or images.grid is None or (cut := images.cut(screen.desk.viewing, turn)) is None:
        raise NotNow("There is no image yet.")
    return images, images.grid, cut


def _volume(screen: DeskScreen) -> Grid:
    if (grid := _shown(screen)[1]).is_plane:
        raise NotNow("This scan is a single plane.")
    return grid


def _pan(screen: DeskScreen, *steps: int) -> None:
    viewing = screen.desk.viewing
    half = 0.5 / viewing.window.zoom
    x, y = (
        max(half, min(at + step * half / 3, 1 - half)) for at, step in zip(viewing.window.centre, steps, strict=True)
    )
    viewing.window = replace(viewing.window, centre=(x, y))


ACTIONS = (
    Action("Next view: xy, xz, yz", next_view, Key("v"), hint="view"),
    Action("Projection or single slices", toggle_slices, Key("a")),
    Action("Slice", step_slice, Key("comma", "previous", -1), Key(".", "next", 1), hint="slice"),
    Action("Frame", step_frame, Key("<", "previous", -1), Key(">", "next", 1)),
    Action("Wavelength", step_wavelength, Key("w", "next", 1), Key("W", "previous", -1)),
    Action("Zoom", zoom, Key("+ =", "in", 1), Key("-", "out", -1), hint="zoom"),
    Action("Pan", pan, Key("H", "left", -1, 0), Key("J", "down", 0, -1), Key("K", "up", 0, 1), Key("L", "right", 1, 0)),
    Action("Contrast", step_contrast, Key("(", "dimmer", -1), Key(")", "brighter", 1)),
    Action("Gamma", step_gamma, Key("g", "lower", -1), Key("G", "higher", 1)),
    Action("Next colour map", next_colour_map, Key("C")),
    Action("Reset the zoom, contrast and layers", reset, Key("0")),
)
"""The part of the table of actions that every screen with an image shares."""

THROUGH_THE_RESULT = (next_view, toggle_slices, step_slice, step_frame, step_wavelength)
"""These have no meaning on a screen that shows one fixed image."""
