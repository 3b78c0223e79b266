"""An image with a colour table as escape sequences: sixel, or the kitty graphics protocol."""

import base64
import io

import numpy as np
from PIL import Image

KITTY_CHUNK = 4096  # the protocol's limit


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
    for row in range(6):
        colours = indices[row::6]
        bits[np.arange(len(colours))[:, None], colours, np.arange(width)] |= 1 << row
    bands, inks = np.nonzero(bits.any(2))
    ends = ["-" if new_band else "$" for new_band in np.diff(bands)] + [""]
    passes = (f"#{ink}{runs}{end}" for ink, runs, end in zip(inks, _run_lengths(bits[bands, inks]), ends, strict=True))
    percents = np.rint(table / 2.55).astype(int)
    colour_table = "".join(f"#{ink};2;{red};{green};{blue}" for ink, (red, green, blue) in enumerate(percents))
    return f'\x1bP0;1q"1;1;{width};{height}{colour_table}{"".join(passes)}\x1b\\'


def _run_lengths(passes: np.ndarray) -> list[str]:
    """Each row's characters, with more than three alike written as "!12c". Empty columns at the end are left out."""
    begins = np.ones(passes.shape, bool)
    begins[:, 1:] = passes[:, 1:] != passes[:, :-1]
    starts = np.flatnonzero(begins)
    lengths, values = np.diff(starts, append=passes.size), passes.ravel()[starts]
    last = (starts + lengths) % passes.shape[1] == 0
    lengths[last & (values == 0)] = 0
    # Every run is spelt from its length's entry in a table. There, 1 stands for its character and 0 for nothing.
    spellings = [b"!%d\1" % length if length > 3 else b"\1" * length for length in range(passes.shape[1] + 1)]
    text = np.array(spellings, "S8").view(np.uint8).reshape(-1, 8)[lengths]
    text = np.where(text == 1, values[:, None] + 63, text)
    text[last, -1] = ord("\n")
    return text[text > 0].tobytes().decode().splitlines()
