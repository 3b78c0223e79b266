"""Pictures printed by a command, as the viewer draws them."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.segment import Segment, Segments

from pa_tui.geometry.grid import Grid
from pa_tui.results.appearance import white_of
from pa_tui.ui.render.cells import Drawing, draw
from pa_tui.ui.render.palette import COLOUR_MAPS, ColourDepth, palette
from pa_tui.ui.render.raster import Picture

WIDEST = 72  # cells of one picture


def print_pictures(pictures: Sequence[tuple[np.ndarray, Grid]]) -> None:
    """Side by side, each under its number. They are in their grids' main views."""
    console = Console()
    coloured = console.color_system in tuple(ColourDepth) and not (console.no_color or console.options.ascii_only)
    colours = palette(ColourDepth(console.color_system or "") if coloured else ColourDepth.ASCII, COLOUR_MAPS[0])
    width = max(8, min(WIDEST, (console.width + 1) // len(pictures) - 1))
    blocks = []
    for values, grid in pictures:
        picture = Picture(values, *grid.view_axes(grid.main_view), grid.main_view)
        blocks.append(draw(Drawing(picture, white_of(values), colours), width, width // 2, bars=False))
    console.print(" ".join(str(n + 1).center(width) for n in range(len(pictures))).rstrip(), highlight=False)
    for strips in zip(*blocks, strict=True):
        line = [segment for strip in strips for segment in (*strip, Segment(" "))]
        console.print(Segments([*line[:-1], Segment.line()]), end="")
