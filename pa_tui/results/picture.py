"""The PNG beside a run: its projections before and after, on one scale."""

from collections.abc import Iterable
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from pa_tui.flags import MAY_INVENT, Flag
from pa_tui.geometry.grid import Grid, scale_bar_length
from pa_tui.results.appearance import Projections, black_of, to_grey, upright

LONGEST_SIDE = 384  # pixels; larger grids keep one pixel a voxel
GAP, CAPTION = 8, 22
INVENTION_WARNING = "may invent anatomy"


def may_invent(flags: Iterable[Flag]) -> bool:
    return any(flag.code == MAY_INVENT for flag in flags)


def projections_picture(
    projections: Projections, grid: Grid, method: str, title: str, flags: Iterable[Flag] = ()
) -> Image.Image:
    """A row for each view and a column for each kind. White is the direct image's peak, and black its floor."""
    extent = dict(zip("xyz", grid.steps * grid.shape[::-1], strict=True))
    pixel = max(min(grid.spacing, max(extent.values()) / LONGEST_SIDE), max(extent.values()) / 4096)
    pixels = {axis: max(1, round(length / pixel)) for axis, length in extent.items()}
    peak = max(float(image.max()) for image in projections["ubp"].values())
    views = list(projections["ubp"])
    black = black_of(projections["ubp"][views[0]], grid)
    column = max(240, *(pixels[view[0]] for view in views)) + GAP
    height = sum(pixels[view[1]] + CAPTION for view in views) + 2 * CAPTION + GAP
    picture = Image.new("L", (column * len(projections) + GAP, height), 32)
    draw = ImageDraw.Draw(picture)
    draw.text((GAP, 4), title, 255, _font())

    top = CAPTION
    for view in views:
        for place, (kind, images) in enumerate(projections.items()):
            left, name = GAP + place * column, "UBP" if kind == "ubp" else f"{method.upper()} (not quantitative)"
            draw.text((left, top + 4), f"{name}  {view}{'' if grid.is_plane else ' MAP'}", 200, _font())
            grey = to_grey(images[view], black, peak)
            image = Image.fromarray(upright(grey, view))
            picture.paste(
                image.resize((pixels[view[0]], pixels[view[1]]), Image.Resampling.BILINEAR), (left, top + CAPTION)
            )
        top += pixels[view[1]] + CAPTION

    length = scale_bar_length(column * pixel / 3)
    end = GAP + round(length / pixel)
    draw.rectangle((GAP, top + 13, end - 1, top + 16), 255)
    draw.text((end + GAP, top + 7), f"{length * 1e3:g} mm", 255, _font())
    return with_warning(picture) if may_invent(flags) else picture


def with_warning(picture: Image.Image) -> Image.Image:
    """The picture over a strip that holds the warning, so that no voxel is covered."""
    text = f"! The cleaned image {INVENTION_WARNING}"
    width = max(picture.width, round(_font().getlength(text)) + 2 * GAP)
    warned = Image.new("L", (width, picture.height + CAPTION), 255)
    warned.paste(picture)
    ImageDraw.Draw(warned).text((GAP, picture.height + 4), text, 0, _font())
    return warned


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(13)
