"""Results and notes belong to a scan's data, with no engine running."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import pa_tui
from pa_tui.acquisition import find_scans
from pa_tui.acquisition.formats import ipasc
from pa_tui.batch.cluster import run_once
from pa_tui.batch.local import Task, run_task
from pa_tui.config import Settings, load_settings
from pa_tui.methods.pat_adn.catalog import SHIPPED
from pa_tui.results import Result, edit_notes, read_notes, run_files, scan_folder, settings_digest
from pa_tui.results.identity import follow_renamed_folder
from pa_tui.results.index import INDEX
from pa_tui.results.plan import plan_run
from tests.support.scenes import RING, brightest_mm, point, ring_traces, write_point

DIRECT = {"method": "ubp"}


def test_a_rescan_inherits_no_regions_rejection_or_speed(tmp_path):
    scan, out = write_point(tmp_path / "a.hdf5", ring_traces(point(1.05, 0.85))), tmp_path / "out"
    first = pa_tui.process(scan, out, DIRECT)
    with edit_notes(first.path.parent) as notes:
        notes.rejected, notes.speed_of_sound = True, 1580
    write_point(scan, ring_traces(point(-1.05, -0.85)))
    second, fresh = (pa_tui.process(scan, folder, DIRECT) for folder in (out, tmp_path / "fresh"))
    assert second.metrics == fresh.metrics and not second.rejected
    assert Result(first.path).rejected and Result(first.path).superseded


def test_a_file_read_with_corrected_settings_keeps_its_note(tmp_path):
    ring_traces(point(0, 0)).astype("f4").tofile(scan := tmp_path / "a.bin")
    bare = DIRECT | {"array.shape": "ring", "array.radius_mm": 8, "signal.sampling_rate_mhz": 40}
    bare |= {"input.dtype": "float32", "input.axes": "detector,time"}
    wrong = pa_tui.process(scan, tmp_path / "out", bare | {"input.shape": [16, -1]})
    with edit_notes(wrong.path.parent) as notes:
        notes.note = "kidney"
    assert pa_tui.process(scan, tmp_path / "out", bare | {"input.shape": [32, -1]}).note == "kidney"


@pytest.mark.parametrize("survived", range(6))
def test_a_move_that_is_cut_short_at_any_rename_is_finished_next_time(tmp_path, monkeypatch, survived):
    scan, out = write_point(tmp_path / "a.hdf5"), tmp_path / "out"
    pa_tui.process(write_point(tmp_path / "b.hdf5", ring_traces(point(0, 0))), out, DIRECT)
    runs = [pa_tui.process(scan, out, DIRECT) for _ in range(2)]
    with edit_notes(runs[0].path.parent) as notes:
        notes.note, notes.keeper = "liver", runs[1].path.name
    shutil.rmtree(out / INDEX)
    scan = scan.replace(tmp_path / "b.hdf5")

    renames, rename = iter(range(survived)), os.replace

    def rename_or_die(*paths):
        if next(renames, None) is None:
            raise KeyboardInterrupt
        rename(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", rename_or_die)
        pa_tui.process(scan, out, DIRECT)
    pa_tui.process(scan, out, DIRECT)
    results = list(map(Result, run_files(scan_folder(out, scan))))
    assert [(each.superseded, each.note) for each in results] == [(True, ""), *[(False, "liver")] * 3]
    assert [each.created for each in results if each.starred] == [runs[1].created]
    assert len(list(out.glob("*/*.png"))) == 4 and not read_notes(runs[0].path.parent).note


def test_the_cluster_does_a_scan_again_once_its_coordinates_are_corrected(tmp_path):
    np.save(tmp_path / "bare.npy", ring_traces(point(0.55, -0.35)))
    described = {"array.positions": str(tmp_path / "ring.csv"), "array.unit": "m", "signal.sampling_rate_mhz": 40}
    settings = load_settings(None, DIRECT | described | {"grid.fov_mm": [-1.6, 1.6, -1.2, 1.2, 0, 0]})
    done = []
    for positions in (-RING, RING, RING):
        np.savetxt(tmp_path / "ring.csv", positions, delimiter=",")
        done.append(run_once(Task(tmp_path / "bare.npy", settings, tmp_path / "out")))
    assert [each.skipped for each in done] == [False, False, True]
    assert brightest_mm((right := Result(done[1].result)).volume("ubp"), right.grid) == (0.55, -0.35, 0)


def test_a_checkpoint_retrained_under_its_name_changes_the_digest(tmp_path):
    settings = load_settings(None, {"method": "pat-adn", "pat_adn.folder": str(tmp_path), "pat_adn.checkpoint": "mine"})
    checkpoint = Path(shutil.copy(SHIPPED / "ring16-demo.safetensors", tmp_path / "mine.safetensors"))
    before = settings_digest(settings)
    os.utime(checkpoint, (1, 1))
    assert settings_digest(settings) == before
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1] + b"x")
    assert settings_digest(settings) != before


@pytest.mark.parametrize(("spoilt", "code"), [(np.s_[::4], "dead"), (np.s_[:, 260:], "ends_in_zeros")])
def test_every_interface_raises_the_same_flags(tmp_path, spoilt, code):
    traces = ring_traces(point(0.55, -0.35))
    traces += np.random.default_rng(0).normal(0, traces.std() / 50, traces.shape)
    traces[spoilt] = 0
    scan = write_point(tmp_path / "a.hdf5", traces)
    flags = pa_tui.reconstruct(pa_tui.load(scan)).flags
    assert [flag.code for flag in flags] == [code]
    assert flags == pa_tui.process(scan, tmp_path / "out", DIRECT).flags
    assert flags == run_task(Task(scan, Settings(method="ubp"), tmp_path / "out")).flags


def test_a_scan_and_a_link_to_it_are_one_scan(tmp_path):
    (tmp_path / "a-latest.hdf5").symlink_to(write_point(tmp_path / "day" / "b.hdf5"))
    (tmp_path / "today").symlink_to(tmp_path / "day")
    assert list(find_scans(tmp_path, Settings())) == [tmp_path / "day" / "b.hdf5"]


def test_a_mistake_in_a_reader_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(ipasc, "read", lambda path, file: None + 1)
    with pytest.raises(TypeError):
        pa_tui.load(write_point(tmp_path / "a.hdf5"))


def test_a_results_folder_follows_its_scans_through_two_renames(tmp_path):
    pa_tui.process(write_point(tmp_path / "a" / "scan.hdf5"), tmp_path / "a-results", DIRECT)
    for before, after in ("ab", "bc"):
        scans, out = (tmp_path / before).rename(tmp_path / after), tmp_path / f"{after}-results"
        follow_renamed_folder(scans, out)
        assert len(plan_run(scans / "scan.hdf5", Settings(), out).results()) == 1
