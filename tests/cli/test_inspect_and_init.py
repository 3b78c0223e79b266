"""`init` and `inspect`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pa_tui.cli import app
from pa_tui.config import Settings, load_settings
from pa_tui.config.keys import fields
from pa_tui.errors import SettingsError
from tests.support import writers as write

SHIPPED = Path(__file__).parents[2] / "config.toml"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_shipped_file_is_what_init_writes_and_holds_the_defaults(run):
    run("init")
    assert Path("config.toml").read_text() == SHIPPED.read_text(), "run `pa-tui init --force`"
    assert load_settings(SHIPPED).model_dump() == Settings().model_dump()
    with pytest.raises(SettingsError, match="--force"):
        run("init")


def test_every_commented_setting_is_described_and_loads_once_uncommented(tmp_path):
    assert all(field.description for field in fields().values())
    text = re.sub(r"(?m)^# (?=[a-z_.0-9]+ = |\[profiles)(?!positions)", "", SHIPPED.read_text())
    (tmp_path / "all.toml").write_text(text)
    assert load_settings(tmp_path / "all.toml").profiles


def test_what_the_sample_supplies_stays_commented_out(run, tmp_path):
    run("init", write.ipasc(tmp_path / "a.hdf5", speed_of_sound=1481.0), "--set", "grid.spacing_mm=0.2")
    assert "# speed_of_sound = 1481.0  # the sample supplies this" in Path("config.toml").read_text()
    assert load_settings(Path("config.toml")).model_dump() == load_settings(None, {"grid.spacing_mm": 0.2}).model_dump()


def test_what_the_sample_lacks_is_marked(run, tmp_path):
    assert "signal.sampling_rate_mhz" in run("init", write.npy(tmp_path / "a\n[b].npy")).stdout
    assert len(re.findall(r"# (sampling_rate_mhz|shape) = .*NEEDED", Path("config.toml").read_text())) == 2
    assert load_settings(Path("config.toml")).model_dump() == Settings().model_dump()


def test_inspect_says_where_each_value_came_from(run, tmp_path):
    path = write.ipasc(tmp_path / "\x1b[2J[red].hdf5", speed_of_sound=None)
    text = run("inspect", path, "--set", "signal.delay_us=1.5").stdout
    for line in ("sampling rate +from the file +20 MHz", "time zero +from a setting .* 1.5 us", "sound +assumed +1500"):
        assert re.search(line, text)
    assert text.count("oo") > 8
    assert "\\x1b[2J[red].hdf5" in text


def test_inspect_goes_on_past_a_bad_file(run, tmp_path):
    write.npy(tmp_path / "a.npy")
    write.patato(tmp_path / "b.hdf5")
    result = run("inspect", tmp_path, "--json")
    bad, good = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 1
    assert "signal.sampling_rate_mhz" in bad["error"]
    assert good["sampling_rate"] == {"value": 20, "origin": "file"}


def test_inspect_imports_nothing_heavy(tmp_path):
    path = write.ipasc(tmp_path / "a.hdf5", positions=write.arrays.sphere(48, 0.01))
    command = [sys.executable, "-X", "importtime", "-m", "pa_tui", "inspect", path, "--config", SHIPPED]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.search(r"\| +(torch|numba|scipy|textual|plotext)$", imported, re.MULTILINE)


def test_inspect_says_what_a_run_needs_and_when_it_cannot_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("pa_tui.results.needs.memory_limit", lambda: 10**9)
    path = str(write.ipasc(tmp_path / "a.hdf5", fov=[-4.8e-3, 4.8e-3] * 3))
    small, large = (
        json.loads(CliRunner().invoke(app, ["inspect", path, "--json", "--set", f"grid.spacing_mm={step}"]).stdout)
        for step in (0.1, 0.01)
    )
    assert (small["flags"], large["needs"]["disk_bytes"] > 4 * 960**3) == ([], True)
    assert "960 x 960 x 960 voxels needs at least" in large["flags"][0]
