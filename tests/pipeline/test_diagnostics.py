import json

import numpy as np
import pytest

from pa_tui.config import load_settings, override
from pa_tui.errors import Cancelled, ScanError
from pa_tui.geometry import arrays
from pa_tui.pipeline import diagnostics
from pa_tui.pipeline.diagnostics import run_diagnostic
from pa_tui.pipeline.run import process
from pa_tui.results import Result
from pa_tui.simulate import Phantom, Scene, pressure, write_ipasc, write_scan
from tests.support import writers

SETTINGS = load_settings(None, {"method": "ubp", "device": "cpu", "grid.spacing_mm": 0.1})
PLANE = [-2e-3, 2e-3, -1.5e-3, 1.5e-3, 0, 0]
RING = arrays.ring(64, 0.02)


def point(x, y):
    return pressure(Phantom(np.array([[x, y, 0]]), np.ones(1)), RING, samples=768)


def brightest(answer):
    row, column = np.unravel_index(answer["image"].argmax(), answer["image"].shape)
    return pytest.approx((answer["columns"][column], answer["rows"][row]), abs=1.5e-4)


@pytest.fixture
def source(tmp_path):
    write_ipasc(tmp_path / "point.hdf5", point(1e-3, -5e-4), RING, PLANE)
    return tmp_path / "point.hdf5"


def test_a_plane_is_the_slice_that_the_pipeline_would_give_at_that_speed(tmp_path):
    source = tmp_path / "vessels.hdf5"
    write_scan(source, Scene(detectors=48, size=20))
    result = Result(process(source, SETTINGS, tmp_path / "out", overrides={"signal.speed_of_sound": 1503}).path)
    for view, across in (("xy", result.grid.z), ("xz", result.grid.y), ("yz", result.grid.x)):
        answer = run_diagnostic("plane", source, SETTINGS, {"speed": 1503, "view": view, "index": 7})
        expected = result.slice("ubp", view, 7)
        np.testing.assert_allclose(answer["image"], expected, atol=2e-3 * np.abs(expected).max())
        assert (answer["view"], answer["position"]) == (view, across[7])


def test_a_nudge_reads_nothing_until_the_scan_changes(source, monkeypatch):
    reads, load_frame = [], diagnostics.load_frame
    monkeypatch.setattr(diagnostics, "load_frame", lambda *arguments: reads.append(1) or load_frame(*arguments))
    sharp, blurred = (run_diagnostic("plane", source, SETTINGS, {"speed": speed}) for speed in (1500, 1540))
    assert brightest(sharp) == (1e-3, -5e-4)
    assert sharp["image"].max() > 3 * blurred["image"].max()
    assert len(reads) == 1
    write_ipasc(source, point(-1e-3, 1e-3), RING, PLANE)
    assert brightest(run_diagnostic("plane", source, SETTINGS, {})) == (-1e-3, 1e-3)


def test_frames_and_wavelengths_are_told_apart(source):
    shots = [[point(x, y) for y in (-1e-3, 1e-3)] for x in (-1e-3, 1e-3)]
    write_ipasc(source, np.moveaxis(shots, (0, 1), (2, 3)), RING, PLANE)
    assert brightest(run_diagnostic("plane", source, SETTINGS, {"wavelength": 1, "frame": 0})) == (1e-3, -1e-3)
    assert brightest(run_diagnostic("plane", source, SETTINGS, {"wavelength": 0, "frame": 1})) == (-1e-3, 1e-3)
    with pytest.raises(ScanError, match="no frame 3"):
        run_diagnostic("plane", source, SETTINGS, {"frame": 2})


def test_a_slice_of_a_sweep_is_its_frame(tmp_path):
    source = writers.ithera(tmp_path / "Scan_1", np.arange(1, 4)[:, None, None] * writers.TRACES, z=[1, 2, 4])
    answers = [run_diagnostic("plane", source, SETTINGS, {"view": "xy", "index": index}) for index in (0, 2)]
    assert answers[1]["image"].max() == pytest.approx(3 * answers[0]["image"].max(), rel=0.05)


def test_the_search_gives_candidates_with_pictures_and_can_be_cancelled(source):
    answer = run_diagnostic("focus", source, override(SETTINGS, {"signal.speed_of_sound": 1440}), {})
    assert answer["confident"] and json.loads(answer["settings"][0])["signal.speed_of_sound"] == pytest.approx(
        1500, abs=2
    )
    assert brightest(answer | {"image": answer["pictures"][0]}) == (1e-3, -5e-4)

    def cancel(progress):
        raise Cancelled

    with pytest.raises(Cancelled):
        run_diagnostic("focus", source, SETTINGS, {}, cancel)


def test_variation_is_low_on_the_absorber_and_high_on_its_streaks(source):
    direct, variation = (run_diagnostic(name, source, SETTINGS, {})["image"] for name in ("plane", "variation"))
    assert variation.flat[direct.argmax()] < 5
    assert np.median(variation[np.abs(direct) < 0.05 * direct.max()]) > 25
    assert variation.min() >= 0 and variation.max() <= 100


def test_the_sinogram_keeps_single_spikes_and_marks_bad_channels(tmp_path):
    traces = 100 + np.random.default_rng(0).standard_normal((600, 2500), np.float32)
    traces[10, 1001], traces[300, 2499], traces[599], traces[450, 7] = 150, 40, 100, np.nan
    write_ipasc(tmp_path / "wide.hdf5", traces, arrays.ring(600, 0.04), PLANE)
    answer = run_diagnostic("sinogram", tmp_path / "wide.hdf5", SETTINGS, {})
    sinogram = answer["sinogram"]
    assert sinogram.shape == (len(answer["bad"]), len(answer["time_us"])) == (512, 1024)
    assert sinogram[8:10].max() == pytest.approx(50, abs=1)
    assert answer["time_us"][sinogram.max(0).argmax()] == pytest.approx(1001 / 40, abs=0.1)
    assert sinogram.min() == pytest.approx(-60, abs=1)
    assert np.flatnonzero(answer["bad"]).tolist() == [384, 511]


def test_a_scan_that_is_gone_is_named(source):
    run_diagnostic("plane", source, SETTINGS, {})
    source.unlink()
    with pytest.raises(ScanError, match=r"point\.hdf5.*raw scan"):
        run_diagnostic("plane", source, SETTINGS, {})
