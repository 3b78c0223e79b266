"""The parts of watching that need no worker, on real folders."""

import os
import shutil
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pa_tui.acquisition import checks, find_scans
from pa_tui.acquisition.discovery import Stamp
from pa_tui.config import Settings, load_settings
from pa_tui.engine.configuration import Configuration
from pa_tui.engine.disk import ResultsDisk
from pa_tui.engine.paths import Paths
from pa_tui.engine.store.transitions import Store
from pa_tui.engine.watch import watcher
from pa_tui.engine.watch.tree import Tree
from pa_tui.errors import SettingsError
from tests.support.engine import until

PATHS = st.lists(
    st.sampled_from(["a", "b.h5", "Scan_1", "x.msot", "x.bin", ".hidden", "RECONs"]), min_size=1, max_size=3
)


def touch(path, data=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def new_tree(root, skip=()):
    told = {}
    tree = Tree(root, Settings(), set(skip), told.__setitem__)
    tree.list_folder("")
    return tree, told


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["write", "write", "remove"]), PATHS, st.booleans()), max_size=12))
def test_the_tree_ends_up_with_what_a_fresh_search_finds(tmp_path_factory, steps):
    root = tmp_path_factory.mktemp("tree")
    tree, told = new_tree(root)
    for size, (action, parts, hinted) in enumerate(steps):
        path = root.joinpath(*parts)
        for file in (path, *path.parents):
            if file.is_file():
                file.unlink()
        shutil.rmtree(path, ignore_errors=True)
        if action == "write":
            touch(path, bytes(size))
        if hinted:
            tree.visit("/".join(parts))
    for _ in range(3):
        list(tree.lap())
        for name in list(tree.scans):
            tree.confirm(name)
    inside = list(find_scans(root, Settings()))
    if inside != [root]:  # a hot folder is never itself one scan
        assert tree.scans == {str(path.relative_to(root)): Stamp.of(path) for path in inside}
    assert {name: stamp for name, stamp in told.items() if stamp} == tree.scans


def test_results_and_second_names_are_not_scans_but_links_to_elsewhere_are(tmp_path):
    root = tmp_path / "hot"
    for name in ("hot/day/scan.h5", "hot/out/exports/scan.mat", "hot/older/run-001-ubp.h5", "elsewhere/far.h5"):
        touch(tmp_path / name)
    links = {"latest": "day", "latest.h5": "day/scan.h5", "up": "..", "loop": "loop", "far": "../elsewhere"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    (tmp_path / "elsewhere/again").symlink_to(".")
    os.mkfifo(root / "pipe.h5")
    assert new_tree(root, [root / "out"])[0].scans.keys() == {"day/scan.h5", "far/far.h5"}


def test_a_share_that_hangs_shows_as_an_outage(tmp_path, monkeypatch):
    answer, listdir, seen = threading.Event(), os.listdir, []
    monkeypatch.setattr(watcher, "HUNG_AFTER_S", 0.1)
    monkeypatch.setattr(os, "listdir", lambda path: answer.wait() and listdir(path))
    touch(tmp_path / "hot/scan.h5")
    config = load_settings(None, {"watch.folder": str(tmp_path / "hot")})
    thread = watcher.Watcher(Paths.of(config), config, lambda _, event: seen.append(event), "/")
    thread.start()
    try:
        assert "does not answer" in until(lambda: thread.problem)
    finally:
        answer.set()
    assert until(lambda: seen)[0].scans.keys() == {"scan.h5"}
    thread.close()
    thread.join()


def test_a_bare_mount_point_at_the_start_is_an_outage_and_takes_no_results(tmp_path):
    """A folder that was recorded as a mount point, and is none now, stands in for a share that failed to mount."""
    config, seen = (
        load_settings(None, {"watch.folder": str(tmp_path / "hot"), "engine.store_folder": str(tmp_path)}),
        [],
    )
    paths = Paths.of(config)
    paths.folder.mkdir()
    thread = watcher.Watcher(paths, config, lambda _, event: seen.append(event), str(tmp_path))
    thread.start()
    assert "mounted" in until(lambda: thread.problem) and not seen
    thread.close()
    thread.join()

    paths.make_file(paths.store)
    with closing(Store(paths.store)) as store:
        store.set(f"mount of {paths.results.as_uri()}", str(tmp_path))
        disk = ResultsDisk(paths, store)
        disk.check(min_free_gb=0)
    assert "no longer mounted" in disk.problem and not paths.results.exists()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("written", [0.01, 0.5, 0.9, 0.96])
def test_zeros_are_noticed_in_either_storage_order(order, written):
    traces = np.random.default_rng(0).standard_normal((16, 512)).copy(order)
    assert not checks.is_cut_off(traces)
    traces.ravel("K")[int(written * traces.size) :] = 0
    assert checks.is_cut_off(traces)


def test_a_noiseless_simulation_that_falls_silent_is_not_cut_off():
    time = np.arange(512) - np.linspace(100, 200, 16)[:, None]
    assert not checks.is_cut_off(np.where(np.abs(time) < 10, -time, 0))


def test_a_configuration_is_taken_up_only_once_it_is_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (file := Path("config.toml")).touch(0o644)
    configuration = Configuration(None, {"watch.folder": "hot"})

    def settled():
        return [configuration.refresh() for _ in range(3)]

    file.write_text('method = "peel"')
    assert settled() == [False, True, False] and configuration.loaded.method == "peel"
    file.write_text("")  # an editor, half way through saving
    assert not configuration.refresh()
    file.write_text('method = "peel"')
    assert not any(settled())
    for spoil in (lambda: file.write_text('engine.store_folder = "other"'), file.unlink):
        spoil()
        assert not any(settled()) and configuration.error and configuration.loaded.method == "peel"
    file.write_text('method = "ubp"')
    assert any(settled()) and configuration.error is None


def test_a_folder_keeps_its_configuration_when_started_from_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    (file := tmp_path / "lab.toml").write_text('method = "peel"')
    paths = Configuration(file, {"watch.folder": "hot"}).paths
    paths.make_file(paths.store)
    with closing(Store(paths.store)) as store:
        store.set("status", {"config": str(file)})
    again = Configuration(None, {"watch.folder": "hot"})
    assert (again.path, again.loaded.method) == (file, "peel")


def test_a_results_folder_that_holds_the_hot_folder_is_refused(tmp_path):
    with pytest.raises(SettingsError, match=r"output\.folder"):
        Paths.of(load_settings(None, {"watch.folder": str(tmp_path / "hot"), "output.folder": str(tmp_path)}))
