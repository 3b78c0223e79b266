"""Files that are passed over, problems that need a person, and a results share that hangs."""

import os
import threading
from dataclasses import replace

import pytest

from pa_tui.engine.model import Changes, State, Status
from pa_tui.ui.panels.status import alerts
from pa_tui.ui.state import reads
from tests.support.engine import until


async def test_lists_what_was_passed_over(lab):
    (lab.hot / "~[b]5mm.h5").write_bytes(b"x")
    async with lab.viewer((160, 40)) as user:
        await user.sees("passed over 1")
        await user.press("P")
        await user.sees("~[b]5mm.h5", lab.client.passed_over()["~[b]5mm.h5"][:40])


def test_what_needs_a_person_is_an_alert():
    status = Status(alive=True, responding=True, attention=("after_scan failed",))
    assert [alert.plain for alert in alerts(status, {})] == [" after_scan failed"]


async def test_a_hung_result_stops_no_key(lab, tmp_path):
    lab.write_scan("scan.h5")
    async with lab.viewer() as user:
        await user.select("scan.h5")
        run, fifo = user.model.run, tmp_path / "run-001-zs-a2a.h5"
        os.mkfifo(fifo)
        user.model.client.runs = lambda _: [replace(run, result=fifo)]
        user.model.runs = user.model.client.runs(run.scan_id)
        await user.press("b", "?")
        await user.sees("Subset size")
        await user.press("escape")
        await user.sees("Waiting for")
        assert "Failed" not in user.text
        writer = os.open(fifo, os.O_WRONLY)
        fifo.unlink()
        fifo.symlink_to(run.result)
        os.close(writer)
        await user.sees("Direct UBP")


async def test_a_cancelled_scan_says_why(lab):
    lab.write_scan("scan.h5")
    async with lab.viewer() as user:
        await user.select("scan.h5")
        user.model.client.runs = lambda _: []
        scans = user.model.scans
        user.model.client.changes = Changes
        scans.by_id[user.scan.id] = replace(user.scan, state=State.CANCELLED, detail="Its file was deleted.")
        user.main.redraw()
        await user.sees("Its file was deleted.")


def test_a_slow_read_is_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(reads, "PATIENCE_S", 0.05)
    reader, release, calls = reads.Reads(), threading.Event(), []

    def slow():
        calls.append(release.wait())
        return "image"

    for _ in range(2):
        with pytest.raises(reads.SlowReadError):
            reader.read(tmp_path, slow)
    release.set()
    until(reader.have_ended)
    assert reader.read(tmp_path, slow) == "image" and len(calls) == 1
