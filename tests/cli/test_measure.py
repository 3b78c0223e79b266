"""From a simulated scan with known blood to the numbers, through the command line and Python."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from typer.testing import CliRunner

import pa_tui
from pa_tui import Region, Result
from pa_tui.cli import app
from pa_tui.errors import AnalysisError, SettingsError
from pa_tui.geometry import arrays
from pa_tui.simulate import Phantom, Scene, pressure, write_ipasc, write_scan
from tests.support.stacks import blood

DIRECT = {"method": "ubp", "metrics.self_check": 0, "device": "cpu"}
BLOOD = {"phantom": "pair", "wavelengths_nm": (700, 760, 850), "noise": 0.3, "radius_mm": 15}
VEIN, ARTERY = "vein=-1.5,-1,-1,1", "artery=1,1.5,-1,1"
STORED = Path(__file__).parents[1] / "stored"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def table(*arguments, **wanted):
    rows = csv.DictReader(io.StringIO(run("measure", *arguments).stdout))
    return [row for row in rows if all(row[name] == value for name, value in wanted.items())]


def column(rows, name="mean"):
    return np.array([float(row[name]) for row in rows])


@pytest.fixture(scope="module")
def challenge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("challenge")
    options = "--phantom pair --array ring --radius-mm 15 --wavelengths 700,760,850 --frames 16 --noise 0.3"
    run("simulate", folder / "a.h5", *f"{options} --frame-interval-s 2.5 --challenge-s 22.5 --breathing-mm 0.2".split())
    return pa_tui.process(folder / "a.h5", folder / "results", DIRECT)


def series(tmp_path, saturations, **extras):
    """Processes one scan a minute, named against the order of time."""
    for number, so2 in enumerate(saturations):
        path = tmp_path / f"{9 - len(list(tmp_path.glob('*.h5')))}.h5"
        write_scan(path, Scene(array="ring", detectors=64, vein_so2=so2, seed=number, **BLOOD))
        os.utime(path, (0, 1.7e9 + 60 * (9 - int(path.stem))))
        yield pa_tui.process(path, tmp_path / "results", DIRECT | extras)


def test_both_vessels_are_read_and_the_step_is_at_its_second(challenge):
    vein, artery = (table(challenge.path, "--region", each, layer="sO2") for each in (VEIN, ARTERY))
    times = column(vein, "time_s")
    assert times.tolist() == [2.5 * frame for frame in range(16)] and column(vein, "frame").tolist() == [*range(16)]
    assert column(vein) == pytest.approx(np.where(times < 22.5, 0.6, 0.8), abs=0.03)
    assert column(artery) == pytest.approx(0.95, abs=0.03)


def test_the_table_python_and_the_maps_agree(challenge):
    region, rows = Region.parse(VEIN), table(challenge.path, "--region", VEIN, "--frame", 3)
    x, y = challenge.grid.x * 1e3, challenge.grid.y * 1e3
    inside = (abs(y) <= 1)[:, None] & (abs(x + 1.25) <= 0.25)
    expected = [challenge.volume("ubp", 3, index)[0, inside].mean() for index in range(3)]
    expected += [np.nanmean(layer[0, inside]) for layer in challenge.unmix(3).values()]
    assert [(row["layer"], row["wavelength_nm"]) for row in rows] == [
        *(("ubp", nm) for nm in ("700", "760", "850")),
        *((layer, "") for layer in ("Hb", "HbO2", "THb", "sO2")),
    ]
    assert column(rows) == pytest.approx(expected, rel=1e-5)
    assert [row["mean"] for row in pa_tui.measure(challenge.path, [region], frame=3)] == pytest.approx(
        expected, rel=1e-5
    )
    assert challenge.measure(region).mean["sO2"][3] == pytest.approx(expected[-1], rel=1e-5)
    assert "fluence not corrected" in run("measure", challenge.path, "--region", VEIN).stderr


def test_breaths_are_flagged_and_left_out_of_the_average(challenge, tmp_path):
    with h5py.File(challenge.source) as file:
        moved = file["simulation/shift_mm"][()] > 0
    assert np.array_equal(column(table(challenge.path, "--table", "motion"), "moved"), moved) and moved.sum() == 4
    expected = np.mean([challenge.volume("ubp", frame, 1) for frame in np.flatnonzero(~moved)], 0)
    assert challenge.still_average().volume("ubp", 0, 1) == pytest.approx(expected, abs=1e-6)
    (row,) = table(challenge.path, "--region", ARTERY, "--still", layer="sO2")
    assert float(row["mean"]) == pytest.approx(0.95, abs=0.01) and row["frame"] == ""

    run("export", challenge.path, "--still", "--format", "mat", "--out", tmp_path)
    assert pytest.approx(expected, abs=1e-6) == scipy.io.loadmat(next(tmp_path.glob("*-still/ubp_w2*")))["ubp"].T
    run("export", challenge.path, "--format", "mat", "--out", tmp_path)
    assert json.loads(next(tmp_path.glob("*ubp/run.json")).read_text())["frame_times_s"][:2] == [0, 2.5]


def test_a_volume_is_unmixed_and_its_breaths_are_flagged(tmp_path):
    write_scan(tmp_path / "a.h5", Scene(detectors=128, size=40, frames=8, breathing_mm=0.2, **BLOOD))
    result = pa_tui.process(tmp_path / "a.h5", tmp_path / "results", DIRECT)
    means = [result.measure(Region("a", (x, x + 0.6, -0.7, 0.7, -0.3, 0.3), "ellipse")).mean for x in (-1.1, 0.5)]
    assert [each["sO2"][0] for each in means] == pytest.approx([0.6, 0.95], abs=0.03)
    assert np.flatnonzero(result.motion.moved).tolist() == [5, 6] and result.unmix()["sO2"].shape == (40, 40, 40)
    average = result.still_average()
    assert np.array_equal(average.projection("ubp", "xz"), average.volume("ubp").max(1))


@pytest.mark.parametrize("deviation", [0.15e-3, 0.3e-3])
def test_a_ball_of_known_width_is_measured(tmp_path, deviation):
    positions, ball = arrays.sphere(512, 0.02), Phantom(np.array([[2.3e-4, -1.1e-4, 0.4e-4]]), np.ones(1), deviation)
    write_ipasc(tmp_path / "a.h5", pressure(ball, positions, samples=768), positions, [-2e-3, 2e-3] * 3)
    result = pa_tui.process(tmp_path / "a.h5", tmp_path / "results", DIRECT)
    rows = table(result.path, "--line", "across=-1.07,1.53,-1.11,0.89,0.04,0.04")
    assert column(rows, "fwhm_mm") == pytest.approx(2.355e3 * deviation, rel=0.05)
    assert column(rows, "distance_mm")[column(rows, "value").argmax()] == pytest.approx(1.64, abs=0.05)


def test_a_bare_file_takes_its_wavelengths_energies_and_interval_from_settings(tmp_path):
    scene = Scene(array="ring", detectors=64, radius_mm=15)
    sound = pressure(Phantom(np.zeros((1, 3)), np.ones(1), 2e-4), scene.positions, samples=640)
    np.save(tmp_path / "a.npy", np.tile((blood(0.7, (700, 850)) * [20, 11])[:, None, None] * sound, (3, 1, 1, 1)))
    bare = DIRECT | {
        "array.shape": "ring",
        "array.radius_mm": 15,
        "signal.sampling_rate_mhz": 40,
        "grid.fov_mm": scene.fov,
    }
    bare |= {"input.axes": "frame,wavelength,detector,time"}
    unknown = run(
        "measure", pa_tui.process(tmp_path / "a.npy", tmp_path / "r", bare).path, "--region", "a=-.2,.2,-.2,.2"
    )
    assert "signal.wavelengths_nm" in unknown.stderr and "signal.frame_interval_s" in unknown.stderr
    assert "a.npy,a,2,,ubp,," in unknown.stdout
    bare |= {"signal.wavelengths_nm": [700, 850], "signal.pulse_energies": [20, 11], "signal.frame_interval_s": 0.5}
    rows = table(
        pa_tui.process(tmp_path / "a.npy", tmp_path / "r", bare).path, "--region", "a=-.2,.2,-.2,.2", layer="sO2"
    )
    assert column(rows) == pytest.approx(0.7, abs=0.01) and column(rows, "time_s").tolist() == [0, 0.5, 1]


def test_a_band_limited_linear_probe_is_measured_by_its_envelope(tmp_path):
    positions = arrays.linear(64, 0.2e-3)
    sound = pressure(Phantom(np.array([[5e-4, 0, 6e-3]]), np.ones(1)), positions, samples=512)
    extras = {"meta_data/acquisition_wavelengths": np.array([700, 850])}
    fov = [-3e-3, 3e-3, 0, 0, 3e-3, 9e-3]
    write_ipasc(tmp_path / "a.h5", sound[..., None] * blood(0.6, (700, 850)), positions, fov, extras=extras)
    result = pa_tui.process(tmp_path / "a.h5", tmp_path / "r", DIRECT | {"signal.band_mhz": [3, 8]})
    course = result.measure(Region("a", (0.2, 0.8, 0, 0, 5.6, 6.4)))
    assert (course.mean["envelope"] > 10 * abs(course.mean["ubp"])).all()
    assert course.mean["sO2"] == pytest.approx([0.6], abs=0.01)


def test_carried_regions_make_a_course_over_the_scans_and_reach_the_report(tmp_path):
    scans, name = series(tmp_path, [0.5, 0.6, 0.7, 0.8]), "=<b>v</b>"
    before, first = next(scans), next(scans)
    run(
        "measure", first.path, "--region", f"{name}=-1.5,-1,-1,1", "--line", "w=-2,0,0,0", "--table", "means", "--carry"
    )
    later = list(scans)
    again = pa_tui.process(before.source, tmp_path / "results", DIRECT)
    assert [list(Result(each.path).regions) for each in (again, first, *later)] == [[], *[[name, "w"]] * 3]
    rows = table(tmp_path / "results", layer="sO2")
    assert column(rows, "time_s").tolist() == [0, 60, 120] and {row["region"] for row in rows} == {f"'{name}"}
    assert column(rows) == pytest.approx([0.6, 0.7, 0.8], abs=0.03)

    page = Path(run("report", tmp_path / "results").stdout.strip()).read_text()
    assert "<b>v" not in page and "&lt;b&gt;v" in page and f"{column(rows)[0]:.1%}" in page
    assert all(text in page for text in ("Over the scans", "Spectrum", "at half maximum", "fluence not corrected"))


def test_a_scan_that_the_question_does_not_fit_is_left_out_of_a_folder(challenge, tmp_path):
    (single,) = series(tmp_path, [0.6])
    outcome = run("measure", single.path, challenge.path, "--table", "motion")
    assert len(outcome.stdout.splitlines()) == 17 and "too few frames" in outcome.stderr
    assert "4 of 16 frames moved" in outcome.stderr


def test_regions_follow_a_renamed_scan(tmp_path):
    (result,) = series(tmp_path, [0.6])
    result.keep_regions([Region.parse(VEIN)])
    renamed = result.source.rename(tmp_path / "liver.h5")
    assert pa_tui.process(renamed, tmp_path / "results", DIRECT).regions == {"vein": Region.parse(VEIN)}


def test_only_a_method_that_keeps_ratios_is_unmixed(tmp_path):
    (peeled,) = series(tmp_path, [0.6], method="peel")
    rows = table(peeled.path, "--region", VEIN, "--region", ARTERY, "--cleaned", layer="sO2", image="clean")
    assert column(rows) == pytest.approx([0.6, 0.95], abs=0.03)
    network = pa_tui.process(peeled.source, tmp_path / "results", DIRECT | {"method": "zs-a2a", "zs_a2a.steps": 2})
    with pytest.raises(AnalysisError, match="zs-a2a does not keep the ratios"):
        network.unmix(kind="clean")
    assert {row["layer"] for row in table(network.path, "--region", VEIN, "--cleaned")} == {"clean"}


def test_results_of_the_first_release_are_measured(challenge, tmp_path):
    old = Result(shutil.copytree(STORED / "result-v1", tmp_path / "old") / "run-001-zs-a2a.h5")
    (row,) = table(old.path, "--region", "all=-99,99,-99,99")
    assert float(row["mean"]) == pytest.approx(old.volume("ubp").mean(), rel=1e-4)

    path = shutil.copy(challenge.path, tmp_path)  # as that release wrote it: with no times
    with h5py.File(path, "r+") as file:
        details = json.loads(file.attrs["details"])
        new = ("frame_times_s", "first_timestamp_s", "scan_written")
        file.attrs["details"] = json.dumps({key: value for key, value in details.items() if key not in new})
    assert column(table(path, "--region", VEIN, layer="sO2"), "time_s")[:3].tolist() == [0, 2.5, 5]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ("", AnalysisError, "no box or ellipse"),
        ("--region liver=20,30,0,1", AnalysisError, '"liver" lies outside'),
        ("--region a=0,1,0,1 --ellipse a=0,1,0,1", SettingsError, 'Two regions are named "a"'),
        ("--region a=0,1,0,1 --frame 16", AnalysisError, "no frame 16"),
        ("--region a=0,1,0,1 --spectra {}", AnalysisError, "ICG in .*ICG.csv misses 850 nm"),
        ("--region a=0,1,0,1 --set signal.frame_interval_s=1", SettingsError, "Reprocess"),
        ("--region a=0,1,0,1 --line b=0,1,0,1", SettingsError, "--table"),
        ("--table widths", SettingsError, "means, profiles, motion"),
    ],
)
def test_bad_input_is_named(challenge, tmp_path, options, error, message):
    (tmp_path / "ICG.csv").write_text("700,1\n750,2\n800,3\n")
    with pytest.raises(error, match=message):
        run("measure", challenge.path, *options.format(tmp_path / "ICG.csv").split())
