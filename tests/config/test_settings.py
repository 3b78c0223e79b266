import pickle
from pathlib import Path

import pytest

from pa_tui.config import Settings, load_settings, override, parse_assignments, profile_for, settings_for_scan
from pa_tui.errors import SettingsError

LAB = """
method = "ubp"
[watch]
folder = "incoming"
[array]
positions = "arrays/cup.csv"
[signal]
speed_of_sound = 1490  # Wasser, 22 °C
[profiles.Rotating]
match = ["ring_*.txt", "bench 2/*"]
array.shape = "ring"
signal.speed_of_sound = 1480
signal.sampling_rate_mhz = 25
[profiles.handheld]
match = "*.txt"
[profiles.handheld.array]
positions = "arc.mat"
"""
RING = Path("/data/RING_01.TXT")


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config.toml").write_text(LAB, "utf-8")
    return tmp_path / "config.toml"


def test_paths_start_at_the_file_and_those_of_overrides_at_the_working_folder(config):
    (config.parent / "net.safetensors").touch()
    config.write_text(LAB + '[pat_adn]\ncheckpoint = "net.safetensors"', "utf-8")
    settings = load_settings(config, parse_assignments(["output.folder=2024"]))
    assert (settings.watch.folder, settings.output.folder) == (config.parent / "incoming", Path.cwd() / "2024")
    assert settings.pat_adn.checkpoint == str(config.parent / "net.safetensors")
    assert settings_for_scan(settings, Path("a.txt")).array.positions == config.parent / "arc.mat"


def test_the_first_fitting_profile_applies(config):
    settings = load_settings(config)
    names = [profile_for(settings, Path(path)) for path in (RING, "/x/bench 2/a.mat", "a.txt", "/ring_a/b.mat")]
    assert profile_for(settings, Path("/x/bench 2/shared/hot/a.txt")) == "handheld"
    assert names == ["Rotating", "Rotating", "handheld", None]
    ring = settings_for_scan(settings, RING)
    assert (ring.signal.speed_of_sound, ring.array.shape, ring.array.positions, ring.method) == (
        1480,
        "ring",
        None,
        "ubp",
    )
    assert settings_for_scan(settings, Path("a.mat")).signal.speed_of_sound == 1490


@pytest.mark.parametrize(
    "trip",
    [lambda s: s, lambda s: pickle.loads(pickle.dumps(s)), lambda s: Settings.model_validate_json(s.model_dump_json())],
)
def test_overrides_beat_a_profile_wherever_the_settings_travel(config, trip):
    loaded = load_settings(config, {"signal.speed_of_sound": 1490})
    ring = settings_for_scan(trip(override(trip(loaded), {"array.positions": "/new.csv"})), RING)
    assert (ring.signal.speed_of_sound, ring.signal.sampling_rate_mhz) == (1490, 25)
    assert (ring.array.shape, ring.array.positions) == (None, Path("/new.csv"))
    assert settings_for_scan(loaded, RING).array.shape == "ring"


@pytest.mark.parametrize(
    "saved",
    [
        ("\ufeff" + LAB.replace("\n", "\r\n")).encode(),
        LAB.encode("utf-16"),
        LAB.encode("cp1252"),
        LAB.replace("[signal]", "[Signal]")
        .replace('"ubp"', '"UBP"')
        .replace("speed_of_sound", "Speed-of-Sound")
        .encode(),
    ],
)
def test_the_file_as_windows_saves_it_or_people_type_it(config, saved):
    expected = load_settings(config)
    config.write_bytes(saved)
    assert load_settings(config) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[signal]\nsped_of_sound = 1", r"mean signal\.speed_of_sound\?"),
        ("[signal]\nsampling_rate = 1", r"mean signal\.sampling_rate_mhz\?"),
        ("[singal]\nfilter = 'ubp'", r"mean signal\.filter\?"),
        ("[grid]\nmethod = 'ubp'", "Put method at the top"),
        ("speed_of_sound = 1", r"mean signal\.speed_of_sound\?"),
        ("signal = 1", "table of settings"),
        ("[profiles.a]\nmatch = '*'\narray.radius = 1", r"profile a: .*mean array\.radius_mm\?"),
        ("[profiles.a]\nmatch = '*'\narray.radius_mm = -1", r"profile a: array\.radius_mm = -1"),
        ("[profiles.a]\nmatch = '*'\nwatch.folder = 'a'", "cannot differ"),
        ("[profiles.a]\nmethod = 'ubp'", "file pattern"),
        ("method = 'zsa2a'", "'zs-a2a'"),
        ("[grid]\nfov_mm = [1, 2]", r"grid\.fov_mm = \[1, 2\]: too few"),
        ("[signal]\nband_mhz = [7, 1]", "low < high"),
        ("[signal]\nspeed_of_sound = nan", "finite"),
        ("[signal]\nspeed_of_sound = 1480,5", "line 2"),
        ('[watch]\nfolder = "data\\new"', "single quotes"),
    ],
)
def test_mistakes_name_the_file_and_the_remedy(config, content, message):
    config.write_text(content)
    with pytest.raises(SettingsError, match=rf"config\.toml: .*{message}"):
        load_settings(config)


def test_assignments(config):
    given = ["signal.band_mhz=[0.1, 5]", "method = peel", "input.axes=time,detector", "signal.speed_of_sound="]
    settings = load_settings(config, parse_assignments(given))
    assert (settings.signal.band_mhz, settings.method, settings.input.axes) == ((0.1, 5), "peel", ("time", "detector"))
    assert settings.signal.speed_of_sound is None
    with pytest.raises(SettingsError, match="KEY=VALUE"):
        parse_assignments(["method"])
    with pytest.raises(SettingsError, match=r"missing\.toml: No such file"):
        load_settings(config.with_name("missing.toml"))
