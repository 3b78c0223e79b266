"""An image with a colour table as escape sequences: sixel, or the kitty graphics protocol."""

import base64
import io
import re
from collections.abc import Iterator

import numpy as np
from PIL import Image
from rich.cells import cell_len

KITTY_CHUNK = 4096  # the protocol's limit
MOVE, OTHER_SEQUENCES = re.compile(r"\x1b\[(\d+);(\d+)H"), re.compile(r"\x1b\[[\d;?$]*[a-zA-Z]|\n")


def kitty(image: Image.Image, number: int, columns: int, lines: int) -> str:
    """Fill that many cells from the cursor on, in place of any image with that number. The terminal sends no reply."""
    packed = io.BytesIO()
    image.save(packed, "PNG", compress_level=1)
    data = base64.b64encode(packed.getvalue()).decode()
    keys = f"a=T,f=100,i={number},p=1,c={columns},r={lines},C=1,"
    chunks = [data[start : start + KITTY_CHUNK] for start in range(0, len(data), KITTY_CHUNK)]
    return "".join(
        f"\x1b_G{keys * (place == 1)}q=2,m={int(place < len(chunks))};{chunk}\x1b\\"
        for place, chunk in enumerate(chunks, 1)
    )


def kitty_delete(number: int) -> str:
    return f"\x1b_Ga=d,d=I,i={number},q=2\x1b\\"


def sixel(image: Image.Image) -> str:
    """A band of six rows is drawn once for each of its colours. A character holds the six bits of one column."""
    indices = np.asarray(image)
    (height, width), table = indices.shape, np.reshape(image.getpalette() or [], (-1, 3))
    bits = np.zeros((-(-height // 6), len(table), width), np.uint8)
    first_ink = np.arange(len(bits))[:, None] * bits[0].size + np.arange(width)
    for row in range(6):
        colours = indices[row::6]
        bits.ravel()[first_ink[: len(colours)] + colours * np.intp(width)] |= 1 << row
    bands, inks = np.nonzero(bits.max(2))
    ends = [*np.where(np.diff(bands), "-", "$").tolist(), ""]
    passes = map("#{}{}{}".format, inks.tolist(), _run_lengths(bits[bands, inks]), ends)
    percents = np.rint(table / 2.55).astype(int).tolist()
    colour_table = "".join(f"#{ink};2;{red};{green};{blue}" for ink, (red, green, blue) in enumerate(percents))
    return f'\x1bP0;1q"1;1;{width};{height}{colour_table}{"".join(passes)}\x1b\\'


def written_spans(output: str) -> Iterator[tuple[int, int, int]]:
    """The column, line and length of each stretch of text in output that moves the cursor before each."""
    _, *parts = MOVE.split(output)
    for line, column, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if length := cell_len(OTHER_SEQUENCES.sub("", text)):
            yield int(column) - 1, int(line) - 1, length


def _run_lengths(passes: np.ndarray) -> list[str]:
    """Each row's characters, with more than three alike written as "!12c". Empty columns at the end are left out."""
    begins = np.ones(passes.shape, bool)
    begins[:, 1:] = passes[:, 1:] != passes[:, :-1]
    starts = np.flatnonzero(begins)
    lengths, values = np.diff(starts, append=passes.size), passes.ravel()[starts]
    last = np.searchsorted(starts, np.arange(1, len(passes) + 1) * passes.shape[1]) - 1
    lengths[last[values[last] == 0]] = 0
    # Every run is spelt in eight bytes from its length's entry in a table, padded with zeros. A "?" is a character with
    # no bits set, to which one addition gives the run's own.
    spellings = [b"!%d?" % length if length > 3 else b"?" * length for length in range(passes.shape[1] + 1)]
    table = np.array(spellings, "S8").view(np.uint8)
    places = (table == ord("?")).view(np.uint64)
    text = (table.view(np.uint64)[lengths] + places[lengths] * values).view(np.uint8).reshape(-1, 8)
    text[last, -1] = ord("\n")
    return text.tobytes().translate(None, b"\0").decode().splitlines()
