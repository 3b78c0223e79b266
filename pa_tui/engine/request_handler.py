"""Carrying out what viewers ask for."""

import json
import logging
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from pa_tui.acquisition import Stamp
from pa_tui.analysis.regions import Region
from pa_tui.engine import requests
from pa_tui.engine.client import checked_overrides
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.model import AT_WORK, Priority, State
from pa_tui.engine.store.summary import MISSING
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.sync import Sync
from pa_tui.errors import PaTuiError

log = logging.getLogger(__name__)

PLACED_AT_ONCE = 10  # scans; the rest of a long series is a chore
KINDS = {action: kind for kind, action in requests.ACTIONS.items()}


class RequestHandler:
    def __init__(self, store: Store, sync: Sync, live: LiveSettings, later: Callable[[Iterator[None]], None]) -> None:
        self.stopping: int | None = None  # the pid that was asked to stop
        self._store, self._sync, self._live, self._later = store, sync, live, later
        self._placings: deque[tuple[int, list[dict[str, Any]], list[str]]] = deque()

    def serve(self) -> None:
        self._store.serve_requests(self._try)

    def _try(self, action: str, arguments: str) -> None:
        try:
            self._carry_out(KINDS[action](**json.loads(arguments)))
        except (PaTuiError, KeyError, TypeError, ValueError) as error:  # from a viewer of another version
            log.warning("Ignored the request %r: %r", action, error)

    def _carry_out(self, request: requests.Request) -> None:
        match request:
            case requests.Stop(pid):
                self.stopping = pid
            case requests.Pause(paused):
                self._store.set("paused", paused)
            case requests.Reprocess(scan_ids, variants):
                self._reprocess(scan_ids, [checked_overrides(self._live.settings, each) for each in variants])
            case requests.ProcessOld():
                self._later(self._process_old())
            case requests.SetDefaults(overrides):
                self._live.set_defaults(checked_overrides(self._live.settings, overrides))
            case requests.Annotate(scan_id, fields, run, fingerprint):
                self._sync.annotate(scan_id, fields, run, fingerprint)
            case requests.PlaceRegions(scan_ids, placed, removed):
                self._placings.extend((scan_id, placed, removed) for scan_id in scan_ids)
                placing = self._place_regions()
                for _ in islice(placing, PLACED_AT_ONCE):
                    pass
                self._later(placing)
            case requests.CarryRegions(scan_id, regions):
                self._sync.carry_regions(scan_id, [Region(**each) for each in regions])
            case requests.RunRequest():
                self._steer(request)

    def _reprocess(self, scan_ids: list[int], variants: list[requests.Overrides]) -> None:
        for scan in filter(None, map(self._store.scan, scan_ids)):
            for overrides in variants:
                run_id = self._store.ask(scan.id, overrides)
                if scan.missing:
                    self._store.fail(run_id, f"The scan is {MISSING}. Put it back, then retry.")
            self._sync.update_labels(scan.id)

    def _place_regions(self) -> Iterator[None]:
        """All requests share one queue, so that a later edit never overtakes an earlier one."""
        while self._placings:
            self._sync.place_regions(*self._placings.popleft())
            yield

    def _process_old(self) -> Iterator[None]:
        for scan in self._store.old_scans():
            self._first_run(scan.id, Priority.BACKLOG)
            yield

    def _steer(self, request: requests.RunRequest) -> None:
        store, front = self._store, isinstance(request, requests.MoveToFront)
        if not isinstance(request, requests.Cancel):
            self._first_run(request.scan_id, Priority.FRONT if front else Priority.ASKED)
        for run in reversed([run for run in store.runs(request.scan_id) if request.run_id in (None, run.id)]):
            if front:
                store.move_to_front(run.id)
            elif isinstance(request, requests.Retry):
                store.retry(run.id, Priority.ASKED)
            elif run.state in AT_WORK and not run.hidden:
                store.cancel(run.id)
                store.add_log(run.id, "cancelled")

    def _first_run(self, scan_id: int, priority: Priority) -> None:
        scan = self._store.scan(scan_id)
        if scan and scan.state == State.OLD and scan.stamp and not scan.missing:
            self._store.take_in(scan_id, priority, Stamp.parse(scan.stamp).written)
            self._sync.update_labels(scan_id)
