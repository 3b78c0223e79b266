"""What others have changed in the results folder: all of it at the start, and then a scan's folder at a time."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pa_tui.acquisition import Stamp
from pa_tui.engine.model import AT_WORK, Priority, State
from pa_tui.engine.store.rows import ScanRow
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.errors import ResultError
from pa_tui.files import write_whole
from pa_tui.results import read_notes, scan_folder
from pa_tui.results.history import read_runs
from pa_tui.results.identity import index_folders

OLD_SCANS = ".pa-tui-old-scans.json"
"""The scans that were only listed at the first watch. Without it, a rebuilt store would take them all for new."""
SAMPLED_SCANS = 200
DELETED = "Its results were deleted. Retry it to make them again."


class Reconciler:
    """Its long methods yield after each scan. They give up if the disk fails, and are called again once it is back."""

    def __init__(self, store: Store, sync: Sync, backlog: int) -> None:
        self._store, self._sync, self._backlog = store, sync, backlog
        self._out, self._call = sync.paths.results, sync.disk.share.call

    def everything(self) -> Iterator[None]:
        store, sync = self._store, self._sync
        with suppress(OSError):
            unclaimed = {name for name in self._call(os.listdir, self._out) if not name.startswith(".")}
            for scan in filter(None, map(store.scan, store.scan_ids(with_runs=True))):
                unclaimed.discard(sync.folder(scan).name)
                self._refresh(scan)
                yield
            unprocessed: dict[str, list[ScanRow]] = {}
            for scan in filter(None, map(store.scan, store.scan_ids() if unclaimed else ())):
                if (name := sync.folder(scan).name) in unclaimed:
                    unclaimed.remove(name)
                    sync.refresh(scan.id)
                elif scan.state == State.OLD:
                    unprocessed.setdefault(Path(scan.name).name, []).append(scan)
                yield
            for name in sorted(unclaimed):
                self._claim(self._out / name, unprocessed)
                yield
            self._keep_old_scans()
            indexing = index_folders(self._out)
            while self._call(next, indexing, False) is None:
                yield

    def folders(self, names: Iterable[str]) -> Iterator[None]:
        with suppress(OSError):
            for name in names:
                if scan := self._store.scan_with_folder(name):
                    self._refresh(scan)
                else:
                    self._claim(self._out / name, {})
                yield

    def _refresh(self, scan: ScanRow) -> None:
        """A recent scan whose results were deleted gets new ones. An older one says what happened to them."""
        store = self._store
        had_result = any(run.is_current for run in store.runs(scan.id))
        self._sync.refresh(scan.id)
        lost = had_result and not any(run.is_current or run.state in AT_WORK for run in store.runs(scan.id))
        if (
            lost
            and scan.stamp
            and not scan.missing
            and scan.arriving is None
            and self._call((self._out / OLD_SCANS).exists)
        ):
            store.take_in(scan.id, Priority.BACKLOG, scan.arrived)
            if scan.id not in [each.id for each in store.newest_scans(self._backlog)]:
                store.cancel(store.runs(scan.id)[-1].id, DELETED)

    def _claim(self, folder: Path, unprocessed: Mapping[str, list[ScanRow]]) -> None:
        """Results that no scan is known to own. Their scan may have left the hot folder, or moved along with it."""
        store, hot = self._store, self._sync.paths.folder
        with suppress(ResultError, NotADirectoryError, PermissionError):
            notes = self._call(read_notes, folder)
            if not notes.source:
                return
            if (source := Path(notes.source)).is_relative_to(hot):
                if scan := store.scan_named(name := str(source.relative_to(hot))):
                    self._sync.refresh(scan.id)
                elif latest := self._call(next, read_runs(folder), None):
                    store.scan_gone(scan_id := store.add_scan(name, latest.created))
                    self._sync.refresh(scan_id)
            elif (namesakes := unprocessed.get(source.name)) and not self._call(source.exists):
                for scan in namesakes:
                    if scan.stamp and Stamp.parse(scan.stamp).size == Stamp.parse(notes.stamp or scan.stamp).size:
                        store.take_in(scan.id, Priority.CHORE, scan.arrived)  # reading it brings its results over

    def _keep_old_scans(self) -> None:
        """An empty results folder is filled as at a first watch."""
        store, hot = self._store, self._sync.paths.folder
        if not self._call((self._out / OLD_SCANS).exists):
            for scan in store.newest_scans(self._backlog):
                if scan.state == State.OLD and scan.stamp:
                    store.take_in(scan.id, Priority.BACKLOG, scan.arrived)
        if str(hot) not in self._call(_read, self._out).get("folders", {}):
            self._call(write_old_scans, self._out, hot, {scan.name: scan.stamp or "" for scan in store.old_scans()})


def read_old_scans(out: Path, hot: Path, names: Iterable[str]) -> dict[str, str] | None:
    """Their stamps by name; None if that hot folder, which now holds `names`, was never watched with these results."""
    stored = _read(out)
    if (old := stored.get("folders", {}).get(str(hot))) is not None:
        return old
    # Format version 1 did not name its hot folder.
    ours = "old" in stored and any(scan_folder(out, hot / name).exists() for name in islice(names, SAMPLED_SCANS))
    return stored["old"] if ours else None


def write_old_scans(out: Path, hot: Path, stamps: Mapping[str, str]) -> None:
    with suppress(OSError):  # `Reconciler` makes up for a failure
        stored = _read(out)
        folders = stored.get("folders", {}) | {str(hot): stamps}
        write_whole(out / OLD_SCANS, json.dumps(stored | {"format_version": 2, "folders": folders}))


def _read(out: Path) -> dict[str, dict]:
    try:
        return json.loads((out / OLD_SCANS).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
