"""How two stacked pixels become one character cell, on each kind of terminal."""

from enum import StrEnum
from functools import cache, lru_cache

import numpy as np
from rich.color import Color
from rich.segment import Segment
from rich.style import Style


class ColourDepth(StrEnum):
    TRUECOLOR = "truecolor"
    EIGHT_BIT = "256"
    SIXTEEN = "standard"
    ASCII = "ascii"


BLENDS = {
    "hot": ("#000000", "#2b0a2e", "#6b1441", "#ad2a37", "#df5a1c", "#f7981a", "#fbd350", "#fffde8"),
    "grey": ("#000000", "#ffffff"),
    "ice": ("#000000", "#101f45", "#14437e", "#106fa5", "#1e9bb8", "#55c4c4", "#a9e6d6", "#ffffff"),
}
# Picked to rise evenly in lightness. The nearest palette entries to a blend lose faint signal and halo the vessels.
RAMPS = {
    "hot": (16, 233, 234, 52, 52, 88, 88, 124, 160, 166, 202, 208, 214, 220, 221, 228, 231),
    "grey": (16, *range(232, 256), 231),
    "ice": (16, 233, 234, 235, 236, 24, 24, 25, 31, 32, 38, 39, 45, 81, 117, 159, 231),
}
COLOUR_MAPS = tuple(BLENDS)
BLEND_LEVELS = 48  # finer steps cannot be seen in a cell, and cost bandwidth
GREYS = ("black", "bright_black", "white", "bright_white")
SHADES = " ░▒▓"
DENSITIES, UPPER, LOWER = " .:-=+*#%@", "   ''\"\"", "   ,,oo"
INKS = [Color.from_ansi(index) for index in (240, 240, 244, 248, 251, 254, 231, 231, 231, 231)]
BLACK = Color.from_ansi(16)


class Palette:
    """Pixels are levels from 0 to `levels - 1`; a cell's code is `top * levels + bottom`."""

    def __init__(self, depth: ColourDepth, colour_map: str) -> None:
        self.depth = depth
        self._colours = (
            _blend(colour_map) if depth is ColourDepth.TRUECOLOR else [*map(Color.from_ansi, RAMPS[colour_map])]
        )
        sizes = {ColourDepth.SIXTEEN: len(SHADES) * (len(GREYS) - 1) + 1, ColourDepth.ASCII: len(DENSITIES)}
        self.levels = sizes.get(depth, len(self._colours))
        self._marks: list[Segment] = []
        self._cell = cache(self._make_cell)
        self.cells = lru_cache(20_000)(self._cells)

    def quantise(self, brightness: np.ndarray) -> np.ndarray:
        return np.rint(brightness * (self.levels - 1)).astype(np.int32)

    def code_of(self, mark: Segment) -> int:
        """A code for one cell that is not a pair of pixels."""
        if mark not in self._marks:
            self._marks.append(mark)
        return self.levels**2 + self._marks.index(mark)

    def _cells(self, code: int, count: int) -> Segment:
        text, style, _ = self._cell(code)
        return Segment(text * count, style)

    def _make_cell(self, code: int) -> Segment:
        if code >= self.levels**2:
            return self._marks[code - self.levels**2]
        top, bottom = divmod(code, self.levels)
        if self.depth is ColourDepth.ASCII:
            return Segment(_character(top, bottom), Style(color=INKS[max(top, bottom)], bgcolor=BLACK))
        if self.depth is ColourDepth.SIXTEEN:
            return _shaded(top, bottom)
        upper, lower = self._colours[top], self._colours[bottom]
        if upper == lower:
            return Segment(" ", Style(bgcolor=lower))
        return Segment("▀", Style(color=upper, bgcolor=lower))


@cache
def palette(depth: ColourDepth, colour_map: str) -> Palette:
    return Palette(depth, colour_map)


def _blend(colour_map: str) -> list[Color]:
    anchors = np.array([Color.parse(anchor).get_truecolor() for anchor in BLENDS[colour_map]])
    stops = np.linspace(0, len(anchors) - 1, BLEND_LEVELS)
    channels = [np.interp(stops, np.arange(len(anchors)), channel) for channel in anchors.T]
    return [BLACK, *(Color.from_rgb(*rgb) for rgb in np.rint(channels).T[1:])]


def _shaded(top: int, bottom: int) -> Segment:
    """A cell in 16 colours: a half block at an edge, elsewhere shade characters that make 13 greys of four."""
    upper, lower = ((level + 1) // len(SHADES) for level in (top, bottom))
    rounding = abs(top - upper * len(SHADES)) + abs(bottom - lower * len(SHADES))
    if abs(top - bottom) > 2 * rounding + 2:
        return Segment("▀", Style(color=GREYS[upper], bgcolor=GREYS[lower]))
    grey, shade = divmod((top + bottom + 1) // 2, len(SHADES))
    return Segment(SHADES[shade], Style(color=GREYS[min(grey + 1, len(GREYS) - 1)], bgcolor=GREYS[grey]))


def _character(top: int, bottom: int) -> str:
    """The ASCII for two stacked pixels. The brighter decides, so that a thin vessel stays visible."""
    brighter = max(top, bottom)
    if abs(top - bottom) >= 3 and brighter < 7:
        return UPPER[top] if top > bottom else LOWER[bottom]
    return DENSITIES[brighter]
