"""The list of scans, with the operator's filter, marks and cursor."""

from collections import Counter

from pa_tui.engine.model import Changes, ScanSummary, State

NOTHING_TO_SHOW = (State.OLD, State.ARRIVING, State.WAITING)


class ScanList:
    def __init__(self) -> None:
        self.by_id: dict[int, ScanSummary] = {}
        self.order: list[int] = []  # those that pass the filter, newest first
        self.marked: set[int] = set()
        self.query = ""
        self.cursor = 0
        self.following = True
        self._stems: Counter[str] = Counter()

    @property
    def selected(self) -> ScanSummary | None:
        return self.by_id[self.order[self.cursor]] if self.order else None

    @property
    def marked_names(self) -> list[str]:
        return [self.by_id[scan_id].name for scan_id in sorted(self.marked)]

    def label(self, scan: ScanSummary) -> str:
        """The scan's name in the list. The suffix is shown only if another scan has the same stem."""
        stem = _stem(scan.name)
        return stem if self._stems[stem] == 1 else scan.name

    def apply(self, changes: Changes) -> None:
        """Update the list. The cursor stays on its scan, even when a rebuilt store gives that scan a new id."""
        before = self.selected
        if changes.reset:
            self.by_id.clear()
            self.marked.clear()
        moved = any(scan.id not in self.by_id or self.by_id[scan.id].arrived != scan.arrived for scan in changes.scans)
        self.by_id |= {scan.id: scan for scan in changes.scans}
        for scan_id in changes.removed:
            self.by_id.pop(scan_id, None)
            self.marked.discard(scan_id)
        if moved or changes.reset or changes.removed:
            self._stems = Counter(_stem(scan.name) for scan in self.by_id.values())
        if moved or changes.reset or changes.removed or self.query:
            self._arrange(before)

    def filter(self, query: str) -> None:
        self.query = query.strip()
        self._arrange(self.selected)

    def move(self, rows: int) -> None:
        self.following = False
        self.cursor = max(0, min(self.cursor + rows, len(self.order) - 1))

    def follow(self) -> None:
        """Go to the newest scan that has something to show."""
        rows = (row for row, scan_id in enumerate(self.order) if self.by_id[scan_id].state not in NOTHING_TO_SHOW)
        self.cursor = next(rows, 0)

    def _arrange(self, selected: ScanSummary | None) -> None:
        words = self.query.casefold().split()
        scans = [scan for scan in self.by_id.values() if not words or _matches(scan, words)]
        scans.sort(key=lambda scan: (scan.arrived, scan.id), reverse=True)
        self.order = [scan.id for scan in scans]
        rows = (row for row, scan in enumerate(scans) if selected and scan.name == selected.name)
        self.cursor = next(rows, max(0, min(self.cursor, len(scans) - 1)))


def _stem(name: str) -> str:
    """The name without its suffix. Only a short one that starts with a letter counts: folder names have dots too."""
    stem, _, suffix = name.rpartition(".")
    return stem if stem and len(suffix) <= 4 and suffix[:1].isalpha() and "/" not in suffix else name


def _matches(scan: ScanSummary, words: list[str]) -> bool:
    tags = {"rejected": scan.rejected, "starred": scan.keeper, "flagged": scan.flags, "outdated": scan.outdated}
    text = " ".join(
        [scan.name, scan.note, scan.state, scan.verdict or "", *scan.flags, *(tag for tag in tags if tags[tag])]
    ).casefold()
    return all(word in text for word in words)
