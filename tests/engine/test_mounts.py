"""Disks that really fill, turn read-only and are unmounted. Skipped where this account may not mount."""

import errno
import subprocess
from contextlib import ExitStack

import pytest

from pa_tui.config import Settings
from pa_tui.engine.model import State
from pa_tui.engine.workers import jobs
from pa_tui.engine.workers.messages import Outcome, RunJob
from pa_tui.progress import ignore
from tests.support.engine import Harness, until, write_tiny


def call(*command):
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


@pytest.fixture
def disks(tmp_path):
    """Two small disks, each also mounted where the engine uses it, so that it can go away and keep its files."""
    with ExitStack() as mounts:
        for disk, name in (("server", "hot"), ("disk", "hot-results")):
            for folder in (disk, name):
                (tmp_path / folder).mkdir()
                mounts.callback(call, "umount", "--lazy", tmp_path / folder)
            if not call("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path / disk):
                pytest.skip("cannot mount a tmpfs")
            assert call("mount", "--bind", tmp_path / disk, tmp_path / name)
        yield tmp_path / "server", tmp_path / "disk"


def test_a_run_under_way_writes_nothing_where_the_results_disk_was(tmp_path):
    source, out = write_tiny(tmp_path / "scan.hdf5", 1), tmp_path / "unmounted"
    job = RunJob(
        number=1, source=source, settings=Settings(method="ubp"), out=out, overrides={}, stamp=None, accept_zeros=True
    )
    with pytest.raises(OSError) as raised:
        jobs.do(job, "cpu", ignore, print)
    assert jobs.explain(job, raised.value).outcome == Outcome.DISK_FAILED
    assert not job.out.exists()


def test_the_queue_waits_out_each_and_nothing_is_repeated_or_missed(tmp_path, disks, brisk):
    server, disk = disks
    with Harness(tmp_path, brisk + "output.min_free_gb = 0") as harness:
        status = harness.start().client.status
        harness.reaches(write_tiny(server / "first.hdf5", 1).name, State.DONE)

        with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
            (disk / "filler").write_bytes(bytes(5_000_000))
        write_tiny(server / "full.hdf5", 2)
        assert "No space left" in until(lambda: status().hold)
        (disk / "filler").unlink()
        harness.reaches("full.hdf5", State.DONE)

        until(lambda: not harness.runs("first.hdf5")[0].checking and not harness.runs("full.hdf5")[0].checking)
        assert call("umount", "--lazy", harness.out)
        until(lambda: "no longer mounted" in (status().hold or ""))
        harness.reaches(write_tiny(server / "unmounted.hdf5", 3).name, State.QUEUED)
        assert not list(harness.out.iterdir())
        assert call("mount", "--bind", "-o", "ro", disk, harness.out)
        until(lambda: "read-only" in (status().hold or "").lower())
        assert call("mount", "-o", "remount,bind,rw", harness.out)
        harness.reaches("unmounted.hdf5", State.DONE)

        assert call("umount", "--lazy", harness.hot)
        assert "mounted" in until(lambda: status().folder_problem)
        write_tiny(server / "outage.hdf5", 4)
        assert call("mount", "--bind", server, harness.hot)
        harness.reaches("outage.hdf5", State.DONE)

        until(lambda: status().counts == {"done": 4} and not status().problems)
        assert len(list(disk.glob("*/*.h5"))) == 4 and not list(disk.glob(".*.partial"))
