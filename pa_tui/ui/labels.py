"""Text for names, numbers and settings, shared by the panels and dialogs."""

import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, cast

from rich.cells import cell_len
from rich.text import Text

from pa_tui.config import parse_assignments
from pa_tui.engine.model import RunSummary, State, Status
from pa_tui.methods.registry import METHODS, SUBSET_METHODS
from pa_tui.metrics.contrast import MOST_CNR
from pa_tui.results.folders import run_number
from pa_tui.terminal.text import printable
from pa_tui.ui.state.differences import SPEED
from pa_tui.ui.theme import BAD, BUSY, GOOD, KEY, MUTED, WARNING

METHOD_ADVICE = {name: method.advice for name, method in METHODS.items()}
STAGES = {
    "read": "reading",
    "filter": "filtering",
    "backproject": "projecting",
    "clean": "cleaning",
    "score": "scoring",
    "write": "writing",
    "self_check": "checking",
}
DECIMALS = {"psnr": 1, "ssim": 2, "time": 1}
VERDICT_STYLES = {"better": f"bold {GOOD}", "same": "bold", "worse": f"bold {BAD}"}
STATE_MARKS = {
    State.OLD: ("·", MUTED),
    State.ARRIVING: ("◌", BUSY),
    State.WAITING: ("◌", WARNING),
    State.QUEUED: ("○", BUSY),
    State.RUNNING: ("▶", BUSY),
    State.DONE: ("✓", MUTED),
    State.FAILED: ("✗", BAD),
    State.CANCELLED: ("–", MUTED),
}


def paragraphs(text: str) -> str:
    return "\n".join(printable(line.expandtabs()) for line in text.splitlines())


def shorten(name: str, width: int) -> str:
    """Fit a name to that width. It keeps the end, where a scan's number is."""
    name = printable(name)
    if cell_len(name) <= width:
        return name
    tail = name[-width:]
    while tail and cell_len(tail) >= width:
        tail = tail[1:]
    return f"…{tail}"


def justify(left: Text, right: Text, width: int) -> Text:
    """One line with `right` against the far edge."""
    left.truncate(max(0, width - right.cell_len - bool(right)), overflow="ellipsis")
    return Text.assemble(left, " " * (width - left.cell_len - right.cell_len), right)


def hints(pairs: list[tuple[str, str]], width: int) -> Text:
    """A line of keys and what they do. To fit, it drops pairs from the end, but never the last two."""
    kept = list(pairs)
    while len(kept) > 2 and sum(len(key) + len(label) + 3 for key, label in kept) - 1 > width:
        del kept[-3]
    return Text(" ").join(Text.assemble((f" {key} ", KEY), label) for key, label in kept)


def verdict(word: str | None, width: int = 0) -> Text:
    """The only score that has a colour. Direct images and results of earlier releases have none."""
    return Text.assemble((printable(word or "").ljust(width), VERDICT_STYLES.get(word or "", "")))


def score_text(metric: str, value: float | None) -> str:
    """Earlier releases did not stop CNR, so their results may hold far more than is shown."""
    if value is None:
        return "–"
    if metric == "cnr" and value > MOST_CNR - 1:
        return f">{MOST_CNR - 1}"
    return f"{value:.{DECIMALS.get(metric, int(abs(value) < 9.95))}f}"


def score_pair(metric: str, *values: float | None) -> str:
    """The direct image's score, then the cleaned one's."""
    return " → ".join(score_text(metric, value) for value in values if value is not None)


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def size(count: int) -> str:
    gigabytes = count / 1e9
    return f"{gigabytes / 1e3:.1f} TB" if gigabytes >= 1e3 else f"{gigabytes:.{int(gigabytes < 10)}f} GB"


def score(run: RunSummary, metric: str, kind: str) -> float | None:
    return (cast(dict[str, Any], run.metrics).get(metric) or {}).get(kind)


def final_score(run: RunSummary, metric: str) -> float | None:
    """The score of the cleaned image, or of the direct one if the run cleans nothing."""
    return score(run, metric, "ubp" if run.method == "ubp" else "clean")


def subset_text(subset: float) -> str:
    return f"{subset:.0f}" if subset >= 1 else f"{round(subset * 100, 4):g}%"


def run_label(run: RunSummary) -> str:
    """The number in the run's file name, or a dot until it has finished and has one."""
    return str(run_number(run.result.name)) if run.result else "·"


def run_name(run: RunSummary) -> str:
    if run.result:
        return f"{'superseded ' * run.superseded}run {run_label(run)}"
    return "the unfinished run" if run.state is State.RUNNING else f"the {run.state.value} run"


def scan_names(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def queued(what: str, status: Status) -> str:
    """The message for queued work. Whatever holds up the queue comes first, since the footer may cut the end."""
    if not status.alive:
        return f"Queued until E starts the engine: {what}."
    return f"Queued until p resumes: {what}." if status.paused else f"Queued {what}."


def assignments(overrides: Mapping[str, Any]) -> str:
    """Overrides as the KEY=VALUE text that an operator would type."""

    def assignment(key: str, value: Any) -> str:
        bare = f"{key}={value}"
        if parse_assignments([bare]) == {key: value} and isinstance(value, str):
            return shlex.quote(bare)
        text = f"{key}={json.dumps(value, ensure_ascii=False, separators=(',', ':'))}"
        return shlex.quote(text) if '"' in text else text

    return " ".join(assignment(key, value) for key, value in overrides.items())


def difference(values: Mapping[str, Any]) -> str:
    """Settings in a short form, for a row of a list."""

    def brief(value: Any) -> str:
        if isinstance(value, list):
            return ",".join(map(brief, value))
        return f"{value:g}" if isinstance(value, float) else "unset" if value is None else str(value).rpartition("/")[2]

    parts = (
        f"{brief(value)} m/s" if key == SPEED else f"{key.rpartition('.')[2]}={brief(value)}"
        for key, value in values.items()
    )
    return printable(" ".join(parts))


def run_method(run: RunSummary) -> str:
    """With the method whose image `auto` kept."""
    return printable(f"{run.method}: {run.metrics['cleaned_by']}" if "cleaned_by" in run.metrics else run.method)


def run_subset(run: RunSummary) -> str:
    subset = run.metrics.get("subset") or run.subset
    return subset_text(subset) if subset and run.method in SUBSET_METHODS else ""
