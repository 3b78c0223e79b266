"""What viewers are told about a scan and its runs, worked out from their rows."""

import json
import os
from collections.abc import Sequence
from dataclasses import fields
from sqlite3 import Row
from typing import Any

from pa_tui.analysis.regions import Region
from pa_tui.engine.model import AT_WORK, RunSummary, ScanSummary, State
from pa_tui.engine.store.rows import DECODERS, RunRow, ScanRow

MISSING = "no longer in the hot folder"


def summary_columns(scan: ScanRow, runs: Sequence[RunRow]) -> dict[str, Any]:
    """They are kept in the scan's row, so that listing 20,000 scans reads no runs."""
    shown = [run for run in runs if not run.hidden]
    latest = max((run for run in shown if run.is_current), key=lambda run: run.number, default=None)
    lead = _lead(shown, latest)
    state, detail = (lead.state, lead.error) if lead else (State.OLD, "")
    if scan.missing and state in (State.QUEUED, State.WAITING):
        state, detail = State.WAITING, MISSING
    elif scan.arriving is not None and state != State.RUNNING:
        state, detail = State.ARRIVING, scan.arriving or detail
    metrics = latest.metrics if latest else {}
    return {
        "state": state,
        "detail": detail,
        "listed": not scan.missing or any(run.state == State.DONE for run in runs),
        "run_id": lead and lead.id,
        "stage": lead.stage if lead else "",
        "fraction": lead.fraction if lead else 0,
        "cnr_ubp": metrics.get("cnr", {}).get("ubp"),
        "cnr_clean": metrics.get("cnr", {}).get("clean"),
        "verdict": metrics.get("verdict"),
        "flags": latest.flags if latest else (),
        "outdated": bool(latest and latest.outdated),
    }


def scan_summary(row: Row) -> ScanSummary:
    notes = json.loads(row["notes"]) if row["notes"] != "{}" else {}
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
        flags=DECODERS["flags"](row["flags"]) if row["flags"] != "[]" else (),
        outdated=bool(row["outdated"]),
        note=notes.get("note", ""),
        rejected=notes.get("rejected", False),
        keeper=notes.get("keeper"),
        speed_of_sound=notes.get("speed_of_sound"),
        revision=row["revision"],
        verdict=row["verdict"],
        fingerprint=notes.get("fingerprint"),
        regions=tuple(Region(**each) for each in notes.get("named_regions") or ()),
    )


def run_summary(run: RunRow) -> RunSummary:
    shared = {field.name: getattr(run, field.name) for field in fields(RunSummary) if field.name != "checking"}
    return RunSummary(**shared, checking=run.check_priority is not None)


def _lead(runs: Sequence[RunRow], latest: RunRow | None) -> RunRow | None:
    """The run whose state the scan shows: one at work, else one that failed after the latest result, else that."""
    if at_work := [run for run in runs if run.state in AT_WORK]:
        return min(at_work, key=lambda run: (AT_WORK.index(run.state), run.interrupted, run.id))
    ended = [run for run in runs if run.state == State.FAILED or run is latest] if latest else runs
    return max(ended, key=lambda run: (not run.superseded, run.turn, run.id), default=None)
