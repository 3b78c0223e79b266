"""Commands that change how the images are displayed."""

import shlex
from contextlib import suppress
from dataclasses import replace

from pa_tui.analysis.spectra import SO2
from pa_tui.analysis.unmixing import CAUTION
from pa_tui.errors import AnalysisError
from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.results.appearance import DepthView
from pa_tui.results.measured import unmixing_settings
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.dialogs.base import Field, Form
from pa_tui.ui.keymap import Action, Key
from pa_tui.ui.render.palette import COLOUR_MAPS, ColourDepth
from pa_tui.ui.render.raster import Window
from pa_tui.ui.state.display import ImageAddress, Layer
from pa_tui.ui.state.images import RunImages
from pa_tui.ui.state.view_model import UnavailableError

MOST_ZOOM = 32
APERTURE_ADVICE = "The receive aperture takes a new run: press R, and\nput signal.f_number=1.5 under Other settings."
ENVELOPE = {"automatic": None, "on": True, "off": False}


def next_view(screen: BaseScreen) -> None:
    _volume(screen)
    screen.model.options.view = _shown(screen, offset=1)[2].view
    screen.model.options.window = Window()


def toggle_slices(screen: BaseScreen) -> None:
    _volume(screen)
    screen.model.options.slicing ^= True


def step_slice(screen: BaseScreen, step: int) -> None:
    """From a projection, the first press goes to the slice last shown."""
    options, grid = screen.model.options, _volume(screen)
    images, _, address = _shown(screen)
    if images.result is None:
        raise UnavailableError("Slices come with the result.")
    if address.index is not None:
        options.slices[address.view] = max(0, min(address.index + step, grid.shape[VIEWS[address.view]] - 1))
    options.slicing = True


def step_frame(screen: BaseScreen, step: int) -> None:
    images, _, address = _shown(screen)
    if images.result and images.result.averaged:
        raise UnavailableError("This is the mean of the still frames. 0 brings the frames back.")
    if images.frames == 1:
        raise UnavailableError("This scan has one frame." if images.result else "Frames come with the result.")
    screen.model.options.frame = (address.frame + step) % images.frames


def step_wavelength(screen: BaseScreen, step: int) -> None:
    """After the wavelengths come the absorbers that they unmix into."""
    (images, _, address), options = _shown(screen), screen.model.options
    count = len(images.wavelengths_nm)
    if count == 1:
        raise UnavailableError(
            "This scan has one wavelength." if images.result else "Wavelengths come with the result."
        )
    absorbers = images.layers("ubp").unmixed_names
    place = count + absorbers.index(address.absorber) if address.absorber else address.wavelength
    place = (place + step) % (count + len(absorbers))
    options.wavelength, options.absorber = (place, None) if place < count else (0, absorbers[place - count])


def toggle_so2(screen: BaseScreen) -> None:
    images, _, address = _shown(screen)
    if images.result is None and not images.error:
        raise UnavailableError("sO2 comes with the result.")
    if address.absorber != SO2 and (refusal := images.layers("ubp").refusal):
        raise AnalysisError(f"This scan cannot be unmixed: {refusal}")
    screen.model.options.absorber = None if address.absorber == SO2 else SO2


def choose_unmixing(screen: BaseScreen) -> None:
    model, current = screen.model, screen.model.unmixing
    wavelengths = ", ".join(f"{nm:g}" for nm in current.wavelengths_nm or ())
    fields = {
        "spectra": Field(
            "More spectra",
            shlex.join(map(str, current.spectra)),
            advice="CSV files, such as a dye's: a column of wavelengths in nm, and one for each absorber.",
        ),
        "wavelengths": Field("Wavelengths", wavelengths, placeholder="all", advice="In nm, such as 750, 850."),
        "threshold": Field("Mask below %", f"{current.threshold * 100:g}", advice="Of total haemoglobin's peak."),
    }

    def submit(values: dict[str, str]) -> None:
        try:
            paths, nm = shlex.split(values["spectra"]), values["wavelengths"].replace(",", " ").split()
        except ValueError:
            raise UnavailableError("A quote is not closed in the list of spectra.") from None
        chosen = unmixing_settings(paths, nm or None, _number(values["threshold"], "mask", 100) / 100)
        if model.shown and (result := model.shown.result):
            model.reads.read(result.path, result.layers, "ubp", chosen).as_asked()
        model.options.unmixing = chosen
        model.forget_images()

    preface = f"Hb and HbO2 are always unmixed; {CAUTION}.\nTo keep these settings, put them in config.toml."
    screen.open(Form("Unmixing", fields, submit, "unmix", preface))


def zoom(screen: BaseScreen, step: int) -> str:
    options = screen.model.options
    options.window = replace(
        options.window, zoom=max(1, min(round(options.window.zoom * 2 ** (step / 2), 3), MOST_ZOOM))
    )
    _pan(screen, 0, 0)
    return f"Zoom {options.window.zoom:.2g}×. H J K L pan, and 0 resets."


def pan(screen: BaseScreen, right: int, up: int) -> None:
    if screen.model.options.window.zoom == 1:
        raise UnavailableError("The whole image is in sight. + zooms in.")
    _pan(screen, right, up)


def step_contrast(screen: BaseScreen, step: int) -> str:
    options = screen.model.options
    options.contrast = max(0.25, min(options.contrast * 1.25**step, 100))
    return f"The colour map ends at {1 / options.contrast:.0%} of the direct image's peak."


def step_gamma(screen: BaseScreen, step: int) -> str:
    options = screen.model.options
    options.gamma = max(0.2, min(round(options.gamma + step / 10, 1), 3))
    return f"Gamma {options.gamma:g}. Below 1 lifts faint signal."


def next_colour_map(screen: BaseScreen) -> str:
    options = screen.model.options
    if options.ascii_only or options.grey_only or options.depth is ColourDepth.SIXTEEN:
        raise UnavailableError("Colour maps need a terminal with 256 colours or more.")
    options.colour_map = COLOUR_MAPS[(COLOUR_MAPS.index(options.colour_map) + 1) % len(COLOUR_MAPS)]
    return f"Colour map: {options.colour_map}."


def toggle_lock(screen: BaseScreen) -> str:
    options = screen.model.options
    if options.locked_scale:
        options.locked_scale = None
    else:
        images, _, address = _shown(screen)
        options.locked_scale, options.locked_absorber = images.scale("ubp", address.absorber), address.absorber
    return "All scans now share this colour scale." if options.locked_scale else "Each scan has its own colour scale."


def toggle_film(screen: BaseScreen) -> None:
    if not screen.model.options.playing:
        step_frame(screen, 1)
    screen.model.options.playing ^= True


def depth_settings(screen: BaseScreen) -> None:
    options = screen.model.options
    current = next(word for word, value in ENVELOPE.items() if value is options.depth_view.envelope)
    fields = {
        "range": Field("Range in dB", f"{options.range_db:g}", advice="0 is a linear scale. Try 30."),
        "gain": Field("Gain in dB/cm", f"{options.depth_view.gain_db_per_cm:g}", advice="Brightens a plane by depth."),
        "envelope": Field("Envelope", current, list(ENVELOPE), "Automatic: on for a band-limited linear probe."),
    }

    def submit(values: dict[str, str]) -> None:
        range_db, gain = _number(values["range"], "range", 120), _number(values["gain"], "gain", 30)
        options.range_db, options.depth_view = range_db, DepthView(ENVELOPE[values["envelope"]], gain)

    screen.open(Form("Display for linear probes", fields, submit, "show", APERTURE_ADVICE))


def _number(text: str, name: str, most: float) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text or 0)) <= most:
            return value
    raise UnavailableError(f"The {name} must be a number from 0 to {most:g}.")


def reset(screen: BaseScreen) -> None:
    options = screen.model.options
    options.window, options.contrast, options.gamma = Window(), 1, 1
    options.slicing, options.layer, options.absorber, options.still = False, Layer.CLEAN, None, False
    options.signed, options.locked_scale, options.range_db, options.depth_view = False, None, 0, DepthView()


def toggle_layer(screen: BaseScreen, layer: Layer) -> None:
    options = screen.model.options
    options.layer, options.flipped = Layer.CLEAN if options.layer is layer else layer, False
    for diagnostic in screen.model.diagnostics.values():
        diagnostic.forget()


def toggle(screen: BaseScreen, option: str) -> None:
    setattr(screen.model.options, option, not getattr(screen.model.options, option))


def toggle_ascii(screen: BaseScreen) -> None:
    screen.model.options.ascii_only ^= True
    for widget in screen.query("*"):
        widget.refresh()


def _shown(screen: BaseScreen, offset: int = 0) -> tuple[RunImages, Grid, ImageAddress]:
    images = screen.model.shown
    if images is None or images.grid is None or (address := images.address(screen.model.options, offset)) is None:
        raise UnavailableError("There is no image yet.")
    return images, images.grid, address


def _volume(screen: BaseScreen) -> Grid:
    if (grid := _shown(screen)[1]).is_plane:
        raise UnavailableError("This scan is a single plane.")
    return grid


def _pan(screen: BaseScreen, *steps: int) -> None:
    options = screen.model.options
    half = 0.5 / options.window.zoom
    x, y = (
        max(half, min(at + step * half / 3, 1 - half)) for at, step in zip(options.window.centre, steps, strict=True)
    )
    options.window = replace(options.window, centre=(x, y))


# Every screen with an image shares the first of these tables, and those that can show other images the second too.
FIXED_IMAGE_ACTIONS = (
    Action("Zoom", zoom, Key("+ =", "in", 1), Key("-", "out", -1), hint="zoom"),
    Action("Pan", pan, Key("H", "left", -1, 0), Key("J", "down", 0, -1), Key("K", "up", 0, 1), Key("L", "right", 1, 0)),
    Action("Contrast", step_contrast, Key("(", "dimmer", -1), Key(")", "brighter", 1)),
    Action("Gamma", step_gamma, Key("g", "lower", -1), Key("G", "higher", 1)),
    Action("Next colour map", next_colour_map, Key("C")),
    Action("Rulers in mm", toggle, Key("u", "", "rulers")),
    Action("Reset the zoom, scale and layers", reset, Key("0")),
)
ACTIONS = (
    Action("Next view: xy, xz, yz", next_view, Key("v"), hint="view"),
    Action("Projection or single slices", toggle_slices, Key("a")),
    Action("Slice", step_slice, Key("comma", "previous", -1), Key(".", "next", 1), hint="slice"),
    Action("Frame", step_frame, Key("<", "previous", -1), Key(">", "next", 1)),
    Action("Wavelength, then absorber", step_wavelength, Key("w", "next", 1), Key("W", "previous", -1)),
    Action("Oxygenation (sO2) over the anatomy", toggle_so2, Key("%"), hint="sO2"),
    Action("Unmixing: spectra, wavelengths and mask", choose_unmixing, Key("U")),
    Action("Play the frames as a film", toggle_film, Key("F")),
    Action("Lock the colour scale across scans", toggle_lock, Key("Z")),
    Action("Show negative values too", toggle, Key("N", "", "signed")),
    Action("Envelope, dB range and gain by depth", depth_settings, Key("B")),
    *FIXED_IMAGE_ACTIONS,
)
