"""A viewer's whole view of the engine.

Reads never wait and never fail: while the store is absent or being rebuilt they give nothing. A request returns at
once, and its effect shows in `changes` within about 50 ms. It raises `PaTuiError` if it is wrong or cannot be stored.
"""

import json
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic_core import to_jsonable_python

from pa_tui.analysis.regions import Region
from pa_tui.config import Settings
from pa_tui.config.keys import flatten, known_key
from pa_tui.config.load import is_per_scan, run_overrides
from pa_tui.engine import lock, requests
from pa_tui.engine.model import Changes, RunSummary, ScanSummary, Status, WorkerStatus
from pa_tui.engine.paths import Paths
from pa_tui.engine.requests import Overrides
from pa_tui.engine.store.database import SCHEMA_VERSION
from pa_tui.engine.store.queries import Queries
from pa_tui.engine.store.summary import run_summary
from pa_tui.errors import EngineError, SettingsError

if TYPE_CHECKING:
    import numpy as np

    from pa_tui.metrics.contrast import CnrBoxes
    from pa_tui.progress import Preview

T = TypeVar("T")
SILENT_AFTER_S = 10


class Client:
    """Safe to use from several threads."""

    def __init__(self, paths: Paths, start: Callable[[], None] | None = None, notice: str | None = None) -> None:
        self.paths = paths
        self.notice = notice  # to show once on attaching, such as settings that differ from the engine's
        self.demo = False  # quitting stops the engine
        self.read_only = False  # it shows a results folder, and has no engine
        self._start = start
        self._name = uuid.uuid4().hex
        self._mutex = threading.Lock()
        self._database: Queries | None = None
        self._seen_alive: float | None = None  # when that engine started
        self._seen: tuple[str | None, int] = None, 0

    @property
    def folder(self) -> Path:
        return self.paths.folder

    def changes(self) -> Changes:
        """The scans that changed since the last call, in no order. The first call gives them all."""
        store_id, (known_id, since) = self._meta("id"), self._seen
        if store_id is None:
            return Changes()
        reset = store_id != known_id
        since = 0 if reset else since
        scans, removed, revision = self._read(lambda store: store.changed_scans(since)) or ([], [], since)
        self._seen = store_id, revision
        return Changes(reset, scans, [] if reset else removed)

    def runs(self, scan_id: int) -> list[RunSummary]:
        """Oldest first. They change only when the scan's `revision` does."""
        return self._read(lambda store: [run_summary(run) for run in store.runs(scan_id) if not run.hidden]) or []

    def source(self, scan: ScanSummary) -> Path:
        return self.folder / scan.name

    def results_folder(self, scan: ScanSummary) -> Path:
        """For `results.read_notes`. It exists once the scan has a result or a note."""
        from pa_tui.results import scan_folder

        return scan_folder(Path(self.status().results or self.paths.results), self.source(scan))

    def previews(self, run_id: int) -> dict[str, "Preview"]:
        """The "ubp" and "clean" projections of a run that has no result file. A queued run may have its "ubp"."""
        from pa_tui.engine.store.blobs import unpack_preview

        packed = self._read(lambda store: store.previews(run_id)) or {}
        return {kind: unpack_preview(kind, arrays) for kind, arrays in packed.items()}

    def losses(self, run_id: int) -> dict[str, "np.ndarray"]:
        """The curves so far, one value a step. Once the run is done, they are in `Result.losses` instead."""
        import numpy as np

        packed = self._read(lambda store: store.losses(run_id)) or {}
        return {name: np.frombuffer(curve, "<f4") for name, curve in packed.items()}

    def log(self, run_id: int) -> str:
        """What happened to a run: each try, with a traceback or the worker's last output where there are any."""
        return self._read(lambda store: store.log(run_id)) or ""

    def status(self) -> Status:
        fields = self._meta("status") or {}
        alive = lock.owner(self.paths.lock) is not None
        workers = tuple(WorkerStatus(**worker) for worker in fields.get("workers", ()) if alive)
        responding = alive and time.time() - fields.get("heartbeat", 0) < SILENT_AFTER_S
        lists = {name: tuple(fields.get(name, ())) for name in ("attention", "moved_to")}
        status = Status(**fields | lists | {"alive": alive, "responding": responding, "workers": workers})
        if status.moved_to and self._seen_alive == status.started:
            self._follow(status.moved_to)
            return self.status()
        self._seen_alive = status.started if alive else None
        return status

    def passed_over(self) -> dict[str, str]:
        """The first thousand names in the hot folder that are not taken for scans, each with the reason."""
        return self._meta("passed_over") or {}

    def settings(self) -> Settings:
        """What the next scan is processed with, before its profile."""
        return Settings.model_validate(self._meta("settings") or {})

    def defaults(self) -> dict[str, Any]:
        """The overrides that `set_defaults` has put in force."""
        return {key: value for key, (value, _) in (self._meta("defaults") or {}).items()}

    def start_engine(self) -> None:
        """Start the engine if it is not alive. Blocks until it is up, for about a second."""
        if self._start is None:
            raise EngineError(f"Start the engine with: pa-tui watch {self.folder}")
        self._start()

    def stop_engine(self) -> None:
        self._request(requests.Stop(self.status().pid))

    def pause(self, paused: bool = True) -> None:
        """While paused, work that has begun finishes and nothing else starts. Diagnostics are still answered."""
        self._request(requests.Pause(paused))

    def reprocess(self, scan_ids: Iterable[int], overrides: Overrides | None = None) -> None:
        """Add a run to each scan. This is also how an old scan gets its first."""
        self.sweep(scan_ids, [overrides or {}])

    def sweep(self, scan_ids: Iterable[int], variants: Iterable[Overrides]) -> None:
        """Add to each scan one run for each set of overrides, in that order."""
        self._request(requests.Reprocess(list(scan_ids), [self._checked(each) for each in variants]))

    def process_old(self) -> None:
        """Queue every old scan, newest first, behind all other work."""
        self._request(requests.ProcessOld())

    def set_defaults(self, overrides: Overrides) -> None:
        """For all scans from now on. Each holds, across restarts, until that key changes in the configuration.

        None returns a key to its configured value.
        """
        self._request(requests.SetDefaults(self._checked(overrides)))

    def cancel(self, scan_id: int, run_id: int | None = None) -> None:
        """That run, or all of the scan's unfinished runs."""
        self._request(requests.Cancel(scan_id, run_id))

    def retry(self, scan_id: int, run_id: int | None = None) -> None:
        """That run, or all of the scan's failed, cancelled and waiting runs. An old scan gets its first."""
        self._request(requests.Retry(scan_id, run_id))

    def move_to_front(self, scan_id: int, run_id: int | None = None) -> None:
        """That run, or all of the scan's unfinished runs. An old scan gets its first."""
        self._request(requests.MoveToFront(scan_id, run_id))

    def set_note(self, scan_id: int, note: str, fingerprint: str | None = None) -> None:
        """Give the scan's `fingerprint` from when the operator began, in case its file is replaced meanwhile."""
        self._request(requests.Annotate(scan_id, {"note": note}, fingerprint=fingerprint))

    def reject(self, scan_id: int, rejected: bool = True) -> None:
        self._request(requests.Annotate(scan_id, {"rejected": rejected}))

    def star(self, scan_id: int, result: Path | None, starred: bool = True) -> None:
        """Make that run the keeper of its data, or take its star away."""
        name = result.name if result else None
        self._request(requests.Annotate(scan_id, {"keeper": name if starred else None}, name))

    def set_cnr_boxes(self, scan_id: int, regions: "CnrBoxes | None", fingerprint: str | None = None) -> None:
        self._request(requests.Annotate(scan_id, {"regions": to_jsonable_python(regions)}, fingerprint=fingerprint))

    def place_regions(self, scan_ids: Iterable[int], placed: Iterable[Region], removed: Iterable[str] = ()) -> None:
        """Keep regions with those scans, each in place of its namesake, and remove others by name."""
        self._request(requests.PlaceRegions(list(scan_ids), [*map(asdict, placed)], list(removed)))

    def carry_regions(self, scan_id: int, regions: Iterable[Region]) -> None:
        """Scans that are written after that one get these regions with their first result. No regions stop that."""
        self._request(requests.CarryRegions(scan_id, [*map(asdict, regions)]))

    def carried_regions(self) -> tuple[Region, ...]:
        """It reads the results folder, and so may wait."""
        from pa_tui.results.carrying import read_carried

        return read_carried(Path(self.status().results or self.paths.results)).regions

    def accept_speed(self, scan_id: int, speed_of_sound: float | None, fingerprint: str | None = None) -> None:
        """For this scan's later runs; it starts none. For all scans, use `set_defaults`."""
        self._checked({"signal.speed_of_sound": speed_of_sound})
        self._request(requests.Annotate(scan_id, {"speed_of_sound": speed_of_sound}, fingerprint=fingerprint))

    def accept_calibration(self, scan_id: int, values: Overrides, fingerprint: str | None = None) -> None:
        """As `accept_speed`, for the other settings that calibration finds. They replace those accepted before."""
        self._request(requests.Annotate(scan_id, {"calibration": self._checked(values)}, fingerprint=fingerprint))

    def diagnostic(
        self, scan_id: int, name: str, arguments: Mapping[str, Any], overrides: Overrides | None = None
    ) -> int:
        """Ask for one of `pipeline.diagnostics`, ahead of all else. It replaces this client's last one of that name."""
        checked = self._checked(overrides or {})
        return self._write(lambda store: store.add_diagnostic(self._name, scan_id, name, arguments, checked))

    def diagnostic_result(self, diagnostic_id: int) -> dict[str, "np.ndarray"] | None:
        """None until it is answered, and for ever if it was replaced. Raises `EngineError` if it failed."""
        from pa_tui.engine.store.blobs import unpack

        error, arrays = self._read(lambda store: store.answer_to(diagnostic_id)) or (None, None)
        if error:
            raise EngineError(error)
        return unpack(arrays) if arrays else None

    def store_is_older(self) -> bool:
        """It is for as long as an engine of an earlier release runs."""
        return self._read(lambda store: 0 < store.version < SCHEMA_VERSION) or False

    def close(self) -> None:
        database, self._database = self._database, None
        if database:
            database.close()

    def _follow(self, moved_to: tuple[str, ...]) -> None:
        """Go with the engine to the folder that the watched link now leads to."""
        with self._mutex:
            self.close()
            folder, results, state = map(Path, moved_to)
            self.paths, self._seen_alive = Paths(folder, results, state, self.paths.shared), None

    def _checked(self, overrides: Overrides) -> dict[str, Any]:
        return checked_overrides(self.settings(), overrides)

    def _request(self, request: requests.Request) -> None:
        self._write(lambda store: store.add_request(requests.ACTIONS[type(request)], json.dumps(asdict(request))))

    def _write(self, insert: Callable[[Queries], int]) -> int:
        with self._mutex:
            try:
                return insert(self._open())
            except (sqlite3.Error, OSError) as error:
                raise EngineError(f"The request did not reach {self.paths.store}: {error}. Try again.") from None

    def _meta(self, key: str) -> Any:
        return self._read(lambda store: store.get(key))

    def _read(self, query: Callable[[Queries], T]) -> T | None:
        with self._mutex:
            try:
                return query(self._open())
            except (sqlite3.Error, OSError, EngineError, IndexError):  # IndexError: a column that is yet to be added
                self.close()
                return None

    def _open(self) -> Queries:
        if self._database is None or self._database.version != SCHEMA_VERSION or self._database.is_replaced():
            self.close()
            lock.refuse_second_host(self.paths.lock)
            self._database = Queries(self.paths.store, timeout=2)
        return self._database


def checked_overrides(settings: Settings, overrides: Overrides) -> dict[str, Any]:
    """A viewer may change how scans are processed, but not where the engine writes or what it runs."""
    if refused := [key for key, _ in flatten(overrides) if not is_per_scan(known_key(key))]:
        raise SettingsError(f"{refused[0]} cannot be set from a viewer. Change it in the configuration file.")
    return run_overrides(settings, overrides)
