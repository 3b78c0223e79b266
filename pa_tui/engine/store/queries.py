"""Every question that the engine or a viewer asks of the store, and the two things that a viewer may add to it."""

import json
import os
import time
from collections.abc import Mapping
from typing import Any

from pa_tui.engine.model import Priority, ScanSummary, State
from pa_tui.engine.store.database import Database
from pa_tui.engine.store.rows import DiagnosticRow, RunRow, ScanRow, decode
from pa_tui.engine.store.summary import scan_summary

READABLE = "JOIN scans ON scans.id = scan_id WHERE NOT missing AND arriving IS NULL"


class Queries(Database):
    # Scans

    def scan(self, scan_id: int) -> ScanRow | None:
        return next(iter(self._scans("WHERE id = ?", scan_id)), None)

    def scan_named(self, name: str) -> ScanRow | None:
        return next(iter(self._scans("WHERE name = ?", os.fsencode(name))), None)

    def scans_with_stamp_like(self, stamp: str) -> list[ScanRow]:
        """Those whose stamp differs from that one in its last number at most."""
        start = stamp.rpartition(" ")[0]
        return self._scans("WHERE stamp > ? AND stamp < ?", f"{start} ", f"{start}!")

    def scan_with_folder(self, folder: str) -> ScanRow | None:
        return next(iter(self._scans("WHERE folder = ? ORDER BY missing", os.fsencode(folder))), None)

    def newest_scans(self, count: int = -1) -> list[ScanRow]:
        """Those in the list; all of them by default."""
        return self._scans("WHERE listed ORDER BY arrived DESC LIMIT ?", count)

    def old_scans(self) -> list[ScanRow]:
        return self._scans("WHERE state = 'old' AND stamp IS NOT NULL ORDER BY arrived DESC")

    def scans_with_unsaved_notes(self) -> list[ScanRow]:
        return self._scans("WHERE unsaved_notes IS NOT NULL")

    def scan_ids(self, with_runs: bool = False) -> list[int]:
        """Newest first."""
        chosen = "WHERE id IN (SELECT scan_id FROM runs)" if with_runs else ""
        return self._column(f"SELECT id FROM scans {chosen} ORDER BY arrived DESC")

    def scan_ids_with_data(self, fingerprint: str) -> list[int]:
        return self._column("SELECT DISTINCT scan_id FROM runs WHERE fingerprint = ?", fingerprint)

    def stamps(self) -> dict[str, tuple[str | None, bool]]:
        """By name, each scan's stamp (None unless its file holds still) and whether it is missing."""
        rows = self.rows("SELECT name, stamp, arriving IS NULL AND NOT missing, missing FROM scans")
        return {os.fsdecode(name): (stamp if still else None, bool(missing)) for name, stamp, still, missing in rows}

    def counts(self) -> dict[str, int]:
        return dict(map(tuple, self.rows("SELECT state, count(*) FROM scans WHERE listed = 1 GROUP BY state")))

    def changed_scans(self, revision: int) -> tuple[list[ScanSummary], list[int], int]:
        """Since that revision: the listed scans, the ids of those that left the list, and the revision now."""
        rows = self.rows("SELECT * FROM scans WHERE revision > ?", revision)
        listed, unlisted = (
            [scan_summary(row) for row in rows if row["listed"]],
            [row["id"] for row in rows if not row["listed"]],
        )
        return listed, unlisted, max((row["revision"] for row in rows), default=revision)

    # Runs

    def run(self, run_id: int) -> RunRow | None:
        return next(iter(self._runs("WHERE id = ?", run_id)), None)

    def runs(self, scan_id: int) -> list[RunRow]:
        return self._runs("WHERE scan_id = ? ORDER BY id", scan_id)

    def running(self) -> list[RunRow]:
        return self._runs("WHERE state = 'running'")

    def queued(self, count: int, priority: Priority | None = None) -> list[RunRow]:
        """The first runs in the queue whose files can be read now."""
        chosen = f"AND priority = {priority:d}" if priority else ""
        return self._runs(f"{READABLE} AND runs.state = 'queued' {chosen} ORDER BY priority, rank LIMIT ?", count)

    def queue_length(self) -> int:
        shown = "runs.state IN ('queued', 'waiting') AND NOT hidden AND NOT missing"
        return self.value(f"SELECT count(*) FROM runs JOIN scans ON scans.id = scan_id WHERE {shown}")

    def urgent_count(self) -> int:
        """Scans that are arriving, and unfinished runs of new scans or that were asked for."""
        at_work = "runs.state IN ('queued', 'running', 'waiting') AND priority <= ?"
        runs = self.value(f"SELECT count(*) FROM runs {READABLE} AND {at_work}", Priority.NEW)
        return runs + self.counts().get(State.ARRIVING, 0)

    def waiting_for(self, cause: str) -> list[RunRow]:
        """The runs to come whose last try ended with that in its message."""
        return self._runs(f"{READABLE} AND runs.state IN ('waiting', 'queued') AND instr(error, ?)", cause)

    def hidden_count(self, priority: Priority) -> int:
        return self.value(
            "SELECT count(*) FROM runs WHERE state = ? AND priority = ? AND hidden", State.QUEUED, priority
        )

    def self_checks_due(self, count: int) -> list[RunRow]:
        return self._runs(
            f"{READABLE} AND check_priority IS NOT NULL ORDER BY check_priority, runs.id DESC LIMIT ?", count
        )

    def runs_worth_retrying(self) -> list[RunRow]:
        """Those that failed or wait, unless an operator asked for them and the scan has a result."""
        lacks_result = "scan_id NOT IN (SELECT scan_id FROM runs WHERE state = 'done')"
        return self._runs(f"WHERE state IN ('failed', 'waiting') AND (automatic OR {lacks_result}) ORDER BY id DESC")

    def next_after_scan(self) -> RunRow | None:
        """The first run for which `engine.after_scan` is still to run."""
        return next(iter(self._runs("WHERE hook_due ORDER BY id LIMIT 1")), None)

    def previews(self, run_id: int) -> dict[str, bytes]:
        return dict(map(tuple, self.rows("SELECT kind, arrays FROM previews WHERE run_id = ?", run_id)))

    def losses(self, run_id: int) -> dict[str, bytes]:
        curves: dict[str, list[bytes]] = {}
        for name, chunk in self.rows("SELECT name, chunk FROM losses WHERE run_id = ? ORDER BY rowid", run_id):
            curves.setdefault(name, []).append(chunk)
        return {name: b"".join(chunks) for name, chunks in curves.items()}

    def log(self, run_id: int) -> str:
        return self.value("SELECT log FROM runs WHERE id = ?", run_id) or ""

    # Requests and diagnostics

    def add_request(self, action: str, arguments: str) -> int:
        return self.execute("INSERT INTO requests (action, arguments) VALUES (?, ?)", action, arguments)

    def add_diagnostic(
        self, viewer: str, scan_id: int, name: str, arguments: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> int:
        """It replaces that viewer's last one of that name."""
        sql = "INSERT INTO probes (viewer, name, scan_id, arguments, overrides, created) VALUES (?, ?, ?, ?, ?, ?)"
        return self.execute(sql, viewer, name, scan_id, json.dumps(arguments), json.dumps(overrides), time.time())

    def open_diagnostics(self) -> list[DiagnosticRow]:
        return [decode(DiagnosticRow, row) for row in self.rows("SELECT * FROM probes WHERE NOT answered ORDER BY id")]

    def answer_to(self, diagnostic_id: int) -> tuple[str | None, bytes | None]:
        """Its error or its arrays; neither until it is answered."""
        row = self.row("SELECT error, arrays FROM probes WHERE id = ? AND answered", diagnostic_id)
        return (row["error"], row["arrays"]) if row else (None, None)

    def _scans(self, clause: str, *values: Any) -> list[ScanRow]:
        return [decode(ScanRow, row) for row in self.rows(f"SELECT * FROM scans {clause}", *values)]

    def _runs(self, clause: str, *values: Any) -> list[RunRow]:
        return [decode(RunRow, row) for row in self.rows(f"SELECT runs.* FROM runs {clause}", *values)]

    def _column(self, sql: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]
