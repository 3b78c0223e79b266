"""The screen that calibrates: a search gives candidates, and keys nudge each value on a live preview."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import ComposeResult

from pa_tui.config.edit import write_for_scans_like
from pa_tui.engine.model import ScanSummary
from pa_tui.results import read_notes
from pa_tui.results.history import NOTES
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.commands import display
from pa_tui.ui.keymap import Action, Key, bindings
from pa_tui.ui.panels import image_panel
from pa_tui.ui.panels.base import Column, Panel, Row
from pa_tui.ui.panels.image_panel import ImagePanel, PanelImage
from pa_tui.ui.render.raster import Picture
from pa_tui.ui.state.differences import SPEED
from pa_tui.ui.state.display import ImageAddress
from pa_tui.ui.state.images import Diagnostic, white_of
from pa_tui.ui.state.view_model import UnavailableError, ViewModel
from pa_tui.ui.theme import BAD, GOOD, KEY, MUTED, TEXT, WARNING

FINE = 0.2  # of a step
OUTLINE = "signal.body_outline"


@dataclass(frozen=True)
class Knob:
    key: str
    label: str
    hold: str  # its name for the search
    unit: str = ""
    step: float = 0
    choices: tuple[Any, ...] = ()  # in place of a step
    part: int | None = None  # of a setting that is a pair

    def read(self, values: dict[str, Any]) -> Any:
        return values[self.key] if self.part is None else values[self.key][self.part]

    def nudged(self, values: dict[str, Any], steps: float) -> Any:
        """The setting's whole new value."""
        if self.choices:
            return self.choices[(self.choices.index(self.read(values)) + (1 if steps > 0 else -1)) % len(self.choices)]
        value = round(self.read(values) + steps * self.step, 3)
        value = (value + 180) % 360 - 180 if self.unit == "deg" else value
        return value if self.part is None else [value if n == self.part else v for n, v in enumerate(values[self.key])]

    def text(self, values: dict[str, Any]) -> str:
        return str(self.read(values)) if self.choices else f"{round(self.read(values), 3):g}"


KNOBS = (
    Knob(SPEED, "speed", "speed", "m/s", 5),
    Knob("array.radius_mm", "radius", "radius", "mm", 0.1),
    Knob("array.radius_offset_mm", "radius +", "radius", "mm", 0.1),
    Knob("signal.delay_us", "delay", "delay", "us", 0.05),
    Knob("array.ovality_mm", "oval x-y", "ovality", "mm", 0.05, part=0),
    Knob("array.ovality_mm", "oval 45", "ovality", "mm", 0.05, part=1),
    Knob("signal.filter", "filter", "filter", choices=("ubp", "hilbert", "none")),
    Knob("signal.polarity", "polarity", "filter", choices=(1, -1)),
    Knob("signal.phase_deg", "phase", "filter", "deg", 15),
    Knob("signal.body_speed_of_sound", "body", "body", "m/s", 5),
)


class Focus(BaseScreen):
    def __init__(self, model: ViewModel, scan: ScanSummary, step: int | None) -> None:
        super().__init__(model)
        self.scan, shown = scan, model.shown
        self.start: dict[str, Any] = {}  # the values on opening, which the first preview supplies
        self.changes: dict[str, Any] = {}
        self.held: set[str] = set()
        self.cursor = 0
        self.diagnostics = [Diagnostic(model.client, name) for name in ("plane", "focus")]
        self.plane, self.search = self.diagnostics
        self.image, self.thumbnails = ImagePanel(), [ImagePanel(bars=False) for _ in range(3)]
        self.summary = Panel(self._summary_lines, "Settings", printable(scan.name), id="summary")
        self.notes = Panel(self._note_lines, "Search", id="notes")
        address = (shown and shown.address(model.options)) or ImageAddress("")
        self._shot = {"frame": address.frame, "wavelength": address.wavelength}
        self._slice = {} if address.index is None else {"view": address.view, "index": address.index}
        self._overrides = model.run.overrides if model.run else {}
        self._early_steps = 0.0
        self._searched_from: dict[str, Any] = {}
        self._candidates: list[tuple[dict[str, Any], float, Picture]] = []
        self._preview: tuple[Picture, float] | None = None
        if step is None:
            self.find()
        else:
            self.nudge_speed(step)

    @property
    def values(self) -> dict[str, Any]:
        return self.start | self.changes

    @property
    def knobs(self) -> list[Knob]:
        return [knob for knob in KNOBS if self.values.get(knob.key) is not None] if self.start else []

    def choose(self, step: int) -> None:
        self.cursor = (self.cursor + step) % max(1, len(self.knobs))

    def nudge(self, steps: float) -> None:
        knob = self._chosen()
        self.changes[knob.key] = knob.nudged(self.values, steps)

    def nudge_speed(self, steps: float) -> None:
        if self.start:
            self.changes[SPEED] = KNOBS[0].nudged(self.values, steps)
        else:
            self._early_steps += steps

    def hold(self) -> None:
        self.held ^= {self._chosen().hold}

    def find(self, body: bool = False) -> None:
        self._candidates, self._searched_from = [], dict(self.changes)
        self.search.forget()
        arguments = self._shot | {"hold": sorted(self.held), "body": body}
        self.search.ask(self.scan.id, arguments, self._overrides | self.changes)

    def take(self, rank: int) -> None:
        if rank >= len(self._candidates):
            raise UnavailableError(f"There is no candidate {rank + 1}. f searches.")
        self.changes = dict(self._candidates[rank][0])

    def accept(self, for_all: bool) -> None:
        if self.search.pending or not self.changes:
            raise UnavailableError("The search is still running." if self.search.pending else "Nothing has changed.")
        if self.plane.error:
            raise UnavailableError("These settings give no picture.")
        model, client, changes = self.model, self.model.client, self.changes
        scope = f"this and later scans, in {self._write_configuration()}" if for_all else "this scan"
        if SPEED in changes:
            client.accept_speed(self.scan.id, changes[SPEED], self.scan.fingerprint)
        if others := {key: value for key, value in changes.items() if key != SPEED}:
            client.accept_calibration(self.scan.id, self._saved_calibration() | others, self.scan.fingerprint)
        model.pending = {key: value for key, value in model.pending.items() if key not in changes}
        model.start_runs([self.scan.id], [{k: v for k, v in model.next_overrides.items() if k not in changes}])
        self.close(f"{labels.queued('a run', model.status)} Accepted for {scope}.")

    ACTIONS = (
        Action("Choose a value", choose, Key("up", "previous", -1), Key("down", "next", 1), hint="choose"),
        Action("Nudge it", nudge, Key("left", "lower", -1), Key("right", "higher", 1), hint="nudge"),
        Action("Accept for this scan", accept, Key("enter", "", False), hint="accept"),
        Action("Accept, and write to the configuration", accept, Key("A", "", True), hint="for all"),
        Action("Take a candidate", take, *(Key(str(rank + 1), "", rank) for rank in range(3)), hint="candidate"),
        Action("Search again from these values", find, Key("f"), hint="search"),
        Action("Search with a speed of its own for the body", find, Key("b", "", True)),
        Action("Hold the value in a search, or let it go", hold, Key("h"), hint="hold"),
        Action("Nudge it finely", nudge, Key("comma", "lower", -FINE), Key(".", "higher", FINE), hint="finely"),
        Action("Speed", nudge_speed, Key("{", "lower", -1), Key("}", "higher", 1)),
        *display.FIXED_IMAGE_ACTIONS,
        Action("Back, changing nothing", BaseScreen.close, Key("escape q"), hint="back"),
    )
    BINDINGS = bindings(ACTIONS)

    def compose_body(self) -> ComposeResult:
        pictures = Column(self.image, Row(*self.thumbnails, id="candidates"))
        yield Row(pictures, Column(self.summary, self.notes, id="beside"), classes="tool")

    def _saved_calibration(self) -> dict[str, Any]:
        folder = self.model.client.results_folder(self.scan)
        return self.model.reads.read(folder / NOTES, read_notes, folder).calibration

    def prepare(self) -> None:
        self._take_answers()
        if not self.plane.pending:  # held keys then show every value that the worker has time for
            # The speed goes as an argument, since it alone needs no new reading of the scan.
            changes = dict(self.changes if self.start else {})
            speed = {"speed": changes.pop(SPEED)} if SPEED in changes else {}
            self.plane.ask(self.scan.id, self._shot | self._slice | speed, self._overrides | changes)

        options = self.model.options
        if self._preview is None or self.plane.error:
            self.image.show(image_panel.pending_diagnostic("Preview", self.plane, self.model))
        else:
            picture, speed_shown = self._preview
            content = image_panel.drawing(picture, white_of(picture.values), options)
            self.image.show(PanelImage(f"Direct UBP · one plane at {speed_shown:.0f} m/s", content))
        self.query_one("#candidates").display = bool(self._candidates)
        for rank, panel in enumerate(self.thumbnails):
            panel.display = rank < len(self._candidates)
            if panel.display:
                changes, agreement, picture = self._candidates[rank]
                content = image_panel.drawing(picture, white_of(picture.values), options)
                panel.show(PanelImage(f"{rank + 1}{' shown' * (changes == self.changes)}", content, f"{agreement:.2f}"))

    def _take_answers(self) -> None:
        if (answer := self.plane.answer) and self.plane.picture:
            self._preview = self.plane.picture, float(answer["speed"])
            self._slice = {"view": str(answer["view"]), "index": int(answer["index"])}
            if not self.start:
                self.start = json.loads(str(answer["values"]))
                if self._early_steps:
                    self.nudge_speed(self._early_steps)
        if (answer := self.search.answer) and not self._candidates:
            place = answer["columns"], answer["rows"], str(answer["view"])
            for text, agreement, image in zip(
                answer["settings"], answer["agreements"], answer["pictures"], strict=True
            ):
                self._candidates.append((self._searched_from | json.loads(text), agreement, Picture(image, *place)))
            if answer["confident"]:
                self.take(0)

    def _chosen(self) -> Knob:
        if not self.knobs:
            raise UnavailableError("The scan is still being read.")
        return self.knobs[min(self.cursor, len(self.knobs) - 1)]

    def _write_configuration(self) -> str:
        model, config = self.model, self.model.status.config
        place = write_for_scans_like(model.client.source(self.scan), Path(config or "config.toml"), self.changes)
        # An engine that read no file may have been started elsewhere, and would not find the new one.
        model.client.set_defaults({key: None if config or key == OUTLINE else v for key, v in self.changes.items()})
        return place

    def _summary_lines(self, width: int, height: int) -> list[Text]:
        lines, values = [], self.values
        for knob in self.knobs:
            chosen, now = knob is self._chosen(), knob.text(values)
            before = knob.text(self.start) if knob.key in self.start else "none"
            remark = " ".join(["held"] * (knob.hold in self.held) + [f"was {before}"] * (before != now))
            value = f"{'>' if chosen else ' '}{knob.label:<9}{now:>7} {knob.unit:<4}"
            lines.append(Text.assemble((value, KEY if chosen else TEXT), (remark, MUTED)))
        return lines

    def _note_lines(self, width: int, height: int) -> list[Text]:
        if self.search.error:
            text = Text(labels.paragraphs(self.search.error), BAD)
        elif answer := self.search.answer:
            text = Text(" ".join(answer["notes"].tolist()), WARNING)
            if answer["confident"]:
                doubtful = "Implausible" in text.plain
                text = Text.assemble(("Confident of 1. ", GOOD), (text.plain, WARNING if doubtful else MUTED))
            text.append("\n1 2 3 show one, h holds a value.", MUTED)
        else:
            idle = "Nudge until vessels are single and sharp. f searches; h first holds what you know."
            text = Text("Searching…" if self.search.pending else idle, MUTED)
        return [Text.assemble(" ", line) for line in text.wrap(self.app.console, width - 2)]
