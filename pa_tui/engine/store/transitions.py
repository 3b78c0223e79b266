"""Every change to a scan or a run. Only the engine makes them, and each is one transaction.

A scan has at most one unfinished automatic run. A transition that does not apply to a run's state does nothing,
because a worker's news may cross an operator's request.
"""

import json
import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import Row
from typing import Any

from pa_tui.engine.model import Priority, State
from pa_tui.engine.store.database import Database
from pa_tui.engine.store.summary import AT_WORK, summarize, superseded_runs

IDLE = {"stage": "", "fraction": 0, "seconds_left": None, "interrupted": False}
LOG_CHARACTERS = 20_000
PREVIEWS = 50  # a queue that is held for weeks must not fill the store's disk with them


@dataclass(frozen=True)
class Record:
    """What the store keeps of a result file."""

    path: Path
    created: float
    fingerprint: str
    digest: str
    method: str
    subset: float | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    wants_check: bool = False


class Store(Database):
    def __init__(self, path: Path) -> None:
        super().__init__(path, timeout=5)
        try:
            self.migrate()
            self.revision: int = self.value("SELECT max(revision) FROM scans") or 0
        except BaseException:
            self.close()
            raise

    def scan(self, scan_id: int) -> Row | None:
        return self.row("SELECT * FROM scans WHERE id = ?", scan_id)

    def scan_named(self, name: str) -> Row | None:
        return self.row("SELECT * FROM scans WHERE name = ?", os.fsencode(name))

    def run(self, run_id: int) -> Row | None:
        return self.row("SELECT runs.*, name FROM runs JOIN scans ON scans.id = scan_id WHERE runs.id = ?", run_id)

    def runs(self, scan_id: int) -> list[Row]:
        return self.rows("SELECT * FROM runs WHERE scan_id = ? ORDER BY id", scan_id)

    def add_scans(self, scans: Iterable[tuple[str, str | None, float]]) -> None:
        """Each is (name, signature, arrival). With a signature it is old and only listed; without, it is to come."""
        with self.transaction():
            self.revision += 1
            self._connection.executemany(
                "INSERT OR IGNORE INTO scans (name, signature, arrived, state, arriving, revision) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (
                    (
                        os.fsencode(name),
                        signature,
                        arrived,
                        *(("old", None) if signature else ("arriving", "")),
                        self.revision,
                    )
                    for name, signature, arrived in scans
                ),
            )

    def add_scan(self, name: str, arrived: float) -> int:
        self.add_scans([(name, None, arrived)])
        return self.value("SELECT id FROM scans WHERE name = ?", os.fsencode(name))

    def edit_scan(self, scan_id: int, **columns: Any) -> None:
        with self._changing(scan_id):
            self._update("scans", scan_id, columns)

    def settle(self, scan_id: int, signature: str, priority: Priority | None, when: float) -> None:
        """The file holds still. Unless it is as it was, or `priority` is None, look at it."""
        with self._changing(scan_id):
            changed = self.value("SELECT signature IS NOT ? FROM scans WHERE id = ?", signature, scan_id)
            self._update("scans", scan_id, {"signature": signature, "arriving": None, "missing": False})
            if changed and priority is not None:
                self.take_in(scan_id, priority, when)

    def take_in(self, scan_id: int, priority: Priority, when: float) -> None:
        """Give the scan a fresh automatic run, ahead of those for files from before `when`.

        One that is running is followed by another when it ends.
        """
        with self._changing(scan_id):
            runs = self.runs(scan_id)
            for run in runs:
                if run["automatic"] and run["state"] == State.RUNNING:
                    return
                if run["automatic"] and run["state"] != State.DONE:
                    priority = min(priority, run["priority"]) if run["state"] in AT_WORK else priority
                    self.execute("DELETE FROM runs WHERE id = ?", run["id"])
            processed = any(run["state"] == State.DONE for run in runs)
            flags = {"automatic": True, "if_changed": processed, "hidden": processed}
            self._add_run(scan_id, state=State.QUEUED, priority=priority, rank=-when, **flags)

    def ask(self, scan_id: int, overrides: Mapping[str, Any]) -> int:
        with self._changing(scan_id):
            columns = {"priority": Priority.ASKED, "rank": time.time(), "overrides": json.dumps(overrides)}
            return self._add_run(scan_id, state=State.QUEUED, **columns)

    def edit_run(self, run_id: int, states: Collection[State] = tuple(State), **columns: Any) -> bool:
        """Change a run that is in one of those states, and say whether it was."""
        run = self.run(run_id)
        if run is None or run["state"] not in states:
            return False
        with self._changing(run["scan_id"]):
            self._update("runs", run_id, columns)
        return True

    def start(self, run_id: int) -> None:
        signature = self.value(
            "SELECT scans.signature FROM scans, runs WHERE scans.id = scan_id AND runs.id = ?", run_id
        )
        with self.transaction():
            if self.edit_run(run_id, [State.QUEUED], state=State.RUNNING, started=time.time(), signature=signature):
                self.execute("DELETE FROM losses WHERE run_id = ?", run_id)

    def add_preview(self, run_id: int, kind: str, arrays: bytes) -> None:
        with self.transaction():
            if self.edit_run(run_id, AT_WORK, preview_version=self.revision + 1, glanced=True):
                self.execute("REPLACE INTO previews VALUES (?, ?, ?)", run_id, kind, arrays)
                self.execute(
                    "DELETE FROM previews WHERE rowid NOT IN (SELECT rowid FROM previews ORDER BY rowid DESC LIMIT ?) "
                    "AND (SELECT state FROM runs WHERE id = run_id) != 'running'",
                    PREVIEWS,
                )

    def add_losses(self, run_id: int, chunks: Mapping[str, bytes]) -> None:
        with self.transaction():
            if self.edit_run(run_id, [State.RUNNING], loss_version=self.revision + 1):
                for name, chunk in chunks.items():
                    self.execute("INSERT INTO losses VALUES (?, ?, ?)", run_id, name, chunk)

    def add_log(self, run_id: int, text: str) -> None:
        entry = _storable(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text.strip()}\n")
        self.execute("UPDATE runs SET log = substr(log || ?, ?) WHERE id = ?", entry, -LOG_CHARACTERS, run_id)

    def data_changed(self, run_id: int, fingerprint: str) -> None:
        """An `if_changed` run found new data, which supersedes the results so far."""
        if (run := self.run(run_id)) and run["state"] in AT_WORK:
            with self._changing(run["scan_id"]):
                self._update("runs", run_id, {"hidden": False, "priority": min(run["priority"], Priority.NEW)})
                self._update("scans", run["scan_id"], {"fingerprint": fingerprint, "arrived": time.time()})

    def data_unchanged(self, run_id: int) -> None:
        with self._ending(run_id, AT_WORK) as run:
            if run:
                self.execute("DELETE FROM runs WHERE id = ?", run_id)
                self._update("scans", run["scan_id"], {"fingerprint": None})

    def requeue(self, run_id: int) -> None:
        """It was stopped through no fault of its own."""
        self._end(run_id, State.QUEUED)

    def wait(self, run_id: int, cause: str, seconds: float) -> None:
        now = time.time()
        since = self.value("SELECT waiting_since FROM runs WHERE id = ?", run_id) or now
        self._end(run_id, State.WAITING, error=cause, hidden=False, waiting_since=since, not_before=now + seconds)

    def fail(self, run_id: int, cause: str) -> None:
        self._end(run_id, State.FAILED, error=cause, hidden=False, hook_due=True)

    def cancel(self, run_id: int) -> None:
        self._end(run_id, State.CANCELLED, error="", hidden=False)

    def retry(self, run_id: int, priority: Priority) -> None:
        """A waiting run keeps the time that it has waited."""
        fresh = {"state": State.QUEUED, "error": "", "crashes": 0, "priority": priority, "hook_due": False}
        self.edit_run(run_id, [State.WAITING], **fresh)
        self.edit_run(run_id, [State.FAILED, State.CANCELLED], waiting_since=None, **fresh)

    def move_to_front(self, run_id: int) -> None:
        self.edit_run(run_id, AT_WORK, priority=Priority.FRONT, rank=-time.time(), not_before=0)

    def release_waiting(self, now: float) -> None:
        for (run_id,) in self.rows("SELECT id FROM runs WHERE state = 'waiting' AND not_before <= ?", now):
            self.edit_run(run_id, state=State.QUEUED)

    def use_results(self, folder: Path) -> None:
        """Results and notes in any other folder are forgotten. The queue stays."""
        with self.transaction():
            if self.get("results", str(folder)) != str(folder):
                self.execute("UPDATE scans SET notes = '{}', notes_version = notes_version + 1")
                for (run_id,) in self.rows("SELECT id FROM runs WHERE state = 'done'"):
                    self.forget(run_id)
            self.set("results", str(folder))

    def forget(self, run_id: int) -> None:
        """Its result is no longer in the results folder."""
        if run := self.run(run_id):
            with self._changing(run["scan_id"]):
                self.execute("DELETE FROM runs WHERE id = ?", run_id)

    def answer(self, diagnostic_id: int, error: str | None, arrays: bytes | None = None) -> None:
        self._update("probes", diagnostic_id, {"answered": True, "error": error, "arrays": arrays})

    def finish(self, scan_id: int, record: Record, run_id: int | None = None) -> None:
        """A result is on disk, whatever was asked since. Without a run, it was found there."""
        path = os.fsencode(record.path)
        with self._changing(scan_id):
            found = self.value("SELECT id FROM runs WHERE scan_id = ? AND result = ?", scan_id, path)
            with self._ending(run_id, set(State) - {State.DONE}) as run:
                if found and not run:
                    return
                self.execute("DELETE FROM runs WHERE id = ?", found)
                if run is None:
                    self.execute("UPDATE runs SET if_changed = 1 WHERE scan_id = ? AND automatic", scan_id)
                elif run["signature"] == self.value("SELECT signature FROM scans WHERE id = ?", scan_id):
                    # An operator's settings rescued this very file, so its first failure is neither shown nor retried.
                    failed = "automatic AND state IN ('failed', 'waiting')"
                    self.execute(f"DELETE FROM runs WHERE scan_id = ? AND id != ? AND {failed}", scan_id, run["id"])
                finished = run["id"] if run else self._add_run(scan_id, state=State.DONE)
                self._update("runs", finished, _done(record, run))
                self._update("scans", scan_id, {"fingerprint": None})
                self.execute("DELETE FROM previews WHERE run_id = ?", finished)
                self.execute("DELETE FROM losses WHERE run_id = ?", finished)

    def _end(self, run_id: int, state: State, **columns: Any) -> None:
        with self._ending(run_id, AT_WORK) as run:
            if run:
                self._update("runs", run_id, {"state": state, **IDLE, **columns})
                self.execute("DELETE FROM previews WHERE run_id = ? AND kind != 'ubp'", run_id)

    @contextmanager
    def _ending(self, run_id: int | None, states: Collection[State]) -> Iterator[Row | None]:
        """Gives the run, if it is in one of those states. A file that changed under it is then looked at again."""
        run = self.run(run_id) if run_id else None
        if run is None or run["state"] not in states:
            yield None
            return
        with self._changing(run["scan_id"]):
            yield run
            signature = self.value("SELECT signature FROM scans WHERE id = ?", run["scan_id"])
            if run["automatic"] and run["signature"] not in (None, signature):
                self.take_in(run["scan_id"], Priority(min(run["priority"], Priority.NEW)), time.time())

    @contextmanager
    def _changing(self, scan_id: int) -> Iterator[None]:
        with self.transaction():
            yield
            scan, runs = self.scan(scan_id), self.runs(scan_id)
            assert scan is not None
            superseded = superseded_runs(scan, runs)
            if wrong := [run["id"] for run in runs if bool(run["superseded"]) != (run["id"] in superseded)]:
                for run_id in wrong:
                    self._update("runs", run_id, {"superseded": run_id in superseded})
                runs = self.runs(scan_id)
            self.revision += 1
            self._update("scans", scan_id, summarize(scan, runs) | {"revision": self.revision})

    def _add_run(self, scan_id: int, **columns: Any) -> int:
        run_id = self.execute("INSERT INTO runs (scan_id, state, created) VALUES (?, '', ?)", scan_id, time.time())
        self._update("runs", run_id, columns)
        return run_id

    def _update(self, table: str, row_id: int, columns: Mapping[str, Any]) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        self.execute(f"UPDATE {table} SET {assignments} WHERE id = ?", *map(_storable, columns.values()), row_id)


def _done(record: Record, run: Row | None) -> dict[str, Any]:
    urgent = run is not None and run["priority"] <= Priority.NEW
    return {
        **IDLE,
        **{key: getattr(record, key) for key in ("created", "fingerprint", "digest", "method", "subset")},
        **{key: json.dumps(getattr(record, key)) for key in ("metrics", "seconds", "flags")},
        "state": State.DONE,
        "fraction": 1,
        "result": os.fsencode(record.path),
        "error": "",
        "hidden": False,
        "crashes": 0,
        "hook_due": run is not None,
        "check_priority": (Priority.SELF_CHECK if urgent else Priority.CHORE) if record.wants_check else None,
    }


def _storable(value: Any) -> Any:
    """SQLite refuses the lone surrogates that stand for a file name's undecodable bytes."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
