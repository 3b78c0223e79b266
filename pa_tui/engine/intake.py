"""From what the watcher sees to scans and runs in the store."""

import logging

from pa_tui.acquisition.discovery import Stamp
from pa_tui.engine.model import Priority, State
from pa_tui.engine.reconcile import read_old_scans, write_old_scans
from pa_tui.engine.scheduler import PREVIEWED_SCANS
from pa_tui.engine.store.rows import ScanRow
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.engine.watch.watcher import Arriving, FolderEvent, Gone, Listing, Settled, Watcher

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, store: Store, sync: Sync) -> None:
        self.has_listed = False
        self._store = store
        self._sync = sync
        self._backlog: set[str] = set()
        self._gone: set[str] = set()  # known before the store says so
        self._found_changed: set[str] = set()  # news in the last listing, and not yet settled
        # Either may hold thousands, which must not stand between a new scan and the screen.
        self._live: dict[str, tuple[Settled | Gone, float]] = {}
        self._deferred: dict[str, Settled | Gone] = {}

    def receive(self, watcher: Watcher, event: FolderEvent) -> None:
        if isinstance(event, Listing):
            watcher.await_settling(self._compare(event.scans, watcher.settings.watch.backlog))
            self._store.set("hot_mount", event.mount)
            self.has_listed = True
            return
        self._live.pop(event.name, None)
        self._deferred.pop(event.name, None)
        (self._gone.add if isinstance(event, Gone) else self._gone.discard)(event.name)
        if isinstance(event, Arriving):
            self._found_changed.discard(event.name)
            scan_id = self._store.add_scan(event.name, self._store.next_arrival())
            self._arriving(scan_id, event)
        elif event.name in self._found_changed:
            self._found_changed.remove(event.name)
            self._deferred[event.name] = event
        else:
            self._live[event.name] = event, self._store.next_arrival()

    def take_next(self) -> bool:
        """Take in one scan, the newest first, and say whether there was one."""
        if self._live:
            self._apply(*self._live.popitem()[1])
        elif self._deferred:
            self._apply(self._deferred.pop(next(iter(self._deferred))), None)
        else:
            return False
        return True

    def _compare(self, found: dict[str, Stamp], backlog: int) -> list[str]:
        """The names whose state differs from the store's, newest first."""
        store = self._store
        newest = sorted(found, key=lambda name: (found[name].modified, name), reverse=True)
        with store.transaction():
            if not store.get("listed"):
                paths, call = self._sync.paths, self._sync.disk.share.call
                old = call(read_old_scans, paths.results, paths.folder, newest)
                if old is None:
                    old = {name: str(found[name]) for name in newest[backlog:]}
                    call(write_old_scans, paths.results, paths.folder, old)
                    self._backlog = set(newest[:backlog])
                    log.info("First watch: %d scans to process, %d only listed", len(self._backlog), len(old))
                store.add_scans((name, old[name], found[name].written) for name in reversed(newest) if name in old)
                store.add_scans(
                    (name, text, Stamp.parse(text).written) for name, text in old.items() if name not in found
                )
                store.set("listed", True)
            known = store.stamps()
            store.add_scans((name, None, found[name].written) for name in reversed(newest) if name not in known)
        news = [name for name in newest if name not in known or known[name][0] != str(found[name])]
        self._gone = {name for name, (_, missing) in known.items() if not missing and name not in found}
        news += self._gone
        self._found_changed = set(news)
        self._live.clear()
        self._deferred.clear()
        return news

    def _arriving(self, scan_id: int, event: Arriving) -> None:
        scan, sync = self._store.scan(scan_id), self._sync
        assert scan is not None
        with self._store.transaction():
            self._record_last_stamp(scan)
            self._store.scan_arriving(scan_id, event.remark)
            if scan.notes and sync.folder(scan).name == sync.folder_name_now(scan):
                sync.file_seen(scan_id, str(event.stamp), settled=False)

    def _apply(self, event: Settled | Gone, seen: float | None) -> None:
        """`seen` is when the watcher saw it change; None if it was found changed."""
        store, sync = self._store, self._sync
        if (scan := store.scan_named(event.name)) is None:
            return
        if isinstance(event, Gone):
            store.scan_gone(scan.id)
            sync.refresh(scan.id)
            return
        stamp, before = event.stamp, Stamp.parse(scan.stamp) if scan.stamp else None
        with store.transaction():
            self._record_last_stamp(scan)
            store.scan_settled(scan.id, str(stamp), sync.folder_name_now(scan))
            sync.file_seen(scan.id, str(stamp))
            sync.refresh(scan.id)
            if before and stamp.is_rewritten(before):
                store.set_arrival(scan.id, seen or stamp.written)
            if not store.runs(scan.id) and (earlier := self._earlier_names(scan, stamp)):
                if not any(each.notes or store.runs(each.id) for each in earlier):
                    store.set_arrival(scan.id, stamp.written)  # an old scan stays old under its new name
                    return
                before = None  # it has been away under another name, which has its results
            if priority := self._priority(scan.id, stamp, before, live=seen is not None):
                if event.name in self._backlog:
                    self._backlog.remove(event.name)
                    priority = max(priority, Priority.BACKLOG)
                store.take_in(scan.id, priority, seen or stamp.written)
                sync.update_labels(scan.id)

    def _earlier_names(self, scan: ScanRow, stamp: Stamp) -> list[ScanRow]:
        """The scans that have left the hot folder, and had this size and date."""
        twins = self._store.scans_with_stamp_like(str(stamp))
        return [each for each in twins if each.id != scan.id and (each.missing or each.name in self._gone)]

    def _record_last_stamp(self, scan: ScanRow) -> None:
        """Notes of format version 1 have no stamp, and need the store's to tell that their file has changed."""
        if scan.stamp and scan.arriving is None and not scan.notes.get("stamp"):
            self._sync.file_seen(scan.id, scan.stamp)

    def _priority(self, scan_id: int, stamp: Stamp, before: Stamp | None, live: bool) -> Priority | None:
        """How soon the file is to be read; None if it need not be."""
        runs = self._store.runs(scan_id)
        current = any(run.is_current for run in runs)
        if stamp == before:
            # A file that was seen to change and then came back as it was must be read to get its results back.
            unfinished = any(run.automatic and run.state != State.DONE for run in runs)
            return Priority.NEW if any(run.superseded for run in runs) and not (current or unfinished) else None
        if current:
            # It has kept its size and date. It is looked at at once, unless a chmod has touched many.
            return Priority.NEW if live and self._store.hidden_count(Priority.NEW) < PREVIEWED_SCANS else Priority.CHORE
        if before is None or stamp.is_rewritten(before):
            return Priority.NEW
        return Priority.NEW if any(run.state != State.CANCELLED for run in runs) else None
