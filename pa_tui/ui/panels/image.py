"""A framed picture, or the reason why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

from pa_tui.ui.panels.base import Line, Panel
from pa_tui.ui.render.cells import Drawing, draw
from pa_tui.ui.theme import MUTED


@dataclass(frozen=True)
class Exhibit:
    title: str
    content: Drawing | str  # a string says why there is no picture
    remark: Text | str = ""
    style: str = MUTED  # of a string


class ImagePanel(Panel):
    def __init__(self, *, bars: bool = True) -> None:
        super().__init__(self._lines, "")
        self.exhibit = Exhibit("", "")
        self._bars = bars

    def show(self, exhibit: Exhibit) -> None:
        if exhibit != self.exhibit:
            self.exhibit = exhibit
            self.title, self.remark = exhibit.title, exhibit.remark
            self.redraw()

    def _lines(self, width: int, height: int) -> Sequence[Line]:
        content = self.exhibit.content
        if isinstance(content, Drawing):
            return draw(content, width, height, self._bars)
        lines = Text(content, self.exhibit.style).wrap(self.app.console, min(max(width - 4, 4), 60))
        for line in lines:
            line.rstrip()
            line.align("center", width)
        return [*[Text()] * ((height - len(lines)) // 2), *lines]
