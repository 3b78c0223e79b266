"""The base class of full screens: it holds the view model, a table of actions, a header and a footer."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen

from pa_tui.errors import PaTuiError
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.keymap import Action
from pa_tui.ui.panels import status
from pa_tui.ui.panels.base import Panel
from pa_tui.ui.panels.image_panel import ImagePanel
from pa_tui.ui.state.images import Diagnostic
from pa_tui.ui.state.view_model import UnavailableError, ViewModel
from pa_tui.ui.theme import ACCENT

MESSAGE_SECONDS = 4


class BaseScreen(Screen[str | None]):
    AUTO_FOCUS = ""
    ACTIONS: ClassVar[Sequence[Action]] = ()

    def __init__(self, model: ViewModel) -> None:
        super().__init__()
        self.model = model
        self.diagnostics: list[Diagnostic] = []
        self.message = ""
        self._header = Panel(lambda width, _: status.header(model, width), id="header")
        self._footer = Panel(self._footer_lines, id="footer")

    def compose(self) -> ComposeResult:
        yield self._header
        yield from self.compose_body()
        yield self._footer

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def prepare(self) -> None:
        """Bring the layout and the image panels up to date with the view model."""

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
        self.model.load_selection()
        self.prepare()
        for panel in self._panels:
            panel.redraw()
        if any(diagnostic.pending for diagnostic in self.diagnostics):
            self._diagnostic_timer.resume()

    def action_do(self, row: int, column: int) -> None:
        action = self.ACTIONS[row]
        self.perform(lambda: action.command(self, *action.keys[column].arguments))

    def perform(self, command: Callable[[], str | None]) -> None:
        """Run a command and redraw. Its message or refusal goes to the footer, and an error to a notification."""
        try:
            self.message = command() or ""
        except UnavailableError as refusal:
            self.message = str(refusal)
        except (PaTuiError, OSError) as error:
            self.message = ""
            self.show_error(str(error))
        if self.message:
            self._message_timer.reset()
        self.redraw()

    def show_error(self, text: str, title: str = "") -> None:
        self.notify(labels.paragraphs(text), title=title, severity="error", markup=False, timeout=15)

    def open(self, screen: Screen[str | None]) -> None:
        """Open a screen or dialog. The message that it closes with goes to this screen's footer."""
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
        if not (self.model.status.alive and any(diagnostic.pending for diagnostic in self.diagnostics)):
            self._diagnostic_timer.pause()
        if any(answered):
            self.redraw()

    def footer_hints(self) -> list[tuple[str, str]]:
        return [(action.label, action.hint) for action in self.ACTIONS if action.hint]

    def _footer_lines(self, width: int, height: int) -> list[Text]:
        if self.message:
            return [Text(f" {printable(self.message)}", ACCENT)]
        return [labels.hints(self.footer_hints(), width)]
