"""Exports are read back with each format's own library, and held against an absorber at a known place."""

import csv
import errno
import json
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from pa_tui.cli import app
from pa_tui.config import load_settings
from pa_tui.errors import ResultError, SettingsError
from pa_tui.export import export_result, export_table, volumes
from pa_tui.export.cells import cell
from pa_tui.geometry import arrays
from pa_tui.pipeline.run import process
from pa_tui.results import Result, edit_notes
from pa_tui.simulate import Phantom, pressure, write_ipasc
from tests.support import writers

POINT_MM = np.array([1.5, -0.7, 2.3])
FOV = np.array([0, 2.4, -2, 0, 1.4, 3]) * 1e-3
FAST = {"method": "zs-a2a", "device": "cpu", "grid.spacing_mm": 0.2, "zs_a2a.steps": 5}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Three frames at two wavelengths, each with an amplitude of its own, on an off-centre grid of unequal sides."""
    folder, positions = tmp_path_factory.mktemp("lab"), arrays.sphere(64, 0.02)
    traces = pressure(Phantom(POINT_MM[None] * 1e-3, np.ones(1), 2e-4), positions, samples=768)
    source = folder / "scanner" / "=cmd [x].hdf5"
    source.parent.mkdir()
    write_ipasc(source, traces[:, :, None, None] * np.float32([[1, 2, 3], [4, 5, 6]]), positions, FOV)
    return Result(process(source, load_settings(None, FAST), folder / "results").path)


@pytest.fixture
def results(result, tmp_path):
    return shutil.copytree(result.path.parents[1], tmp_path / "results")


@pytest.fixture(scope="module")
def files(result, tmp_path_factory):
    return {path.name: path for path in export_result(result.path, tmp_path_factory.mktemp("exports"))}


def read_png(path):
    with Image.open(path) as picture:
        picture.load()
    return picture


def peak(image):
    return np.array(np.unravel_index(np.argmax(image), image.shape))


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_nifti_puts_the_absorber_where_it_is(result, files):
    image = nibabel.load(files["ubp_w2.nii"])
    assert image.header.get_zooms()[:3] == pytest.approx((0.2, 0.2, 0.2))
    assert image.header.get_xyzt_units()[0] == "mm"
    assert nibabel.affines.apply_affine(image.affine, peak(image.dataobj[..., 0])) == pytest.approx(POINT_MM, abs=1e-3)
    np.testing.assert_array_equal(image.dataobj[..., 2].T, result.volume("ubp", 2, 1))


def test_tiff_is_a_calibrated_hyperstack(result, files):
    with tifffile.TiffFile(files["ubp.tif"]) as tiff:
        stack, about, page = tiff.asarray(), tiff.imagej_metadata, tiff.pages[0]
        assert (tiff.series[0].axes, about["unit"]) == ("TZCYX", "mm")
        steps = [*(1 / value for value in page.resolution), about["spacing"]]
    place = peak(stack[0, :, 0])[::-1] - [about[f"{axis}origin"] for axis in "xyz"]
    assert place * steps * [1, -1, 1] == pytest.approx(POINT_MM, abs=1e-3)  # ImageJ's y grows downwards
    np.testing.assert_array_equal(stack[2, :, 1], result.volume("ubp", 2, 1)[:, ::-1])


def test_mat_holds_the_values_and_their_axes(result, files):
    mat = scipy.io.loadmat(files["ubp_w1.mat"], squeeze_me=True)
    place = [mat[f"{axis}_mm"][index] for axis, index in zip("xyz", peak(mat["ubp"][..., 0]), strict=True)]
    assert place == pytest.approx(POINT_MM)
    np.testing.assert_array_equal(mat["ubp"][..., 1].T, result.volume("ubp", 1, 0))


def test_long_series_keep_every_frame(result, tmp_path, monkeypatch):
    monkeypatch.setattr(volumes, "MAT_PART_BYTES", 2 * 4 * result.grid.size)
    monkeypatch.setattr(volumes, "NIFTI1_LONGEST", 2)
    monkeypatch.setattr(volumes, "TIFF_BYTES", 1)
    files = {path.name: path for path in export_result(result.path, tmp_path, ["mat", "nifti", "tiff"])}
    parts = [scipy.io.loadmat(files[f"ubp_w1_frames{span}.mat"])["ubp"] for span in ("1-2", "3-3")]
    expected = np.stack([result.volume("ubp", frame).T for frame in range(3)], -1)
    np.testing.assert_array_equal(np.concatenate(parts, -1), expected)
    np.testing.assert_array_equal(nibabel.load(files["ubp_w1.nii"]).dataobj, expected)
    np.testing.assert_array_equal(tifffile.imread(files["ubp.tif"])[:, :, 0, ::-1].T, expected)


def test_pngs_have_a_pixel_for_each_voxel_and_share_one_scale(result, files):
    dim, bright = (read_png(files[name]) for name in ("ubp_w1_xy_frame2.png", "ubp_w2_xy_frame3.png"))
    assert (np.max(dim), np.max(bright)) == (85, 255)
    assert bright.size == (12, 10) and bright.info["dpi"] == pytest.approx((127, 127))
    row, column = peak(np.array(bright))
    assert (result.grid.x[column], result.grid.y[::-1][row]) == pytest.approx(POINT_MM[:2] * 1e-3)


def test_cleaned_files_say_that_they_are_not_quantitative(files):
    assert not [name for name in files if "clean" in name and "not-quantitative" not in name]
    stem = "clean-not-quantitative"
    with tifffile.TiffFile(files[f"{stem}.tif"]) as tiff:
        assert "not quantitative" in tiff.imagej_metadata["Info"]
    assert b"not quantitative" in nibabel.load(files[f"{stem}_w1.nii"]).header["descrip"].item()
    assert "not quantitative" in scipy.io.loadmat(files[f"{stem}_w1.mat"])["description"][0]
    assert "not quantitative" in read_png(files[f"{stem}_w1_xz_frame1.png"]).info["Description"]


def test_an_uneven_sweep_keeps_each_plane_at_its_own_z(tmp_path):
    source = writers.ithera(tmp_path / "Scan_1", np.arange(1, 5)[:, None, None] * writers.TRACES, z=[1, 1.5, 2, 3.5])
    result = Result(process(source, load_settings(None, FAST | {"method": "ubp"}), tmp_path / "results").path)
    files = {path.name: path for path in export_result(result.path, tmp_path / "exports")}
    image, stored = nibabel.load(files["ubp.nii"]), result.volume("ubp")
    assert (image.affine[2, 2], image.affine[2, 3], image.shape[2]) == pytest.approx((0.5, 1, 6))
    np.testing.assert_allclose(image.get_fdata().T[[0, 1, 2, 5]], stored, atol=1e-5 * stored.max())
    assert scipy.io.loadmat(files["ubp.mat"])["z_mm"].ravel() == pytest.approx([1, 1.5, 2, 3.5])
    assert read_png(files["ubp_xz.png"]).height == pytest.approx(2.5 / 0.2 + 1, abs=1)


def test_nothing_is_overwritten(results, tmp_path):
    run = next(results.glob("*/*.h5"))
    mine = [*export_result(run, tmp_path / "out", ["nifti"]), export_table(results, tmp_path / "out/runs.csv")]
    for path in mine:
        path.write_text("my edits")
    again = [*export_result(run, tmp_path / "out", ["nifti"]), export_table(results, tmp_path / "out/runs.csv")]
    assert len(again) == len(mine) and not {*again} & {*mine}
    assert {path.read_text() for path in mine} == {"my edits"}


def test_a_failed_export_leaves_nothing(result, tmp_path, monkeypatch):
    def full_disk(result, folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pa_tui.export.volumes.write_mat", full_disk)
    outcome = CliRunner().invoke(app, ["export", str(result.path), "--format", "nii,MAT", "--out", str(tmp_path)])
    assert outcome.exit_code == 1 and "No space left" in outcome.stderr
    assert not list(tmp_path.iterdir())


def test_the_table_has_scores_and_notes_and_outlives_a_damaged_run(result, results, tmp_path):
    (folder,) = (path.parent for path in results.glob("*/*.h5"))
    with edit_notes(folder) as notes:
        notes.note, notes.keeper = '@SUM(1)\nMäuse, "left"', result.path.name
        notes.self_checks[result.path.name] = {"psnr": {"ubp": -1.5, "clean": 3.0}, "reference": "self-check"}
    (folder / "run-002-ubp.h5").write_bytes(b"cut short")
    good, damaged = rows(export_table(results, tmp_path / "runs.csv"))
    assert (good["scan"], good["note"]) == ("'=cmd [x].hdf5", '\'@SUM(1)\\nMäuse, "left"')
    assert (good["psnr_ubp"], good["reference"], good["keeper"], good["subset"]) == ("-1.5", "self-check", "1", "50")
    assert float(good["cnr_ubp"]) == pytest.approx(result.metrics["cnr"]["ubp"], rel=1e-5)
    assert "cannot be read" in damaged["error"]


@given(st.text(" =+-@＝;,\"'\t\r\na1\udc80"))
def test_no_text_becomes_a_formula_whichever_separator_the_spreadsheet_takes(text):
    lines = []
    csv.writer(type("File", (), {"write": lines.append})).writerow(["first", cell(text), "last"])
    lines[0].encode()
    for separator in ",;\t":
        (cells,) = csv.reader(lines[0].splitlines(), delimiter=separator)
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@＝"))]


def test_the_command_exports_beside_the_results_without_torch(result, results):
    check = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); import pa_tui.cli as c; c.main()"
    )
    command = [sys.executable, "-c", check, "export", str(results), "--json"]
    output = subprocess.run(command, cwd=result.source.parent, capture_output=True, text=True, check=True).stdout
    run, listing, torch_loaded = output.splitlines()
    assert json.loads(run)["folder"] == str(results / "exports" / "_cmd_x__run-001-zs-a2a")
    assert json.loads(listing)["files"] == [str(results / "exports/runs.csv")]
    assert torch_loaded == "False"
    assert list(result.source.parent.iterdir()) == [result.source]


def test_wrong_input_is_named_and_writes_nothing(result):
    def failure(*arguments):
        return CliRunner().invoke(app, ["export", *map(str, arguments)])

    scanner = result.source.parent
    assert isinstance(failure(result.path, "--format", "jpeg").exception, SettingsError)
    assert isinstance(failure(scanner).exception, ResultError)
    assert "does not exist" in str(failure(scanner / "missing").exception)
    assert "is not a pa-tui result" in str(failure(result.source).exception)
    assert list(scanner.iterdir()) == [result.source]
