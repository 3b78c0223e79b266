"""A scan's runs in a table, their scores by subset size, and any two side by side."""

from dataclasses import replace
from functools import partial
from typing import Any

from rich.text import Text
from textual.app import ComposeResult

from pa_tui.engine.model import RunSummary, State
from pa_tui.methods.registry import SUBSET_METHODS
from pa_tui.terminal.plots import plot
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.commands import display, queue, runs
from pa_tui.ui.keymap import Action, Key, bindings
from pa_tui.ui.panels import image_panel, scores
from pa_tui.ui.panels.base import Column, Panel, Row
from pa_tui.ui.panels.image_panel import ImagePanel, PanelImage
from pa_tui.ui.panels.lists import RowsPanel
from pa_tui.ui.state.view_model import ViewModel
from pa_tui.ui.theme import ACCENT, BUSY, MUTED, WARNING

COLUMNS = {"cnr": "CNR", "psnr": "PSNR*", "ssim": "SSIM*", "time": "Time s"}


class RunTable(RowsPanel):
    pinned: int | None = None

    def _lines(self, width: int, height: int) -> list[Text]:
        model, scan, run = self.model, self.model.scans.selected, self.model.run
        if scan is None or run is None:
            return []
        self.title = f"Runs of {labels.shorten(scan.name, width // 2)}"
        finished = [each for each in (run, *model.runs) if each.result]
        self.subtitle = f"*{scores.reference(finished[0])}" if finished else ""
        methods = max(7, *(len(labels.run_method(each)) + 1 for each in model.runs))
        heading = f"   run  verdict {'method':{methods}}subset" + "".join(
            f"{name:>{len(name) + 2}}" for name in COLUMNS.values()
        )
        room = width - len(heading) - 2
        differences = {run_id: labels.difference(values) for run_id, values in model.differences.items()}
        heading += "  differs in" if any(differences.values()) else ""

        def row(index: int) -> Text:
            return self._row(model.runs[index], differences.get(model.runs[index].id, ""), methods, room)

        rows = self._rows(row, len(model.runs), model.row(run), height - 1)
        self._cursor_line += 1
        return [Text(heading, MUTED), *rows]

    def _row(self, run: RunSummary, difference: str, methods: int, room: int) -> Text:
        row = Text.assemble(("←" if run.id == self.pinned else " ", BUSY), f"{labels.run_label(run):>3}")
        row.append("★" if run.starred else " ", ACCENT).append(" ").append(
            labels.verdict(run.metrics.get("verdict"), 8)
        )
        row.append(f"{labels.run_method(run):{methods}}{labels.run_subset(run):>6}")
        if run.state is not State.DONE:
            stage = f"{labels.STAGES.get(run.stage, 'starting')} {run.fraction:.0%}"
            label = stage if run.state is State.RUNNING else run.state.value
            return row.append(f"  {label}", labels.STATE_MARKS[run.state][1])
        row.append(
            "".join(f"{labels.score_text(key, _value(run, key)):>{len(name) + 2}}" for key, name in COLUMNS.items())
        )
        stale = Text("superseded" if run.superseded else "outdated" if run.outdated else "", WARNING)
        if not difference and not stale and room > 30:
            return row.append(f"  {printable(run.metrics.get('verdict_reason', ''))}", MUTED)
        width = min(room, len(difference) + bool(difference and stale) + len(stale))
        return row.append("  ").append(labels.justify(Text(difference, BUSY), stale, width))


class Compare(BaseScreen):
    def __init__(self, model: ViewModel) -> None:
        super().__init__(model)
        self.charts_instead = False
        self.table = RunTable(model, lambda rows: self.perform(partial(queue.step_run, self, rows)), id="table")
        self.left, self.right = ImagePanel(), ImagePanel()
        self.charts = [Panel(partial(self._chart, name), title, "by subset size") for name, title in COLUMNS.items()]
        self._images = Row(self.left, self.right)
        self._charts = Row(*self.charts, id="charts")
        self._plots: dict[str, tuple[object, list[Text]]] = {}

    def pin(self) -> str:
        run = self.model.require_result()
        self.table.pinned = None if self.table.pinned == run.id else run.id
        return f"Run {labels.run_label(run)} stays on the left." if self.table.pinned else ""

    def flip(self) -> None:
        self.charts_instead ^= True

    ACTIONS = (
        Action("Run", queue.step_run, Key("up k", "earlier", -1), Key("down j", "later", 1), hint="run"),
        Action("Hold this run on the left", pin, Key("space"), hint="hold left"),
        Action("Star this run as the keeper", runs.star, Key("*"), hint="keeper"),
        Action("Images or plots, where one fits", flip, Key("tab"), hint="plots"),
        *display.ACTIONS,
        Action("Cancel unfinished runs", queue.cancel, Key("X"), hint="cancel"),
        Action("Back", BaseScreen.close, Key("escape q c enter"), hint="back"),
    )
    BINDINGS = bindings(ACTIONS)

    def compose_body(self) -> ComposeResult:
        yield Column(self._images, self._charts, self.table, classes="tool")

    def prepare(self) -> None:
        model, height = self.model, self.app.size.height
        tight = height < 44
        self._images.display = not (tight and self.charts_instead)
        self._charts.display = not tight or self.charts_instead
        self._charts.styles.height = "1fr" if tight else 11
        self.table.styles.height = 3 + max(1, min(len(model.runs), height // 5))
        own = labels.difference(self._own_settings())
        for chart in self.charts:
            chart.subtitle = f"{'by subset ' * (self.app.size.width >= 120)}at {own}" if own else "by subset size"
        if model.run is None:
            return
        pinned = next((run for run in model.runs if run.id == self.table.pinned), None)
        left = self._panel_image(pinned) if pinned else image_panel.direct(model)
        right = self._panel_image(model.run)
        if not isinstance(left.content, str) and not isinstance(right.content, str):
            right = replace(right, content=replace(right.content, white=left.content.white, black=left.content.black))
        self.left.show(left)
        self.right.show(right)

    def footer_hints(self) -> list[tuple[str, str]]:
        return [hint for hint in super().footer_hints() if hint[1] != "plots" or self.app.size.height < 44]

    def _panel_image(self, run: RunSummary) -> PanelImage:
        model = self.model
        images, title = model.images(run), f"{labels.run_name(run).capitalize()} {image_panel.method_name(run)}"
        if (address := images.address(model.options)) is None:
            return PanelImage(title, labels.paragraphs(str(images.error or run.error)) or run.state.value.capitalize())
        title += f" · {image_panel.describe_position(images, address)}"
        if run.method == "ubp":
            return image_panel.run_image(title, images, "ubp", address, model.options, "")
        return image_panel.run_image(title, images, "clean", address, model.options, image_panel.caution(run))

    def _alike(self) -> list[RunSummary]:
        """The runs with the selected one's settings, so that a curve shows the effect of the subset size alone."""
        differences = self.model.differences
        own = self._own_settings().items()
        return [run for run in self.model.runs if all(differences.get(run.id, {}).get(k, v) == v for k, v in own)]

    def _own_settings(self) -> dict[str, Any]:
        """The settings in which the selected run differs. For an unfinished run, those of the last finished one."""
        run, differences = self.model.run, self.model.differences
        return differences.get(run.id, next(reversed(differences.values()), {})) if run else {}

    def _chart(self, name: str, width: int, height: int) -> list[Text]:
        """Plot one column of the table by subset size, from the latest run at each size."""
        points: dict[str, dict[float, float]] = {}
        for run in self._alike():
            subset, value = run.metrics.get("subset"), _value(run, name)
            if run.method in SUBSET_METHODS and subset and value is not None and not run.superseded:
                points.setdefault(run.method, {})[subset] = value
        if all(len(sizes) < 2 for sizes in points.values()):
            return [Text(" Needs two sizes." if points else " No scores.", MUTED)]
        key = points, width, height
        if self._plots.get(name, (None,))[0] != key:
            series = {method: (sorted(at), [at[size] for size in sorted(at)]) for method, at in points.items()}
            ticks = {size: f"{size:g}" for at in points.values() for size in at}
            ascii_only = self.model.options.ascii_only
            chart = plot(series, width, height, ascii_only=ascii_only, legend=len(series) > 1, x_ticks=ticks)
            self._plots[name] = key, list(chart.split())
        return self._plots[name][1]


def _value(run: RunSummary, name: str) -> float | None:
    return run.seconds.get("total") if name == "time" else labels.final_score(run, name)
