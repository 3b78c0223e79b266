"""A scan's row in the list, worked out from its runs."""

import json
from collections.abc import Sequence
from sqlite3 import Row
from typing import Any

from pa_tui.engine.model import State

AT_WORK = (State.RUNNING, State.QUEUED, State.WAITING)
MISSING = "no longer in the hot folder"


def summarize(scan: Row, runs: Sequence[Row]) -> dict[str, Any]:
    shown = [run for run in runs if not run["hidden"]]
    done = sorted((run for run in shown if run["state"] == State.DONE), key=lambda run: run["created"])
    latest = done[-1] if done and not done[-1]["superseded"] else None
    lead = _lead(shown, latest)
    state, detail = (State(lead["state"]), lead["error"]) if lead else (State.OLD, "")
    if scan["missing"] and state in (State.QUEUED, State.WAITING):
        state, detail = State.WAITING, MISSING
    elif scan["arriving"] is not None and state != State.RUNNING:
        state, detail = State.ARRIVING, scan["arriving"] or detail
    cnr = json.loads(latest["metrics"]).get("cnr", {}) if latest else {}
    return {
        "state": state,
        "detail": detail,
        "listed": bool(done) or not scan["missing"],
        "run_id": lead and lead["id"],
        "stage": lead["stage"] if lead else "",
        "fraction": lead["fraction"] if lead else 0,
        "cnr_ubp": cnr.get("ubp"),
        "cnr_clean": cnr.get("clean"),
        "flags": latest["flags"] if latest else "[]",
        "outdated": bool(latest and latest["outdated"]),
    }


def superseded_runs(scan: Row, runs: Sequence[Row]) -> set[int]:
    """The results from before the scan's data last changed."""
    done = sorted((run for run in runs if run["state"] == State.DONE), key=lambda run: run["created"])
    current = scan["fingerprint"] or (done[-1]["fingerprint"] if done else None)
    while done and done[-1]["fingerprint"] == current:
        done.pop()
    return {run["id"] for run in done}


def _lead(runs: Sequence[Row], latest: Row | None) -> Row | None:
    if at_work := [run for run in runs if run["state"] in AT_WORK]:
        return min(at_work, key=lambda run: (AT_WORK.index(run["state"]), run["interrupted"], run["id"]))
    ended = [run for run in runs if run["state"] != State.CANCELLED or latest is None]
    return max(ended, key=lambda run: max(run["created"], run["started"] or 0), default=None)
