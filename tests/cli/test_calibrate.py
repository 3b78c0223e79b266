import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import pa_tui
from pa_tui.cli import app
from pa_tui.config import load_settings
from pa_tui.errors import PaTuiError
from tests.support.scenes import point, ring_traces

STATED = ["--set=array.shape=ring", "--set=array.radius_mm=9", "--set=signal.sampling_rate_mhz=40"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    np.save("scan.npy", ring_traces(point(0.55, -0.35)))


def calibrate(*arguments):
    return CliRunner().invoke(app, ["calibrate", *STATED, *arguments], catch_exceptions=False)


def test_json_is_alone_on_standard_output_and_nothing_is_written():
    answer = json.loads(calibrate("scan.npy", "--json").stdout)
    assert answer.keys() == {"confident", "candidates"} and answer["confident"] is True
    assert answer["candidates"][0].keys() == {"agreement", "settings"}
    assert answer["candidates"][0]["settings"]["array.radius_mm"] == pytest.approx(8, abs=0.02)
    assert not Path("config.toml").exists()


def test_one_command_writes_all_that_the_next_scan_needs():
    output = calibrate("scan.npy", "--write").stdout
    assert "@" in output and "cannot tell apart" in output and "Saved in config.toml" in output
    image = pa_tui.reconstruct(pa_tui.load("scan.npy", config="config.toml"))
    _, row, column = np.unravel_index(image.ubp.argmax(), image.ubp.shape)
    assert (image.grid.x[column], image.grid.y[row]) == pytest.approx((0.55e-3, -0.35e-3), abs=6e-5)


def test_a_doubtful_answer_is_written_only_if_it_is_picked():
    np.save("noise.npy", np.random.default_rng(0).normal(size=(32, 384)))
    with pytest.raises(PaTuiError, match="--pick N"):
        calibrate("noise.npy", "--write")
    with pytest.raises(PaTuiError, match="--pick 4"):
        calibrate("noise.npy", "--write", "--pick", "4")
    assert not Path("config.toml").exists()
    second = json.loads(calibrate("noise.npy", "--json", "--write", "--pick", "2").stdout)["candidates"][1]["settings"]
    assert load_settings(Path("config.toml")).array.radius_mm == second["array.radius_mm"]
