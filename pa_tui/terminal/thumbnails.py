"""Small grey pictures side by side, as Rich text, for commands that have no viewer."""

from collections.abc import Mapping

import numpy as np
from PIL import Image
from rich.table import Table
from rich.text import Text

FIRST_GREY, GREYS = 232, 24  # of the 256-colour palette, the usual one over SSH
DENSITIES = " .:-=+*#%@"


def thumbnails(pictures: Mapping[str, Image.Image], width: int, height: int, plain: bool = False) -> Table:
    """Each 8-bit picture under its title, within that many cells. `plain` uses neither colour nor block glyphs."""
    table = Table.grid(padding=(0, 1))
    columns, lines = max(1, (width + 1) // len(pictures) - 1), max(1, height - 1)
    table.add_row(*(Text(title[:columns]) for title in pictures))
    table.add_row(*(_cells(picture, columns, lines, plain) for picture in pictures.values()))
    return table


def _cells(picture: Image.Image, columns: int, lines: int, plain: bool) -> Text:
    scale = min(columns / picture.width, 2 * lines / picture.height)
    size = max(1, round(picture.width * scale)), 2 * max(1, round(picture.height * scale / 2))
    grey = np.asarray(picture.resize(size, Image.Resampling.BOX), int)
    if plain:
        levels = np.maximum(grey[::2], grey[1::2]) * len(DENSITIES) // 256
        return Text("\n".join("".join(DENSITIES[level] for level in row) for row in levels))
    colours = FIRST_GREY + grey * GREYS // 256
    return Text("\n").join(
        Text.assemble(*(("▀", f"color({top}) on color({bottom})") for top, bottom in pairs))
        for pairs in np.stack([colours[::2], colours[1::2]], -1).tolist()
    )
