"""Real processes, really killed."""

import os
import resource
import signal
import subprocess
from contextlib import contextmanager, suppress

from pa_tui.engine.model import State
from pa_tui.results import read_notes
from tests.support.engine import is_running, until, write_tiny


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_a_result_renamed_just_before_the_worker_dies_is_not_made_again(harness):
    worker = harness.worker()
    harness.reaches(write_tiny(harness.hot / "last_breath.hdf5", 1).name, State.DONE)
    assert not is_running(worker)
    assert [run.result for run in harness.runs("last_breath.hdf5")] == harness.files("last_breath.hdf5")
    assert len(harness.files("last_breath.hdf5")) == 1
    (harness.hot / "last_breath.hdf5").unlink()


def test_nor_just_before_the_engine_dies_even_if_it_was_asked_for(harness):
    harness.client.pause()
    until(lambda: harness.client.status().paused)
    scan = harness.reaches(write_tiny(harness.hot / "last_breath_of_engine.hdf5", 2).name, State.QUEUED)
    harness.client.cancel(scan.id)
    harness.client.reprocess([scan.id], {"signal.speed_of_sound": 1490})
    harness.client.pause(False)
    assert harness.engine.wait(90) == -signal.SIGKILL
    assert not harness.client.status().alive

    write_tiny(harness.hot / "while_down.hdf5", 3)
    harness.start().reaches("while_down.hdf5", State.DONE)
    _, run = harness.runs(scan.name)
    assert (run.state, run.overrides) == (State.DONE, {"signal.speed_of_sound": 1490})
    assert harness.files(scan.name) == [run.result]
    (harness.hot / scan.name).unlink()


def test_a_file_that_always_crashes_the_worker_is_given_up_on(harness, configure):
    configure("engine.tries = 2")
    scan = harness.reaches(write_tiny(harness.hot / "poison.hdf5", 4).name, State.FAILED)
    assert "segmentation fault" in scan.detail and "2 tries" in scan.detail
    assert "stat_or_crash" in harness.client.log(scan.run_id)
    (harness.hot / "poison.hdf5").unlink()
    harness.reaches(write_tiny(harness.hot / "after_the_crashes.hdf5", 5).name, State.DONE)


def test_a_cleaner_that_always_loses_the_worker_still_leaves_the_direct_image(harness, configure):
    configure("engine.tries = 1")
    scan = harness.reaches(write_tiny(harness.hot / "heavy.hdf5", 12).name, State.DONE)
    harness.client.reprocess([scan.id], {"method": "zs-a2a", "zs_a2a.steps": 100_000, "signal.speed_of_sound": 1490})
    until(lambda: [run for run in harness.runs(scan.name) if run.stage == "clean"])
    os.kill(harness.worker(), signal.SIGKILL)
    (failed,) = until(lambda: [run for run in harness.runs(scan.name) if run.state == State.FAILED])
    assert "gave up" in failed.error and "The direct image is saved as run-002-ubp.h5" in failed.error
    assert [run.result for run in harness.runs(scan.name) if run.result] == harness.files(scan.name)


def test_a_hung_worker_is_replaced(harness, configure):
    configure("engine.hung_after_s = 1.5")
    until(lambda: not harness.client.status().workers[0].busy)
    os.kill(worker := harness.worker(), signal.SIGSTOP)
    scan = harness.reaches(write_tiny(harness.hot / "hung.hdf5", 6).name, State.DONE)
    assert not is_running(worker)
    assert "hung for 1.5 s" in harness.client.log(scan.run_id)


def test_low_disk_space_holds_the_queue_but_not_the_direct_image(harness, configure):
    configure("output.min_free_gb = 1e9")
    assert "min_free_gb" in until(lambda: harness.client.status().hold)
    name = write_tiny(harness.hot / "no_room.hdf5", 7).name
    until(lambda: [run for run in harness.runs(name) if run.preview_version])
    assert harness.scans()[name].state == State.QUEUED and harness.files(name) == []
    configure()
    harness.reaches(name, State.DONE)
    assert harness.client.status().hold is None


def test_a_write_that_fails_half_way_holds_the_queue_and_leaves_nothing(harness):
    worker = harness.worker()
    soft, hard = resource.prlimit(worker, resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
    try:
        name = write_tiny(harness.hot / "over_quota.hdf5", 8).name
        assert "File too large" in until(lambda: harness.client.status().hold)
        assert harness.scans()[name].state != State.FAILED and harness.files(name) == []
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(worker, resource.RLIMIT_FSIZE, (soft, hard))
    harness.reaches(name, State.DONE)
    assert len(harness.files(name)) == 1 and not list(harness.out.glob(".*.partial"))


def test_a_note_made_while_the_results_folder_is_away_is_saved_later(harness, tmp_path):
    scan = harness.reaches(write_tiny(harness.hot / "noted.hdf5", 9).name, State.DONE)
    until(lambda: not harness.runs(scan.name)[0].checking)
    with frozen(harness.engine):
        away = harness.out.rename(tmp_path / "away")
        harness.out.touch()
    try:
        until(lambda: harness.client.status().hold)
        harness.client.set_note(scan.id, "keep this")
        until(lambda: harness.scans()[scan.name].note == "keep this")
    finally:
        with frozen(harness.engine):
            harness.out.unlink()
            away.rename(harness.out)
    until(lambda: read_notes(harness.client.results_folder(scan)).note == "keep this")
    assert len(harness.runs(scan.name)) == 1


def test_a_deleted_results_folder_is_filled_as_at_a_first_watch(harness, configure):
    configure("watch.backlog = 1")
    for seed, name in enumerate(["older.hdf5", "newest.hdf5"]):
        harness.reaches(write_tiny(harness.hot / name, seed).name, State.DONE)
    until(lambda: not any(run.checking for run in harness.runs("older.hdf5") + harness.runs("newest.hdf5")))
    harness.out.rename(harness.home / "deleted")
    harness.reaches("older.hdf5", State.OLD)
    until(lambda: [run.result for run in harness.runs("newest.hdf5")] == harness.files("newest.hdf5") != [])
    assert list(harness.out.glob("*/*.h5")) == harness.files("newest.hdf5")


def test_a_second_engine_is_told_who_has_the_folder_or_its_results(harness, tmp_path):
    rivals = [harness.command("serve"), harness.command("serve", str(tmp_path), "--out", str(harness.out))]
    for rival in [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for command in rivals]:
        _, said = rival.communicate(timeout=90)
        assert rival.returncode == 1
        assert f"pid {harness.engine.pid}" in said and str(harness.hot) in said and "Traceback" not in said
    assert harness.client.status().pid == harness.engine.pid


def test_no_orphan_outlives_the_engine_and_a_corrupt_store_is_rebuilt(harness):
    kept = harness.reaches(write_tiny(harness.hot / "kept.hdf5", 10).name, State.DONE)
    archived = harness.reaches(write_tiny(harness.hot / "archived.hdf5", 11).name, State.DONE)
    (harness.hot / archived.name).unlink()
    harness.client.set_note(kept.id, "the good one")
    harness.client.star(kept.id, harness.files(kept.name)[0])
    until(lambda: harness.scans()[kept.name].keeper)
    files = {name: harness.files(name) for name in harness.scans() if harness.files(name)}

    os.kill(worker := harness.worker(), signal.SIGSTOP)  # so that it cannot leave of its own accord
    harness.stop(signal.SIGKILL)
    until(lambda: not is_running(worker), 30)
    harness.client.close()
    harness.client.paths.store.write_bytes(b"not a database" * 1000)
    harness.client.paths.store.with_name("store.sqlite-wal").unlink(missing_ok=True)

    assert "rebuilt" in harness.start().client.status().notice
    until(
        lambda: all([run.result for run in harness.runs(name) if run.result] == paths for name, paths in files.items())
    )
    scan = until(lambda: scan if (scan := harness.scans()[kept.name]).state == State.DONE else None)
    assert scan.note == "the good one" and harness.runs(kept.name)[0].starred
    assert harness.scans()[archived.name].missing
    until(lambda: any(kept.name in line and "unchanged" in line for line in harness.log().splitlines()))
    assert {name: harness.files(name) for name in files} == files
