"""Every way that a scan comes into the folder, with a real engine."""

import io
import os
import shutil
import time

import h5py
import numpy as np
import pytest

from pa_tui.engine.model import State
from pa_tui.pipeline.run import process
from pa_tui.results import Result
from tests.support.engine import traces, until, write_tiny

ZEROS = "ends in zeros: padded or unfinished"


@pytest.fixture
def whole(tmp_path):
    return write_tiny(tmp_path / "whole.hdf5", 1).read_bytes()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def assert_one_right_result(harness, name, tmp_path):
    harness.reaches(name, State.DONE)
    (made,) = harness.files(name)
    clean = process(harness.hot / name, harness.settings, tmp_path / "clean").path
    assert np.array_equal(Result(made).volume("ubp"), Result(clean).volume("ubp"))
    assert [run.result for run in harness.runs(name)] == [made]


def test_a_file_that_is_held_open_is_not_read_until_it_is_closed(harness, whole, tmp_path):
    with (harness.hot / "slow.hdf5").open("wb", buffering=0) as file:
        file.write(whole[:9000])
        until(lambda: harness.reaches("slow.hdf5", State.ARRIVING).detail == "still open for writing")
        assert harness.runs("slow.hdf5") == []
        file.write(whole[9000:])
    assert_one_right_result(harness, "slow.hdf5", tmp_path)


def test_a_stalled_copy_says_why_it_waits(harness, whole, tmp_path):
    (harness.hot / "stalled.hdf5").write_bytes(whole[:9000])
    assert "truncated" in harness.reaches("stalled.hdf5", State.WAITING).detail
    (harness.hot / "stalled.hdf5").write_bytes(whole)
    assert_one_right_result(harness, "stalled.hdf5", tmp_path)


def test_a_preallocated_copy_is_shown_but_not_processed_until_it_is_filled(harness, tmp_path):
    data = npy(traces(2))
    (harness.hot / "bare_preallocated.npy").write_bytes(data[:9000].ljust(len(data), b"\0"))
    scan = harness.reaches("bare_preallocated.npy", State.WAITING)
    assert "ends in zeros" in scan.detail
    assert harness.client.previews(scan.run_id).keys() == {"ubp"}
    (harness.hot / "bare_preallocated.npy").write_bytes(data)
    assert_one_right_result(harness, "bare_preallocated.npy", tmp_path)
    assert ZEROS not in harness.scans()["bare_preallocated.npy"].flags


def test_when_patience_ends_zeros_are_flagged_and_a_short_file_fails_until_it_completes(
    harness, configure, whole, tmp_path
):
    configure("watch.patience_s = 0.5")
    padded = np.pad(traces(3), ((0, 0), (0, 64)))
    np.save(harness.hot / "bare_padded.npy", padded)
    (harness.hot / "never.hdf5").write_bytes(whole[:9000])
    assert ZEROS in harness.reaches("bare_padded.npy", State.DONE).flags
    assert ZEROS in Result(harness.files("bare_padded.npy")[0]).flags
    failed = harness.reaches("never.hdf5", State.FAILED)
    assert "never.hdf5" in failed.detail and "truncated" in failed.detail
    (harness.hot / "never.hdf5").write_bytes(whole)
    assert_one_right_result(harness, "never.hdf5", tmp_path)

    configure("watch.patience_s = 1000")
    np.save(harness.hot / "bare_padded_alike.npy", -padded)
    assert ZEROS in harness.reaches("bare_padded_alike.npy", State.DONE).flags


def test_hdf5_written_in_passes(harness, tmp_path):
    with h5py.File(write_tiny(tmp_path / "whole.hdf5", 4)) as source:
        with h5py.File(harness.hot / "passes.hdf5", "w") as file:
            source.copy("binary_time_series_data", file)
        harness.reaches("passes.hdf5", State.WAITING, State.FAILED)
        with h5py.File(harness.hot / "passes.hdf5", "a") as file:
            source.copy("meta_data", file)
            source.copy("meta_data_device", file)
    assert_one_right_result(harness, "passes.hdf5", tmp_path)


def test_temporary_names_and_equal_names_in_new_subfolders(harness, whole, tmp_path):
    (harness.hot / "copying.hdf5.part").write_bytes(whole)
    names = ["monday/mouse/scan.hdf5", "tuesday/mouse/scan.hdf5"]
    for seed, name in enumerate(names):
        write_tiny(harness.hot / name, seed)
    for name in names:
        assert_one_right_result(harness, name, tmp_path)
    assert not any(name.startswith("copying") for name in harness.scans())
    (harness.hot / "copying.hdf5.part").rename(harness.hot / "copying.hdf5")
    assert_one_right_result(harness, "copying.hdf5", tmp_path)


def test_a_scan_folder_that_fills_file_by_file(harness, tmp_path):
    (harness.hot / "sweep_1").mkdir()
    for position, trace in enumerate(traces(5)):
        np.save(harness.hot / "sweep_1" / f"{position}.npy", trace)
        if position == 7:
            harness.reaches("sweep_1", State.WAITING, State.FAILED)
    assert_one_right_result(harness, "sweep_1", tmp_path)
    assert not any(name.startswith("sweep_1/") for name in harness.scans())


def test_new_data_supersedes_a_result_even_at_the_same_size_and_date(harness):
    path = write_tiny(harness.hot / "replaced.hdf5", 6)
    harness.client.reject(harness.reaches("replaced.hdf5", State.DONE).id)
    until(lambda: harness.scans()["replaced.hdf5"].rejected)
    before = path.stat()
    os.utime(write_tiny(path, 7), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    until(lambda: [(run.state, run.superseded) for run in harness.runs(path.name)] == [("done", True), ("done", False)])
    until(lambda: not harness.scans()["replaced.hdf5"].rejected)


def test_images_written_back_into_a_scan_cause_no_second_run(harness):
    path = write_tiny(harness.hot / "written_back.hdf5", 8)
    harness.reaches(path.name, State.DONE)
    with h5py.File(path, "a") as file:
        file["recons/image"] = np.ones((8, 8))
    until(lambda: any(path.name in line and "unchanged" in line for line in harness.log().splitlines()))
    harness.reaches(path.name, State.DONE)
    assert len(harness.files(path.name)) == len(harness.runs(path.name)) == 1


def test_a_bad_file_fails_alone_and_leaves_the_list_when_it_is_removed(harness):
    (harness.hot / "shopping.csv").write_text("milk\neggs\n")
    write_tiny(harness.hot / "good.hdf5", 9)
    harness.reaches("good.hdf5", State.DONE)
    scan = harness.reaches("shopping.csv", State.FAILED)
    assert "shopping.csv" in scan.detail
    assert scan.detail in harness.client.log(scan.run_id)
    for name in ("shopping.csv", "good.hdf5"):
        (harness.hot / name).unlink()
    until(lambda: "shopping.csv" not in harness.scans() and harness.scans()["good.hdf5"].missing)


@pytest.mark.parametrize("name", ["[b]'; DROP TABLE scans; $(x) \x1b[2J\n.hdf5", os.fsdecode(b"caf\xe9.hdf5")])
def test_odd_names(harness, whole, name):
    (harness.hot / name).write_bytes(whole)
    assert harness.client.source(harness.reaches(name, State.DONE)) == harness.hot / name
    assert Result(harness.runs(name)[0].result).source == harness.hot / name
    assert "\x1b" not in harness.log()


@pytest.mark.parametrize("name", ["mouse_patato/test_data.hdf5", "mouse_ithera/Scan_9"])
def test_real_scans_need_no_settings(harness, real_data, name, tmp_path):
    copy = shutil.copytree if (real_data / name).is_dir() else shutil.copyfile
    (harness.hot / name).parent.mkdir()
    copy(real_data / name, harness.hot / name)
    assert_one_right_result(harness, name, tmp_path)
    assert ZEROS not in harness.scans()[name].flags


def test_polling_alone_through_an_outage_neither_repeats_nor_misses(harness, configure, tmp_path):
    configure("watch.events = false")
    write_tiny(harness.hot / "before_outage.hdf5", 10)
    harness.reaches("before_outage.hdf5", State.DONE)
    files = set(harness.out.glob("*/*.h5"))

    away = harness.hot.rename(tmp_path / "away")
    until(lambda: "cannot be read" in (harness.client.status().folder_problem or ""))
    harness.hot.mkdir()  # the bare mount point
    until(lambda: "mounted" in (harness.client.status().folder_problem or ""))
    write_tiny(away / "during_outage.hdf5", 11)
    away.rename(harness.hot)

    harness.reaches("during_outage.hdf5", State.DONE)
    time.sleep(0.3)
    assert harness.client.status().folder_problem is None
    assert not harness.reaches("before_outage.hdf5", State.DONE).missing
    assert set(harness.out.glob("*/*.h5")) == files | set(harness.files("during_outage.hdf5"))
