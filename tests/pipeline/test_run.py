import json
import os
from dataclasses import replace
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from PIL import Image

import pa_tui
from pa_tui.errors import Cancelled, IncompleteScanError, MethodError
from pa_tui.pipeline import batches, imaging
from pa_tui.pipeline.self_check import self_check
from pa_tui.progress import Stage
from pa_tui.results import edit_notes, read_notes, run_files, scan_folder
from pa_tui.simulate import Scene, write_scan
from tests.support import writers
from tests.support.engine import until
from tests.support.scenes import brightest_mm, point, ring_traces, write_point

BRIEF = {"zs_a2a.steps": 20, "grid.spacing_mm": 0.1}
DIRECT = {"method": "ubp", "grid.spacing_mm": 0.1}


@pytest.fixture
def scan(tmp_path):
    return write_point(tmp_path / "hot" / "a.hdf5")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_the_result_file_has_the_promised_layout(scan, out):
    path = pa_tui.process(scan, out, BRIEF).path
    with h5py.File(path) as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("pa-tui-result", 1)
        assert file.attrs["source"] == str(scan)
        assert file["ubp"].shape == file["clean"].shape == (1, 1, 1, 24, 32)
        assert file["ubp"].dtype == file["clean"].dtype == np.float32
        assert np.allclose(file["x"], np.linspace(-1.55e-3, 1.55e-3, 32))
        assert file["subsets"][()].sum(1).tolist() == [25, 25]
        settings = json.loads(file.attrs["settings"])
        assert (settings["seed"], settings["signal"]["speed_of_sound"], settings["signal"]["filter"]) == (
            0,
            1500,
            "ubp",
        )
        assert json.loads(file.attrs["metrics"])["cnr"]["clean"] > 0
    assert Image.open(path.with_suffix(".png")).getextrema() == (0, 255)


def test_reprocessing_adds_a_run_and_keeps_the_regions(scan, out):
    first = pa_tui.process(scan, out, DIRECT)
    before = first.path.read_bytes()
    second = pa_tui.process(scan, out, BRIEF | {"signal.speed_of_sound": 1400})
    assert run_files(scan_folder(out, scan)) == [first.path, second.path] == sorted(out.rglob("*.h5"))
    assert first.path.read_bytes() == before
    assert first.kinds == ("ubp",)
    assert first.metrics["regions"] == second.metrics["regions"]
    assert first.settings_digest != second.settings_digest


@pytest.mark.parametrize("shots_a_batch", [1, 3, 100])
def test_every_frame_and_wavelength_lands_in_its_place_after_one_training(tmp_path, out, monkeypatch, shots_a_batch):
    monkeypatch.setattr(batches, "BATCH_VALUES", shots_a_batch * 32 * 384)
    places = [[(round(0.2 * frame - 0.65, 2), 0.45 - wavelength) for frame in range(7)] for wavelength in range(2)]
    traces = np.array([[ring_traces(point(*place)) for place in row] for row in places]).transpose(2, 3, 0, 1).copy()
    traces[5, :, :, 4] = np.nan
    result = pa_tui.process(write_point(tmp_path / "a.hdf5", traces), out, BRIEF)
    for wavelength, frame in np.ndindex(2, 7):
        for kind in result.kinds:
            found = brightest_mm(result.volume(kind, frame, wavelength), result.grid)
            assert found[:2] == pytest.approx(places[wavelength][frame])
    assert len(result.losses["total"]) == 20
    assert result.flags == ("1 non-finite channel (5)",)


def test_automatic_regions_follow_a_corrected_geometry_but_an_operators_stay(scan, out):
    turned = DIRECT | {"array.shape": "ring", "array.radius_mm": 8, "array.start_deg": 180}
    wrong, right = (pa_tui.process(scan, out, settings).metrics for settings in (turned, DIRECT))
    assert wrong["regions"] != right["regions"]
    assert right["cnr"]["ubp"] == pytest.approx(wrong["cnr"]["ubp"], rel=0.1)
    with edit_notes(scan_folder(out, scan)) as notes:
        notes.regions = replace(notes.regions, signal=(0, 1e-3, -1e-3, 0))
    assert pa_tui.process(scan, out, turned).metrics["regions"]["signal"] == [0, 1e-3, -1e-3, 0]


def test_frames_at_successive_heights_become_one_volume_with_projections(tmp_path, out):
    heights, points = [3.0, 2.5, 1.0], [{(1.0, 0.4): 0.5}, {(-2.0, 1.0): 1}, {(0.0, 0.0): 0.3}]
    pulses = np.stack([writers.waves(points=each) for each in points])[:, None]
    path = writers.patato(tmp_path / "sweep.hdf5", pulses, **{"Z-POS": np.c_[heights]})
    result = pa_tui.process(path, out, BRIEF | writers.GRID)
    assert (result.frames, result.grid.shape) == (1, (3, 31, 31))
    for kind in ("ubp", "clean"):
        assert brightest_mm(result.volume(kind), result.grid) == (-2, 1, 2.5)
        for view, axis in (("xy", 0), ("xz", 1), ("yz", 2)):
            assert np.array_equal(result.projection(kind, view), result.volume(kind).max(axis))


def test_an_empty_first_frame_stays_empty_and_the_rest_is_cleaned(tmp_path, out, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_VALUES", 1)
    traces = ring_traces(point(0, 0))[:, :, None, None] * np.float32([0, 1])
    result = pa_tui.process(write_point(tmp_path / "a.hdf5", traces), out, BRIEF)
    assert not result.volume("clean", 0).any()
    assert not np.allclose(result.volume("clean", 1), result.volume("ubp", 1), atol=0)
    assert "1 of 2 frames empty" in result.flags


def test_a_dead_channel_is_left_out_of_the_image_and_the_subsets(scan, out):
    whole = pa_tui.process(scan, out, DIRECT).volume("ubp")
    traces = ring_traces(point(0.55, -0.35))
    traces[::4] = 0
    result = pa_tui.process(write_point(scan, traces), out, BRIEF)
    assert result.metrics["detectors"] == 24
    assert result.volume("ubp").max() == pytest.approx(whole.max(), rel=0.03)


def test_the_direct_image_is_shown_before_training(scan, out):
    events = []
    pa_tui.process(scan, out, BRIEF, report=events.append)
    shown = next(number for number, event in enumerate(events) if event.preview)
    assert events[shown].preview.kind == "ubp"
    assert shown < next(number for number, event in enumerate(events) if event.losses)


@pytest.mark.parametrize("stage", [Stage.READ, Stage.CLEAN, Stage.SCORE, Stage.WRITE])
def test_a_cancelled_run_leaves_nothing(scan, out, stage):
    def cancel(progress):
        if progress.stage == stage:
            raise Cancelled

    with pytest.raises(Cancelled):
        pa_tui.process(scan, out, BRIEF, report=cancel)
    assert not list(out.rglob("*"))


def test_a_scan_that_changes_while_it_is_read_gives_no_result(scan, out):
    with pytest.raises(IncompleteScanError, match="changed"):
        pa_tui.process(scan, out, DIRECT, report=lambda progress: progress.preview and os.utime(scan, (1, 1)))
    assert not list(out.rglob("*"))


def test_an_accepted_speed_beats_the_file_and_an_override_beats_both(scan, out):
    with edit_notes(scan_folder(out, scan)) as notes:
        notes.speed_of_sound = 1480
    assert pa_tui.process(scan, out, DIRECT).settings["signal"]["speed_of_sound"] == 1480
    assert (
        pa_tui.process(scan, out, DIRECT | {"signal.speed_of_sound": 1520}).settings["signal"]["speed_of_sound"] == 1520
    )


def test_the_self_check_scores_the_method_and_goes_in_the_notes(tmp_path, out):
    write_scan(path := tmp_path / "a.hdf5", Scene(phantom="discs", array="ring", detectors=96, size=128))
    result = pa_tui.process(path, out, {"zs_a2a.steps": 80, "zs_a2a.subset": 72})
    scores = self_check(result.path)
    assert scores["psnr"]["clean"] > scores["psnr"]["ubp"] + 1
    assert scores["reference"].startswith("self-check: 1/4")
    assert read_notes(result.path.parent).self_checks == {result.path.name: scores}


def test_the_self_check_gives_a_reason_where_it_means_nothing(scan, out):
    assert self_check(pa_tui.process(scan, out, DIRECT).path) == {"reference": "no self-check under 64 detectors"}


def test_a_reference_may_be_a_scan_or_its_result(scan, out):
    for reference in (scan, pa_tui.process(scan, out, DIRECT).path):
        metrics = pa_tui.process(scan, out, BRIEF | {"metrics.reference": str(reference)}).metrics
        assert metrics["psnr"]["ubp"] > 100 > metrics["psnr"]["clean"]
        assert metrics["reference"] == reference.name


def test_the_mouse_matches_patatos_own_image(real_data):
    path, half = real_data / "mouse_patato/test_data.hdf5", 24.975 / 332 * 333 / 2
    grid = {"grid.fov_mm": [-half, half, -half, half, 0, 0], "grid.spacing_mm": 24.975 / 332}
    with h5py.File(path, locking=False) as file:
        stored = file["recons/Reference Backprojection/0"][0, 0]
    assert np.corrcoef(pa_tui.reconstruct(pa_tui.load(path, grid)).ubp.ravel(), stored.ravel())[0, 1] >= 0.9


@pytest.mark.parametrize("error", [MethodError("It diverged."), ZeroDivisionError("a bug")])
def test_a_failed_cleaner_leaves_the_direct_image_once(scan, out, monkeypatch, error):
    monkeypatch.setattr(imaging, "clean", Mock(side_effect=error))
    for _ in range(2):
        with pytest.raises(type(error), match=r"The direct image is saved as run-001-ubp\.h5"):
            pa_tui.process(scan, out, BRIEF)
    (result,) = map(pa_tui.Result, out.rglob("*.h5"))
    assert result.kinds == ("ubp",) and brightest_mm(result.volume("ubp"), result.grid) == (0.55, -0.35, 0)
    assert [flag.code for flag in result.flags] == ["cleaning_failed"]


def test_the_direct_image_is_written_and_the_next_batch_read_while_the_cleaner_works(tmp_path, out, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_VALUES", 1)
    monkeypatch.setattr(batches, "check_frame", check_frame := Mock(wraps=batches.check_frame))
    path = write_point(tmp_path / "a.hdf5", ring_traces(point(0, 0))[:, :, None, None] * np.float32([1, 2, 3]))
    seen = []

    def while_training(progress):
        if progress.losses and not seen:
            # The focus check reads the first frame too.
            until(lambda: check_frame.call_count == 3 and next(out.glob(".*.partial")).stat().st_size > 4 * 24 * 32, 30)
            seen.append(check_frame.call_count)

    pa_tui.process(path, out, BRIEF, report=while_training)
    assert seen == [3]
