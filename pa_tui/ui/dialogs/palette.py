"""The command palette: a screen's actions, found by name."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.fuzzy import Matcher
from textual.widgets import Input, OptionList

from pa_tui.ui.dialogs.base import Dialog
from pa_tui.ui.keymap import Action
from pa_tui.ui.theme import KEY


class CommandPalette(Dialog):
    """Textual's own searches in the background, so what its Enter runs depends on how fast the word was typed."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("down", "step(1)"), Binding("up", "step(-1)")]

    def __init__(self, actions: Sequence[Action], run: Callable[[int, int], None]) -> None:
        """`run` takes the index of an action, and that of one of its keys."""
        self._commands = {
            f"{action.title}: {key.word}" if key.word else action.title: (key.label, partial(run, row, column))
            for row, action in enumerate(actions)
            for column, key in enumerate(action.keys)
        }
        self._titles: list[str] = []
        query, self.list = Input(placeholder="Type a word", compact=True), OptionList()
        query.cursor_blink = self.list.can_focus = False
        super().__init__("Commands", [("up down", "choose"), ("enter", "run"), ("esc", "cancel")], query, self.list)

    def on_mount(self) -> None:
        self._search("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._search(event.value.strip())

    def action_step(self, step: int) -> None:
        if self.list.highlighted is not None:
            self.list.highlighted = (self.list.highlighted + step) % len(self._titles)

    def on_input_submitted(self) -> None:
        self.list.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.is_active:
            self.dismiss()
            self.app.call_later(self._commands[self._titles[event.option_index]][1])

    def _search(self, query: str) -> None:
        scores = {title: Matcher(query).match(title) if query else 1 for title in self._commands}
        self._titles = sorted(filter(scores.get, scores), key=lambda title: -scores[title])
        self.list.set_options(Text.assemble((f" {self._commands[title][0]:7}", KEY), title) for title in self._titles)
        self.list.highlighted = 0 if self._titles else None
