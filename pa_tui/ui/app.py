"""The Textual application. It polls the engine, and redraws the front screen when something has changed."""

import asyncio
import io
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.drivers import linux_driver
from textual.filter import ANSIToTruecolor, LineFilter

from pa_tui.engine.client import Client
from pa_tui.terminal.graphics import Graphics
from pa_tui.ui import labels
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.dialogs.palette import CommandPalette
from pa_tui.ui.input_queue import QUEUED, InputQueue, KeyParser
from pa_tui.ui.link import Link
from pa_tui.ui.overlay import Overlay
from pa_tui.ui.panels.base import Column, Panel, Row
from pa_tui.ui.render.palette import ColourDepth
from pa_tui.ui.screens.main import MainScreen
from pa_tui.ui.state.display import DisplayOptions
from pa_tui.ui.state.view_model import ViewModel
from pa_tui.ui.theme import THEME, AsciiFilter

POLL_SECONDS = 0.2


class Viewer(App[None]):
    TITLE = "pa-tui"
    CSS_PATH = "viewer.tcss"
    ALLOW_SELECT = False
    ENABLE_COMMAND_PALETTE = False  # see dialogs/palette.py
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+p", "palette")]

    def __init__(self, client: Client, ascii_only: bool = False, graphics: Graphics | None = None) -> None:
        self.link = Link(self, self._text_written, self._finish_frame)
        super().__init__(self.link.driver_class())
        self.overlay = Overlay(self, graphics, self.link) if graphics else None
        self.register_theme(THEME)
        self.theme = THEME.name
        self.animation_level = "none"
        depth = ColourDepth(self.console.color_system or ColourDepth.SIXTEEN)
        colour_map = "hot" if graphics or depth is ColourDepth.TRUECOLOR else "grey"  # see palette.RAMPS
        self.model = ViewModel(client, DisplayOptions(depth, colour_map, ascii_only, grey_only=self.no_color))
        self.model.poll()
        self._ascii = AsciiFilter()
        self.input = InputQueue(self, super().on_event, passive=(Panel, Row, Column))
        vars(linux_driver)["XTermParser"] = KeyParser  # the driver offers no other way to choose its parser

    @property
    def graphics(self) -> Graphics | None:
        return self.overlay.graphics if self.overlay else None

    def get_default_screen(self) -> MainScreen:
        return MainScreen(self.model)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, QUEUED) and not event.is_forwarded:
            self.input.put(event)
            if self.overlay:
                self.overlay.key_pressed()
        elif isinstance(event, events.CursorPosition):
            self.link.receipt()
        else:
            await super().on_event(event)

    def on_mount(self) -> None:
        self.run_worker(self.input.run())
        self.set_interval(POLL_SECONDS, self.poll)
        if self.overlay:
            self.set_interval(POLL_SECONDS, self._finish_frame)
            self.run_worker(self.overlay.follow_tmux())
        if not self.is_headless:
            leave_on_signals(self._leave_at_once)
        if notice := self.model.client.notice:
            self.notify(labels.paragraphs(notice), severity="warning", markup=False, timeout=15)

    def on_resize(self) -> None:
        if self.overlay and not self.is_headless:
            self.overlay.resized()

    def exit(self, *arguments: Any, **options: Any) -> None:
        leave = partial(super().exit, *arguments, **options)
        self.input.closed = True  # on a slow link, the operator may already be typing for the shell
        if self.overlay:
            self.overlay.close()
        self.link.close(leave)

    def _leave_at_once(self) -> None:
        self.link.receipt()  # none will come from a terminal that has hung up
        self.exit()

    def post_display_hook(self) -> None:
        self.link.frame_drawn()
        self.call_later(self._finish_frame)

    def _finish_frame(self) -> None:
        if self.overlay:
            self.overlay.update()
        self.link.confirm()

    def _text_written(self, text: str) -> None:
        if self.overlay:
            self.overlay.text_written(text)

    def action_palette(self) -> None:
        if isinstance(screen := self.screen, BaseScreen):
            screen.open(CommandPalette(screen.ACTIONS, screen.action_do))

    def poll(self) -> None:
        """While a dialog is open, the selection stays on the scan that it is about."""
        rebuilds = self.model.rebuilds
        if not self.model.poll(may_follow=len(self.screen_stack) == 1):
            return
        while self.model.rebuilds != rebuilds and len(self.screen_stack) > 1:
            self.pop_screen()  # a dialog's scan id may now belong to another scan
        for screen in [each for each in self.screen_stack if isinstance(each, BaseScreen)][-1:]:
            screen.redraw()

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Send 256-colour codes unconverted: they are shorter than truecolor ones, and rise evenly in lightness."""
        filters = [each for each in super().get_line_filters() if not isinstance(each, ANSIToTruecolor)]
        return [*filters, self._ascii] if self.model.options.ascii_only else filters


class _ForgivingFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


@contextmanager
def forgiving_output() -> Iterator[None]:
    """Ignore failed writes to the terminal. One would end Textual's output thread, and the app would then hang."""
    system: Any = sys
    original = system.__stderr__
    raw = _ForgivingFile(original.fileno(), "w", closefd=False)
    system.__stderr__ = io.TextIOWrapper(io.BufferedWriter(raw), original.encoding, "backslashreplace")
    try:
        yield
    finally:
        system.__stderr__ = original


def leave_on_signals(leave: Callable[[], None]) -> None:
    """Quit cleanly when the terminal closes. Call it once the app is running."""
    for ending in (signal.SIGHUP, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(ending, leave)
    # A hang-up also sends SIGCONT, on which Textual would start a second set of threads that nothing stops.
    for pausing in (signal.SIGTSTP, signal.SIGCONT):
        signal.signal(pausing, signal.SIG_DFL)
