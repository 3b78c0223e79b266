"""Only the user chooses commands, and where files are written."""

import os
import subprocess
import sys

import pytest

from pa_tui.engine.configuration import Configuration
from pa_tui.engine.store.transitions import Store
from pa_tui.errors import SettingsError
from tests.support.scenes import write_point

COMMAND = 'engine.after_scan = ["touch", "ran"]'
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture
def hot(tmp_path, monkeypatch):
    for name in ("hot", "home"):
        (tmp_path / name).mkdir()
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "xdg"))
    monkeypatch.chdir(tmp_path / "home")
    return {"watch.folder": str(tmp_path / "hot")}


def write(path, text, mode=0o644, owner=-1, group=-1):
    path.write_text(text)
    path.chmod(mode)
    os.chown(path, owner, group)
    return path


def take_up_edits(configuration):
    return [configuration.refresh() for _ in range(2)]


@pytest.mark.parametrize("text", [COMMAND, 'output.folder = "x"', '[Engine]\nStore-Folder = "x"'])
@pytest.mark.parametrize(
    ("access", "reason"),
    [
        ({"mode": 0o666}, "other users can write"),
        pytest.param({"mode": 0o664, "group": NOBODY}, "other users can write", marks=as_root),
        pytest.param({"owner": NOBODY}, "another user", marks=as_root),
    ],
)
def test_a_found_file_that_others_control_is_refused_until_it_is_named(hot, tmp_path, text, access, reason):
    config = write(tmp_path / "home" / "config.toml", text, **access)
    with pytest.raises(SettingsError, match=f"config.toml: it sets .*{reason}.*--config"):
        Configuration(None, hot)
    assert Configuration(config, hot).path == config
    write(config, "seed = 3", **access)
    assert Configuration(None, hot).loaded.seed == 3


def test_the_users_own_file_is_followed_until_others_can_write_to_it(hot, tmp_path):
    config = write(tmp_path / "home" / "config.toml", COMMAND)
    configuration = Configuration(None, hot)
    write(config, COMMAND.replace("ran", "other"), 0o666)
    assert not any(take_up_edits(configuration)) and "other users" in configuration.error
    assert configuration.loaded.engine.after_scan == ("touch", "ran")
    config.chmod(0o644)
    assert any(take_up_edits(configuration)) and configuration.loaded.engine.after_scan == ("touch", "other")


def test_a_file_that_appears_after_the_start_is_never_adopted(hot, tmp_path):
    configuration = Configuration(None, hot)
    write(tmp_path / "home" / "config.toml", COMMAND)
    assert not any(take_up_edits(configuration))
    assert (configuration.path, configuration.loaded.engine.after_scan) == (None, ())


def test_a_file_in_the_hot_folder_is_neither_found_nor_remembered(hot, tmp_path, monkeypatch):
    paths, config = Configuration(None, hot).paths, write(tmp_path / "hot" / "config.toml", COMMAND)
    with monkeypatch.context() as patch, pytest.raises(SettingsError, match="lies in the hot folder"):
        patch.chdir(tmp_path / "hot")
        Configuration(None, hot)
    paths.make_file(paths.store)
    store = Store(paths.store)
    store.set("status", {"config": str(config)})
    store.close()
    with pytest.raises(SettingsError, match=r"lies in the hot folder.*last watched"):
        Configuration(None, hot)


def pa_tui(*arguments):
    return subprocess.run([sys.executable, "-m", "pa_tui", *map(str, arguments)], capture_output=True, text=True)


def test_a_strangers_file_does_not_redirect_process(hot, tmp_path):
    write(tmp_path / "home" / "config.toml", 'output.folder = "theirs"', 0o666)
    refused = pa_tui("process", write_point(tmp_path / "a.hdf5"))
    assert (refused.returncode, "it sets output.folder" in refused.stderr) == (2, True)


def test_status_and_stop_pass_over_an_unrelated_config_toml(hot, tmp_path):
    write(tmp_path / "home" / "config.toml", 'title = "my site"')
    status, stop = (pa_tui(command, tmp_path / "hot") for command in ("status", "stop"))
    assert (status.returncode, "not running" in status.stdout, stop.returncode) == (1, True, 0)
