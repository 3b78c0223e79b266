import tomllib
from pathlib import Path

import pytest

from pa_tui.config import load_settings, settings_for_scan
from pa_tui.config.edit import write_for_scans_like
from pa_tui.errors import SettingsError

VALUES = {"array.radius_mm": 41.25, "array.ovality_mm": [0.1, -0.02], "signal.filter": "none"}
PROFILE = '[array]\nradius_mm = 7  # the small one\n\n[profiles.ring]\nmatch = "*.npy"  # ours\n'
FILES = {
    "tables": "# Our ring\n[array]\nradius_mm = 40.0  # by ruler\n\n[signal]\n# delay_us = 0\n",
    "dotted keys": 'array.shape = "ring"  # ours\nseed = 1\narray.radius_mm = 40\n[watch]\nbacklog = 1\n',
    "inline tables": 'array = { shape = "ring", radius_mm = 40 }  # ours\n',
    "other spelling": "[Array]\r\nRadius-MM = 40  # ours\r\n",
    "a bare profile": PROFILE + '\n[profiles.other]\nmatch = "*.mat"\n',
    "a dotted profile": PROFILE + 'array.shape = "ring"\narray.radius_mm = 40\n\n# Last\n[watch]\nbacklog = 1\n',
    "a profile with tables": PROFILE + '[profiles.ring.array]\nradius_mm = 40\n[profiles.other]\nmatch = "*.mat"\n',
    "an inline profile": '[profiles]\nring = { match = "*.npy" }  # ours\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_values_reach_that_scan_and_everything_else_stays(tmp_path, text, encoding):
    config = tmp_path / "config.toml"
    config.write_bytes(text.encode(encoding))
    before = load_settings(config)
    place = write_for_scans_like(Path("a.npy"), config, VALUES)
    after = load_settings(config)
    assert settings_for_scan(after, Path("a.npy")) == settings_for_scan(load_settings(config, VALUES), Path("a.npy"))
    assert all(line[line.index("#") :] in config.read_text() for line in text.splitlines() if "#" in line)
    assert ("profile ring" in place) == ("profiles" in text)
    if "profiles" in text:
        assert settings_for_scan(after, Path("b.mat")) == settings_for_scan(before, Path("b.mat"))


def test_a_new_shape_replaces_positions_and_one_scans_outline_is_not_kept(tmp_path):
    real, link = tmp_path / "real.toml", tmp_path / "config.toml"
    real.write_text('[array]\npositions = "a.csv"\n[signal]\nbody_outline = [0, 0, 1, 1, 0]\n')
    real.chmod(0o640)
    link.symlink_to(real)
    write_for_scans_like(Path("a.npy"), link, {"array.shape": "ring", "signal.body_outline": [0, 0, 9, 8, 0]})
    assert tomllib.loads(real.read_text()) == {"array": {"shape": "ring"}, "signal": {}}
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640


def test_a_value_that_would_spoil_the_file_leaves_it_alone(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("seed = 1\n")
    with pytest.raises(SettingsError, match=r"is unchanged.*array\.radius_mm = -1"):
        write_for_scans_like(Path("a.npy"), config, {"array.radius_mm": -1})
    assert config.read_text() == "seed = 1\n" and list(tmp_path.iterdir()) == [config]
