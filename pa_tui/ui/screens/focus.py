"""The screen that sets the speed of sound: by eye on a preview plane, or by a search."""

from rich.text import Text
from textual.app import ComposeResult

from pa_tui.engine.model import ScanSummary
from pa_tui.terminal.plots import Series, plot
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.commands import display
from pa_tui.ui.keymap import Action, Key, bindings
from pa_tui.ui.panels import image_panel, status
from pa_tui.ui.panels.base import Column, Panel, Row
from pa_tui.ui.panels.image_panel import ImagePanel, PanelImage
from pa_tui.ui.render.raster import Picture
from pa_tui.ui.state.differences import SPEED
from pa_tui.ui.state.display import ImageAddress
from pa_tui.ui.state.images import Diagnostic, white_of
from pa_tui.ui.state.view_model import UnavailableError, ViewModel
from pa_tui.ui.theme import BAD, GOOD, KEY, MUTED, WARNING

STEP = 5  # m/s


class Focus(BaseScreen):
    def __init__(self, model: ViewModel, scan: ScanSummary, step: int | None) -> None:
        super().__init__(model)
        self.scan, shown = scan, model.shown
        self.start = self.speed = status.speed_of_sound(shown)  # without a result, the first preview supplies it
        self.diagnostics = [Diagnostic(model.client, name) for name in ("plane", "focus")]
        self.plane, self.search = self.diagnostics
        self.image = ImagePanel()
        self.curve = Panel(self._curve_lines, "Focus score", "by speed in m/s", id="curve")
        self.summary = Panel(self._summary_lines, "Speed of sound", printable(scan.name), id="summary")
        address = (shown and shown.address(model.options)) or ImageAddress("")
        self._image = {"frame": address.frame, "wavelength": address.wavelength}
        self._slice = {} if address.index is None else {"view": address.view, "index": address.index}
        self._assumed = status.is_speed_assumed(shown)
        self._overrides = model.run.overrides if model.run else {}
        self._early_change = 0.0
        self._found: float | None = None
        self._preview: tuple[Picture, float] | None = None
        if step is None:
            self.find()
        else:
            self.nudge(step * STEP)

    def nudge(self, change: float) -> None:
        if self.speed is None:
            self._early_change += change
        else:
            self.speed = round(self.speed + change)

    def find(self) -> None:
        self._found = None
        self.search.forget()
        self.search.ask(self.scan.id, self._image, self._overrides)

    def accept(self, for_all: bool) -> None:
        if self.speed is None or self.search.pending:
            raise UnavailableError("The search is still running." if self.search.pending else "There is no speed yet.")
        model = self.model
        model.client.accept_speed(self.scan.id, self.speed)
        if for_all:
            model.client.set_defaults({SPEED: self.speed})
        model.pending.pop(SPEED, None)
        model.start_runs([self.scan.id], [{key: value for key, value in model.next_overrides.items() if key != SPEED}])
        scope = "this and all later scans" if for_all else "this scan"
        self.close(f"{self.speed:.0f} m/s for {scope}. {labels.queued('a run', model.status)}")

    ACTIONS = (
        Action("Speed", nudge, Key("{ left", "lower", -STEP), Key("} right", "higher", STEP), hint=f"{STEP} m/s"),
        Action("Speed, finely", nudge, Key("down", "lower", -1), Key("up", "higher", 1), hint="1 m/s"),
        Action("Search for the speed", find, Key("f"), hint="search"),
        Action("Accept for this scan", accept, Key("enter", "", False), hint="accept"),
        *display.FIXED_IMAGE_ACTIONS,
        Action("Accept for all scans from now on", accept, Key("A", "", True), hint="accept for all"),
        Action("Back, changing nothing", BaseScreen.close, Key("escape q"), hint="back"),
    )
    BINDINGS = bindings(ACTIONS)

    def compose_body(self) -> ComposeResult:
        yield Row(self.image, Column(self.summary, self.curve, id="beside"), classes="tool")

    def prepare(self) -> None:
        if self.plane.answer and self.plane.picture:
            self._preview = self.plane.picture, float(self.plane.answer["speed"])
            if self.speed is None:
                self.start = self._preview[1]
                self.speed = self.start + self._early_change
        if (answer := self.search.answer) and self._found is None:
            self._found = round(float(answer["best"]))
            if answer["clear"]:
                self.speed = self._found
        if not self.plane.pending:  # held keys then show every speed that the worker has time for
            speed = {} if self.speed is None else {"speed": self.speed}
            self.plane.ask(self.scan.id, self._image | self._slice | speed, self._overrides)

        if self._preview is None or self.plane.error:
            self.image.show(image_panel.pending_diagnostic("Preview", self.plane, self.model))
        else:
            picture, speed_shown = self._preview
            content = image_panel.drawing(picture, white_of(picture.values), self.model.options)
            self.image.show(PanelImage(f"Direct UBP · one plane at {speed_shown:.0f} m/s", content))

    def _summary_lines(self, width: int, height: int) -> list[Text]:
        if self.speed is None or self.start is None:
            speed = Text("…")
        else:
            was = f"was {self.start:.0f}{' (assumed)' if self._assumed else ''}"
            speed = Text.assemble((f"{self.speed:.0f} m/s", KEY), (f"  {was}", WARNING if self._assumed else MUTED))
        if self.search.error:
            summary = Text(labels.paragraphs(self.search.error), BAD)
        elif answer := self.search.answer:
            summary = Text(labels.paragraphs(str(answer["reason"])), WARNING)
            if answer["clear"]:
                summary = Text.assemble((f"Peak at {self._found} m/s. ", GOOD), (summary.plain, MUTED))
        else:
            summary = Text("Searching…" if self.search.pending else "Nudge until vessels are single and sharp.", MUTED)
        return [Text.assemble(" ", line) for line in (speed, Text(), *summary.wrap(self.app.console, width - 2))]

    def _curve_lines(self, width: int, height: int) -> list[Text]:
        if (answer := self.search.answer) is None:
            return [Text("" if self.search.pending else " f searches for the best speed.", MUTED)]
        speeds, scores = answer["speeds"], answer["scores"]
        series: dict[str, Series] = {"score": (speeds, scores)}
        if self.speed is not None and speeds[0] <= self.speed <= speeds[-1]:
            series["chosen"] = [self.speed] * 2, [scores.min(), scores.max()]
        return list(plot(series, width, height, ascii_only=self.model.options.ascii_only, legend=False).split())
