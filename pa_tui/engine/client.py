"""A viewer's whole view of the engine.

Reads never wait and never fail: while the store is absent or being rebuilt they give nothing. A request returns at
once, and its effect shows in `changes` within about 50 ms. It raises `PaTuiError` if it is wrong or cannot be stored.
"""

import json
import os
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from pa_tui.config import Settings, override
from pa_tui.config.keys import flatten, known_key
from pa_tui.config.load import NOT_PER_SCAN
from pa_tui.engine import lock
from pa_tui.engine.model import Changes, RunSummary, ScanSummary, State, Status, WorkerStatus
from pa_tui.engine.paths import Paths
from pa_tui.engine.store.database import SCHEMA_VERSION, Database
from pa_tui.errors import EngineError, SettingsError

if TYPE_CHECKING:
    import numpy as np

    from pa_tui.metrics.contrast import Regions
    from pa_tui.progress import Preview

Overrides = Mapping[str, Any]
"""Settings by dotted key, such as {"method": "peel", "zs_a2a.subset": 640}."""

SILENT_AFTER_S = 10


class Client:
    """Safe to use from several threads."""

    def __init__(self, paths: Paths, start: Callable[[], None] | None = None, notice: str | None = None) -> None:
        self.paths = paths
        self.folder = paths.folder
        self.notice = notice  # to show once on attaching, such as settings that differ from the engine's
        self.demo = False  # quitting stops the engine
        self._start = start
        self._name = uuid.uuid4().hex
        self._mutex = threading.Lock()
        self._database: Database | None = None
        self._seen: tuple[str | None, int] = None, 0

    def changes(self) -> Changes:
        """The scans that changed since the last call, in no order. The first call gives them all."""
        store_id = self._meta("id")
        known_id, revision = self._seen
        reset = store_id != known_id
        rows = self._rows("SELECT * FROM scans WHERE revision > ?", 0 if reset else revision)
        if store_id is None:
            return Changes()
        self._seen = store_id, max((row["revision"] for row in rows), default=0 if reset else revision)
        removed = [] if reset else [row["id"] for row in rows if not row["listed"]]
        return Changes(reset, [_scan(row) for row in rows if row["listed"]], removed)

    def runs(self, scan_id: int) -> list[RunSummary]:
        """Oldest first. They change only when the scan's `revision` does."""
        sql = "SELECT runs.*, notes FROM runs JOIN scans ON scans.id = scan_id WHERE scan_id = ? AND NOT hidden"
        return [_run(row) for row in self._rows(f"{sql} ORDER BY runs.id", scan_id)]

    def source(self, scan: ScanSummary) -> Path:
        return self.folder / scan.name

    def results_folder(self, scan: ScanSummary) -> Path:
        """For `results.read_notes`. It exists once the scan has a result or a note."""
        from pa_tui.results import scan_folder

        return scan_folder(Path(self.status().results or self.paths.results), self.source(scan))

    def previews(self, run_id: int) -> dict[str, "Preview"]:
        """The "ubp" and "clean" projections of a run that has no result file. A queued run may have its "ubp"."""
        from pa_tui.engine.store.blobs import unpack_preview

        rows = self._rows("SELECT kind, arrays FROM previews WHERE run_id = ?", run_id)
        return {kind: unpack_preview(kind, arrays) for kind, arrays in rows}

    def losses(self, run_id: int) -> dict[str, "np.ndarray"]:
        """The curves so far, one value a step. Once the run is done, they are in `Result.losses` instead."""
        import numpy as np

        curves: dict[str, list[bytes]] = {}
        for name, chunk in self._rows("SELECT name, chunk FROM losses WHERE run_id = ? ORDER BY rowid", run_id):
            curves.setdefault(name, []).append(chunk)
        return {name: np.frombuffer(b"".join(chunks), "<f4") for name, chunks in curves.items()}

    def log(self, run_id: int) -> str:
        """What happened to a run: each try, with a traceback or the worker's last words where there are any."""
        return "".join(row[0] for row in self._rows("SELECT log FROM runs WHERE id = ?", run_id))

    def status(self) -> Status:
        fields = self._meta("status") or {}
        alive = lock.owner(self.paths.lock) is not None
        workers = tuple(WorkerStatus(**worker) for worker in fields.get("workers", ()) if alive)
        responding = alive and time.time() - fields.get("heartbeat", 0) < SILENT_AFTER_S
        return Status(**fields | {"alive": alive, "responding": responding, "workers": workers})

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
        self._request("stop", pid=self.status().pid)

    def pause(self, paused: bool = True) -> None:
        """While paused, work that has begun finishes and nothing else starts. Diagnostics are still answered."""
        self._request("pause", paused=paused)

    def reprocess(self, scan_ids: Iterable[int], overrides: Overrides | None = None) -> None:
        """Add a run to each scan. This is also how an old scan gets its first."""
        self.sweep(scan_ids, [overrides or {}])

    def sweep(self, scan_ids: Iterable[int], variants: Iterable[Overrides]) -> None:
        """Add to each scan one run for each set of overrides, in that order."""
        self._request("reprocess", scan_ids=list(scan_ids), variants=[self._checked(each) for each in variants])

    def process_old(self) -> None:
        """Queue every old scan, newest first, behind all other work."""
        self._request("process_old")

    def set_defaults(self, overrides: Overrides) -> None:
        """For all scans from now on. Each holds, across restarts, until that key changes in the configuration.

        None returns a key to its configured value.
        """
        self._request("set_defaults", overrides=self._checked(overrides))

    def cancel(self, scan_id: int, run_id: int | None = None) -> None:
        """That run, or all of the scan's unfinished runs."""
        self._request("cancel", scan_id=scan_id, run_id=run_id)

    def retry(self, scan_id: int, run_id: int | None = None) -> None:
        """That run, or all of the scan's failed, cancelled and waiting runs. An old scan gets its first."""
        self._request("retry", scan_id=scan_id, run_id=run_id)

    def move_to_front(self, scan_id: int, run_id: int | None = None) -> None:
        """That run, or all of the scan's unfinished runs. An old scan gets its first."""
        self._request("move_to_front", scan_id=scan_id, run_id=run_id)

    def set_note(self, scan_id: int, note: str) -> None:
        self._request("edit_notes", scan_id=scan_id, fields={"note": note})

    def reject(self, scan_id: int, rejected: bool = True) -> None:
        self._request("edit_notes", scan_id=scan_id, fields={"rejected": rejected})

    def star(self, scan_id: int, result: Path | None) -> None:
        """Make that run the scan's keeper; None clears it."""
        self._request("edit_notes", scan_id=scan_id, fields={"keeper": result and result.name})

    def set_regions(self, scan_id: int, regions: "Regions | None") -> None:
        self._request("edit_notes", scan_id=scan_id, fields={"regions": to_jsonable_python(regions)})

    def accept_speed(self, scan_id: int, speed_of_sound: float | None) -> None:
        """For this scan's later runs; it starts none. For all scans, use `set_defaults`."""
        self._checked({"signal.speed_of_sound": speed_of_sound})
        self._request("edit_notes", scan_id=scan_id, fields={"speed_of_sound": speed_of_sound})

    def diagnostic(
        self, scan_id: int, name: str, arguments: Mapping[str, Any], overrides: Overrides | None = None
    ) -> int:
        """Ask for one of `pa_tui.diagnostics`, ahead of all else. It replaces this client's last diagnostic of that name."""
        return self._insert(
            "INSERT INTO probes (viewer, name, scan_id, arguments, overrides, created) VALUES (?, ?, ?, ?, ?, ?)",
            *(
                self._name,
                name,
                scan_id,
                json.dumps(arguments),
                json.dumps(self._checked(overrides or {})),
                time.time(),
            ),
        )

    def diagnostic_result(self, diagnostic_id: int) -> dict[str, "np.ndarray"] | None:
        """None until it is answered, and for ever if it was replaced. Raises `EngineError` if it failed."""
        from pa_tui.engine.store.blobs import unpack

        for error, arrays in self._rows("SELECT error, arrays FROM probes WHERE id = ? AND answered", diagnostic_id):
            if error:
                raise EngineError(error)
            return unpack(arrays)
        return None

    def close(self) -> None:
        database, self._database = self._database, None
        if database:
            database.close()

    def _checked(self, overrides: Overrides) -> dict[str, Any]:
        check_overrides(self.settings(), overrides)
        return to_jsonable_python(dict(overrides))

    def _request(self, action: str, **arguments: Any) -> None:
        self._insert("INSERT INTO requests (action, arguments) VALUES (?, ?)", action, json.dumps(arguments))

    def _insert(self, sql: str, *values: Any) -> int:
        with self._mutex:
            try:
                return self._open().execute(sql, *values)
            except (sqlite3.Error, OSError) as error:
                raise EngineError(f"The request did not reach {self.paths.store}: {error}. Try again.") from None

    def _meta(self, key: str) -> Any:
        return next((json.loads(row[0]) for row in self._rows("SELECT value FROM meta WHERE key = ?", key)), None)

    def _rows(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self._mutex:
            try:
                return self._open().rows(sql, *values)
            except (sqlite3.Error, OSError, EngineError):
                self.close()
                return []

    def _open(self) -> Database:
        if self._database is None or self._database.version != SCHEMA_VERSION or self._database.is_replaced():
            self.close()
            self._database = Database(self.paths.store, timeout=2)
        return self._database


def check_overrides(settings: Settings, overrides: Overrides) -> None:
    """A viewer may change how scans are processed, but not where the engine writes or what it runs."""
    if refused := [key for key, _ in flatten(overrides) if known_key(key).partition(".")[0] in NOT_PER_SCAN]:
        raise SettingsError(f"{refused[0]} cannot be set from a viewer. Change it in the configuration file.")
    override(settings, overrides)


def _scan(row: sqlite3.Row) -> ScanSummary:
    notes = json.loads(row["notes"]) if row["notes_version"] else {}
    return ScanSummary(
        id=row["id"],
        name=os.fsdecode(row["name"]),
        state=State(row["state"]),
        detail=row["detail"],
        arrived=row["arrived"],
        missing=bool(row["missing"]),
        run_id=row["run_id"],
        stage=row["stage"],
        fraction=row["fraction"],
        cnr_ubp=row["cnr_ubp"],
        cnr_clean=row["cnr_clean"],
        flags=tuple(json.loads(row["flags"])) if row["flags"] != "[]" else (),
        outdated=bool(row["outdated"]),
        note=notes.get("note", ""),
        rejected=notes.get("rejected", False),
        keeper=notes.get("keeper"),
        speed_of_sound=notes.get("speed_of_sound"),
        notes_version=row["notes_version"],
        revision=row["revision"],
    )


def _run(row: sqlite3.Row) -> RunSummary:
    notes = json.loads(row["notes"])
    result = Path(os.fsdecode(row["result"])) if row["result"] else None
    scores = notes.get("self_checks", {}).get(result.name, {}) if result else {}
    return RunSummary(
        **{key: row[key] for key in ("id", "scan_id", "method", "subset", "stage", "fraction", "seconds_left")},
        **{key: row[key] for key in ("error", "created", "preview_version", "loss_version")},
        state=State(row["state"]),
        overrides=json.loads(row["overrides"]),
        interrupted=bool(row["interrupted"]),
        result=result,
        metrics=json.loads(row["metrics"]) | scores,
        seconds=json.loads(row["seconds"]),
        flags=tuple(json.loads(row["flags"])),
        superseded=bool(row["superseded"]),
        outdated=bool(row["outdated"]),
        starred=result is not None and notes.get("keeper") == result.name,
        checking=row["check_priority"] is not None,
    )
