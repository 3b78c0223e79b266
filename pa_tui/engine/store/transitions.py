"""Every change to a scan or a run. Only the engine makes them, and each is one transaction.

docs/architecture.md has the diagram of a run's states. A scan has at most one unfinished automatic run. A transition
that does not apply to a run's state does nothing, because a worker's message may cross an operator's request.
"""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pa_tui.engine.model import AT_WORK, Priority, State
from pa_tui.engine.store.queries import Queries
from pa_tui.engine.store.rows import RunRow, encode
from pa_tui.engine.store.summary import summary_columns
from pa_tui.flags import Flag
from pa_tui.metrics import Metrics

IDLE = {"stage": "", "fraction": 0, "seconds_left": None, "interrupted": False}
LOG_CHARACTERS = 20_000
STORED_PREVIEWS = 50  # a queue that is held for weeks must not fill the store's disk with them
DIAGNOSTIC_LIFE_S = 600


@dataclass(frozen=True)
class ResultColumns:
    """What the store keeps of a result."""

    result: Path
    created: float
    fingerprint: str
    digest: str
    method: str
    subset: float | None
    overrides: dict[str, Any] | None  # None leaves the row's own
    metrics: Metrics
    seconds: dict[str, float]
    flags: tuple[Flag, ...]
    superseded: bool
    starred: bool
    wants_check: bool


class Store(Queries):
    def __init__(self, path: Path) -> None:
        super().__init__(path, timeout=5)
        try:
            self.migrate()
            self.revision: int = self.value("SELECT max(revision) FROM scans") or 0
            self._last_arrival: float = self.value("SELECT max(arrived) FROM scans") or 0
        except BaseException:
            self.close()
            raise

    # What the watcher sees

    def next_arrival(self) -> float:
        """The time now; but later than every scan so far, even if the clock has stepped back."""
        self._last_arrival = max(time.time(), self._last_arrival + 1e-3)
        return self._last_arrival

    def add_scans(self, scans: Iterable[tuple[str, str | None, float]]) -> None:
        """Each is (name, stamp, arrival). With a stamp it is old and only listed; without, it is still arriving."""
        sql = "INSERT OR IGNORE INTO scans (name, stamp, arrived, state, arriving, revision) VALUES (?, ?, ?, ?, ?, ?)"
        with self.transaction():
            self.revision += 1
            for name, stamp, arrived in scans:
                state, arriving = (State.OLD, None) if stamp else (State.ARRIVING, "")
                self.execute(sql, os.fsencode(name), stamp, arrived, state, arriving, self.revision)

    def add_scan(self, name: str, arrived: float) -> int:
        self.add_scans([(name, None, arrived)])
        return self.value("SELECT id FROM scans WHERE name = ?", os.fsencode(name))

    def scan_arriving(self, scan_id: int, remark: str = "") -> None:
        self._edit_scan(scan_id, arriving=remark, missing=False)

    def scan_settled(self, scan_id: int, stamp: str, folder: str | None) -> None:
        self._edit_scan(scan_id, stamp=stamp, folder=folder, arriving=None, missing=False)

    def scan_gone(self, scan_id: int) -> None:
        self._edit_scan(scan_id, missing=True, arriving=None)

    def set_folder(self, scan_id: int, folder: str) -> None:
        self._update("scans", scan_id, {"folder": folder})

    def set_arrival(self, scan_id: int, when: float) -> None:
        self._edit_scan(scan_id, arrived=when)

    # Runs, from the queue to their end

    def take_in(self, scan_id: int, priority: Priority, when: float) -> None:
        """Give the scan a fresh automatic run, ahead of those for files from before `when`.

        One that is running is followed by another when it ends.
        """
        with self._changing(scan_id):
            runs = self.runs(scan_id)
            for run in runs:
                if run.automatic and run.state == State.RUNNING:
                    return
                if run.automatic and run.state != State.DONE:
                    priority = min(priority, run.priority) if run.state in AT_WORK else priority
                    self._delete(run.id)
            hidden = any(run.is_current for run in runs)
            self._add_run(scan_id, state=State.QUEUED, priority=priority, rank=-when, automatic=True, hidden=hidden)

    def ask(self, scan_id: int, overrides: Mapping[str, Any]) -> int:
        with self._changing(scan_id):
            columns = {"priority": Priority.ASKED, "rank": self.revision, "overrides": overrides}
            return self._add_run(scan_id, state=State.QUEUED, **columns)

    def label(self, run_id: int, digest: str, method: str, subset: float | None) -> None:
        """Say which settings a run to come will take."""
        self._edit_run(run_id, [State.QUEUED, State.WAITING], digest=digest, method=method, subset=subset)

    def move_to_front(self, run_id: int) -> None:
        self._edit_run(run_id, AT_WORK, priority=Priority.FRONT, rank=-self.revision, not_before=0)

    def start(self, run_id: int, stamp: str | None) -> None:
        with self.transaction():
            if self._edit_run(run_id, [State.QUEUED], state=State.RUNNING, stamp=stamp):
                self.execute("DELETE FROM losses WHERE run_id = ?", run_id)

    def reveal(self, run_id: int) -> None:
        """A hidden run found new data in its file."""
        with self.transaction():
            if (run := self.run(run_id)) and run.hidden:
                self._edit_run(run_id, AT_WORK, hidden=False, priority=min(run.priority, Priority.NEW))
                self.set_arrival(run.scan_id, self.next_arrival())

    def advance(self, run_id: int, stage: str, fraction: float, seconds_left: float | None) -> None:
        self._edit_run(run_id, [State.RUNNING], error="", stage=stage, fraction=fraction, seconds_left=seconds_left)

    def set_interrupted(self, run_id: int, interrupted: bool) -> None:
        self._edit_run(run_id, [State.RUNNING], interrupted=interrupted)

    def set_previewed(self, run_id: int) -> None:
        self._edit_run(run_id, AT_WORK, previewed=True)

    def add_preview(self, run_id: int, kind: str, arrays: bytes) -> None:
        with self.transaction():
            if self._edit_run(run_id, AT_WORK, preview_version=self.revision + 1, previewed=True):
                self.execute("REPLACE INTO previews VALUES (?, ?, ?)", run_id, kind, arrays)
                self.execute(
                    "DELETE FROM previews WHERE rowid NOT IN (SELECT rowid FROM previews ORDER BY rowid DESC LIMIT ?) "
                    "AND (SELECT state FROM runs WHERE id = run_id) != 'running'",
                    STORED_PREVIEWS,
                )

    def add_losses(self, run_id: int, chunks: Mapping[str, bytes]) -> None:
        with self.transaction():
            if self._edit_run(run_id, [State.RUNNING], loss_version=self.revision + 1):
                for name, chunk in chunks.items():
                    self.execute("INSERT INTO losses VALUES (?, ?, ?)", run_id, name, chunk)

    def add_log(self, run_id: int, text: str) -> None:
        entry = encode("log", f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text.strip()}\n")
        self.execute("UPDATE runs SET log = substr(log || ?, ?) WHERE id = ?", entry, -LOG_CHARACTERS, run_id)

    def count_crash(self, run_id: int) -> None:
        self.execute("UPDATE runs SET crashes = crashes + 1 WHERE id = ?", run_id)

    def drop(self, run_id: int) -> None:
        """An automatic run found that its data already have a result."""
        with self._ending(run_id, AT_WORK) as run:
            if run:
                self._delete(run_id)

    def requeue(self, run_id: int) -> None:
        """It was stopped through no fault of its own."""
        self._end(run_id, State.QUEUED)

    def wait(self, run_id: int, cause: str, seconds: float, anew: bool = False) -> None:
        """`anew` forgets how long it has waited already."""
        now = time.monotonic()
        since = None if anew else self.value("SELECT waiting_since FROM runs WHERE id = ?", run_id) or now
        self._end(run_id, State.WAITING, error=cause, hidden=False, waiting_since=since, not_before=now + seconds)

    def restart_waits(self) -> None:
        """Waits are timed by a clock that never steps, but that starts again with the machine."""
        self.execute(
            "UPDATE runs SET not_before = 0, waiting_since = min(waiting_since, ?) WHERE state != 'done'",
            time.monotonic(),
        )

    def release_waiting(self, now: float) -> None:
        for run_id in self._column("SELECT id FROM runs WHERE state = 'waiting' AND not_before <= ?", now):
            self._edit_run(run_id, state=State.QUEUED)

    def fail(self, run_id: int, cause: str) -> None:
        self._end(run_id, State.FAILED, error=cause, hidden=False, hook_due=True)

    def cancel(self, run_id: int, cause: str = "") -> None:
        self._end(run_id, State.CANCELLED, error=cause, hidden=False)

    def retry(self, run_id: int, priority: Priority, waited: bool = False) -> None:
        """A waiting run keeps the time that it has waited, and with `waited` so does a failed one."""
        fresh = {"state": State.QUEUED, "error": "", "crashes": 0, "priority": priority, "hook_due": False}
        self._edit_run(run_id, [State.WAITING], **fresh)
        self._edit_run(run_id, [State.FAILED, State.CANCELLED], **fresh, **({} if waited else {"waiting_since": None}))

    def finish(self, scan_id: int, result: ResultColumns, run_id: int | None = None) -> None:
        """A result is on disk, whatever was asked since. Without a run, it was found there or has new notes."""
        with self._changing(scan_id), self._ending(run_id, set(State) - {State.DONE}) as run:
            known = next((each for each in self.runs(scan_id) if each.result == result.result), None)
            if run and known:
                self._delete(known.id)
            if run and run.stamp == self.value("SELECT stamp FROM scans WHERE id = ?", scan_id):
                # An operator's settings rescued this very file, so its first failure is neither shown nor retried.
                failed = "automatic AND state IN ('failed', 'waiting')"
                self.execute(f"DELETE FROM runs WHERE scan_id = ? AND id != ? AND {failed}", scan_id, run.id)
            columns = {
                name: value for name, value in asdict(result).items() if name != "overrides" or value is not None
            }
            if not columns.pop("wants_check"):
                columns["check_priority"] = None
            elif run or not known:
                columns["check_priority"] = (
                    Priority.SELF_CHECK if run and run.priority <= Priority.NEW else Priority.CHORE
                )
            if known and not run:
                self._update("runs", known.id, columns)
                return
            finished = run.id if run else self._add_run(scan_id, state=State.DONE)
            ended = {
                "state": State.DONE,
                "fraction": 1,
                "error": "",
                "hidden": False,
                "crashes": 0,
                "turn": self.revision,
            }
            self._update("runs", finished, IDLE | ended | columns | {"hook_due": run is not None})
            self.execute("DELETE FROM previews WHERE run_id = ?", finished)
            self.execute("DELETE FROM losses WHERE run_id = ?", finished)

    # After a run

    def end_self_check(self, run_id: int) -> None:
        self._edit_run(run_id, check_priority=None)

    def end_after_scan(self, run_id: int | None = None) -> None:
        """For that run, or for all."""
        self.execute("UPDATE runs SET hook_due = 0 WHERE hook_due AND id = coalesce(?, id)", run_id)

    def set_outdated(self, run_id: int, outdated: bool) -> None:
        self._edit_run(run_id, outdated=outdated)

    def set_standing(self, run_id: int, superseded: bool, starred: bool) -> None:
        self._edit_run(run_id, superseded=superseded, starred=starred)

    def set_notes(self, scan_id: int, notes: Mapping[str, Any]) -> None:
        self._edit_scan(scan_id, notes=notes)

    def set_unsaved_notes(self, scan_id: int, edits: list[dict[str, Any]]) -> None:
        self._edit_scan(scan_id, unsaved_notes=edits or None)

    def forget(self, run_id: int) -> None:
        """Its result is no longer in the scan's results folder."""
        if run := self.run(run_id):
            with self._changing(run.scan_id):
                self._delete(run_id)

    def use_results(self, folder: Path) -> None:
        """Results and notes in any other folder are forgotten. The queue stays."""
        with self.transaction():
            if self.get("results", str(folder)) != str(folder):
                for scan_id in self._column("SELECT id FROM scans WHERE notes != '{}'"):
                    self.set_notes(scan_id, {})
                for run_id in self._column("SELECT id FROM runs WHERE state = 'done'"):
                    self.forget(run_id)
            self.set("results", str(folder))

    # Requests and diagnostics

    def serve_requests(self, carry_out: Callable[[str, str], None]) -> None:
        """Each is removed in the transaction that carries it out, so that none is lost or repeated."""
        for request_id, action, arguments in self.rows("SELECT * FROM requests ORDER BY id"):
            with self.transaction():
                self.execute("DELETE FROM requests WHERE id = ?", request_id)
                carry_out(action, arguments)

    def answer(self, diagnostic_id: int, error: str | None, arrays: bytes | None = None) -> None:
        self._update("probes", diagnostic_id, {"answered": True, "error": error, "arrays": arrays})

    def expire_diagnostics(self) -> None:
        self.execute("DELETE FROM probes WHERE created < ?", time.time() - DIAGNOSTIC_LIFE_S)

    def _end(self, run_id: int, state: State, **columns: Any) -> None:
        with self._ending(run_id, AT_WORK) as run:
            if run:
                self._update("runs", run_id, {"state": state, "turn": self.revision, **IDLE, **columns})
                self.execute("DELETE FROM previews WHERE run_id = ? AND kind != 'ubp'", run_id)

    @contextmanager
    def _ending(self, run_id: int | None, states: Collection[State]) -> Iterator[RunRow | None]:
        """Gives the run, if it is in one of those states. A file that changed under it is then looked at again."""
        run = self.run(run_id) if run_id else None
        if run is None or run.state not in states:
            yield None
            return
        with self._changing(run.scan_id):
            yield run
            if run.automatic and run.stamp not in (
                None,
                self.value("SELECT stamp FROM scans WHERE id = ?", run.scan_id),
            ):
                self.take_in(run.scan_id, min(run.priority, Priority.NEW), self.next_arrival())

    @contextmanager
    def _changing(self, scan_id: int) -> Iterator[None]:
        """One transaction, after which the scan's summary is brought up to date."""
        with self.transaction():
            yield
            scan = self.scan(scan_id)
            assert scan is not None
            self.revision += 1
            self._update("scans", scan_id, summary_columns(scan, self.runs(scan_id)) | {"revision": self.revision})

    def _edit_scan(self, scan_id: int, **columns: Any) -> None:
        with self._changing(scan_id):
            self._update("scans", scan_id, columns)

    def _edit_run(self, run_id: int, states: Collection[State] = tuple(State), **columns: Any) -> bool:
        """Change a run that is in one of those states, and say whether it was."""
        run = self.run(run_id)
        if run is None or run.state not in states:
            return False
        with self._changing(run.scan_id):
            self._update("runs", run_id, columns)
        return True

    def _add_run(self, scan_id: int, **columns: Any) -> int:
        run_id = self.execute("INSERT INTO runs (scan_id, state, created) VALUES (?, '', ?)", scan_id, time.time())
        self._update("runs", run_id, columns)
        return run_id

    def _delete(self, run_id: int) -> None:
        self.execute("DELETE FROM runs WHERE id = ?", run_id)

    def _update(self, table: str, row_id: int, columns: Mapping[str, Any]) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        self.execute(f"UPDATE {table} SET {assignments} WHERE id = ?", *map(encode, columns, columns.values()), row_id)
