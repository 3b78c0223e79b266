"""A picture as lines of cells, with its marks, scale bar and colour bar."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from pa_tui.geometry.grid import scale_bar_length
from pa_tui.terminal.plots import number
from pa_tui.ui.render.palette import Palette
from pa_tui.ui.render.raster import Extent, Picture, Raster, Window, rasterise
from pa_tui.ui.theme import BAD, MUTED, TEXT

Marks = dict[tuple[int, int], Segment]  # by column and line


@dataclass(frozen=True)
class Outline:
    extent: Extent
    label: str
    colour: str
    heavy: bool = False


@dataclass(frozen=True)
class Drawing:
    """Everything that decides a panel's cells. Equal drawings need no repaint."""

    picture: Picture
    white: float  # the value at the top of the colour map
    palette: Palette
    gamma: float = 1.0
    window: Window = Window()  # noqa: RUF009 (it is frozen)
    outlines: tuple[Outline, ...] = ()
    flagged_rows: tuple[float, ...] = ()
    caption: str = ""  # in place of the scale bar
    ends: tuple[str, str] | None = None  # of the colour bar, in place of 0 and `white`


def draw(drawing: Drawing, width: int, height: int, bars: bool = True) -> list[Strip]:
    """Draw the picture centred in the block, with the scale bar and colour bar on the last line."""
    height -= bars
    if height < 1:
        return []
    raster = rasterise(drawing.picture, width, height, drawing.window)
    palette = drawing.palette
    brightness = np.nan_to_num(raster.pixels.clip(0, drawing.white) / drawing.white) ** drawing.gamma
    levels = palette.quantise(brightness)
    codes = levels[::2] * palette.levels + levels[1::2]
    for (column, line), mark in _marks(drawing, raster).items():
        if 0 <= line < len(codes) and 0 <= column < codes.shape[1]:
            codes[line, column] = palette.code_of(mark)

    spare = np.array([height, width]) - codes.shape
    strips = _strips(np.pad(codes, np.column_stack([spare // 2, spare - spare // 2])), palette)
    return [*strips, _bars(drawing, raster, width)] if bars else strips


def _strips(codes: np.ndarray, palette: Palette) -> list[Strip]:
    """Turn cell codes into lines. Equal neighbours share one segment, and so one escape sequence."""
    begins = np.diff(codes, prepend=-1) != 0
    starts = np.flatnonzero(begins)
    segments = [*map(palette.cells, codes.ravel()[starts].tolist(), np.diff(starts, append=codes.size).tolist())]
    bounds = [0, *begins.sum(1).cumsum().tolist()]
    return [Strip(segments[first:last], codes.shape[1]) for first, last in pairwise(bounds)]


def _marks(drawing: Drawing, raster: Raster) -> Marks:
    flag = Segment("▶", Style.parse(f"bold {BAD} on color(16)"))
    marks = {(0, raster.cell_at(0, row)[1]): flag for row in drawing.flagged_rows}
    for outline in drawing.outlines:
        marks |= _frame(outline, raster)
    return marks


def _frame(outline: Outline, raster: Raster) -> Marks:
    inset = raster.pixel_width / 100
    left, top = raster.cell_at(outline.extent[0] + inset, outline.extent[3] - inset)
    right, bottom = raster.cell_at(outline.extent[1] - inset, outline.extent[2] + inset)
    top, bottom = sorted((top, bottom))
    right, bottom = max(right, left + 1), max(bottom, top + 1)
    across, down, *corners = list("━┃┏┓┗┛" if outline.heavy else "─│┌┐└┘")
    inner = right - left - 1
    label = outline.label if len(outline.label) <= inner else outline.label[: min(inner, 1)]
    chars = {(column, line): down for column in (left, right) for line in range(top, bottom)}
    for line, text in (
        (top, corners[0] + label.ljust(inner, across) + corners[1]),
        (bottom, corners[2] + across * inner + corners[3]),
    ):
        chars |= {(left + offset, line): char for offset, char in enumerate(text)}
    style = Style.parse(f"bold {outline.colour} on color(16)")
    return {cell: Segment(char, style) for cell, char in chars.items()}


def _bars(drawing: Drawing, raster: Raster, width: int) -> Strip:
    palette, view = drawing.palette, drawing.picture.view
    muted = Style.parse(f"{MUTED} on color(16)")
    ramp = palette.quantise(np.linspace(0, 1, 12 if width > 50 else 6) ** drawing.gamma)
    low, high = drawing.ends or ("0", number(drawing.white))
    top = f" {high} "
    colour_bar = [
        Segment(f"{low} ", muted),
        *(palette.cells(level * (palette.levels + 1), 1) for level in ramp.tolist()),
    ]
    room = width - len(ramp) - len(top) - len(low) - 2
    scale = drawing.caption or _scale_bar(raster.pixel_width * 1e3, room - 9)
    axes = f"  {view[0]}→ {view[1]}{'↓' if drawing.picture.downward else '↑'}" if view else ""
    text = [Segment(f" {scale}", Style.parse(f"{TEXT} on color(16)")), Segment(axes, muted)]
    if room < len(scale):
        return Strip(text).adjust_cell_length(width, muted)
    return Strip([*Strip(text).adjust_cell_length(room + 1, muted), *colour_bar, Segment(top, muted)], width)


def _scale_bar(cell_mm: float, room: int) -> str:
    """The longest round length that fits. A tick is in the middle of its cell, so n cells lie between n + 1."""
    length = scale_bar_length(cell_mm * min(max(room - 7, 3), 20))
    return f"├{'─' * (round(length / cell_mm) - 1)}┤ {length:g} mm"
