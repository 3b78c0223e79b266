"""The contents of the text dialogs: help, a run's details, and the day's trend."""

import time
from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from pa_tui.engine.model import ScanSummary
from pa_tui.results.settings import image_settings
from pa_tui.terminal.plots import plot
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.keymap import Action
from pa_tui.ui.panels import scores, status
from pa_tui.ui.state.view_model import ViewModel
from pa_tui.ui.theme import BAD, BUSY, KEY, MUTED, WARNING

HEADING = f"bold {BUSY}"
CAUTION = (
    "Cleaning can dim vessels, faint ones most: take amplitudes and wavelength ratios from the direct image. "
    "CNR also rises as a method erases more, so judge a run by its verdict and its image."
)


def help_text(groups: Mapping[str, Sequence[Action]], width: int) -> RenderableType:
    blocks = [
        Group(Text(name, HEADING), _pairs([(each.label, Text(each.description)) for each in actions], 11, KEY))
        for name, actions in groups.items()
    ]
    spaced = [part for block in blocks for part in (block, Text())]
    columns = [spaced] if width < 120 else [spaced[: len(blocks)], spaced[len(blocks) :]]
    page = Table.grid(padding=(0, 3), expand=True)
    page.add_row(*(Group(*column) for column in columns))
    return Group(page, Text(CAUTION, MUTED))


def details(model: ViewModel, scan: ScanSummary, width: int) -> RenderableType:
    run = model.run
    rows = [("Scan", Text(printable(model.client.source(scan)))), ("State", Text((run or scan).state.value))]
    rows.append(("Arrived", Text(time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(scan.arrived)))))
    if cause := (run and run.error) or scan.detail:
        rows.append(("Cause", Text(labels.paragraphs(cause), BAD)))
    rows += [("Flag", Text(printable(flag), WARNING)) for flag in (run or scan).flags]
    rows += [("Note", Text(printable(scan.note)))] if scan.note else []
    if not model.client.read_only:
        rows += [("Engine", Text.assemble(alert[1:])) for alert in status.alerts(model.status, model.defaults)]
    if run is None:
        return _pairs(rows, 9, MUTED)

    images, sections = model.images(run), {}
    if images.result:
        stages = ", ".join(f"{stage} {labels.duration(seconds)}" for stage, seconds in run.seconds.items())
        rows += [("Result", Text(printable(run.result))), ("Image", Text(", ").join(status.facts(images)))]
        rows += [("Time", Text(stages)), ("Reference", Text(scores.reference(run)))]
    if word := run.metrics.get("verdict"):
        figures = ", ".join(f"{name} {value:.3g}" for name, value in run.metrics.get("verdict_figures", {}).items())
        reason = labels.paragraphs(f": {run.metrics.get('verdict_reason', '')}\n{figures}")
        rows.insert(2, ("Verdict", labels.verdict(word).append(reason)))
    if log := model.client.log(run.id):
        sections["Log"] = Text(labels.paragraphs(log))
    if images.losses:
        sections["Loss, on a log scale"] = Text("\n").join(
            scores.loss_lines(images.losses, width, 14, model.options.ascii_only)
        )
    if images.result:
        settings = {"method": run.method} | image_settings(images.result.settings)
        lines = (f"{key} = {value}" for key, value in settings.items() if value not in (None, []))
        sections["Settings"] = Text(labels.paragraphs("\n".join(lines)))
    parts = [part for name, text in sections.items() for part in (Text(f"\n{name}", HEADING), text)]
    return Group(_pairs(rows, 9, MUTED), *parts)


def passed_over(reasons: Mapping[str, str], count: int) -> Text:
    """The names under each reason. The rarest reason comes first, since it is the likeliest surprise."""
    names: dict[str, list[str]] = {}
    for name, reason in sorted(reasons.items()):
        names.setdefault(reason, []).append(name)
    page = Text()
    for reason in sorted(names, key=lambda reason: len(names[reason])):
        page.append(f"{printable(reason)}\n", HEADING)
        page.append("".join(f"  {printable(name)}\n" for name in names[reason]))
    return page.append(f"And {count - len(reasons)} more." if count > len(reasons) else "", MUTED)


def trend(model: ViewModel, day: time.struct_time, height: int, width: int) -> RenderableType:
    start = time.mktime((*day[:3], 0, 0, 0, 0, 0, -1))
    end = time.mktime((*day[:2], day[2] + 1, 0, 0, 0, 0, 0, -1))
    scans = [s for s in model.scans.by_id.values() if start <= s.arrived < end and s.cnr_ubp and not s.rejected]
    if not scans:
        return Text("No scan of that day has a CNR yet.", MUTED)
    scans.sort(key=lambda scan: scan.arrived)
    series = {"direct": [scan.cnr_ubp or 0 for scan in scans], "cleaned": [scan.cnr_clean or 0 for scan in scans]}
    ticks = _clock_ticks(scans, "%H:%M", width // 10)
    if len(set(ticks.values())) < len(ticks):
        rows = {label: row for row, label in _clock_ticks(scans, "%H:%M:%S", width // 13).items()}
        ticks = {row: label for label, row in rows.items()}
    chart = plot(series, width, height, log=True, ascii_only=model.options.ascii_only, x_ticks=ticks)
    weakest = min(scans, key=lambda scan: scan.cnr_ubp or 0)
    summary = f"Log scale; rejected scans are left out. Lowest direct CNR: {printable(weakest.name)}"
    return Group(chart, Text(summary, MUTED))


def _clock_ticks(scans: Sequence[ScanSummary], style: str, most: int) -> dict[float, str]:
    rows = range(0, len(scans), -(-len(scans) // max(most, 1)))
    return {float(row + 1): time.strftime(style, time.localtime(scans[row].arrived)) for row in rows}


def _pairs(rows: list[tuple[str, Text]], width: int, style: str) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(width=width, no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(Text(name, style), value)
    return table
