"""The scans, and the runs of the selected one. Only visible rows are drawn."""

import time
from collections.abc import Callable
from functools import lru_cache

from rich.text import Text
from textual import events

from pa_tui.engine.model import RunSummary, ScanSummary, State
from pa_tui.methods.registry import SUBSET_METHODS
from pa_tui.results.folders import run_number
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.panels.base import Panel
from pa_tui.ui.state.view_model import ViewModel
from pa_tui.ui.theme import ACCENT, BUSY, CURSOR, KEY, MUTED, WARNING


class RowsPanel(Panel):
    """A list that scrolls to keep its cursor visible. The mouse calls `step` with the number of rows to move."""

    def __init__(self, model: ViewModel, step: Callable[[int], None], *, id: str) -> None:
        super().__init__(self._lines, "", id=id)
        self.model = model
        self._step = step
        self._top = self._cursor_line = 0

    def _lines(self, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def _rows(self, row: Callable[[int], Text], count: int, cursor: int, height: int) -> list[Text]:
        margin = int(height > 4)
        self._top = max(0, min(max(self._top, cursor + margin + 1 - height), cursor - margin, count - height))
        self._cursor_line = cursor - self._top
        return [
            Text.assemble(("▸ ", ACCENT), row(index), style=CURSOR)
            if index == cursor
            else Text.assemble("  ", row(index))
            for index in range(self._top, min(count, self._top + height))
        ]

    def on_click(self, event: events.Click) -> None:
        if 0 < event.y <= len(self.lines):
            self._step(event.y - 1 - self._cursor_line)

    def on_mouse_scroll_down(self) -> None:
        self._step(1)

    def on_mouse_scroll_up(self) -> None:
        self._step(-1)


class ScansPanel(RowsPanel):
    def _lines(self, width: int, height: int) -> list[Text]:
        scans = self.model.scans
        title = f"Scans /{printable(scans.query)}" if scans.query else "Scans"
        following = Text("following", MUTED) if scans.following else Text.assemble(("home", KEY), (" follows", MUTED))
        self.title, self.subtitle = title + (f" · {len(scans.marked)} marked" if scans.marked else ""), following
        if not scans.order:
            return [Text(" No match. Esc clears it." if scans.query else " None yet.", MUTED)]

        def row(index: int) -> Text:
            scan = scans.by_id[scans.order[index]]
            return _scan_row(scan, scans.label(scan), scan.id in scans.marked, width - 3)

        return self._rows(row, len(scans.order), scans.cursor, height)


class RunsPanel(RowsPanel):
    def _lines(self, width: int, height: int) -> list[Text]:
        model, scan, run = self.model, self.model.scans.selected, self.model.run
        title = f"Runs of {labels.shorten(model.scans.label(scan), width - 13)}" if scan else "Runs"
        self.title, self.subtitle = title, _next_run(model) if scan else ""
        if run is None:
            return []

        def row(index: int) -> Text:
            each = model.runs[index]
            return _run_row(each, labels.difference(model.differences.get(each.id, {})), width - 3)

        return self._rows(row, len(model.runs), model.row(run), height)


@lru_cache(256)
def _scan_row(scan: ScanSummary, name: str, marked: bool, width: int) -> Text:
    mark = ("!", f"bold {WARNING}") if scan.flags and scan.state is State.DONE else labels.STATE_MARKS[scan.state]
    clock = time.strftime(" %H:%M" if time.time() - scan.arrived < 86400 else " %m-%d", time.localtime(scan.arrived))
    left = Text.assemble(("●", ACCENT) if marked else mark, (clock if width >= 40 else "", MUTED), " ")
    # The keeper's number is given, because the row's scores are the latest run's.
    badges = (f"★{run_number(scan.keeper)}" if scan.keeper else "") + ("✎" if scan.note else "")
    room = width - left.cell_len - len(badges) - 1
    status = _scan_status(scan, room - len(name))
    left.append(labels.shorten(name, room - status.cell_len), f"strike {MUTED}" if scan.rejected else "")
    return labels.justify(left.append(badges, ACCENT), status, width)


def _scan_status(scan: ScanSummary, room: int) -> Text:
    colour = labels.STATE_MARKS[scan.state][1]
    if scan.rejected:
        return Text("rejected", MUTED)
    if scan.state is State.RUNNING:
        return Text(f"{labels.STAGES.get(scan.stage, 'starting')} {scan.fraction:3.0%}", colour)
    if scan.state is not State.DONE:
        return Text("not processed" if scan.state is State.OLD else scan.state.value, colour)
    if scan.outdated:
        return Text("outdated", WARNING)
    pair = labels.score_pair("cnr", scan.cnr_ubp, scan.cnr_clean)
    verdict = labels.verdict(scan.verdict, 6 if scan.verdict else 0)
    # The verdict always shows. The first flag and CNR show whole or not at all.
    rest = [f"{printable(scan.flags[0])}  {pair}"] if scan.flags else []
    rest += [f"CNR {pair:>9}", f"{pair:>9}"] if pair else [] if scan.verdict else ["done"]
    fitting = next((text for text in rest if len(verdict) + len(text) + 1 < room), "" if scan.verdict else rest[-1])
    return Text(" ").join(part for part in (verdict, Text(fitting, MUTED)) if part)


def _run_row(run: RunSummary, difference: str, width: int) -> Text:
    left = Text.assemble(
        (f"{labels.run_label(run)} ", MUTED), f"{labels.run_method(run)} {labels.run_subset(run)}".strip()
    )
    left.append("★" if run.starred else "", ACCENT).append(f" {difference}".rstrip(), BUSY)
    return labels.justify(left, _run_status(run, width - max(left.cell_len, 13) - 1), width)


def _run_status(run: RunSummary, room: int) -> Text:
    if run.state is State.RUNNING:
        left = "on hold" if run.interrupted else labels.duration(run.seconds_left) if run.seconds_left else ""
        label = f" {run.fraction:3.0%} {left:>5}"
        cells = max(0, room - len(label))
        filled = round(run.fraction * cells)
        return Text.assemble(("━" * filled, BUSY), ("╌" * (cells - filled), MUTED), (label, BUSY))
    if run.state is not State.DONE:
        return Text(run.state.value, labels.STATE_MARKS[run.state][1])
    if run.superseded or run.outdated:
        return Text("superseded" if run.superseded else "outdated", WARNING)
    cnr = Text(f"CNR {labels.score_text('cnr', labels.final_score(run, 'cnr'))}", MUTED)
    score = labels.verdict(run.metrics["verdict"], 6) if "verdict" in run.metrics else cnr
    seconds = f" {labels.duration(run.seconds.get('total', 0)):>6}"
    return score.append(seconds if score.cell_len + len(seconds) <= room else "", MUTED)


def _next_run(model: ViewModel) -> Text:
    """The method and settings of the run that `r` would start."""
    method, subset, detectors = model.reprocess_method, model.next_subset, model.detectors
    label = method
    if method in SUBSET_METHODS:
        label += f" {labels.subset_text(subset)}"
        if detectors:
            count = model.settings.zs_a2a.model_copy(update={"subset": subset}).subset_size(detectors)
            label += f" = {count}/{detectors}" if subset < 1 else f"/{detectors}"
    if extras := model.next_extras:
        label += f" +{len(extras)} set"
    return Text.assemble(("r ", KEY), (label, KEY if model.pending else MUTED))
