"""The thread that notices results which `pa-tui process` adds, or a user deletes, while the engine runs."""

import heapq
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pa_tui.results.folders import SCAN_FOLDER_NAME

POLL_S = 1.0
RECENT, IN_TURN = 50, 200  # scans' folders whose dates each poll looks at, of the newest and of all the rest


class ResultsWatcher(threading.Thread):
    """Posts the names of the scans' folders that changed. A share that hangs stops it, and nothing else."""

    def __init__(self, out: Path, post: Callable[["ResultsWatcher", list[str]], None]) -> None:
        super().__init__(daemon=True)
        self._out, self._post = out, post
        self._closed = threading.Event()
        self._dates: dict[str, int] = {}  # from the one looked at longest ago
        self._recent: list[str] = []
        self._own_date: int | None = None

    def close(self) -> None:
        self._closed.set()

    def run(self) -> None:
        first = True
        while first or not self._closed.wait(POLL_S):
            with suppress(OSError):  # `ResultsDisk` reports that
                if (changed := self._poll()) and not first:
                    self._post(self, changed)
            first = False

    def _poll(self) -> list[str]:
        """Every run starts as a hidden file in the results folder itself, so a change there calls for a look at all."""
        names = {*self._recent, *islice(self._dates, IN_TURN)}
        if (own_date := self._out.stat().st_mtime_ns) != self._own_date:
            names = {*self._dates, *filter(SCAN_FOLDER_NAME.fullmatch, os.listdir(self._out))}  # noqa: PTH208
            self._own_date = own_date
        changed = []
        for name in names:
            before, date = self._dates.pop(name, None), self._date(name)
            if date is not None:
                self._dates[name] = date
            if date != before:
                changed.append(name)
        if changed:
            self._recent = heapq.nlargest(RECENT, self._dates, key=self._dates.__getitem__)
        return changed

    def _date(self, name: str) -> int | None:
        try:
            return os.stat(f"{self._out}/{name}").st_mtime_ns  # noqa: PTH116 (making a Path costs more than the call)
        except FileNotFoundError:
            return None
