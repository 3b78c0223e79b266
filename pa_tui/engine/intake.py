"""From what the watcher sees to scans and runs in the store."""

import logging
import os
import time

from pa_tui.acquisition.discovery import Stamp
from pa_tui.engine.model import Priority, State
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
        self._listed: set[str] = set()  # news in the last listing, and not yet settled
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
        if isinstance(event, Arriving):
            self._listed.discard(event.name)
            scan_id = self._store.add_scan(event.name, time.time())
            self._store.edit_scan(scan_id, arriving=event.note, missing=False)
        elif event.name in self._listed:
            self._listed.remove(event.name)
            self._deferred[event.name] = event
        else:
            self._live[event.name] = event, time.time()

    def catch_up(self) -> bool:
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
                old = self._sync.read_old_scans()
                if old is None:
                    old = {name: str(found[name]) for name in newest[backlog:]}
                    self._sync.write_old_scans(old)
                    self._backlog = set(newest[:backlog])
                    log.info("First watch: %d scans to process, %d only listed", len(self._backlog), len(old))
                store.add_scans((name, old[name], found[name].written) for name in reversed(newest) if name in old)
                store.add_scans(
                    (name, text, Stamp.parse(text).written) for name, text in old.items() if name not in found
                )
                store.set("listed", True)
            rows = store.rows("SELECT name, signature, arriving IS NULL AND NOT missing, missing FROM scans")
            known = {os.fsdecode(name): signature if steady else None for name, signature, steady, _ in rows}
            store.add_scans((name, None, found[name].written) for name in reversed(newest) if name not in known)
        news = [name for name in newest if known.get(name) != str(found[name])]
        news += [name for row in rows if not row["missing"] and (name := os.fsdecode(row["name"])) not in found]
        self._listed = set(news)
        self._live.clear()
        self._deferred.clear()
        return news

    def _apply(self, event: Settled | Gone, seen: float | None) -> None:
        if (scan := self._store.scan_named(event.name)) is None:
            return
        if isinstance(event, Gone):
            self._store.edit_scan(scan["id"], missing=True, arriving=None)
            return
        stamp, before = event.stamp, scan["signature"] and Stamp.parse(scan["signature"])
        with self._store.transaction():
            if stamp != before:
                self._sync.adopt(scan["id"])
            priority = self._priority(scan["id"], stamp, before)
            if priority is not None and event.name in self._backlog:
                self._backlog.remove(event.name)
                priority = max(priority, Priority.BACKLOG)
            if before and stamp.is_rewritten(before) and scan["run_id"] is None:  # an old scan's name, used again
                self._store.edit_scan(scan["id"], arrived=seen or stamp.written)
            self._store.settle(scan["id"], str(stamp), priority, seen or stamp.written)
            self._sync.review(scan["id"])

    def _priority(self, scan_id: int, stamp: Stamp, before: Stamp | None) -> Priority | None:
        """A file that was only touched, as by a chmod, or that is older than its result, can wait."""
        runs = self._store.runs(scan_id)
        made = max((run["created"] for run in runs if run["state"] == State.DONE), default=None)
        if before is None:
            return Priority.CHORE if made and made > stamp.touched / 1e9 else Priority.NEW
        if stamp.is_rewritten(before):
            return Priority.NEW
        if made:
            return Priority.CHORE
        return Priority.NEW if any(run["state"] != State.CANCELLED for run in runs) else None
