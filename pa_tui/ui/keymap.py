"""Actions and their keys. The bindings, help, footer and command palette are all built from these."""

from collections.abc import Callable, Iterable
from typing import Any

from textual.binding import Binding, BindingType

Command = Callable[..., str | None]
SPELLINGS = {"comma": ",", "escape": "esc", "pageup": "pgup", "pagedown": "pgdn"}


class Key:
    """`names` are Textual's, and the first is the one shown. `word` says what this key of the action does."""

    def __init__(self, names: str, word: str = "", *arguments: Any) -> None:
        self.names, self.word, self.arguments = names.split(), word, arguments
        self.label = SPELLINGS.get(self.names[0], self.names[0])


class Action:
    def __init__(self, title: str, command: Command, *keys: Key, hint: str = "", label: str = "") -> None:
        self.title, self.command, self.keys = title, command, keys
        self.hint = hint  # its word in the footer, if it has one
        self.label = label or " ".join(key.label for key in keys)

    @property
    def description(self) -> str:
        variants = ", ".join(key.word for key in self.keys if key.word)
        return f"{self.title}: {variants}" if variants else self.title


def bindings(actions: Iterable[Action]) -> list[BindingType]:
    """Textual's bindings for a `BaseScreen` that has these ACTIONS."""
    return [
        Binding(",".join(key.names), f"do({row}, {column})", show=False)
        for row, action in enumerate(actions)
        for column, key in enumerate(action.keys)
    ]
