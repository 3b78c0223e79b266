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


def test_a_result_renamed_just_before_the_worker_dies_is_not_made_again(rig):
    worker = rig.worker()
    rig.reaches(write_tiny(rig.hot / "last_breath.hdf5", 1).name, State.DONE)
    assert not is_running(worker)
    assert [run.result for run in rig.runs("last_breath.hdf5")] == rig.files("last_breath.hdf5")
    assert len(rig.files("last_breath.hdf5")) == 1
    (rig.hot / "last_breath.hdf5").unlink()


def test_nor_just_before_the_engine_dies_even_if_it_was_asked_for(rig):
    rig.client.pause()
    until(lambda: rig.client.status().paused)
    scan = rig.reaches(write_tiny(rig.hot / "last_breath_of_engine.hdf5", 2).name, State.QUEUED)
    rig.client.cancel(scan.id)
    rig.client.reprocess([scan.id], {"signal.speed_of_sound": 1490})
    rig.client.pause(False)
    assert rig.engine.wait(90) == -signal.SIGKILL
    assert not rig.client.status().alive

    write_tiny(rig.hot / "while_down.hdf5", 3)
    rig.start().reaches("while_down.hdf5", State.DONE)
    _, run = rig.runs(scan.name)
    assert (run.state, run.overrides) == (State.DONE, {"signal.speed_of_sound": 1490})
    assert rig.files(scan.name) == [run.result]
    (rig.hot / scan.name).unlink()


def test_a_file_that_always_crashes_the_worker_is_given_up_on(rig, configure):
    configure("engine.tries = 2")
    scan = rig.reaches(write_tiny(rig.hot / "poison.hdf5", 4).name, State.FAILED)
    assert "segmentation fault" in scan.detail and "2 tries" in scan.detail
    assert "stat_or_crash" in rig.client.log(scan.run_id)
    (rig.hot / "poison.hdf5").unlink()
    rig.reaches(write_tiny(rig.hot / "after_the_crashes.hdf5", 5).name, State.DONE)


def test_a_hung_worker_is_replaced(rig, configure):
    configure("engine.hung_after_s = 1.5")
    until(lambda: not rig.client.status().workers[0].busy)
    os.kill(worker := rig.worker(), signal.SIGSTOP)
    scan = rig.reaches(write_tiny(rig.hot / "hung.hdf5", 6).name, State.DONE)
    assert not is_running(worker)
    assert "hung for 1.5 s" in rig.client.log(scan.run_id)


def test_low_disk_space_holds_the_queue_but_not_the_direct_image(rig, configure):
    configure("output.min_free_gb = 1e9")
    assert "min_free_gb" in until(lambda: rig.client.status().hold)
    name = write_tiny(rig.hot / "no_room.hdf5", 7).name
    until(lambda: [run for run in rig.runs(name) if run.preview_version])
    assert rig.scans()[name].state == State.QUEUED and rig.files(name) == []
    configure()
    rig.reaches(name, State.DONE)
    assert rig.client.status().hold is None


def test_a_write_that_fails_half_way_holds_the_queue_and_leaves_nothing(rig):
    worker = rig.worker()
    soft, hard = resource.prlimit(worker, resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
    try:
        name = write_tiny(rig.hot / "over_quota.hdf5", 8).name
        assert "File too large" in until(lambda: rig.client.status().hold)
        assert rig.scans()[name].state != State.FAILED and rig.files(name) == []
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(worker, resource.RLIMIT_FSIZE, (soft, hard))
    rig.reaches(name, State.DONE)
    assert len(rig.files(name)) == 1 and not list(rig.out.glob(".*.partial"))


def test_a_note_made_while_the_results_folder_is_away_is_saved_later(rig):
    scan = rig.reaches(write_tiny(rig.hot / "noted.hdf5", 9).name, State.DONE)
    until(lambda: not rig.runs(scan.name)[0].checking)
    with frozen(rig.engine):
        away = rig.out.rename(rig.home / "away")
        rig.out.touch()
    try:
        until(lambda: rig.client.status().hold)
        rig.client.set_note(scan.id, "keep this")
        until(lambda: rig.scans()[scan.name].note == "keep this")
    finally:
        with frozen(rig.engine):
            rig.out.unlink()
            away.rename(rig.out)
    until(lambda: read_notes(rig.client.results_folder(scan)).note == "keep this")
    assert len(rig.runs(scan.name)) == 1


def test_a_deleted_results_folder_is_filled_as_at_a_first_watch(rig, configure):
    configure("watch.backlog = 1")
    for seed, name in enumerate(["older.hdf5", "newest.hdf5"]):
        rig.reaches(write_tiny(rig.hot / name, seed).name, State.DONE)
    until(lambda: not any(run.checking for run in rig.runs("older.hdf5") + rig.runs("newest.hdf5")))
    rig.out.rename(rig.home / "deleted")
    rig.reaches("older.hdf5", State.OLD)
    until(lambda: [run.result for run in rig.runs("newest.hdf5")] == rig.files("newest.hdf5") != [])
    assert list(rig.out.glob("*/*.h5")) == rig.files("newest.hdf5")


def test_a_second_engine_is_told_who_has_the_folder_or_its_results(rig, tmp_path):
    rivals = [rig.command("serve"), rig.command("serve", str(tmp_path), "--out", str(rig.out))]
    for rival in [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for command in rivals]:
        _, said = rival.communicate(timeout=90)
        assert rival.returncode == 1
        assert f"pid {rig.engine.pid}" in said and str(rig.hot) in said and "Traceback" not in said
    assert rig.client.status().pid == rig.engine.pid


def test_no_orphan_outlives_the_engine_and_a_corrupt_store_is_rebuilt(rig):
    kept = rig.reaches(write_tiny(rig.hot / "kept.hdf5", 10).name, State.DONE)
    archived = rig.reaches(write_tiny(rig.hot / "archived.hdf5", 11).name, State.DONE)
    (rig.hot / archived.name).unlink()
    rig.client.set_note(kept.id, "the good one")
    rig.client.star(kept.id, rig.files(kept.name)[0])
    until(lambda: rig.scans()[kept.name].keeper)
    files = {name: rig.files(name) for name in rig.scans() if rig.files(name)}

    os.kill(worker := rig.worker(), signal.SIGSTOP)  # so that it cannot leave of its own accord
    rig.stop(signal.SIGKILL)
    until(lambda: not is_running(worker), 30)
    rig.client.close()
    rig.client.place.store.write_bytes(b"not a database" * 1000)
    rig.client.place.store.with_name("store.sqlite-wal").unlink(missing_ok=True)

    assert "rebuilt" in rig.start().client.status().notice
    until(lambda: all([run.result for run in rig.runs(name) if run.result] == paths for name, paths in files.items()))
    scan = until(lambda: scan if (scan := rig.scans()[kept.name]).state == State.DONE else None)
    assert scan.note == "the good one" and rig.runs(kept.name)[0].starred
    assert rig.scans()[archived.name].missing
    until(lambda: any(kept.name in line and "unchanged" in line for line in rig.log().splitlines()))
    assert {name: rig.files(name) for name in files} == files
