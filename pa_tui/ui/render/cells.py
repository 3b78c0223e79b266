"""A picture as lines of cells, with its marks, scale bar and colour bar."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from pa_tui.geometry.grid import scale_bar_length
from pa_tui.terminal.plots import number
from pa_tui.ui.render.palette import Palette
from pa_tui.ui.render.raster import Extent, Picture, Raster, Window, rasterise
from pa_tui.ui.theme import BAD, MUTED, TEXT

Marks = dict[tuple[int, int], Segment]  # by column and line
Chars = dict[tuple[int, int], str]
DOTS, MOST_DOTS = "·•", 4000


@dataclass(frozen=True)
class Outline:
    extent: Extent  # a line runs from (left, bottom) to (right, top), and a cursor is at the first of those
    label: str
    colour: str
    heavy: bool = False
    shape: str = "box"  # or "ellipse", "line" or "cursor"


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
    black: float = 0.0  # the value at the bottom of the colour map
    signed: bool = False  # the colour map runs from -white to white
    range_db: float = 0.0  # if set, the colour map is logarithmic and spans this much below `white`
    rulers: bool = False

    def brightness(self, values: np.ndarray) -> np.ndarray:
        """The place of each value on the colour map, from 0 to 1."""
        share = (np.abs(values) if self.signed else values).clip(self.black, self.white)
        share = ((share - self.black) / (self.white - self.black)).clip(0, 1)
        if self.range_db:
            share = (1 + 20 * np.log10(share.clip(1e-30)) / self.range_db).clip(0)
        share = share**self.gamma
        return (1 + np.sign(values) * share) / 2 if self.signed else share

    def ramp(self, steps: int) -> np.ndarray:
        """The colour bar's brightness: even steps in value, or in decibels."""
        even = np.linspace(-1 if self.signed else 0, 1, steps)
        if self.picture.saturation is not None:
            return even
        return (1 + np.sign(even) * np.abs(even) ** self.gamma) / 2 if self.signed else even**self.gamma

    @property
    def end_labels(self) -> tuple[str, str]:
        if self.ends or self.signed:
            return self.ends or (f"-{number(self.white)}", f"+{number(self.white)}")
        return (f"-{self.range_db:g} dB" if self.range_db else number(self.black)), number(self.white)

    @property
    def scale_label(self) -> str:
        """For a colour bar that is drawn in pixels."""
        return " to ".join(self.end_labels) + (f", gamma {self.gamma:g}" if self.gamma != 1 and not self.ends else "")


def draw(drawing: Drawing, width: int, height: int, bars: bool = True) -> list[Strip]:
    """Draw the picture centred in the block, with the scale bar and colour bar on the last line."""
    height -= bars
    if height < 1:
        return []
    palette = drawing.palette
    raster = rasterise(drawing.picture, width, height, drawing.window, palette.across)
    codes = palette.codes(drawing.brightness(raster.pixels), raster.saturation)
    for (column, line), mark in _marks(drawing, raster).items():
        if 0 <= line < len(codes) and 0 <= column < codes.shape[1]:
            codes[line, column] = palette.code_of(mark)

    spare, margin = np.array([height, width]) - codes.shape, palette.code_of(Segment(" ", Style.parse("on color(16)")))
    strips = _strips(np.pad(codes, np.column_stack([spare // 2, spare - spare // 2]), constant_values=margin), palette)
    return [*strips, bar_line(drawing, raster.pixel_width * raster.across, width)] if bars else strips


def point_at(drawing: Drawing, width: int, height: int, column: int, line: int) -> tuple[float, float]:
    """The point that `draw` puts in the middle of that cell, for a picture of at most that size."""
    raster = rasterise(drawing.picture, width, height, drawing.window, drawing.palette.across)
    left, top = (width - raster.pixels.shape[1] // raster.across) // 2, (height - len(raster.pixels) // 2) // 2
    return raster.point_at((column - left + 0.5) * raster.across, (line - top + 0.5) * 2)


def ruler_ticks(raster: Raster) -> tuple[dict[int, str], dict[int, str]]:
    """Round positions in mm, by pixel column and by pixel row. Those that an edge would cut are left out."""
    left, right, bottom, top = raster.extent
    step = scale_bar_length(max(right - left, abs(top - bottom)) / 4)

    def places(low: float, high: float) -> np.ndarray:
        return np.arange(np.ceil(low / step + 0.25), np.floor(high / step - 0.25) + 1) * step + 0.0

    across = {raster.pixel_at(x, top)[0]: f"{x * 1e3:g}" for x in places(left, right)}
    return across, {raster.pixel_at(left, y)[1]: f"{y * 1e3:g}" for y in places(*sorted((bottom, top)))}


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
    if drawing.rulers and drawing.picture.view:
        (across, up), style = ruler_ticks(raster), Style.parse(f"{TEXT} on color(16)")
        last = len(raster.pixels) // 2 - 1
        texts = {(0, row // 2): f"{label}┤" for row, label in up.items()}
        texts |= {(column // raster.across, last): f"│{label}" for column, label in across.items()}
        marks |= {(x + at, y): Segment(char, style) for (x, y), text in texts.items() for at, char in enumerate(text)}
    for outline in drawing.outlines:
        style = Style.parse(f"bold {outline.colour} on color(16)")
        chars = _frame(outline, raster) if outline.shape in ("box", "ellipse") else _stroke(outline, raster)
        marks |= {cell: Segment(char, style) for cell, char in chars.items()}
    return marks


def _frame(outline: Outline, raster: Raster) -> Chars:
    """It lies around the region, so that even a thin vessel stays in sight."""
    x0, x1, y0, y1 = outline.extent
    (left, right), (top, bottom) = (
        _around(raster.pixel_at(x0, y0)[axis], raster.pixel_at(x1, y1)[axis], per_cell)
        for axis, per_cell in enumerate((raster.across, 2))
    )
    lines, columns = len(raster.pixels) // 2, raster.pixels.shape[1] // raster.across
    # A side that lies on the picture's edge is drawn just inside it.
    left, top, right, bottom = (
        left + (left == -1),
        top + (top == -1),
        right - (right == columns),
        bottom - (bottom == lines),
    )
    if outline.shape == "ellipse":
        angles = np.linspace(0, 2 * np.pi, min(4 * (right - left + bottom - top), MOST_DOTS))
        columns = np.rint((left + right + (right - left) * np.cos(angles)) / 2).astype(int).tolist()
        lines = np.rint((top + bottom + (bottom - top) * np.sin(angles)) / 2).astype(int).tolist()
        return dict.fromkeys(zip(columns, lines, strict=True), DOTS[outline.heavy]) | _label(outline, left, top - 1)
    across, down, *corners = list("━┃┏┓┗┛" if outline.heavy else "─│┌┐└┘")
    inner = right - left - 1
    chars = {(column, line): down for column in (left, right) for line in range(top, bottom)}
    for line, first, last in ((top, corners[0], corners[1]), (bottom, corners[2], corners[3])):
        chars |= {(left + offset, line): char for offset, char in enumerate(first + across * inner + last)}
    return chars | (_label(outline, left + 1, top) if len(outline.label) <= inner else _label(outline, left, top - 1))


def _around(one: int, other: int, per_cell: int) -> tuple[int, int]:
    """The cells on either side of the pixels from one to the other."""
    first, last = (min(one, other) - 1) // per_cell, (max(one, other) + 1) // per_cell
    middle = (one + other) // 2 // per_cell
    return min(first, middle - 1), max(last, middle + 1)


def _stroke(outline: Outline, raster: Raster) -> Chars:
    left, right, bottom, top = outline.extent
    start, end = raster.cell_at(left, bottom), raster.cell_at(right, top)
    if outline.shape == "cursor":
        column, line = start
        return {start: "┼", (column - 1, line): "─", (column + 1, line): "─"} if outline.heavy else {start: "+"}
    cells = np.rint(np.linspace(start, end, min(np.abs(np.subtract(end, start)).max() + 1, MOST_DOTS))).astype(int)
    chars = dict.fromkeys(map(tuple, cells.tolist()), DOTS[outline.heavy])
    return _label(outline, start[0], start[1] - 1) | chars


def _label(outline: Outline, column: int, line: int) -> Chars:
    """A character that is not one cell wide would shift the rest of the line."""
    return {(column + at, line): char if cell_len(char) == 1 else "?" for at, char in enumerate(outline.label)}


def bar_line(drawing: Drawing, cell_width: float, width: int, with_ramp: bool = True) -> Strip:
    """The scale bar, the axes and the colour bar. `cell_width` is in the picture's units."""
    palette, view = drawing.palette, drawing.picture.view
    muted = Style.parse(f"{MUTED} on color(16)")
    ramp = palette.quantise(drawing.ramp(13 if width > 50 else 7))
    low, high = drawing.end_labels
    top = f" {high} " + (f"g{drawing.gamma:g} " if drawing.gamma != 1 and not drawing.ends else "")
    colour_bar = [
        Segment(f"{low} ", muted),
        *(palette.cells(level * (palette.levels + 1), 1) for level in ramp.tolist()),
    ]
    if not with_ramp:
        colour_bar, top = [], f" {drawing.scale_label} "
    room = width - Strip(colour_bar).cell_length - len(top) - 1
    scale = drawing.caption or _scale_bar(cell_width * 1e3, room - 9)
    axes = f"  {view[0]}→ {view[1]}{'↓' if drawing.picture.downward else '↑'}" if view else ""
    text = [Segment(f" {scale}", Style.parse(f"{TEXT} on color(16)")), Segment(axes, muted)]
    if room < len(scale):
        return Strip(text).adjust_cell_length(width, muted)
    return Strip([*Strip(text).adjust_cell_length(room + 1, muted), *colour_bar, Segment(top, muted)], width)


def _scale_bar(cell_mm: float, room: int) -> str:
    """The longest round length that fits. A tick is in the middle of its cell, so n cells lie between n + 1."""
    length = scale_bar_length(cell_mm * min(max(room - 7, 3), 20))
    return f"├{'─' * (round(length / cell_mm) - 1)}┤ {length:g} mm"
