import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pa_tui.cli import app
from tests.support import writers
from tests.support.scenes import write_point


def run(folder, *arguments):
    return subprocess.run([sys.executable, "-m", "pa_tui", *arguments], cwd=folder, capture_output=True, text=True)


def test_a_bad_scan_fails_alone_and_only_json_is_on_standard_output(tmp_path):
    good = write_point(tmp_path / "day" / "good.hdf5")
    (tmp_path / "cut\x1b[31m.hdf5").write_bytes(good.read_bytes()[:5000])
    done = run(tmp_path, "process", ".", "--json", "--set", "zs_a2a.steps=20")
    lines = {line["status"]: line for line in map(json.loads, done.stdout.splitlines())}
    assert done.returncode == 1
    assert Path(lines["done"]["result"]).is_relative_to(tmp_path / "results")
    assert (lines["done"]["source"], lines["done"]["error"]) == (str(good), None)
    assert (
        lines["done"]["seconds"]["total"]
        > lines["done"]["seconds"]["clean"]
        > 0
        < lines["done"]["seconds"]["backproject"]
    )
    assert lines["failed"]["result"] is None
    assert "truncated: 5,000 of" in lines["failed"]["error"]
    assert "\x1b" not in done.stderr + done.stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--set zs_a2a.subst=3", "zs_a2a.subset"),
        ("--set metrics.signal.delay_us=3", "Put delay_us under [signal]"),
        ("--set zs_a2a.subset=140%", "140%"),
        ("--method sharpen", "method"),
        ("--sweep 12,lots", "lots"),
        ("--reference gone.h5", "gone.h5"),
        ("--method pat-adn --set pat_adn.checkpoint=gone", "gone"),
    ],
)
def test_wrong_settings_exit_with_2_before_any_work(tmp_path, arguments, named):
    done = run(tmp_path, "process", "a.hdf5", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert named in done.stderr


def test_an_ithera_file_stands_for_its_folder_and_ignored_names_are_left_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = writers.ithera(tmp_path / "Scan_1")
    (tmp_path / "Laser_LOG.txt").write_text("warm-up done")
    arguments = ["process", ".", "Scan_1/Scan_1.msot", "--json", "--method", "ubp", "--set", "input.ignore=*_log.txt"]
    done = CliRunner().invoke(app, arguments)
    assert (done.exit_code, [json.loads(line)["source"] for line in done.stdout.splitlines()]) == (0, [str(folder)])


def test_a_sweep_makes_a_run_for_each_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["process", str(write_point(tmp_path / "a.hdf5")), "--json", "--set", "zs_a2a.steps=10"]
    done = CliRunner().invoke(app, [*arguments, "--sweep", "20,50%"])
    assert [json.loads(line)["metrics"]["subset"] for line in done.stdout.splitlines()] == [20, 16]


@pytest.mark.parametrize("command", [["--help"], ["status", "."], ["inspect", "a.hdf5"]])
def test_the_light_commands_import_no_torch(tmp_path, command):
    write_point(tmp_path / "a.hdf5")
    call = [sys.executable, "-X", "importtime", "-m", "pa_tui", *command]
    done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout
    assert "typer" in imported
    assert not imported & {"torch", "numba", "textual"}
