"""How a block of two or four pixels becomes one character cell, on each kind of terminal."""

from enum import StrEnum
from functools import cache, lru_cache

import numpy as np
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

from pa_tui.analysis.colours import over_anatomy


class ColourDepth(StrEnum):
    TRUECOLOR = "truecolor"
    EIGHT_BIT = "256"
    SIXTEEN = "standard"
    ASCII = "ascii"


BLENDS = {
    "hot": ("#000000", "#2b0a2e", "#6b1441", "#ad2a37", "#df5a1c", "#f7981a", "#fbd350", "#fffde8"),
    "grey": ("#000000", "#ffffff"),
    "ice": ("#000000", "#101f45", "#14437e", "#106fa5", "#1e9bb8", "#55c4c4", "#a9e6d6", "#ffffff"),
    "signed": ("#d6f0ff", "#3d9be9", "#174a80", "#000000", "#802a14", "#ee7a22", "#fff0c8"),
}
# Picked to rise evenly in lightness. The nearest palette entries to a blend lose faint signal and halo the vessels.
RAMPS = {
    "hot": (16, 233, 234, 52, 52, 88, 88, 124, 160, 166, 202, 208, 214, 220, 221, 228, 231),
    "grey": (16, *range(232, 256), 231),
    "ice": (16, 233, 234, 235, 236, 24, 24, 25, 31, 32, 38, 39, 45, 81, 117, 159, 231),
    "signed": (195, 117, 39, 32, 25, 24, 17, 16, 52, 88, 124, 166, 208, 215, 230),
}
COLOUR_MAPS = ("hot", "grey", "ice")
QUADRANTS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"  # by bits: 1 top left, 2 top right, 4 bottom left, 8 bottom right
BLEND_LEVELS = 49  # finer steps cannot be seen in a cell, and cost bandwidth
SO2_MAP, SO2_GREYS, SO2_SHADES, SO2_HUES = "sO2", 24, 10, 34
SO2_RAMP = (26, 27, 33, 75, 117, 152, 229, 222, 215, 208, 202, 196)  # of the 256-colour palette
GREYS = ("black", "bright_black", "white", "bright_white")
SHADES = " ░▒▓"
DENSITIES, UPPER, LOWER = " .:-=+*#%@", "   ''\"\"", "   ,,oo"
INKS = [Color.from_ansi(index) for index in (240, 240, 244, 248, 251, 254, 231, 231, 231, 231)]
BLACK = Color.from_ansi(16)


class Palette:
    """Pixels are levels from 0 to `levels - 1`. A cell's code is `(shape * levels + ink) * levels + paper`.

    In colour, `shape` is one of `QUADRANTS`. In ASCII and 16 colours it is 0, and the two are the top and bottom pixel.
    """

    def __init__(self, depth: ColourDepth, colour_map: str) -> None:
        self.depth, self.colour_map = depth, colour_map
        self.across = 2 if depth in (ColourDepth.TRUECOLOR, ColourDepth.EIGHT_BIT) else 1  # pixels to a cell's width
        self._colours = (
            _blend(colour_map) if depth is ColourDepth.TRUECOLOR else [*map(Color.from_ansi, RAMPS[colour_map])]
        )
        sizes = {ColourDepth.SIXTEEN: len(SHADES) * (len(GREYS) - 1) + 1, ColourDepth.ASCII: len(DENSITIES)}
        self.levels = sizes.get(depth, len(self._colours))
        self._marks: list[Segment] = []
        self._cell = lru_cache(20_000)(self._make_cell)
        self.cells = lru_cache(20_000)(self._cells)

    def quantise(self, brightness: np.ndarray) -> np.ndarray:
        return np.rint(brightness * (self.levels - 1)).astype(np.int32)

    def codes(self, brightness: np.ndarray, saturation: np.ndarray | None = None) -> np.ndarray:
        """A cell has only two colours, so its four pixels are split into the brighter and the darker ones.

        With sO2, they are split into those that have one and those that do not, if there are both.
        """
        layers = np.array([brightness] if saturation is None else [brightness, np.nan_to_num(saturation, nan=-1)])
        if self.across == 1:
            return self._level(*layers[:, ::2]) * self.levels + self._level(*layers[:, 1::2])
        corners = np.stack([layers[:, row::2, column::2] for row in (0, 1) for column in (0, 1)], 1)
        rank = corners[0] if saturation is None else corners[0] + 3 * (corners[1] >= 0)
        bright = rank > (rank.min(0) + rank.max(0)) / 2
        inked = bright == bright[0]
        ink, paper = (self._level(*(corners * part).sum(1) / part.sum(0).clip(1)) for part in (inked, ~inked))
        paper = np.where(inked.all(0), ink, paper)
        shape = np.tensordot([1, 2, 4, 8], inked, 1) * (ink != paper)
        return (shape * self.levels + ink) * self.levels + paper

    def _level(self, brightness: np.ndarray, *saturation: np.ndarray) -> np.ndarray:
        return self.quantise(brightness)

    def code_of(self, mark: Segment) -> int:
        """A code for one cell that is not a block of pixels."""
        if mark not in self._marks:
            self._marks.append(mark)
        return -2 - self._marks.index(mark)

    def _cells(self, code: int, count: int) -> Segment:
        text, style, _ = self._cell(code)
        return Segment(text * count, style)

    def _make_cell(self, code: int) -> Segment:
        if code < 0:
            return self._marks[-2 - code]
        shape, pair = divmod(code, self.levels**2)
        top, bottom = divmod(pair, self.levels)
        if self.depth is ColourDepth.ASCII:
            return Segment(_character(top, bottom), Style(color=INKS[max(top, bottom)], bgcolor=BLACK))
        if self.depth is ColourDepth.SIXTEEN:
            return _shaded(top, bottom)
        ink, paper = self._colours[top], self._colours[bottom]
        if ink == paper:
            return Segment(" ", Style(bgcolor=paper))
        return Segment(QUADRANTS[shape], Style(color=ink, bgcolor=paper))


class So2Palette(Palette):
    """The first levels are the anatomy's greys. Then come sO2's hues, once for each shade of the anatomy under them.

    Where there are no colours, the anatomy keeps the two darkest levels and sO2 gets the rest.
    """

    def __init__(self, depth: ColourDepth, colour_map: str) -> None:
        super().__init__(depth, "grey")
        self.colour_map, self._greys, self._shades = colour_map, 2, 1
        if colour_map == SO2_MAP and self.across == 2:
            if depth is ColourDepth.TRUECOLOR:
                self._greys, self._shades = SO2_GREYS, SO2_SHADES
                shades, hues = np.meshgrid(np.linspace(0, 1, SO2_SHADES), np.linspace(0, 1, SO2_HUES), indexing="ij")
                colours = [Color.from_rgb(*rgb) for rgb in over_anatomy(shades.ravel(), hues.ravel()).tolist()]
                self._colours = _blend("grey", SO2_GREYS) + colours
            else:
                self._greys, self._colours = self.levels, [*self._colours, *map(Color.from_ansi, SO2_RAMP)]
            self.levels = len(self._colours)

    def quantise(self, brightness: np.ndarray) -> np.ndarray:
        """For the colour bar, which is sO2's."""
        return self._level(np.ones_like(brightness), brightness)

    def _level(self, brightness: np.ndarray, *saturation: np.ndarray) -> np.ndarray:
        hues = (self.levels - self._greys) // self._shades
        coloured = self._greys + np.rint(brightness * (self._shades - 1)) * hues + np.rint(saturation[0] * (hues - 1))
        return np.where(saturation[0] < 0, np.rint(brightness * (self._greys - 1)), coloured).astype(np.int32)


@cache
def palette(depth: ColourDepth, colour_map: str, so2: bool = False) -> Palette:
    return (So2Palette if so2 else Palette)(depth, colour_map)


def blend(colour_map: str, levels: int) -> np.ndarray:
    """(levels, 3): red, green and blue, from 0 to 255."""
    anchors = np.array([Color.parse(anchor).get_truecolor() for anchor in BLENDS[colour_map]])
    stops = np.linspace(0, len(anchors) - 1, levels)
    return np.rint([np.interp(stops, np.arange(len(anchors)), channel) for channel in anchors.T]).T


def _blend(colour_map: str, levels: int = BLEND_LEVELS) -> list[Color]:
    return [Color.from_rgb(*rgb) if rgb.any() else BLACK for rgb in blend(colour_map, levels)]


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
