"""The main screen, and how it shares out a terminal of any size."""

from dataclasses import dataclass
from functools import partial

from rich.text import Text
from textual.app import ComposeResult

from pa_tui.engine.model import State
from pa_tui.ui import exhibits
from pa_tui.ui.actions import ACTIONS, FOOTER
from pa_tui.ui.commands import queue
from pa_tui.ui.keymap import bindings
from pa_tui.ui.panels import gauges, status
from pa_tui.ui.panels.base import Column, Panel, Row
from pa_tui.ui.panels.image import Exhibit, ImagePanel
from pa_tui.ui.panels.lists import RunsPanel, ScansPanel
from pa_tui.ui.screens.base import DeskScreen
from pa_tui.ui.state.desk import Desk

SIDES = ((180, 48), (150, 40), (80, 36), (0, 28))  # columns of the lists, by the terminal's width
PREVIEW_CELLS_PER_SECOND = 2000  # at up to 40 bytes a cell, this leaves room under 150 kB/s


@dataclass(frozen=True)
class Plan:
    side: int  # columns of the lists
    single: bool  # one image at a time
    thumbnails: bool  # a volume's other two views, under each image
    below: int  # lines for loss and quality under the images; 0 puts them under the lists

    @classmethod
    def for_size(cls, width: int, height: int, images_only: bool) -> "Plan":
        side = 0 if images_only else next(columns for least, columns in SIDES if width >= least)
        single, thumbnails = width - side < 72, width >= 180 and height >= 44
        spare = height - 4 - ((width - side) // (2 if single else 4) + 2)  # under square images of full width
        below = min(spare, 16) if spare >= 9 and not (thumbnails or images_only or single) else 0
        return cls(side, single, thumbnails, below)


class Console(DeskScreen):
    ACTIONS = ACTIONS
    BINDINGS = bindings(ACTIONS)

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.diagnostics = list(desk.diagnostics.values())
        self.plan: Plan | None = None
        self.alerts = Panel(self._alert_lines, id="alerts")
        self.scans = ScansPanel(desk, lambda rows: self.perform(partial(queue.step_scan, self, rows)), id="scans")
        self.runs = RunsPanel(desk, lambda rows: self.perform(partial(queue.step_run, self, rows)), id="runs")
        self.direct = [ImagePanel(bars=not turn) for turn in range(3)]
        self.second = [ImagePanel(bars=not turn) for turn in range(3)]
        self.caption = Panel(self._caption_lines, id="caption")
        self.loss = gauges.LossPanel(desk)
        self.quality = Panel(lambda *size: gauges.quality(desk, self.app.console, *size), "Quality", id="quality")
        self._thumbnails = [Row(*panels[1:], classes="thumbnails") for panels in (self.direct, self.second)]
        self._halves = [Column(self.direct[0], self._thumbnails[0]), Column(self.second[0], self._thumbnails[1])]

    def compose_body(self) -> ComposeResult:
        yield self.alerts
        with Column(id="body"):
            yield Column(self.scans, self.runs, id="lists")
            with Column(id="stage"):
                yield Row(*self._halves, id="images")
                yield self.caption
            yield Column(self.loss, self.quality, id="gauges")

    def prepare(self) -> None:
        desk, (width, height) = self.desk, self.app.size
        plan = Plan.for_size(width, height, desk.viewing.images_only)
        if plan != self.plan:
            self._lay_out(plan)
        desk.preview_interval = max(0.5, (width - plan.side) // (2 - plan.single) * height / PREVIEW_CELLS_PER_SECOND)

        alerts = len(self._alert_lines(width, height))
        self.alerts.display, self.alerts.styles.height = bool(alerts), alerts
        one_gauge = not plan.below and height < 34
        training = desk.run is not None and desk.run.state is State.RUNNING
        self.loss.display, self.quality.display = training or not one_gauge, not (training and one_gauge)

        grid = desk.shown.grid if desk.shown else None
        views = len(grid.views) if grid and plan.thumbnails else 1
        on_second = plan.single and exhibits.has_second(desk) and not desk.viewing.flipped
        sides = (
            (self.direct, exhibits.direct, not on_second),
            (self.second, exhibits.second, on_second or not plan.single),
        )
        for half, row, (panels, exhibit, shown) in zip(self._halves, self._thumbnails, sides, strict=True):
            half.display, row.display = shown, views > 1
            for turn in range(views if shown else 0):
                panels[turn].show(_thumbnail(exhibit(desk, turn)) if turn else exhibit(desk, 0))

    def footer_hints(self) -> list[tuple[str, str]]:
        single = self.plan is not None and self.plan.single
        words = {"detach": "quit"} if self.desk.client.demo else {}
        return [
            (action.label, words.get(action.hint, action.hint)) for action in FOOTER if single or action.hint != "flip"
        ]

    def _lay_out(self, plan: Plan) -> None:
        self.plan = plan
        body = self.query_one("#body")
        body.set_class(bool(plan.below), "gauges-below")
        body.set_class(not plan.side, "images-only")
        body.styles.grid_columns = f"{plan.side} 1fr" if plan.side else "1fr"
        body.styles.grid_rows = f"1fr {plan.below or 'auto'}" if plan.side else "1fr"

    def _caption_lines(self, width: int, height: int) -> list[Text]:
        return [
            Text.assemble(" ", line) for line in status.caption(self.desk, self.app.console, max(1, width - 2), height)
        ]

    def _alert_lines(self, width: int, height: int) -> list[Text]:
        return [
            line
            for alert in status.alerts(self.desk.status, self.desk.defaults)
            for line in alert.wrap(self.app.console, width)
        ][:4]


def _thumbnail(exhibit: Exhibit) -> Exhibit:
    return Exhibit(exhibit.title.rpartition(" · ")[2], "" if isinstance(exhibit.content, str) else exhibit.content)
