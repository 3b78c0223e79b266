"""What version 0.1.0 stored opens whole: results, notes, the store and a checkpoint."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest

import pa_tui
from pa_tui.acquisition import Stamp
from pa_tui.config import load_settings, settings_for_scan
from pa_tui.engine.paths import Paths
from pa_tui.results import Result, scan_folder
from pa_tui.results import settings as run_settings
from tests.support.engine import write_tiny
from tests.support.inline_engine import InlineEngine

STORED, HOME = Path(__file__).parent / "stored" / "lab-v1", "/srv/lab"


@pytest.fixture
def lab(tmp_path):
    """A copy of the stored lab, and its settings."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    settings = load_settings(tmp_path / "config.toml")
    return settings.model_dump(mode="json", exclude_unset=True) | {"output.folder": str(tmp_path / "hot-results")}


def as_if_made_in(home):
    """Rewrite the paths in the copy, so that it is opened where it was made."""
    paths = Paths.of(load_settings(home / "config.toml"))
    paths.make_state_folder()
    with closing(sqlite3.connect((home / "store.sqlite").rename(paths.store))) as store, store:
        store.execute("UPDATE meta SET value = replace(value, ?, ?)", (HOME, str(home)))
        for name, stamp in store.execute("SELECT name, signature FROM scans").fetchall():
            os.utime(paths.folder / os.fsdecode(name), ns=(Stamp.parse(stamp).modified,) * 2)
        for run_id, result in store.execute("SELECT id, result FROM runs WHERE result IS NOT NULL").fetchall():
            old = Path(os.fsdecode(result).replace(HOME, str(home)))
            (source,) = paths.folder.glob(old.parent.name.partition("-")[0] + ".*")
            new = scan_folder(paths.results, source) / old.name
            if old.parent.exists():
                old.parent.rename(new.parent)
            with h5py.File(new, "a") as file:
                file.attrs["details"] = json.dumps(json.loads(file.attrs["details"]) | {"source": str(source)})
            store.execute("UPDATE runs SET result = ? WHERE id = ?", (os.fsencode(new), run_id))


def assert_whole(engine):
    scans, (direct, cleaned) = engine.scans(), engine.runs("liver.hdf5")
    assert (scans["liver.hdf5"].note, direct.starred, cleaned.starred) == ("left lobe", False, True)
    assert cleaned.metrics["regions"]["background"] == [-8e-4, 0, -8e-4, 8e-4]
    assert cleaned.metrics["cnr"] == Result(cleaned.result).metrics["cnr"]
    assert [flag.code for flag in cleaned.flags] == ["may_invent"] * 2
    assert (scans["rescanned.hdf5"].note, scans["rescanned.hdf5"].rejected) == ("moved", True)
    assert (direct.outdated, direct.superseded, scans["old.hdf5"].state) == (False, False, "old")


def test_the_store_is_upgraded_in_place_with_its_queue(tmp_path, lab):
    as_if_made_in(tmp_path)
    with InlineEngine(tmp_path, lab) as engine:
        engine.work()
        assert_whole(engine)
        assert engine.runs("liver.hdf5")[1].overrides["method"] == "pat-adn"
        assert engine.scans()["table.npy"].note == "typed while the engine was down"
        first, _, asked = engine.runs("rescanned.hdf5")
        assert first.superseded and first.starred
        assert (asked.state, asked.overrides) == ("done", {"signal.filter": "hilbert"})
        assert len(list(engine.out.glob("*/*.h5"))) == 6


def test_a_scan_replaced_during_the_upgrade_inherits_nothing(tmp_path, lab):
    as_if_made_in(tmp_path)
    write_tiny(tmp_path / "hot" / "liver.hdf5", 99)
    with InlineEngine(tmp_path, lab) as engine:
        assert [run.superseded for run in engine.runs("liver.hdf5")] == [True, True, False]
        engine.work()
        assert (engine.scans()["liver.hdf5"].note, Result(engine.runs("liver.hdf5")[0].result).note) == (
            "",
            "left lobe",
        )


def test_results_and_notes_follow_their_scans_to_another_machine(tmp_path, lab):
    os.utime(tmp_path / "hot" / "old.hdf5", ns=(0, Stamp.parse(old_stamp()).modified))
    with InlineEngine(tmp_path, lab) as engine:
        engine.work()
        assert_whole(engine)
        assert len(list(engine.out.glob("*/*.h5"))) == 5


def old_stamp():
    return json.loads((STORED / "hot-results" / ".pa-tui-old-scans.json").read_text())["old"]["old.hdf5"]


@pytest.mark.parametrize("edited", [False, True])
def test_a_run_that_names_a_file_is_outdated_only_if_that_was_edited_since(monkeypatch, edited):
    (run,) = map(Result, STORED.glob("hot-results/table-*/*.h5"))
    settings = load_settings(STORED / "config.toml", {"array.positions": f"{HOME}/ring.csv", "array.unit": "m"})
    monkeypatch.setattr(run_settings, "_content", lambda path, stamp: "a hash")
    monkeypatch.setattr(Stamp, "of", lambda path: Stamp(-1, 1, int((run.created + edited - 0.5) * 1e9), 0))
    monkeypatch.setattr(Path, "exists", lambda path: True)
    resolved = settings_for_scan(settings, run.source)
    assert run_settings.is_outdated(run.settings_digest, run.created, resolved) == edited


def test_a_checkpoint_loads_with_its_card_and_weights():
    scan = pa_tui.load(STORED / "hot" / "liver.hdf5", {"pat_adn.checkpoint": str(STORED / "tiny.safetensors")})
    image = pa_tui.clean(scan, "pat-adn")
    assert np.isfinite(image.clean).all() and any("trained for 8 views" in flag for flag in image.flags)
