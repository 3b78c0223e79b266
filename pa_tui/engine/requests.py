"""What operators ask for. Each public method is an action of `Client`."""

import json
import logging
from collections.abc import Callable, Iterator
from sqlite3 import Row
from typing import Any

from pa_tui.acquisition.discovery import Stamp
from pa_tui.engine.client import check_overrides
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.model import Priority, State
from pa_tui.engine.store.summary import AT_WORK, MISSING
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.errors import PaTuiError

log = logging.getLogger(__name__)


class Requests:
    def __init__(self, store: Store, sync: Sync, live: LiveSettings, later: Callable[[Iterator[None]], None]) -> None:
        self.stopping: int | None = None  # the pid that was asked to stop
        self._store = store
        self._sync = sync
        self._live = live
        self._later = later

    def serve(self) -> None:
        """Each is removed in the transaction that carries it out, so none is lost or repeated."""
        actions: dict[str, Callable[..., None]] = {
            action.__name__: action
            for action in (
                *(self.stop, self.pause, self.reprocess, self.process_old, self.set_defaults),
                *(self.cancel, self.retry, self.move_to_front, self._sync.edit_notes),
            )
        }
        for request_id, action, arguments in self._store.rows("SELECT * FROM requests ORDER BY id"):
            with self._store.transaction():
                self._store.execute("DELETE FROM requests WHERE id = ?", request_id)
                try:
                    actions[action](**json.loads(arguments))
                except (PaTuiError, KeyError, TypeError, ValueError) as error:  # from a viewer of another version
                    log.warning("Ignored the request %r: %r", action, error)

    def stop(self, pid: int | None) -> None:
        self.stopping = pid

    def pause(self, paused: bool) -> None:
        self._store.set("paused", paused)

    def reprocess(self, scan_ids: list[int], variants: list[dict[str, Any]]) -> None:
        for overrides in variants:
            check_overrides(self._live.settings, overrides)
        for scan in filter(None, map(self._store.scan, scan_ids)):
            for overrides in variants:
                run_id = self._store.ask(scan["id"], overrides)
                if scan["missing"]:
                    self._store.fail(run_id, f"The scan is {MISSING}. Put it back, then retry.")
            self._sync.review(scan["id"])

    def process_old(self) -> None:
        old = self._store.rows("SELECT id FROM scans WHERE listed AND state = 'old' ORDER BY arrived DESC")
        self._later(self._first_run(scan_id, Priority.BACKLOG) for (scan_id,) in old)  # type: ignore[func-returns-value]

    def set_defaults(self, overrides: dict[str, Any]) -> None:
        check_overrides(self._live.settings, overrides)
        self._live.set_defaults(overrides)

    def cancel(self, scan_id: int, run_id: int | None) -> None:
        for run in self._runs(scan_id, run_id):
            if run["state"] in AT_WORK and not run["hidden"]:
                self._store.cancel(run["id"])
                self._store.add_log(run["id"], "cancelled")

    def retry(self, scan_id: int, run_id: int | None) -> None:
        self._first_run(scan_id, Priority.ASKED)
        for run in self._runs(scan_id, run_id):
            self._store.retry(run["id"], Priority.ASKED)

    def move_to_front(self, scan_id: int, run_id: int | None) -> None:
        self._first_run(scan_id, Priority.FRONT)
        for run in reversed(self._runs(scan_id, run_id)):
            self._store.move_to_front(run["id"])

    def _runs(self, scan_id: int, run_id: int | None) -> list[Row]:
        return [run for run in self._store.runs(scan_id) if run_id in (None, run["id"])]

    def _first_run(self, scan_id: int, priority: Priority) -> None:
        scan = self._store.scan(scan_id)
        if scan and scan["state"] == State.OLD and scan["signature"]:
            self._store.take_in(scan_id, priority, Stamp.parse(scan["signature"]).written)
            self._sync.review(scan_id)
