import csv
import errno
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

import pa_tui
from pa_tui.config import load_settings
from pa_tui.errors import ResultError
from pa_tui.export import export_table
from pa_tui.files import partial_file, remove_leftovers
from pa_tui.results import Result, edit_notes, read_notes, scan_folder, settings_digest
from tests.support.scenes import brightest_mm, point, ring_traces, write_point

STORED = Path(__file__).parents[1] / "stored" / "result-v1"


def test_a_result_and_notes_of_format_1_open_whole():
    result, notes = Result(STORED / "run-001-zs-a2a.h5"), read_notes(STORED)
    assert brightest_mm(result.volume("clean"), result.grid)[:2] == (0.55, -0.35)
    for view, axis in (("xy", 0), ("xz", 1), ("yz", 2)):
        assert np.array_equal(result.projection("ubp", view), result.volume("ubp").max(axis))
        assert np.array_equal(result.slice("clean", view, 1), result.volume("clean").take(1, axis))
    assert (result.method, result.metrics["subset"], len(result.losses["total"])) == ("zs-a2a", 25, 20)
    assert (notes.note, notes.keeper, notes.regions.view) == ("left flank", result.path.name, "xy")


def test_other_files_and_newer_formats_are_refused_by_name(tmp_path):
    (tmp_path / "text.h5").write_text("no")
    shutil.copy(STORED / "run-001-zs-a2a.h5", tmp_path / "new.h5")
    with h5py.File(tmp_path / "new.h5", "a") as file:
        file.attrs["format_version"] = 2
    write_point(tmp_path / "scan.h5")
    for name, cause in (("text", "cannot be read"), ("new", "newer"), ("scan", "not a pa-tui"), ("gone", "No such")):
        with pytest.raises(ResultError, match=rf"{name}\.h5.*{cause}"):
            Result(tmp_path / f"{name}.h5")


@pytest.mark.parametrize("name", [b"a.h5.h5", b"[b]\x1b]0;x\x07 -.hdf5", b"caf\xe9.hdf5", "é".encode() * 110 + b".h5"])
def test_any_file_name_gives_one_result_that_remembers_it(tmp_path, name):
    source = write_point(tmp_path / "a.hdf5").rename(tmp_path / os.fsdecode(name))
    result = pa_tui.process(source, tmp_path / "out", {"method": "ubp"})
    assert result.source == source
    assert list((tmp_path / "out").rglob("*.h5")) == [result.path]


@pytest.mark.parametrize("room", [0, 3000, 9000])
def test_a_disk_that_fills_mid_write_is_a_plain_error_and_leaves_nothing(tmp_path, room):
    scan, out, usual = write_point(tmp_path / "a.hdf5"), tmp_path / "out", resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(progress):
        if progress.stage == "write":
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))

    try:
        with pytest.raises(OSError, match=str(out)) as raised:
            pa_tui.process(scan, out, {"method": "ubp"}, report=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert raised.value.errno == errno.EFBIG
    assert not list(out.iterdir())
    assert pa_tui.process(scan, out, {"method": "ubp"}).volume("ubp").any()


@pytest.mark.parametrize(
    ("asked", "named"), [(("direct", "xy"), '"ubp"'), (("ubp", "zx"), "xz"), (("ubp", "xy", 4), "only 1 frames")]
)
def test_asking_for_what_a_result_lacks_says_what_it_has(asked, named):
    with pytest.raises(ResultError, match=named):
        Result(STORED / "run-001-zs-a2a.h5").projection(*asked)


def test_the_table_marks_runs_of_data_that_were_replaced(tmp_path):
    scan, out = tmp_path / "a.hdf5", tmp_path / "out"
    for x_mm in (0.1, 0.5, 0.5):
        pa_tui.process(write_point(scan, ring_traces(point(x_mm, 0))), out, {"method": "ubp"})
    rows = csv.DictReader(export_table(out, tmp_path / "runs.csv").read_text("utf-8-sig").splitlines())
    assert [row["superseded"] for row in rows] == ["1", "0", "0"]


def test_equal_names_in_different_folders_do_not_collide(tmp_path):
    assert scan_folder(tmp_path, Path("/a/scan.h5")) != scan_folder(tmp_path, Path("/b/scan.h5"))


def test_concurrent_edits_all_count_and_unknown_fields_survive(tmp_path):
    (tmp_path / "notes.json").write_text('{"from_a_later_release": 1}')

    def append(letter):
        with edit_notes(tmp_path) as notes:
            notes.note += letter

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, "abcdefgh"))
    assert sorted(read_notes(tmp_path).note) == list("abcdefgh")
    assert read_notes(tmp_path).from_a_later_release == 1


def test_damaged_notes_are_never_overwritten(tmp_path):
    (tmp_path / "notes.json").write_text('{"note": "precious')
    with pytest.raises(ResultError, match=r"notes\.json is damaged"), edit_notes(tmp_path):
        pass
    assert "precious" in (tmp_path / "notes.json").read_text()


def test_leftovers_go_but_a_live_writers_file_stays(tmp_path):
    (tmp_path / ".0123456789abcdef.partial").write_text("killed")
    (tmp_path / ".someone-elses.partial").write_text("not ours")
    with partial_file(tmp_path) as live:
        live.write_text("working")
        remove_leftovers(tmp_path)
        assert sorted(path.read_text() for path in tmp_path.glob(".*.partial")) == ["not ours", "working"]


def test_only_settings_that_shape_the_image_change_the_digest():
    def digest(**changes):
        return settings_digest(load_settings(None, {key.replace("__", "."): value for key, value in changes.items()}))

    assert digest() == digest(
        device="cpu", input__ignore="x", metrics__self_check=0, pat_adn__checkpoint="x", zs_a2a__recipe="fast"
    )
    assert (
        len({digest(), digest(seed=1), digest(zs_a2a__subset=9), digest(grid__spacing_mm=1), digest(method="ubp")}) == 5
    )
