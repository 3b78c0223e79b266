"""Widgets that send the terminal only the lines that changed, which is what keeps a slow link responsive."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.containers import Horizontal, Vertical
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from pa_tui.ui.theme import FRAME, MUTED

Line = Text | Strip
Draw = Callable[[int, int], Sequence[Line]]
"""A function from a panel's width and height to its lines."""


class Row(Horizontal):
    BLANK = True  # its panels cover it, so it spends no time on a background


class Column(Vertical):
    BLANK = True


class Panel(Widget):
    """A block of lines, drawn again on `redraw` and when its size changes. With a title, it has a frame.

    It draws that frame itself: Textual's would repaint the whole block for a new title, and doubles a line's cost.
    """

    ALLOW_SELECT = False

    def __init__(self, draw: Draw, title: str | None = None, subtitle: str = "", *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.title = title  # plain text, never markup; `draw` may change it and the subtitle
        self.subtitle: Text | str = subtitle
        self.lines: Sequence[Line] = ()
        self._draw = draw
        self._framed: list[Line] = []
        self._strips: dict[int, Strip] = {}

    @property
    def plain(self) -> str:
        return "\n".join(row.plain if isinstance(row, Text) else row.text for row in self._framed)

    def redraw(self) -> None:
        frame = 0 if self.title is None else 2
        width, height = self.size.width - frame, self.size.height - frame
        if width < 1 or height < 1:
            return
        self.lines = self._draw(width, height)[:height]
        rows = [*self.lines, *[Text()] * (height - len(self.lines))]
        if self.title is not None:
            rows = [_frame_edge("╭╮", Text(self.title, "bold"), width), *rows, _frame_edge("╰╯", self.subtitle, width)]
        changed = [y for y, (old, new) in enumerate(zip_longest(self._framed, rows)) if not _same(old, new)]
        self._framed = rows
        for y in changed:
            self._strips.pop(y, None)
        if changed:
            self.refresh(*(Region(0, y, width + frame, 1) for y in changed))

    def on_resize(self) -> None:
        self._framed, self._strips = [], {}
        self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        width, base = self.size.width, self.rich_style
        side = Segment("│", base + Style.parse(FRAME))
        for y in crop.line_range:
            if y not in self._strips or self._strips[y].cell_length != width:
                self._strips[y] = self._strip(y, width, base, side)
        strips = [self._strips[y] for y in crop.line_range]
        for line_filter in self.get_line_filters():
            strips = [strip.apply_filter(line_filter, self.styles.background) for strip in strips]
        return [strip.crop(*crop.column_span) for strip in strips]

    def _strip(self, y: int, width: int, base: Style, side: Segment) -> Strip:
        row = self._framed[y] if y < len(self._framed) else Text()
        sides = [side] if self.title is not None and 0 < y < len(self._framed) - 1 and width > 2 else []
        inner = width - 2 * len(sides)
        if isinstance(row, Text):
            row = row.copy()
            row.truncate(inner, overflow="ellipsis", pad=True)
            style = base + self.app.console.get_style(row.style or "none")
            row = Strip(Segment.apply_style(row.render(self.app.console), style), inner)
        return Strip([*sides, *row.adjust_cell_length(inner, base), *sides], width)


def _frame_edge(corners: str, label: Text | str, width: int) -> Text:
    """The frame's top edge with the title at its left, or its bottom edge with the subtitle at its right."""
    label = Text.assemble(label if isinstance(label, Text) else (label, MUTED))
    label.truncate(max(1, width - 4), overflow="ellipsis")
    label.pad(int(bool(label)))
    dashes = "─", "─" * (width - 1 - label.cell_len)
    before, after = dashes if corners == "╭╮" else dashes[::-1]
    return Text.assemble((corners[0] + before, FRAME), label, (after + corners[1], FRAME))


def _same(old: Line | None, new: Line | None) -> bool:
    if old is new or type(old) is not type(new):
        return old is new
    return old == new and getattr(old, "style", None) == getattr(new, "style", None)
