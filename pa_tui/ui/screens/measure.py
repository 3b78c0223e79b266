"""The screen for measuring: a cursor and regions on one image, with their courses, spectra and profiles, and motion."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from rich.text import Text
from textual import events
from textual.app import ComposeResult

from pa_tui.analysis.motion import FEWEST_FRAMES
from pa_tui.analysis.regions import Region
from pa_tui.errors import PaTuiError
from pa_tui.ui import labels
from pa_tui.ui.commands import display, export, queue
from pa_tui.ui.dialogs.base import TextDialog
from pa_tui.ui.dialogs.pages import help_text
from pa_tui.ui.keymap import Action, Key, bindings
from pa_tui.ui.panels.base import Column, Panel, Row
from pa_tui.ui.panels.charts import Chart, ChartPanel
from pa_tui.ui.panels.image_panel import ImagePanel, PanelImage
from pa_tui.ui.panels.measurements import Measurements
from pa_tui.ui.screens.placing import PlacingScreen
from pa_tui.ui.state.placing import Canvas, Placing
from pa_tui.ui.state.readings import Readings, Source
from pa_tui.ui.state.view_model import UnavailableError, ViewModel

NEWS_S, SAVE_S = 0.05, 0.4  # between looks at the background work; and of rest before an edit is sent
CHART_LINES = 12  # the least for one chart
FOOTER = "sO2 box ellipse line carry chart select move size name frames/scans CSV help back"  # the most needed first
IMAGE_ACTIONS = tuple(action for action in display.ACTIONS if action.command is not display.zoom)


class Measure(PlacingScreen):
    def __init__(self, model: ViewModel) -> None:
        super().__init__(model, Placing(model, model.reads.read(model.results, model.client.carried_regions)))
        self.readings = Readings(model, self.placing)
        self.over_scans = self.placing.is_carried(model.require_scan())  # or else over this scan's frames
        self.first_chart = 0
        self.image, self.charts = ImagePanel(), [ChartPanel() for _ in range(3)]
        self.table = Panel(self._table_lines, "", id="regions")
        self._rows: list[Text] = []
        self._selected_row = 0
        self._topics: list[str] = []
        self._unmixing = model.unmixing

    def carry(self) -> str:
        scan = self.model.require_scan()
        if self.placing.is_carried(scan):
            self.placing.stop_carrying(scan)
            return "New scans no longer get these regions. The others keep theirs."
        if not self.placing.regions(scan):
            raise UnavailableError("There is no region to carry. b, e and p place one.")
        self.placing.carry(scan)
        self.over_scans = True
        return "Every later scan gets these regions, and their edits, until c stops it."

    def toggle_course(self) -> None:
        self.over_scans, self.first_chart = not self.over_scans, 0

    def next_chart(self) -> None:
        self.first_chart += 1

    def toggle_cleaned(self) -> None:
        if self.kind == "ubp" and not ((result := self.canvas.images.result) and "clean" in result.volume_kinds):
            raise UnavailableError("This run has no cleaned image to measure.")
        self.kind = "clean" if self.kind == "ubp" else "ubp"

    def toggle_still(self) -> None:
        if not self.model.options.still and self.canvas.images.frames < FEWEST_FRAMES:
            raise UnavailableError(f"That takes a scan of {FEWEST_FRAMES} frames or more.")
        self.model.options.still ^= True

    def zoom(self, step: int) -> str:
        self.centre_window()
        return display.zoom(self, step)

    def save_tables(self) -> str:
        canvas = self.canvas
        kept: dict[Path, list[Region]] = {}
        source = self._source(canvas)
        for region in self.placing.regions(canvas.scan):
            over_scans = self.over_scans and region.shape != "line"
            for each, own in (
                self.readings.series(canvas.scan, source, region.name) if over_scans else [(source, region)]
            ):
                kept.setdefault(each.path, []).append(own)
        self.run_worker(export.save_measurements(self, source, kept, canvas.address.frame))
        return "Writing the tables…"

    def show_help(self) -> None:
        groups = {"Measuring": self.ACTIONS[: -len(IMAGE_ACTIONS)], "Image": IMAGE_ACTIONS}
        self.open(TextDialog("Keys", partial(help_text, groups)))

    def leave(self) -> None:
        self.close()
        self.placing.save()

    ACTIONS = (
        Action(
            "Move the cursor or the region",
            PlacingScreen.move,
            *(Key("left h", "left", -1, 0), Key("right l", "right", 1, 0)),
            *(Key("down j", "down", 0, -1), Key("up k", "up", 0, 1)),
            hint="move",
            label="arrows",
        ),
        Action(
            "The same, by one voxel",
            PlacingScreen.move,
            *(Key("shift+left", "", -1, 0, True), Key("shift+right", "", 1, 0, True)),
            *(Key("shift+down", "", 0, -1, True), Key("shift+up", "", 0, 1, True)),
            label="with shift",
        ),
        Action("Place a box at the cursor", PlacingScreen.add, Key("b", "", "box"), hint="box"),
        Action("Place an ellipse", PlacingScreen.add, Key("e", "", "ellipse"), hint="ellipse"),
        Action("Place a line, for its profile", PlacingScreen.add, Key("p", "", "line"), hint="line"),
        Action("Carry the regions to later scans, or stop", carry, Key("c"), hint="carry"),
        Action("Next chart, where not all fit", next_chart, Key("s"), hint="chart"),
        Action(
            "Select the next region, or the cursor",
            PlacingScreen.select,
            Key("tab", "", 1),
            Key("shift+tab", "", -1),
            hint="select",
            label="tab",
        ),
        Action(
            "Width, or a line's length",
            PlacingScreen.resize,
            Key("[", "less", -1, 0),
            Key("]", "more", 1, 0),
            hint="size",
        ),
        Action("Height, or a line's angle", PlacingScreen.resize, Key("{", "less", 0, -1), Key("}", "more", 0, 1)),
        Action("Name the region, or type its edges", PlacingScreen.rename, Key("n"), hint="name"),
        Action("Remove the region", PlacingScreen.delete, Key("x delete")),
        Action("Time course over the frames or the scans", toggle_course, Key("t"), hint="frames/scans"),
        Action("Mean of the still frames, or each frame", toggle_still, Key("m")),
        Action("Direct or cleaned image", toggle_cleaned, Key("d")),
        Action("Scan", queue.step_scan, Key("pageup", "newer", -1), Key("pagedown", "older", 1)),
        Action("Go to the newest scan, and follow", queue.follow, Key("home")),
        Action("Save the measurements as CSV", save_tables, Key("E"), hint="CSV"),
        Action("Save the image as a figure", export.save_figure, Key("o")),
        Action("Help", show_help, Key("?"), hint="help"),
        Action("Back; the regions are kept", leave, Key("escape q I"), hint="back"),
        Action("Zoom on the cursor or the region", zoom, Key("+ =", "in", 1), Key("-", "out", -1)),
        *IMAGE_ACTIONS,
    )
    BINDINGS = bindings(ACTIONS)

    def compose_body(self) -> ComposeResult:
        yield Row(self.image, Column(*self.charts, self.table), id="measuring", classes="tool")

    def on_mount(self) -> None:
        self.set_interval(NEWS_S, self._show_news)
        self._saving = self.set_interval(SAVE_S, self._save)

    def on_unmount(self) -> None:
        self.readings.background.begin()
        with suppress(PaTuiError):  # the terminal has gone, and nobody can be told
            self.placing.save()

    def on_key(self) -> None:
        self._saving.reset()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        x, y = event.screen_offset
        if self.image.picture_region.contains(x, y) and (point := self.image.point_at(x, y)):
            self.perform(partial(self.press_at, point))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._drag and event.button and (point := self.image.point_at(*event.screen_offset)):
            self._saving.reset()
            self.perform(partial(self.drag_to, point))

    def on_mouse_up(self) -> None:
        self.release()

    def footer_hints(self) -> list[tuple[str, str]]:
        keys = {word: keys for keys, word in super().footer_hints()} | {"size": "[ ] { }"}
        return [(keys[word], word) for word in FOOTER.split()]

    def prepare(self) -> None:
        if self.model.unmixing is not self._unmixing:  # its files may have been edited, under the same names
            self._unmixing, self.readings = self.model.unmixing, Readings(self.model, self.placing)
        self.readings.background.begin()
        self._follow()
        try:
            charts = self._measure(self.canvas)
        except PaTuiError as error:
            self.image.show(PanelImage("", labels.paragraphs(str(error))))
            charts, self._rows = [Chart("", message=" ")], []
        room = max(1, (self.app.size.height - 8) // CHART_LINES)
        if [chart.topic for chart in charts] != self._topics:  # such as when a line is selected: its profile leads
            self._topics, self.first_chart = [chart.topic for chart in charts], 0
        first = self.first_chart % len(charts)
        shown = charts if len(charts) <= room else (charts[first:] + charts[:first])[:room]
        for place, panel in enumerate(self.charts):
            panel.display, panel.ascii_only = place < len(shown), self.model.options.ascii_only
            panel.chart = shown[place] if panel.display else panel.chart
        self.table.styles.height = 2 + max(2, min(len(self._rows), self.app.size.height // 6))

    def _follow(self) -> None:
        """Move on to the newest scan that has the carried regions. One that is unfinished or failed has none."""
        scans, placing, scan = self.model.scans, self.placing, self.model.scans.selected
        if not (scan and scans.following and placing.carried and placing.is_saved and self.is_active) or self._drag:
            return
        for row, other in enumerate(map(scans.by_id.__getitem__, scans.order)):
            if (other is scan or placing.is_carried(other)) and self.model.standing_run(other.id):
                self.over_scans |= other is not scan and not placing.is_carried(scan)
                scans.cursor = row
                self.model.load_selection()
                return

    def _measure(self, canvas: Canvas) -> list[Chart]:
        """Show the image and the table, and give the charts."""
        source = self._source(canvas)
        if canvas.address.absorber and (refusal := canvas.images.layers(source.kind).refusal):
            raise PaTuiError(f"No {canvas.address.absorber} here: {refusal} d goes back to the direct image.")
        found = Measurements(canvas, source, self.cursor(canvas), self.placing, self.readings)
        self._rows, self._selected_row = found.rows(), found.selected_row
        charts = found.charts(self.over_scans, self.placing.is_carried(canvas.scan))
        self.image.show(found.image(self.model.options))
        return charts

    def _source(self, canvas: Canvas) -> Source:
        run, result = canvas.images.run, canvas.images.result
        self.kind = self.kind if result and self.kind in result.volume_kinds else "ubp"
        return Source(Path(run.result or ""), run.created, self.kind, self.model.unmixing, self.model.options.still)

    def _table_lines(self, width: int, height: int) -> list[Text]:
        scan = self.model.scans.selected
        self.table.title = labels.shorten(scan.name, width // 2) if scan else ""
        self.table.subtitle = "carried to the later scans" if scan and self.placing.is_carried(scan) else ""
        first = max(0, self._selected_row - height + 1) if self._rows else 0
        return self._rows[first : first + height]

    def _show_news(self) -> None:
        if self.readings.background.has_news():
            self.redraw()

    def _save(self) -> None:
        if not self.placing.is_saved:
            try:
                self.placing.save()
            except PaTuiError as error:
                self.show_error(str(error), "The regions are not saved")
