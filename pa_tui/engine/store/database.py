"""The store's file. Its layout is a stored format: change it only by appending to `MIGRATIONS`."""

import json
import os
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pa_tui.errors import EngineError

MIGRATIONS = (
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE scans (
        id INTEGER PRIMARY KEY,
        name BLOB NOT NULL UNIQUE,  -- bytes, because a file name need not be UTF-8
        signature TEXT,  -- of the file as last taken in
        fingerprint TEXT,  -- of its raw data, if that was read after its latest result
        arrived REAL NOT NULL,
        arriving TEXT,  -- while it is being written: a note on that
        missing INTEGER NOT NULL DEFAULT 0,
        notes TEXT NOT NULL DEFAULT '{}',
        unsaved_notes TEXT,  -- edits that have not reached the results folder yet
        notes_version INTEGER NOT NULL DEFAULT 0,
        -- From here on, a summary of the scan's runs.
        state TEXT NOT NULL,
        listed INTEGER NOT NULL DEFAULT 1,
        detail TEXT NOT NULL DEFAULT '',
        run_id INTEGER,
        stage TEXT NOT NULL DEFAULT '',
        fraction REAL NOT NULL DEFAULT 0,
        cnr_ubp REAL,
        cnr_clean REAL,
        flags TEXT NOT NULL DEFAULT '[]',
        outdated INTEGER NOT NULL DEFAULT 0,
        revision INTEGER NOT NULL
    );
    CREATE INDEX scans_by_revision ON scans (revision);
    CREATE INDEX scans_by_state ON scans (listed, state);
    CREATE INDEX scans_unsaved ON scans (id) WHERE unsaved_notes IS NOT NULL;
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        scan_id INTEGER NOT NULL REFERENCES scans,
        state TEXT NOT NULL,
        automatic INTEGER NOT NULL DEFAULT 0,  -- caused by the file's arrival, not asked for
        if_changed INTEGER NOT NULL DEFAULT 0,  -- dropped if the latest result is of the same data
        hidden INTEGER NOT NULL DEFAULT 0,  -- until that is known
        priority INTEGER NOT NULL DEFAULT 0,
        rank REAL NOT NULL DEFAULT 0,  -- lower goes first within a priority
        created REAL NOT NULL,
        started REAL,
        signature TEXT,  -- of the scan when the run started
        waiting_since REAL,
        not_before REAL NOT NULL DEFAULT 0,
        crashes INTEGER NOT NULL DEFAULT 0,
        glanced INTEGER NOT NULL DEFAULT 0,
        overrides TEXT NOT NULL DEFAULT '{}',
        method TEXT NOT NULL DEFAULT '',
        subset NUMERIC,
        stage TEXT NOT NULL DEFAULT '',
        fraction REAL NOT NULL DEFAULT 0,
        seconds_left REAL,
        interrupted INTEGER NOT NULL DEFAULT 0,
        preview_version INTEGER NOT NULL DEFAULT 0,
        loss_version INTEGER NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '',
        log TEXT NOT NULL DEFAULT '',
        result BLOB,
        fingerprint TEXT,
        digest TEXT,
        metrics TEXT NOT NULL DEFAULT '{}',
        seconds TEXT NOT NULL DEFAULT '{}',
        flags TEXT NOT NULL DEFAULT '[]',
        superseded INTEGER NOT NULL DEFAULT 0,
        outdated INTEGER NOT NULL DEFAULT 0,
        check_priority INTEGER,  -- set while its self-check is due
        hook_due INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX runs_by_scan ON runs (scan_id);
    CREATE INDEX runs_in_order ON runs (state, priority, rank);
    CREATE INDEX runs_to_check ON runs (check_priority, id DESC) WHERE check_priority IS NOT NULL;
    CREATE INDEX runs_to_announce ON runs (id) WHERE hook_due;
    CREATE TABLE previews (
        run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        kind TEXT NOT NULL,
        arrays BLOB NOT NULL,
        PRIMARY KEY (run_id, kind)
    );
    CREATE TABLE losses (
        run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        name TEXT NOT NULL,
        chunk BLOB NOT NULL  -- little-endian float32
    );
    CREATE INDEX losses_by_run ON losses (run_id);
    CREATE TABLE requests (id INTEGER PRIMARY KEY AUTOINCREMENT, action TEXT NOT NULL, arguments TEXT NOT NULL);
    CREATE TABLE probes (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        viewer TEXT NOT NULL,
        name TEXT NOT NULL,
        scan_id INTEGER NOT NULL,
        arguments TEXT NOT NULL,
        overrides TEXT NOT NULL,
        created REAL NOT NULL,
        answered INTEGER NOT NULL DEFAULT 0,
        error TEXT,
        arrays BLOB,
        UNIQUE (viewer, name) ON CONFLICT REPLACE
    );
    """,
    # Which data a scan holds is now in its notes. That leaves scans.fingerprint, scans.notes_version,
    # runs.if_changed and runs.started unused, and SQLite cannot drop a column before 3.35.
    # The table "probes" holds the diagnostics.
    """
    ALTER TABLE scans RENAME COLUMN signature TO stamp;
    ALTER TABLE scans ADD COLUMN folder BLOB;
    ALTER TABLE scans ADD COLUMN verdict TEXT;
    UPDATE scans SET unsaved_notes = '[{"values": ' || unsaved_notes || '}]' WHERE unsaved_notes IS NOT NULL;
    ALTER TABLE runs RENAME COLUMN signature TO stamp;
    ALTER TABLE runs RENAME COLUMN glanced TO previewed;
    ALTER TABLE runs ADD COLUMN starred INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN turn INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX scans_by_stamp ON scans (stamp);
    CREATE INDEX scans_by_folder ON scans (folder);
    CREATE INDEX runs_by_data ON runs (fingerprint)
    """,
)
SCHEMA_VERSION = len(MIGRATIONS)


class Database:
    """One connection. In WAL mode no reader, however stuck, holds up the engine."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        self._identity = path.stat()
        self._connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", uri=True, timeout=timeout, isolation_level=None, check_same_thread=False
        )
        self._connection.row_factory = sqlite3.Row
        try:
            self.version: int = self.value("PRAGMA user_version")
            if self.version > SCHEMA_VERSION:
                raise EngineError(
                    f"{path} was written by a newer pa-tui (store version {self.version}; this one reads up to "
                    f"{SCHEMA_VERSION}). Upgrade pa-tui, or delete that file to have it rebuilt from the results."
                )
            self.execute("PRAGMA synchronous = NORMAL")
            self.execute("PRAGMA foreign_keys = ON")
            self.execute("PRAGMA cache_size = -500")  # kB: the system caches the file too
        except BaseException:
            self.close()
            raise

    def migrate(self) -> None:
        self.rows("PRAGMA journal_mode = WAL")
        self.rows("PRAGMA journal_size_limit = 16000000")
        for version, script in enumerate(MIGRATIONS[self.version :], self.version + 1):
            self._connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {version}; COMMIT")
        self.version = SCHEMA_VERSION
        if self.get("id") is None:
            self.set("id", uuid.uuid4().hex)

    def is_replaced(self) -> bool:
        try:
            return not os.path.samestat(self._identity, self.path.stat())
        except FileNotFoundError:
            return True

    def is_intact(self) -> bool:
        return self.value("PRAGMA quick_check(1)") == "ok"

    def outside_writes(self) -> int:
        """A number that changes whenever another connection has written."""
        return self.value("PRAGMA data_version")

    def close(self) -> None:
        self._connection.close()

    def execute(self, sql: str, *values: Any) -> int:
        """Gives the id of the row that was inserted, if one was."""
        return self._connection.execute(sql, values).lastrowid or 0

    def rows(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        return self._connection.execute(sql, values).fetchall()

    def row(self, sql: str, *values: Any) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def value(self, sql: str, *values: Any) -> Any:
        row = self.row(sql, *values)
        return row and row[0]

    def get(self, key: str, default: Any = None) -> Any:
        text = self.value("SELECT value FROM meta WHERE key = ?", key)
        return default if text is None else json.loads(text)

    def set(self, key: str, value: Any) -> None:
        self.execute("REPLACE INTO meta VALUES (?, ?)", key, json.dumps(value))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An inner one joins the outer."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield
