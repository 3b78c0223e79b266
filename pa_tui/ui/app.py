"""The application: it polls the engine, and routes what changed to the screen in front."""

from collections.abc import Iterable, Sequence
from functools import partial

from textual.app import App, SystemCommand
from textual.filter import ANSIToTruecolor, LineFilter
from textual.screen import Screen

from pa_tui.engine.client import Client
from pa_tui.ui import words
from pa_tui.ui.hangup import leave_on_signals
from pa_tui.ui.render.palette import Depth
from pa_tui.ui.screens.base import DeskScreen
from pa_tui.ui.screens.console import Console
from pa_tui.ui.state.desk import Desk
from pa_tui.ui.state.viewing import Viewing
from pa_tui.ui.theme import THEME, AsciiFilter

POLL_SECONDS = 0.2


class Viewer(App[None]):
    TITLE = "pa-tui"
    CSS_PATH = "viewer.tcss"
    ALLOW_SELECT = False

    def __init__(self, client: Client, ascii_only: bool = False) -> None:
        super().__init__()
        self.register_theme(THEME)
        self.theme = THEME.name
        self.animation_level = "none"
        depth = Depth(self.console.color_system or Depth.SIXTEEN)
        colour_map = "hot" if depth is Depth.TRUECOLOR else "grey"  # among 256 colours, only grey has even steps
        self.desk = Desk(client, Viewing(depth, colour_map, ascii_only, grey_only=self.no_color))
        self.desk.poll()
        self._ascii = AsciiFilter()

    def get_default_screen(self) -> Console:
        return Console(self.desk)

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self.poll)
        if not self.is_headless:
            leave_on_signals(self.exit)
        if notice := self.desk.client.notice:
            self.notify(words.paragraphs(notice), severity="warning", markup=False, timeout=15)

    def poll(self) -> None:
        """While a dialog is open, the selection stays on the scan that it is about."""
        rebuilds = self.desk.rebuilds
        if not self.desk.poll(may_follow=len(self.screen_stack) == 1):
            return
        while self.desk.rebuilds != rebuilds and len(self.screen_stack) > 1:
            self.pop_screen()  # the id that it holds may now be another scan's
        for screen in [each for each in self.screen_stack if isinstance(each, DeskScreen)][-1:]:
            screen.redraw()

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Palette colours go out as they are: they are shorter, and chosen to rise evenly."""
        filters = [each for each in super().get_line_filters() if not isinstance(each, ANSIToTruecolor)]
        return [*filters, self._ascii] if self.desk.viewing.ascii_only else filters

    def get_system_commands(self, screen: Screen) -> Iterable[SystemCommand]:
        if not isinstance(screen, DeskScreen):
            return
        for row, action in enumerate(screen.ACTIONS):
            for column, key in enumerate(action.keys):
                title = f"{action.title}: {key.word}" if key.word else action.title
                yield SystemCommand(
                    title, f"key {key.label}".replace("[", r"\["), partial(screen.action_do, row, column)
                )
