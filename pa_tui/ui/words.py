"""The words and figures that several panels share."""

from rich.cells import cell_len
from rich.text import Text

from pa_tui.curves import number
from pa_tui.engine.model import Run, State
from pa_tui.text import printable
from pa_tui.ui.look import BAD, BUSY, GOOD, KEY, MUTED, WARNING
from pa_tui.ui.state.desk import SUBSET_METHODS

METHOD_NAMES = {"ubp": "UBP", "zs-a2a": "ZS-A2A", "pat-adn": "PAT-ADN", "peel": "Peel"}
STAGES = {
    "read": "reading",
    "filter": "filtering",
    "backproject": "projecting",
    "clean": "cleaning",
    "score": "scoring",
    "write": "writing",
    "self_check": "checking",
}
STATE_MARKS = {
    State.OLD: ("·", MUTED),
    State.ARRIVING: ("◌", BUSY),
    State.WAITING: ("◌", WARNING),
    State.QUEUED: ("○", BUSY),
    State.RUNNING: ("▶", BUSY),
    State.DONE: ("✓", GOOD),
    State.FAILED: ("✗", BAD),
    State.CANCELLED: ("–", MUTED),
}


def paragraphs(text: str) -> str:
    return "\n".join(printable(line.expandtabs()) for line in text.splitlines())


def shorten(name: str, width: int) -> str:
    """Keep the end, where a scan's number is."""
    name = printable(name)
    if cell_len(name) <= width:
        return name
    tail = name[-width:]
    while tail and cell_len(tail) >= width:
        tail = tail[1:]
    return f"…{tail}"


def spread(left: Text, right: Text, width: int) -> Text:
    """One line with `right` against the far edge."""
    left.truncate(max(0, width - right.cell_len - bool(right)), overflow="ellipsis")
    return Text.assemble(left, " " * (width - left.cell_len - right.cell_len), right)


def hints(pairs: list[tuple[str, str]], width: int) -> Text:
    """Keys and what they do. The last two always stay; the ones before them go as room runs out."""
    kept = list(pairs)
    while len(kept) > 2 and sum(len(key) + len(label) + 3 for key, label in kept) - 1 > width:
        del kept[-3]
    return Text(" ").join(Text.assemble((f" {key} ", KEY), label) for key, label in kept)


def figure(value: float | None, decimals: int = 1) -> str:
    if value is None:
        return "–"
    return f"{value:.{decimals}f}" if abs(value) < 1000 else number(value)


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def size(count: int) -> str:
    gigabytes = count / 1e9
    return f"{gigabytes / 1e3:.1f} TB" if gigabytes >= 1e3 else f"{gigabytes:.{int(gigabytes < 10)}f} GB"


def score(run: Run, metric: str, kind: str) -> float | None:
    return (run.metrics.get(metric) or {}).get(kind)


def final_score(run: Run, metric: str) -> float | None:
    """Of the image that the run ends with."""
    return score(run, metric, "ubp" if run.method == "ubp" else "clean")


def subset_text(subset: float) -> str:
    return f"{subset:.0f}" if subset >= 1 else f"{round(subset * 100, 4):g}%"


def run_subset(run: Run) -> str:
    subset = run.metrics.get("subset") or run.subset
    return subset_text(subset) if subset and run.method in SUBSET_METHODS else ""
