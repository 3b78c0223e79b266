import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from pa_tui.errors import SettingsError
from pa_tui.terminal import protocols
from pa_tui.terminal.graphics import TMUX_FIELDS, Graphics, from_answers, from_tmux
from pa_tui.terminal.plots import plot


def random_image(seed, width, height):
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(0, 20, (height, width), np.uint8).repeat(rng.integers(1, 9, width), 1))
    image.putpalette(rng.integers(0, 256, 60, np.uint8).tobytes())
    return image


def decode_sixel(sequence):
    """The colour numbers, read as the VT330/VT340 manual describes."""
    width, height, body = re.fullmatch(r'\x1bP0;1q"1;1;(\d+);(\d+)(.*)\x1b\\', sequence).groups()
    pixels, x, top = np.full((int(height) + 6, int(width)), -1), 0, 0
    for number, count, char in re.findall(r"#(\d+)(?:;[\d;]+)?|(?:!(\d+))?(.)", body):
        if number:
            colour = int(number)
        elif char in "$-":
            x, top = 0, top + 6 * (char == "-")
        else:
            rows = [top + bit for bit in range(6) if (ord(char) - 63) >> bit & 1]
            pixels[rows, x : x + int(count or 1)] = colour
            x += int(count or 1)
    return pixels[: int(height)]


@pytest.mark.parametrize(("width", "height"), [(1, 1), (40, 13), (210, 18)])
def test_sixel_decodes_to_the_same_pixels(width, height):
    image = random_image(width, width, height)
    np.testing.assert_array_equal(decode_sixel(protocols.sixel(image)), image)


def test_written_text_is_found_between_cursor_moves():
    output = "\x1b[?2026h\x1b[3;5H\x1b[38;5;9mab\x1b[0m鼠\n\x1b[4;1H\x1b[7;2H \x1b[1;1H"
    assert list(protocols.written_spans(output)) == [(4, 2, 4), (1, 6, 1)]


def test_kitty_chunks_join_to_the_same_pixels():
    image = random_image(0, 200, 100)
    keys, chunks = zip(*re.findall(r"\x1b_G(.*?);(.*?)\x1b\\", protocols.kitty(image, 7, 30, 10)), strict=True)
    assert [key[-3:] for key in keys] == ["m=1"] * (len(keys) - 1) + ["m=0"] and "i=7,p=1,c=30,r=10" in keys[0]
    with Image.open(io.BytesIO(base64.b64decode("".join(chunks)))) as sent:
        np.testing.assert_array_equal(sent, image)


@pytest.mark.parametrize(
    ("choice", "answers", "expected"),
    [
        ("auto", "", None),
        ("auto", "\x1b[6;18;9t\x1b[?64;1;2;44c", None),
        ("auto", "\x1b[?1;0;16S\x1b[6;18;9t\x1b[?63;1;4c", Graphics("sixel", (9, 18), 16)),
        ("auto", "\x1b[?63;1;4c", None),  # with no cell size, a picture could spill over the text
        ("auto", "\x1b_Gi=31;OK\x1b\\\x1b[?62;c", Graphics("kitty")),
        ("sixel", "", Graphics("sixel")),
    ],
)
def test_the_terminals_answers_decide(choice, answers, expected):
    assert from_answers(choice, answers, None) == expected


def test_tmux_must_allow_it():
    fields = dict.fromkeys(TMUX_FIELDS, "") | {"client_termname": "xterm-kitty", "allow-passthrough": "0"}
    assert from_tmux("auto", fields) is None
    with pytest.raises(SettingsError, match="allow-passthrough on"):
        from_tmux("kitty", fields)
    assert from_tmux("auto", fields | {"allow-passthrough": "1"}) == Graphics("kitty", in_tmux=True)


def test_a_plots_ticks_differ():
    assert len(set(re.findall(r"21\.\d+", plot({"": [21.12, 21.08]}, 40, 10, log=True, legend=False).plain))) == 3
