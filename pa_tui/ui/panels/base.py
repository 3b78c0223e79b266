"""Widgets that send the terminal only the lines that changed, which is what keeps a slow link responsive."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from rich.segment import Segment
from rich.text import Text
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

Line = Text | Strip
Draw = Callable[[int, int], Sequence[Line]]
"""Lines for a given width and height."""


class Panel(Widget):
    """A block of lines, drawn again on `redraw` and when its size changes."""

    ALLOW_SELECT = False
    auto_links = False

    def __init__(self, draw: Draw, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._draw = draw
        self._titles = (Text(), Text())
        self.lines: Sequence[Line] = ()

    @property
    def plain(self) -> str:
        """The titles and the lines, without styles."""
        parts = [self._titles[0], *self.lines, self._titles[1]]
        return "\n".join(part.plain if isinstance(part, Text) else part.text for part in parts)

    def redraw(self) -> None:
        width, height = self.size
        if not (width and height):
            return
        before, self.lines = self.lines, self._draw(width, height)[:height]
        changed = [y for y, (old, new) in enumerate(zip_longest(before, self.lines)) if not _same(old, new)]
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def entitle(self, title: Text | str, subtitle: Text | str = "") -> None:
        """Plain strings stay text, never markup."""
        titles = Text.assemble(title), Text.assemble(subtitle)
        if titles != self._titles:
            self._titles = titles
            self.border_title, self.border_subtitle = (text or None for text in titles)

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        line = self.lines[y] if y < len(self.lines) else Text()
        if isinstance(line, Strip):
            return line
        width = self.size.width
        line = line.copy()
        line.truncate(width, overflow="ellipsis", pad=True)
        base = self.rich_style + self.app.console.get_style(line.style or "none")
        return Strip(Segment.apply_style(line.render(self.app.console), base), width)


def _same(old: Line | None, new: Line | None) -> bool:
    if isinstance(old, Text) and isinstance(new, Text):
        return old == new and old.style == new.style
    return old is new or (type(old) is type(new) and old == new)
