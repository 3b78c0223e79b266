"""The images on screen as one figure for print."""

from collections.abc import Sequence
from dataclasses import replace
from textwrap import wrap

from PIL import Image, ImageDraw

from pa_tui.geometry.grid import scale_bar_length
from pa_tui.ui.render.cells import Drawing
from pa_tui.ui.render.pixels import font, paint
from pa_tui.ui.theme import to_ascii

DPI = 300
SIDE = 1000  # pixels of one image: 85 mm, a journal's column
MARGIN, LINE, LETTERS = 30, 44, 32
RED = (190, 0, 0)


def figure(heading: str, panels: Sequence[tuple[str, Drawing, str]], warnings: Sequence[str]) -> Image.Image:
    """Each panel is a title, a drawing and a subtitle. The built-in font has only ASCII."""
    images = [_panel(*panel) for panel in panels]
    width = sum(image.width + MARGIN for image in images) + MARGIN
    notes = [line for warning in warnings for line in wrap(f"! {warning}", width * 2 // LETTERS)]
    top = 2 * MARGIN + LINE + max(image.height for image in images)
    page = Image.new("RGB", (width, top + LINE * len(notes) + MARGIN), "white")
    pen = ImageDraw.Draw(page)
    pen.text((MARGIN, MARGIN // 2), to_ascii(heading), "black", font(LETTERS + 6))
    for place, image in enumerate(images):
        page.paste(image, (MARGIN + place * (SIDE + MARGIN), MARGIN + LINE))
    for row, note in enumerate(notes):
        pen.text((MARGIN, top + row * LINE), to_ascii(note), RED, font(LETTERS))
    return page


def _panel(title: str, drawing: Drawing, subtitle: str) -> Image.Image:
    """The image with its rulers and colour bar, over a scale bar and the colour bar's ends."""
    drawing = replace(drawing, rulers=True)
    image, raster = paint(drawing, SIDE, SIDE)
    image, raster = paint(drawing, SIDE, len(raster.pixels))  # again, without the empty bands of a wide image
    panel = Image.new("RGB", (SIDE, image.height + 3 * LINE + 10), "white")
    panel.paste(image, (0, LINE))
    pen, letters, below = ImageDraw.Draw(panel), font(LETTERS), LINE + image.height + 10
    pen.text((0, 0), to_ascii(title), "black", letters)
    if view := drawing.picture.view:
        length = scale_bar_length(raster.pixel_width * SIDE / 5)
        end = round(length / raster.pixel_width)
        pen.rectangle((0, below + 14, end - 1, below + 24), "black")
        pen.text((end + 12, below), f"{length * 1e3:g} mm ({view[0]}, {view[1]})", "black", letters)
    else:
        pen.text((0, below), to_ascii(drawing.caption), "black", letters)
    pen.text((SIDE, below), drawing.scale_label, "black", letters, "ra")
    pen.text((0, below + LINE), to_ascii(subtitle), "black", letters)
    return panel
