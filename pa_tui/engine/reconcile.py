"""Comparing the whole results folder with the store: at the start, and after the folder has been away."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pa_tui.acquisition import Stamp
from pa_tui.engine.model import Priority, State
from pa_tui.engine.store.rows import ScanRow
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.errors import ResultError
from pa_tui.files import write_whole
from pa_tui.results import read_notes
from pa_tui.results.history import read_runs
from pa_tui.results.identity import index_folders

OLD_SCANS = ".pa-tui-old-scans.json"
"""The scans that were only listed at the first watch. Without it, a rebuilt store would take them all for new."""


def reconcile(store: Store, sync: Sync, backlog: int) -> Iterator[None]:
    """Yields after each scan."""
    out = sync.paths.results
    with suppress(OSError):  # the disk's next check sees that too, and this is done again
        unclaimed = {name for name in os.listdir(out) if not name.startswith(".")}  # noqa: PTH208
        with_runs = store.scan_ids(with_runs=True)
        for scan_id in with_runs:
            if scan := store.scan(scan_id):
                unclaimed.discard(sync.folder(scan).name)
                sync.refresh(scan_id)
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
            with suppress(ResultError, NotADirectoryError, PermissionError):
                _claim(store, sync, out / name, unprocessed)
            yield
        if not (out / OLD_SCANS).exists():
            _begin_again(store, out, backlog)
        yield from index_folders(out)


def read_old_scans(out: Path) -> dict[str, str] | None:
    try:
        return json.loads((out / OLD_SCANS).read_bytes())["old"]
    except (FileNotFoundError, ValueError, KeyError):
        return None


def write_old_scans(out: Path, stamps: Mapping[str, str]) -> None:
    with suppress(OSError):  # `reconcile` makes up for a failure
        write_whole(out / OLD_SCANS, json.dumps({"format_version": 1, "old": stamps}))


def _claim(store: Store, sync: Sync, folder: Path, unprocessed: Mapping[str, list[ScanRow]]) -> None:
    """Results that no listed scan owns. Their scan has left the hot folder, or the hot folder itself has moved."""
    notes = read_notes(folder)
    if not notes.source:
        return
    source = Path(notes.source)
    if source.is_relative_to(sync.paths.folder):
        name = str(source.relative_to(sync.paths.folder))
        if not store.scan_named(name) and (latest := next(read_runs(folder), None)):
            scan_id = store.add_scan(name, latest.created)
            store.scan_gone(scan_id)
            sync.refresh(scan_id)
    elif not source.exists():
        for scan in unprocessed.get(source.name, ()):
            if scan.stamp and not notes.is_rewritten(stamp := Stamp.parse(scan.stamp)):
                store.take_in(scan.id, Priority.CHORE, stamp.written)  # reading it brings its results over


def _begin_again(store: Store, out: Path, backlog: int) -> None:
    """An empty results folder is filled as at a first watch."""
    for scan in store.newest_scans(backlog):
        if scan.state == State.OLD and scan.stamp:
            store.take_in(scan.id, Priority.BACKLOG, scan.arrived)
    write_old_scans(out, {scan.name: scan.stamp or "" for scan in store.old_scans()})
