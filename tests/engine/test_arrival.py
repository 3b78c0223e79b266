"""Every way that a scan comes into the folder, with a real engine."""

import io
import os
import shutil
import time

import h5py
import numpy as np
import pytest

from pa_tui.acquisition import zeros
from pa_tui.engine.model import State
from pa_tui.pipeline.run import process
from pa_tui.results import Result
from tests.support.engine import traces, until, write_tiny


@pytest.fixture
def whole(tmp_path):
    return write_tiny(tmp_path / "whole.hdf5", 1).read_bytes()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def assert_one_right_result(rig, name, tmp_path):
    rig.reaches(name, State.DONE)
    (made,) = rig.files(name)
    clean = process(rig.hot / name, rig.settings, tmp_path / "clean").path
    assert np.array_equal(Result(made).volume("ubp"), Result(clean).volume("ubp"))
    assert [run.result for run in rig.runs(name)] == [made]


def test_a_file_that_is_held_open_is_not_read_until_it_is_closed(rig, whole, tmp_path):
    with (rig.hot / "slow.hdf5").open("wb", buffering=0) as file:
        file.write(whole[:9000])
        until(lambda: rig.reaches("slow.hdf5", State.ARRIVING).detail == "still open for writing")
        assert rig.runs("slow.hdf5") == []
        file.write(whole[9000:])
    assert_one_right_result(rig, "slow.hdf5", tmp_path)


def test_a_stalled_copy_says_why_it_waits(rig, whole, tmp_path):
    (rig.hot / "stalled.hdf5").write_bytes(whole[:9000])
    assert "truncated" in rig.reaches("stalled.hdf5", State.WAITING).detail
    (rig.hot / "stalled.hdf5").write_bytes(whole)
    assert_one_right_result(rig, "stalled.hdf5", tmp_path)


def test_a_preallocated_copy_is_shown_but_not_processed_until_it_is_filled(rig, tmp_path):
    data = npy(traces(2))
    (rig.hot / "bare_preallocated.npy").write_bytes(data[:9000].ljust(len(data), b"\0"))
    scan = rig.reaches("bare_preallocated.npy", State.WAITING)
    assert "ends in zeros" in scan.detail
    assert rig.client.previews(scan.run_id).keys() == {"ubp"}
    (rig.hot / "bare_preallocated.npy").write_bytes(data)
    assert_one_right_result(rig, "bare_preallocated.npy", tmp_path)
    assert zeros.FLAG not in rig.scans()["bare_preallocated.npy"].flags


def test_when_patience_ends_zeros_are_flagged_and_a_short_file_fails_until_it_completes(
    rig, configure, whole, tmp_path
):
    configure("watch.patience_s = 0.5")
    padded = np.pad(traces(3), ((0, 0), (0, 64)))
    np.save(rig.hot / "bare_padded.npy", padded)
    (rig.hot / "never.hdf5").write_bytes(whole[:9000])
    assert zeros.FLAG in rig.reaches("bare_padded.npy", State.DONE).flags
    assert zeros.FLAG in Result(rig.files("bare_padded.npy")[0]).flags
    failed = rig.reaches("never.hdf5", State.FAILED)
    assert "never.hdf5" in failed.detail and "truncated" in failed.detail
    (rig.hot / "never.hdf5").write_bytes(whole)
    assert_one_right_result(rig, "never.hdf5", tmp_path)

    configure("watch.patience_s = 1000")
    np.save(rig.hot / "bare_padded_alike.npy", -padded)
    assert zeros.FLAG in rig.reaches("bare_padded_alike.npy", State.DONE).flags


def test_hdf5_written_in_passes(rig, tmp_path):
    with h5py.File(write_tiny(tmp_path / "whole.hdf5", 4)) as source:
        with h5py.File(rig.hot / "passes.hdf5", "w") as file:
            source.copy("binary_time_series_data", file)
        rig.reaches("passes.hdf5", State.WAITING, State.FAILED)
        with h5py.File(rig.hot / "passes.hdf5", "a") as file:
            source.copy("meta_data", file)
            source.copy("meta_data_device", file)
    assert_one_right_result(rig, "passes.hdf5", tmp_path)


def test_temporary_names_and_equal_names_in_new_subfolders(rig, whole, tmp_path):
    (rig.hot / "copying.hdf5.part").write_bytes(whole)
    names = ["monday/mouse/scan.hdf5", "tuesday/mouse/scan.hdf5"]
    for seed, name in enumerate(names):
        write_tiny(rig.hot / name, seed)
    for name in names:
        assert_one_right_result(rig, name, tmp_path)
    assert not any(name.startswith("copying") for name in rig.scans())
    (rig.hot / "copying.hdf5.part").rename(rig.hot / "copying.hdf5")
    assert_one_right_result(rig, "copying.hdf5", tmp_path)


def test_a_scan_folder_that_fills_file_by_file(rig, tmp_path):
    (rig.hot / "sweep_1").mkdir()
    for position, trace in enumerate(traces(5)):
        np.save(rig.hot / "sweep_1" / f"{position}.npy", trace)
        if position == 7:
            rig.reaches("sweep_1", State.WAITING, State.FAILED)
    assert_one_right_result(rig, "sweep_1", tmp_path)
    assert not any(name.startswith("sweep_1/") for name in rig.scans())


def test_new_data_supersedes_a_result_even_at_the_same_size_and_date(rig):
    path = write_tiny(rig.hot / "replaced.hdf5", 6)
    rig.client.reject(rig.reaches("replaced.hdf5", State.DONE).id)
    until(lambda: rig.scans()["replaced.hdf5"].rejected)
    before = path.stat()
    os.utime(write_tiny(path, 7), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    until(lambda: [(run.state, run.superseded) for run in rig.runs(path.name)] == [("done", True), ("done", False)])
    until(lambda: not rig.scans()["replaced.hdf5"].rejected)


def test_images_written_back_into_a_scan_cause_no_second_run(rig):
    path = write_tiny(rig.hot / "written_back.hdf5", 8)
    rig.reaches(path.name, State.DONE)
    with h5py.File(path, "a") as file:
        file["recons/image"] = np.ones((8, 8))
    until(lambda: any(path.name in line and "unchanged" in line for line in rig.log().splitlines()))
    rig.reaches(path.name, State.DONE)
    assert len(rig.files(path.name)) == len(rig.runs(path.name)) == 1


def test_a_bad_file_fails_alone_and_leaves_the_list_when_it_is_removed(rig):
    (rig.hot / "shopping.csv").write_text("milk\neggs\n")
    write_tiny(rig.hot / "good.hdf5", 9)
    rig.reaches("good.hdf5", State.DONE)
    scan = rig.reaches("shopping.csv", State.FAILED)
    assert "shopping.csv" in scan.detail
    assert scan.detail in rig.client.log(scan.run_id)
    for name in ("shopping.csv", "good.hdf5"):
        (rig.hot / name).unlink()
    until(lambda: "shopping.csv" not in rig.scans() and rig.scans()["good.hdf5"].missing)


@pytest.mark.parametrize("name", ["[b]'; DROP TABLE scans; $(x) \x1b[2J\n.hdf5", os.fsdecode(b"caf\xe9.hdf5")])
def test_odd_names(rig, whole, name):
    (rig.hot / name).write_bytes(whole)
    assert rig.client.source(rig.reaches(name, State.DONE)) == rig.hot / name
    assert Result(rig.runs(name)[0].result).source == rig.hot / name
    assert "\x1b" not in rig.log()


@pytest.mark.parametrize("name", ["mouse_patato/test_data.hdf5", "mouse_ithera/Scan_9"])
def test_real_scans_need_no_settings(rig, real_data, name, tmp_path):
    copy = shutil.copytree if (real_data / name).is_dir() else shutil.copyfile
    (rig.hot / name).parent.mkdir()
    copy(real_data / name, rig.hot / name)
    assert_one_right_result(rig, name, tmp_path)
    assert zeros.FLAG not in rig.scans()[name].flags


def test_polling_alone_through_an_outage_neither_repeats_nor_misses(rig, configure):
    configure("watch.events = false")
    write_tiny(rig.hot / "before_outage.hdf5", 10)
    rig.reaches("before_outage.hdf5", State.DONE)
    files = set(rig.out.glob("*/*.h5"))

    away = rig.hot.rename(rig.home / "away")
    until(lambda: "cannot be read" in (rig.client.status().folder_problem or ""))
    rig.hot.mkdir()  # the bare mount point
    until(lambda: "mounted" in (rig.client.status().folder_problem or ""))
    write_tiny(away / "during_outage.hdf5", 11)
    away.rename(rig.hot)

    rig.reaches("during_outage.hdf5", State.DONE)
    time.sleep(0.3)
    assert rig.client.status().folder_problem is None
    assert not rig.reaches("before_outage.hdf5", State.DONE).missing
    assert set(rig.out.glob("*/*.h5")) == files | set(rig.files("during_outage.hdf5"))
