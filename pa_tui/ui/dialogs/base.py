"""The three kinds of dialog: a form, a list to pick from, and text to read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.message import Message
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Label, OptionList, Static
from textual.widgets.option_list import Option

from pa_tui.errors import PaTuiError
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.theme import ACCENT, MUTED


class Dialog(ModalScreen[str | None]):
    """A box over the screen. It may close with a message for that screen's footer."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "close")]

    def __init__(self, heading: str, hints: list[tuple[str, str]], *children: Widget, scrolls: bool = False) -> None:
        super().__init__()
        self.box = VerticalScroll(*children, classes="box", can_focus=scrolls)
        self.box.border_title = Text(labels.paragraphs(heading))
        self.box.border_subtitle = labels.hints(hints, 72)

    def compose(self) -> ComposeResult:
        yield self.box

    def action_close(self, message: str | None = None) -> None:
        if self.is_active:
            self.dismiss(message)


@dataclass(frozen=True)
class Field:
    label: str
    value: str = ""
    choices: Sequence[str] = ()  # with none, it is typed
    advice: str | Mapping[str, str] = ""  # or one for each choice
    placeholder: str = ""
    appends: bool = False  # typing adds to its value, and does not replace it


class Choice(Widget, can_focus=True):
    """A row of options, of which one is selected."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("left", "step(-1)"), Binding("right,space", "step(1)")]

    class Changed(Message):
        pass

    def __init__(self, choices: Sequence[str], value: str) -> None:
        super().__init__()
        self.choices, self.value = choices, value or choices[0]

    def action_step(self, step: int) -> None:
        self.value = self.choices[(self.choices.index(self.value) + step) % len(self.choices)]
        self.refresh()
        self.post_message(self.Changed())

    def render(self) -> Text:
        chosen = f"bold {ACCENT}" if self.has_focus else "bold"
        return Text(" ").join(
            Text(f"● {choice} ", chosen) if choice == self.value else Text(f"· {choice} ", MUTED)
            for choice in self.choices
        )


class Form(Dialog):
    """Enter hands the values to `submit` by name. Its `PaTuiError` is shown in place, and nothing typed is lost."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", priority=True),
        Binding("down", "app.focus_next", priority=True),
        Binding("up", "app.focus_previous", priority=True),
    ]

    def __init__(
        self,
        heading: str | Mapping[str, str],
        fields: Mapping[str, Field],
        submit: Callable[[dict[str, str]], str | None],
        verb: str,
        preface: str = "",
    ) -> None:
        """`heading` may map each choice of the "scope" field to a title, so that it names what Enter acts on."""
        self.fields, self._heading, self._submit = fields, heading, submit
        self.inputs = {name: _editor(field) for name, field in fields.items()}
        self.labels = {name: Label(f"  {field.label}") for name, field in fields.items()}
        self.advice = Static(id="advice", markup=False)
        above = [Static(labels.paragraphs(preface), id="preface", markup=False)] if preface else []
        rows = [Horizontal(self.labels[name], editor, classes="field") for name, editor in self.inputs.items()]
        moves = [("up down", "field"), ("left right", "choose")] if len(fields) > 1 else []
        super().__init__(self.heading, [*moves, ("enter", verb), ("esc", "cancel")], *above, *rows, self.advice)

    @property
    def heading(self) -> str:
        return self._heading if isinstance(self._heading, str) else self._heading[self.inputs["scope"].value]

    @on(events.DescendantFocus)
    @on(Choice.Changed)
    def _explain(self) -> None:
        self.box.border_title = Text(labels.paragraphs(self.heading))
        self.advice.remove_class("error")
        for name, editor in self.inputs.items():
            field, current = self.fields[name], editor is self.focused
            self.labels[name].set_class(current, "current").update(f"{'▸' if current else ' '} {field.label}")
            if current:
                if isinstance(editor, Input) and field.appends:  # a move scrolls a long value to its cursor
                    editor.action_home()
                    editor.action_end()
                self.advice.update(
                    field.advice if isinstance(field.advice, str) else field.advice.get(editor.value, "")
                )

    def action_submit(self) -> None:
        if not self.is_active:
            return
        try:
            self.action_close(self._submit({name: editor.value.strip() for name, editor in self.inputs.items()}))
        except (PaTuiError, OSError) as error:
            self.advice.add_class("error")
            self.advice.update(labels.paragraphs(str(error)))


def _editor(field: Field) -> Input | Choice:
    if field.choices:
        return Choice(field.choices, field.value)
    editor = Input(
        printable(field.value), field.placeholder, compact=True, max_length=2000, select_on_focus=not field.appends
    )
    editor.cursor_blink = False
    return editor


class Filter(Form):
    """The scan list's filter. It applies as it is typed, and Escape clears it."""

    def __init__(self, query: str, apply: Callable[[str], None]) -> None:
        advice = "Words from a name, a note or a flag; or worse, failed, starred, rejected, old…"
        super().__init__("Filter the scans", {"query": Field("Show only", query, advice=advice)}, self._keep, "keep")
        self._apply = apply

    def on_input_changed(self, event: Input.Changed) -> None:
        self._apply(event.value)

    def _keep(self, values: dict[str, str]) -> str:
        self._apply(values["query"])
        return ""

    def action_close(self, message: str | None = None) -> None:
        if message is None:
            self._apply("")
        super().action_close(message)


@dataclass(frozen=True)
class PickerItem:
    name: str
    description: str
    usable: bool = True


class Picker(Dialog):
    def __init__(
        self, heading: str, items: Sequence[PickerItem], current: str | None, pick: Callable[[str], None]
    ) -> None:
        self.items, self._pick = items, pick
        self.list = OptionList(*(Option(_prompt(item), disabled=not item.usable) for item in items))
        usable = [row for row, item in enumerate(items) if item.usable]
        self.list.highlighted = min(usable, key=lambda row: items[row].name != current, default=None)
        super().__init__(heading, [("up down", "choose"), ("enter", "pick"), ("esc", "cancel")], self.list)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.is_active:
            self.dismiss()
            self.app.call_later(self._pick, self.items[event.option_index].name)


def _prompt(item: PickerItem) -> Text:
    return Text.assemble((f" {labels.paragraphs(item.name)}\n", "bold"), f"   {labels.paragraphs(item.description)}")


class TextDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,enter,question_mark,i,t", "close")]

    def __init__(self, heading: str, write: Callable[[int], RenderableType]) -> None:
        """`write` gives the text for a width."""
        self.body, self._write = Static(), write
        super().__init__(heading, [("up down", "scroll"), ("esc", "close")], self.body, scrolls=True)

    def on_resize(self) -> None:
        width = self.size.width
        self.body.update(self._write(min(max(width * 9 // 10, 78), 154, width) - 5))
