"""What every whole screen shares: the desk, a table of actions, a header and a footer."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen

from pa_tui.errors import PaTuiError
from pa_tui.terminal.text import printable
from pa_tui.ui import words
from pa_tui.ui.keymap import Action
from pa_tui.ui.panels import status
from pa_tui.ui.panels.base import Panel
from pa_tui.ui.panels.image import ImagePanel
from pa_tui.ui.state.desk import Desk, NotNow
from pa_tui.ui.state.diagnostic import Diagnostic
from pa_tui.ui.theme import ACCENT

MESSAGE_SECONDS = 4


class DeskScreen(Screen[str | None]):
    AUTO_FOCUS = ""
    ACTIONS: ClassVar[Sequence[Action]] = ()

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.diagnostics: list[Diagnostic] = []
        self.message = ""
        self._header = Panel(lambda width, _: status.header(desk, width), id="header")
        self._footer = Panel(self._footer_lines, id="footer")

    def compose(self) -> ComposeResult:
        yield self._header
        yield from self.compose_body()
        yield self._footer

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def prepare(self) -> None:
        """Bring the layout and the image panels up to date with the desk."""

    def on_mount(self) -> None:
        self._panels = [panel for panel in self.query(Panel) if not isinstance(panel, ImagePanel)]
        self._diagnostic_timer = self.set_interval(0.02, self._collect_diagnostics, pause=True)
        self._message_timer = self.set_interval(MESSAGE_SECONDS, self._clear_message, pause=True)

    def on_resize(self) -> None:
        self.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        if not self.is_mounted:
            return
        self.desk.load_selection()
        self.prepare()
        for panel in self._panels:
            panel.redraw()
        if any(diagnostic.pending for diagnostic in self.diagnostics):
            self._diagnostic_timer.resume()

    def action_do(self, row: int, column: int) -> None:
        action = self.ACTIONS[row]
        self.perform(lambda: action.command(self, *action.keys[column].arguments))

    def perform(self, command: Callable[[], str | None]) -> None:
        """A small refusal or a confirmation takes the footer for a moment; a real error gets a box."""
        try:
            self.message = command() or ""
        except NotNow as refusal:
            self.message = str(refusal)
        except (PaTuiError, OSError) as error:
            self.message = ""
            self.notify(words.paragraphs(str(error)), severity="error", markup=False, timeout=10)
        if self.message:
            self._message_timer.reset()
        self.redraw()

    def open(self, screen: Screen[str | None]) -> None:
        """What it closes with goes to the footer."""
        self.app.push_screen(screen, lambda message: self.perform(lambda: message))

    def close(self, message: str | None = None) -> None:
        if self.is_active:
            self.dismiss(message)

    def _clear_message(self) -> None:
        self._message_timer.pause()
        self.message = ""
        self._footer.redraw()

    def _collect_diagnostics(self) -> None:
        answered = [diagnostic.poll() for diagnostic in self.diagnostics]
        if not (self.desk.status.alive and any(diagnostic.pending for diagnostic in self.diagnostics)):
            self._diagnostic_timer.pause()
        if any(answered):
            self.redraw()

    def footer_hints(self) -> list[tuple[str, str]]:
        return [(action.label, action.hint) for action in self.ACTIONS if action.hint]

    def _footer_lines(self, width: int, height: int) -> list[Text]:
        if self.message:
            return [Text(f" {printable(self.message)}", ACCENT)]
        return [words.hints(self.footer_hints(), width)]
