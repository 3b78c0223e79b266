"""A drawing as real pixels, for a terminal with graphics and for figures."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rich.color import Color

from pa_tui.analysis.colours import over_anatomy
from pa_tui.ui.render.cells import Drawing, ruler_ticks
from pa_tui.ui.render.palette import SO2_MAP, blend
from pa_tui.ui.render.raster import Raster, rasterise
from pa_tui.ui.theme import BAD, TEXT, to_ascii

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
INKS = ("color(16)", TEXT, BAD)  # the first entries of the colour table. The outlines' and the picture's follow.
MOST_COLOURS = 256


def paint(drawing: Drawing, width: int, height: int, colours: int = MOST_COLOURS) -> tuple[Image.Image, Raster]:
    """An image of exactly that size and that many colours, and its raster. The colour bar is on the right."""
    raster, left, top = _placed(drawing, width, height)
    inks = list(dict.fromkeys([*INKS, *(outline.colour for outline in drawing.outlines)]))
    (rows, columns), bar = raster.pixels.shape, _bar_width(width)
    brightness, ramp = drawing.brightness(raster.pixels), drawing.ramp(rows)[::-1, None].repeat(bar, 1)
    indices, table = _indexed(drawing, raster, brightness, ramp, max(4, colours - len(inks)))
    indices += len(inks)
    picture = Image.fromarray(np.ascontiguousarray(indices[:, :columns]))
    _mark(ImageDraw.Draw(picture), drawing, raster, inks, font(max(12, min(picture.size) // 45)))
    image = Image.new("L", (width, height))
    image.paste(picture, (left, top))
    image.paste(Image.fromarray(np.ascontiguousarray(indices[:, columns:])), (left + columns + bar, top))
    image.putpalette(np.vstack([[Color.parse(ink).get_truecolor() for ink in inks], table]).astype(np.uint8).tobytes())
    return image, raster


def point_at(drawing: Drawing, width: int, height: int, x: float, y: float) -> tuple[float, float]:
    """The point that `paint` puts at that pixel."""
    raster, left, top = _placed(drawing, width, height)
    return raster.point_at(x - left, y - top)


def _bar_width(width: int) -> int:
    return width // 50 + 1


def _placed(drawing: Drawing, width: int, height: int) -> tuple[Raster, int, int]:
    """The raster, and the margins to its left and above it."""
    room = max(1, width - 2 * _bar_width(width))
    raster = rasterise(drawing.picture, room, max(1, height // 2), drawing.window, smooth=True)
    return raster, (room - raster.pixels.shape[1]) // 2, (height - len(raster.pixels)) // 2


def _indexed(
    drawing: Drawing, raster: Raster, brightness: np.ndarray, ramp: np.ndarray, colours: int
) -> tuple[np.ndarray, np.ndarray]:
    """The picture with the ramp beside it, as indices of at most that many colours; and their table."""
    colour_map = drawing.palette.colour_map
    if raster.saturation is not None and colour_map == SO2_MAP:
        rgb = over_anatomy(np.hstack([brightness, np.ones_like(ramp)]), np.hstack([raster.saturation, ramp]))
        reduced = Image.fromarray(rgb).quantize(colours, Image.Quantize.FASTOCTREE)
        return np.array(reduced), np.reshape(reduced.getpalette() or (), (-1, 3))[:colours]
    if raster.saturation is not None:  # in grey, the anatomy keeps the darkest fifth
        brightness, ramp = np.fmax(brightness, 1 + 4 * raster.saturation) / 5, (1 + 4 * ramp) / 5
    levels = (colours - 1) | 1  # odd, so that a signed map has a colour for zero
    return np.rint(np.hstack([brightness, ramp]) * (levels - 1)).astype(np.uint8), blend(colour_map, levels)


@cache
def font(size: int) -> Font:
    return ImageFont.load_default(size)


def _mark(pen: ImageDraw.ImageDraw, drawing: Drawing, raster: Raster, inks: list[str], letters: Font) -> None:
    pen.fontmode = "1"  # the values are indices of colours, which cannot be blended
    height, tick = len(raster.pixels), max(4, min(raster.pixels.shape) // 90)
    for row in drawing.flagged_rows:
        y = raster.pixel_at(0, row)[1]
        pen.polygon([(0, y - tick), (2 * tick, y), (0, y + tick)], INKS.index(BAD))
    for outline in drawing.outlines:
        left, right, bottom, top = outline.extent
        (x0, y0), (x1, y1) = raster.pixel_at(left, bottom), raster.pixel_at(right, top)
        box, thickness = (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)), 2 + outline.heavy
        for ink, extra in ((0, 1), (inks.index(outline.colour), 0)):  # on a black edge, so that it shows on any colour
            if outline.shape == "cursor":
                for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                    arm = [(x0 + dx * reach, y0 + dy * reach) for reach in (3, 3 + tick * (1 + outline.heavy))]
                    pen.line(arm, ink, 2 + 2 * extra)
            elif outline.shape == "line":
                pen.line((x0, y0, x1, y1), ink, thickness + 2 * extra)
            else:
                grown = box[0] - extra, box[1] - extra, box[2] + extra, box[3] + extra
                (pen.rectangle if outline.shape == "box" else pen.ellipse)(grown, None, ink, thickness + 2 * extra)
        if label := to_ascii(outline.label):
            corner = box[0], max(box[1] - 3, int(letters.getbbox(label)[3]) + 3)
            pen.rectangle(pen.textbbox(corner, label, letters, "ld", stroke_width=2), 0)
            pen.text(corner, label, ink, letters, "ld")
    if drawing.rulers and drawing.picture.view:
        across, up = ruler_ticks(raster)
        ink = INKS.index(TEXT)
        for x, label in across.items():
            pen.line((x, height - tick, x, height), ink)
            pen.text((x, height - tick - 1), label, ink, letters, "md")
        for y, label in up.items():
            pen.line((0, y, tick, y), ink)
            pen.text((tick + 3, y), label, ink, letters, "lm")
