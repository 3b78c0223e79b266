"""The main screen, and its layout at each terminal size."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from rich.text import Text
from textual.app import ComposeResult

from pa_tui.engine.model import State
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.commands import queue
from pa_tui.ui.keymap import bindings
from pa_tui.ui.panels import image_panel, scores, status
from pa_tui.ui.panels.base import Column, Panel, Row
from pa_tui.ui.panels.image_panel import ImagePanel, PanelImage
from pa_tui.ui.panels.lists import RunsPanel, ScansPanel
from pa_tui.ui.screens.actions import ACTIONS, FOOTER
from pa_tui.ui.state.view_model import ViewModel

SIDES = ((180, 48), (150, 40), (80, 36), (0, 28))  # columns of the lists, by the terminal's width
NEED_ENGINE = ("reprocess", "subset", "method", "sweep", "focus", "settings", "note", "pause")  # footer hints
PREVIEW_CELLS_PER_SECOND = 2000  # at up to 40 bytes a cell, this leaves room under 150 kB/s


@dataclass(frozen=True)
class Areas:
    """How the terminal is shared out."""

    side: int  # columns of the lists
    single: bool  # one image at a time
    thumbnails: bool  # a volume's other two views, under each image
    below: int  # lines for loss and scores under the images; 0 puts them under the lists

    @classmethod
    def for_size(cls, width: int, height: int, images_only: bool, alone: bool = False) -> Self:
        """`alone` means that the run has only a direct image, which then takes the room of both."""
        side = 0 if images_only else next(columns for least, columns in SIDES if width >= least)
        single, thumbnails = width - side < 72, width >= 180 and height >= 44
        spare = height - 4 - ((width - side) // (2 if single or alone else 4) + 2)  # under square images of full width
        below = min(spare, 16) if spare >= 9 and not (thumbnails or images_only or single) else 0
        return cls(side, single, thumbnails, below)


class MainScreen(BaseScreen):
    ACTIONS = ACTIONS
    BINDINGS = bindings(ACTIONS)

    def __init__(self, model: ViewModel) -> None:
        super().__init__(model)
        self.diagnostics = list(model.diagnostics.values())
        self.areas: Areas | None = None
        self.alerts = Panel(self._alert_lines, id="alerts")
        self.scans = ScansPanel(model, lambda rows: self.perform(partial(queue.step_scan, self, rows)), id="scans")
        self.runs = RunsPanel(model, lambda rows: self.perform(partial(queue.step_run, self, rows)), id="runs")
        self.direct = [ImagePanel(bars=not offset) for offset in range(3)]
        self.second = [ImagePanel(bars=not offset) for offset in range(3)]
        self.caption = Panel(self._caption_lines, id="caption")
        self.loss = scores.LossPanel(model)
        self.scores = Panel(
            lambda width, _: scores.score_lines(model, self.app.console, width),
            "Scores",
            "direct → cleaned",
            id="scores",
        )
        self._thumbnails = [Row(*panels[1:], classes="thumbnails") for panels in (self.direct, self.second)]
        self._halves = [Column(self.direct[0], self._thumbnails[0]), Column(self.second[0], self._thumbnails[1])]

    def compose_body(self) -> ComposeResult:
        yield self.alerts
        with Column(id="body"):
            yield Column(self.scans, self.runs, id="lists")
            with Column(id="centre"):
                yield Row(*self._halves, id="images")
                yield self.caption
            yield Column(self.loss, self.scores, id="loss-and-scores")

    def prepare(self) -> None:
        model, (width, height) = self.model, self.app.size
        alone = model.run is not None and model.run.method == "ubp" and model.options.layer not in model.diagnostics
        areas = Areas.for_size(width, height, model.options.images_only, alone)
        if areas != self.areas:
            self._lay_out(areas)
        model.preview_interval = max(
            0.5, (width - areas.side) // (2 - areas.single) * height / PREVIEW_CELLS_PER_SECOND
        )

        alerts = len(self._alert_lines(width, height))
        self.alerts.display, self.alerts.styles.height = bool(alerts), alerts
        room_for_one = not areas.below and height < 34
        training = model.run is not None and model.run.state is State.RUNNING
        self.loss.display, self.scores.display = training or not room_for_one, not (training and room_for_one)

        grid = model.shown.grid if model.shown else None
        views = len(grid.views) if grid and areas.thumbnails else 1
        on_second = areas.single and image_panel.has_second(model) and not model.options.flipped
        sides = (
            (self.direct, image_panel.direct, not on_second),
            (self.second, image_panel.second, on_second or not (areas.single or alone)),
        )
        for half, row, (panels, image_of, shown) in zip(self._halves, self._thumbnails, sides, strict=True):
            half.display, row.display = shown, views > 1
            for offset in range(views if shown else 0):
                panels[offset].show(_thumbnail(image_of(model, offset)) if offset else image_of(model, 0))

    def footer_hints(self) -> list[tuple[str, str]]:
        renamed = {"detach": "quit"} if self.model.client.demo or self.model.client.read_only else {}
        actions = [action for action in FOOTER if action.hint != "flip" or (self.areas and self.areas.single)]
        if not (self.model.shown and len(self.model.shown.wavelengths_nm) > 1):
            actions = [action for action in actions if action.hint != "sO2"]
        if self.model.client.read_only:
            actions = [action for action in actions if action.hint not in NEED_ENGINE]
        return [(action.label, renamed.get(action.hint, action.hint)) for action in actions]

    def _lay_out(self, areas: Areas) -> None:
        self.areas = areas
        body = self.query_one("#body")
        body.set_class(bool(areas.below), "scores-below")
        body.set_class(not areas.side, "images-only")
        body.styles.grid_columns = f"{areas.side} 1fr" if areas.side else "1fr"
        body.styles.grid_rows = f"1fr {areas.below or 'auto'}" if areas.side else "1fr"

    def _caption_lines(self, width: int, height: int) -> list[Text]:
        lines = status.caption(self.model, self.app.console, max(1, width - 2), height)
        return [Text.assemble(" ", line) for line in lines]

    def _alert_lines(self, width: int, height: int) -> list[Text]:
        alerts = [] if self.model.client.read_only else status.alerts(self.model.status, self.model.defaults)
        return [line for alert in alerts for line in alert.wrap(self.app.console, width)][:4]


def _thumbnail(image: PanelImage) -> PanelImage:
    return PanelImage(image.title.split(" · ")[:2][-1], "" if isinstance(image.content, str) else image.content)
