"""Colours and symbols. Every colour is an entry of the 256-colour palette that also stays distinct among 16."""

import unicodedata

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import Theme

TEXT = "color(253)"
MUTED = "color(246)"
FRAME = "color(240)"
ACCENT = "color(221)"
BUSY = "color(81)"
GOOD = "color(77)"
WARNING = "color(221)"
BAD = "color(203)"
KEY = f"bold {ACCENT}"
CURSOR = "bold on color(239)"

THEME = Theme(
    name="pa-tui",
    primary="#5fd7ff",
    secondary="#5fd7ff",
    accent="#ffd75f",
    warning="#ffd75f",
    error="#ff5f5f",
    success="#5fd75f",
    foreground="#dadada",
    background="#000000",
    surface="#1c1c1c",
    panel="#262626",
    variables={
        "muted": "#949494",
        "block-cursor-background": "#4e4e4e",
        "block-cursor-foreground": "#ffffff",
        "block-cursor-blurred-background": "#4e4e4e",
        "block-cursor-blurred-foreground": "#ffffff",
        "input-selection-background": "#4e4e4e",
    },
)

_PLAIN = {
    "-": "─╌–—−·",
    "=": "━",
    "|": "│┃▎▊▌▐▏▕",
    "+": "┌┐└┘╭╮╰╯┏┓┗┛├┤┬┴┼✓",
    "#": "█",
    "*": "●★•",
    "o": "◌○",
    ">": "▸▶→",
    "<": "←",
    "^": "↑",
    "v": "↓",
    "x": "✗×",
    "~": "…",
    "u": "µ",
    '"': "✎",
    " ": "▘▝▖▗▞▚▛▜▙▟▀▄▔▁▂▃▅▆▇▉▋▍",
}
_ASCII = {symbol: plain for plain, symbols in _PLAIN.items() for symbol in symbols}


class AsciiFilter(LineFilter):
    """Turns all output to ASCII of the same width. As the last step, it covers borders, dialogs and file names."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            segment if segment.text.isascii() else segment._replace(text=to_ascii(segment.text)) for segment in segments
        ]


def to_ascii(text: str) -> str:
    plain = "".join(_ASCII.get(char) or _base_letter(char) for char in text)
    return plain.ljust(cell_len(text))[: cell_len(text)]


def _base_letter(char: str) -> str:
    base = unicodedata.normalize("NFD", char)[0]
    return base if base.isascii() else "?" * cell_len(char)
