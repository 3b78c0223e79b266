"""A drawing as real pixels, for a terminal with graphics and for figures."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rich.color import Color

from pa_tui.ui.render.cells import Drawing, ruler_ticks
from pa_tui.ui.render.palette import blend
from pa_tui.ui.render.raster import Raster, rasterise
from pa_tui.ui.theme import BAD, BUSY, GOOD, TEXT

INKS = ("color(16)", TEXT, BAD, GOOD, BUSY)  # the first entries of the colour table; the colour map follows
MOST_COLOURS = 256


def paint(drawing: Drawing, width: int, height: int, colours: int = MOST_COLOURS) -> tuple[Image.Image, Raster]:
    """An image of exactly that size and that many colours, and its raster. The colour bar is on the right."""
    bar = width // 50 + 1
    room = max(1, width - 2 * bar)
    raster = rasterise(drawing.picture, room, max(1, height // 2), drawing.window, smooth=True)
    levels = (colours - len(INKS) - 1) | 1  # odd, so that a signed map has a colour for zero
    picture, ramp = (
        Image.fromarray(np.rint(brightness * (levels - 1)).astype(np.uint8) + len(INKS))
        for brightness in (
            drawing.brightness(raster.pixels),
            drawing.ramp(len(raster.pixels))[::-1, None].repeat(bar, 1),
        )
    )
    _mark(ImageDraw.Draw(picture), drawing, raster, font(max(10, min(picture.size) // 45)))
    image = Image.new("L", (width, height))
    left, top = (room - picture.width) // 2, (height - picture.height) // 2
    image.paste(picture, (left, top))
    image.paste(ramp, (left + picture.width + bar, top))
    inks = [Color.parse(ink).get_truecolor() for ink in INKS]
    image.putpalette(np.vstack([inks, blend(drawing.palette.colour_map, levels)]).astype(np.uint8).tobytes())
    return image, raster


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _mark(
    pen: ImageDraw.ImageDraw, drawing: Drawing, raster: Raster, letters: ImageFont.FreeTypeFont | ImageFont.ImageFont
) -> None:
    pen.fontmode = "1"  # the values are indices of colours, which cannot be blended
    height, tick = len(raster.pixels), max(4, min(raster.pixels.shape) // 90)
    for row in drawing.flagged_rows:
        y = raster.pixel_at(0, row)[1]
        pen.polygon([(0, y - tick), (2 * tick, y), (0, y + tick)], INKS.index(BAD))
    for outline in drawing.outlines:
        left, right, bottom, top = outline.extent
        (x0, y0), (x1, y1) = raster.pixel_at(left, top), raster.pixel_at(right, bottom)
        ink = INKS.index(outline.colour if outline.colour in INKS else TEXT)
        pen.rectangle((x0, min(y0, y1), x1, max(y0, y1)), outline=ink, width=1 + 2 * outline.heavy)
        pen.text((x0, min(y0, y1) - 2), outline.label, ink, letters, "ld")
    if drawing.rulers and drawing.picture.view:
        across, up = ruler_ticks(raster)
        ink = INKS.index(TEXT)
        for x, label in across.items():
            pen.line((x, height - tick, x, height), ink)
            pen.text((x, height - tick - 1), label, ink, letters, "md")
        for y, label in up.items():
            pen.line((0, y, tick, y), ink)
            pen.text((tick + 3, y), label, ink, letters, "lm")
