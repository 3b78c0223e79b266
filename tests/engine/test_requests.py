"""What an operator can ask of a real engine."""

import json
import os
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from pa_tui.engine.model import State
from pa_tui.errors import EngineError, SettingsError
from pa_tui.geometry import arrays
from pa_tui.results import Result, read_notes
from tests.support.engine import traces, until, write_tiny

BRIEF = {"method": "zs-a2a", "zs_a2a.steps": 5}
ENDLESS = {"method": "zs-a2a", "zs_a2a.steps": 100_000}


@pytest.fixture
def scan(harness, request):
    return harness.reaches(write_tiny(harness.hot / f"{request.node.name[:40]}.hdf5", 1).name, State.DONE)


def training(harness, scan):
    return until(
        lambda: next((run for run in harness.runs(scan.name) if run.state == "running" and run.loss_version), None)
    )


def finished(harness, scan, count):
    until(lambda: [run.state for run in harness.runs(scan.name)] == [State.DONE] * count)
    return harness.runs(scan.name)


def test_a_sweep_adds_runs_in_order(harness, scan):
    harness.client.sweep([scan.id], [BRIEF | {"zs_a2a.subset": size} for size in (12, 8, 0.6)])
    _, *runs = finished(harness, scan, 4)
    assert [run.subset for run in runs] == [12, 8, 0.6]
    assert [run.metrics["subset"] for run in runs] == [12, 8, 10]
    assert [run.result for run in runs] == harness.files(scan.name)[1:]
    assert not any(run.outdated or run.superseded for run in runs)


def test_a_new_scan_is_shown_while_a_run_trains_which_can_then_be_cancelled(harness, scan):
    worker = harness.worker()
    harness.client.reprocess([scan.id], ENDLESS)
    run = training(harness, scan)
    harness.client.move_to_front(scan.id)
    before = harness.client.losses(run.id)["total"]

    write_tiny(harness.hot / "urgent.hdf5", 2)
    queued = until(lambda: next((each for each in harness.runs("urgent.hdf5") if each.preview_version), None))
    assert queued.state == State.QUEUED
    shown = harness.client.previews(queued.id)["ubp"].projections["xy"]
    steps = len(harness.client.losses(run.id)["total"])
    until(lambda: len(harness.client.losses(run.id)["total"]) > steps)
    assert np.array_equal(harness.client.losses(run.id)["total"][: len(before)], before)

    harness.client.cancel(scan.id, run.id)
    harness.reaches("urgent.hdf5", State.DONE)
    assert np.array_equal(Result(harness.files("urgent.hdf5")[0]).projection("ubp", "xy"), shown)
    assert [each.state for each in harness.runs(scan.name)] == [State.DONE, State.CANCELLED]
    assert len(harness.files(scan.name)) == 1 and not list(harness.out.glob(".*.partial"))
    assert harness.worker() == worker

    harness.client.retry(scan.id)
    assert training(harness, scan).id == run.id


def test_an_interrupted_run_gives_the_same_image(harness, scan):
    long = {"method": "zs-a2a", "zs_a2a.steps": 150}
    harness.client.sweep([scan.id], [long, BRIEF | {"seed": 5}, long])
    harness.client.move_to_front(scan.id, training(harness, scan).id + 1)
    _, interrupted, urgent, alone = finished(harness, scan, 4)
    assert urgent.created < interrupted.created < alone.created
    assert np.array_equal(Result(interrupted.result).volume("clean"), Result(alone.result).volume("clean"))


def test_pause_holds_runs_but_not_diagnostics_and_the_front_goes_first(harness, scan):
    harness.client.pause()
    until(lambda: harness.client.status().paused)
    names = [write_tiny(harness.hot / f"paused_{seed}.hdf5", seed).name for seed in range(3)]
    first, *_ = [harness.reaches(name, State.QUEUED) for name in names]
    diagnostic = harness.client.diagnostic(scan.id, "plane", {"frame": 0, "wavelength": 0, "speed": 1500})
    assert until(lambda: harness.client.diagnostic_result(diagnostic))["image"].shape == (16, 16)
    assert harness.client.status().queue == 3

    harness.client.move_to_front(first.id)
    harness.client.pause(False)
    for name in names:
        harness.reaches(name, State.DONE)
    assert min(names, key=lambda name: harness.runs(name)[0].created) == first.name


def test_a_failed_diagnostic_gives_its_cause(harness, scan):
    (harness.hot / scan.name).unlink()
    diagnostic = harness.client.diagnostic(scan.id, "sinogram", {"frame": 0, "wavelength": 0})
    with pytest.raises(EngineError, match=scan.name):
        until(lambda: harness.client.diagnostic_result(diagnostic))


def test_notes_reach_the_results_folder_and_the_list(harness, scan):
    client, (run,), folder = harness.client, harness.runs(scan.name), harness.client.results_folder(scan)
    regions = read_notes(folder).regions
    client.set_note(scan.id, "=moved; 'again'")
    client.reject(scan.id)
    client.star(scan.id, run.result)
    client.set_cnr_boxes(scan.id, replace(regions, background=(-8e-4, 8e-4, -8e-4, 8e-4)))
    client.accept_speed(scan.id, 1480)
    shown = until(lambda: now if (now := harness.scans()[scan.name]).outdated else None)
    notes = read_notes(folder)
    for seen in (shown, notes):
        assert (seen.note, seen.rejected, seen.keeper) == ("=moved; 'again'", True, run.result.name)
    assert harness.runs(scan.name)[0].starred
    assert shown.cnr_ubp == harness.runs(scan.name)[0].metrics["cnr"]["ubp"] != scan.cnr_ubp

    client.reprocess([scan.id])
    second = finished(harness, scan, 2)[1]
    assert Result(second.result).settings["signal"]["speed_of_sound"] == 1480
    assert not second.outdated


def test_defaults_hold_for_later_scans_until_the_configuration_changes_them(harness, configure, scan):
    harness.client.set_defaults({"seed": 3})
    harness.client.set_defaults({"signal.speed_of_sound": 1450, "seed": None})
    until(lambda: harness.scans()[scan.name].outdated)
    harness.reaches(write_tiny(harness.hot / "later.hdf5", 3).name, State.DONE)
    assert Result(harness.files("later.hdf5")[0]).settings["signal"]["speed_of_sound"] == 1450
    configure("signal.speed_of_sound = 1520")
    assert harness.client.defaults() == {} and harness.client.settings().signal.speed_of_sound == 1520
    configure()
    until(lambda: harness.scans()["later.hdf5"].outdated and not harness.scans()[scan.name].outdated)


@pytest.mark.parametrize(
    "overrides", [{"zs_a2a.subset": -1}, {"ENGINE.after-scan": ["x"]}, {"output": {"folder": "x"}}]
)
def test_wrong_overrides_are_refused_at_once(harness, overrides):
    with pytest.raises(SettingsError):
        harness.client.set_defaults(overrides)


def test_a_bad_edit_is_shown_and_a_good_one_retries_what_failed(harness, configure):
    np.save(harness.hot / "unexplained.npy", traces(4))
    assert "sampling_rate_mhz" in harness.reaches("unexplained.npy", State.FAILED).detail

    harness.config.write_text('methd = "peel"')
    assert "method" in until(lambda: harness.client.status().config_error)
    harness.reaches(write_tiny(harness.hot / "meanwhile.hdf5", 5).name, State.DONE)
    assert harness.runs("meanwhile.hdf5")[0].method == "ubp"

    configure(
        'profiles.fix = {match = "unex*", signal.sampling_rate_mhz = 40, array = {shape = "ring", radius_mm = 5}}'
    )
    harness.reaches("unexplained.npy", State.DONE)
    assert harness.client.status().config_error is None


def test_a_failed_scan_that_an_operator_rescues_stays_done(harness):
    np.save(harness.hot / "rescued.npy", traces(9))
    scan = harness.reaches("rescued.npy", State.FAILED)
    assert "Traceback" not in harness.client.log(scan.run_id)
    harness.client.reprocess([scan.id], {"signal.sampling_rate_mhz": 40, "array.shape": "ring", "array.radius_mm": 5})
    harness.reaches(scan.name, State.DONE)
    assert [run.state for run in harness.runs(scan.name)] == [State.DONE]


def test_the_self_check_follows_a_run(harness):
    name = write_tiny(harness.hot / "checked.hdf5", 6, detectors=64).name
    run = until(lambda: next((run for run in harness.runs(name) if "psnr" in run.metrics), None))
    assert run.metrics["psnr"]["ubp"] > 0 and "self-check" in run.metrics["reference"]


def test_the_command_after_a_scan_gets_its_arguments_untouched(harness, configure, tmp_path):
    script = "import json, sys; json.dump(sys.argv[2:], open(sys.argv[1], 'w')); sys.exit('no luck')"
    command = [sys.executable, "-c", script, str(tmp_path / "seen"), "{source}", "{result}", "is {status}", "$HOME"]
    configure(f"engine.after_scan = {json.dumps(command)}")
    source = write_tiny(harness.hot / "a b; {status} $(true).hdf5", 7)
    until(lambda: any("no luck" in problem for problem in harness.client.status().problems))
    result = harness.files(source.name)[0]
    assert json.loads((tmp_path / "seen").read_text()) == [str(source), str(result), "is done", "$HOME"]


def test_a_viewer_stuck_in_the_middle_of_a_read_holds_nothing_up(harness):
    with closing(sqlite3.connect(harness.client.paths.store)) as stuck:
        stuck.execute("BEGIN")
        stuck.execute("SELECT * FROM meta").fetchone()
        harness.reaches(write_tiny(harness.hot / "unseen.hdf5", 8).name, State.DONE)


def test_a_corrected_coordinates_file_outdates_results_and_retries_failures(harness, configure, tmp_path):
    table, ring = tmp_path / "ring.csv", arrays.ring(16, 5e-3)
    np.savetxt(table, ring[:15], delimiter=",")
    array = f'array = {{positions = "{table}", unit = "m"}}'
    configure(f'profiles.table = {{match = "table*", signal.sampling_rate_mhz = 40, {array}}}')
    np.save(harness.hot / "table.npy", traces(10))
    harness.reaches("table.npy", State.FAILED)
    np.savetxt(table, -ring, delimiter=",")
    assert not harness.reaches("table.npy", State.DONE).outdated
    np.savetxt(table, ring, delimiter=",")
    until(lambda: harness.scans()["table.npy"].outdated)


def test_data_replaced_at_the_same_size_and_date_are_noticed_during_a_long_run(harness, scan):
    path = write_tiny(harness.hot / "behind.hdf5", 11)
    harness.reaches(path.name, State.DONE)
    harness.client.reprocess([scan.id], ENDLESS)
    training(harness, scan)
    harness.client.move_to_front(scan.id)
    before = path.stat()
    os.utime(write_tiny(tmp := path.with_suffix(".tmp"), 12), ns=(before.st_atime_ns, before.st_mtime_ns))
    tmp.replace(path)
    until(
        lambda: [(run.state, run.superseded) for run in harness.runs(path.name)] == [("done", True), ("queued", False)]
    )


def test_data_replaced_during_a_pause_supersede_at_once(harness, scan):
    harness.client.pause()
    until(lambda: harness.client.status().paused)
    write_tiny(harness.hot / scan.name, 13)
    assert harness.reaches(scan.name, State.QUEUED).cnr_ubp is None
    assert harness.runs(scan.name)[0].superseded and until(lambda: harness.client.status().queue) == 1
