"""The header, the engine's alerts, and the caption under the images."""

from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

from pa_tui.engine.model import RunSummary, ScanSummary, Status
from pa_tui.flags import MAY_INVENT
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.state.images import RunImages
from pa_tui.ui.state.view_model import ViewModel
from pa_tui.ui.theme import BAD, BUSY, GOOD, KEY, MUTED, TEXT, WARNING


def header(model: ViewModel, width: int) -> list[Text]:
    status = model.status
    health, colour = ("results only", MUTED) if model.client.read_only else _health(status)
    devices = [
        f"{printable(worker.device)} {labels.size(worker.memory)}" if worker.ready else "warming up"
        for worker in status.workers
    ]
    facts = [Text(f"● {health}", f"bold {colour}"), *map(Text, devices)]
    if status.free_bytes is not None:
        facts.append(Text.assemble(("disk ", MUTED), labels.size(status.free_bytes)))
    if not model.client.read_only:
        facts.append(Text.assemble(("queue ", MUTED), str(status.queue)))
    for state, style in (("failed", BAD), ("done", TEXT), ("old", TEXT)):
        if count := status.counts.get(state):
            facts.append(Text.assemble((f"{state} ", MUTED), (str(count), style)))
    if status.passed_over_count:
        facts.append(Text.assemble(("P", KEY), (" passed over ", MUTED), str(status.passed_over_count)))
    gap = Text("   " if width >= 120 else "  ")
    while len(facts) > 1 and gap.join(facts).cell_len > width - 20:
        facts.pop()
    right = gap.join(facts).append(" ")
    folder = "demo: simulated scanner" if model.client.demo else str(model.client.folder)
    room = width - right.cell_len - 11
    place = labels.shorten(folder, room) if len(folder) <= room or not model.client.demo else "demo"
    return [labels.justify(Text.assemble((" pa-tui ", f"bold color(16) on {BUSY}"), " ", place), right, width)]


def _health(status: Status) -> tuple[str, str]:
    states = (
        (not status.alive, "engine stopped", BAD),
        (not status.responding, "engine silent", BAD),
        (status.folder_problem, "folder lost", BAD),
        (status.hold, "on hold", WARNING),
        (status.paused, "paused", WARNING),
        (status.attention, "needs attention", WARNING),
    )
    return next(((label, colour) for applies, label, colour in states if applies), ("watching", GOOD))


def alerts(status: Status, defaults: Mapping[str, object]) -> list[Text]:
    """The lines under the header: problems that hold up new scans, and settings made for all scans."""
    if not status.alive:
        return [Text(" The engine is not running, so no scan is processed. Press E to start it.", BAD)]
    refused = status.config_error and f"The last good settings still apply. {status.config_error}"
    chosen = ", ".join(f"{key} = {value}" for key, value in defaults.items())
    messages = [
        (None if status.responding else "The engine does not answer. What is shown may be stale.", BAD),
        (status.folder_problem, BAD),
        (status.hold, WARNING),
        (refused, WARNING),
        *((problem, WARNING) for problem in status.attention),
        ("Paused: new scans wait. Press p to resume." if status.paused else None, WARNING),
        *((notice, WARNING) for notice in dict.fromkeys(worker.notice for worker in status.workers)),
        (status.notice, MUTED),
        (chosen and f"Set for all scans (D drops it): {chosen}", MUTED),
    ]
    return [Text(f" {printable(' '.join(message.split()))}", style) for message, style in messages if message]


def caption(model: ViewModel, console: Console, width: int, height: int) -> list[Text]:
    """The lines under the images: warnings, then the note, then how the image was made."""
    scan, run, shown = model.scans.selected, model.run, model.shown
    if scan is None:
        return []
    flags = warnings(scan, run)
    lines: list[Text] = []
    if flags:
        lines += Text("  ".join(f"! {printable(flag)}" for flag in flags), WARNING).wrap(console, width)
    if len(lines) > height:
        return [*lines[: height - 1], labels.justify(lines[height - 1], Text("i more", f"bold {WARNING}"), width)]
    if scan.note:
        lines.append(Text.assemble(("Note ", MUTED), printable(scan.note)))
    rows: list[Text] = []
    for fact in facts(shown) if shown else ():
        if rows and rows[-1].cell_len + fact.cell_len + 3 <= width:
            rows[-1].append(" · ").append(fact)
        else:
            rows.append(Text.assemble(fact, style=MUTED))
    return lines + rows


def warnings(scan: ScanSummary, run: RunSummary | None) -> list[str]:
    flags = list(dict.fromkeys([*checkpoint_flags(run), *run.flags] if run else scan.flags))
    if run and run.superseded:
        flags.insert(0, "superseded: the scan's file changed after this run")
    elif run and run.outdated:
        flags.insert(0, "outdated: made under older settings; r reprocesses")
    if scan.missing:
        flags.append("no longer in the watched folder")
    return flags


def checkpoint_flags(run: RunSummary) -> list[str]:
    return [flag for flag in run.flags if flag.code == MAY_INVENT]


def facts(images: RunImages) -> list[Text]:
    found, grid, metrics = [], images.grid, images.run.metrics
    if "checkpoint" in metrics:
        found.append(Text(printable(f"{metrics['checkpoint']}: {metrics.get('trained_for', '')}")))
    if (speed := speed_of_sound(images)) and not is_speed_assumed(images):  # an assumed one is among the flags
        found.append(Text(f"{speed:.0f} m/s"))
    if "detectors" in metrics:
        found.append(Text(f"{metrics['detectors']} detectors"))
    if grid:
        shape = "×".join(str(count) for count in grid.shape[::-1] if count > 1)
        found.append(Text(f"{shape} at {grid.spacing * 1e3:.3g} mm"))
    return found


def speed_of_sound(images: RunImages | None) -> float | None:
    return images.result.settings["signal"]["speed_of_sound"] if images and images.result else None


def is_speed_assumed(images: RunImages | None) -> bool:
    return bool(images and images.result and images.result.origins.get("speed_of_sound") == "assumed")
