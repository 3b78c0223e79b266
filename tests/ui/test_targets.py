"""The operator can always tell which scan, run and field a key acts on."""

import re
import shlex
import time
from dataclasses import replace

import numpy as np
import pytest

from pa_tui.config import parse_assignments
from pa_tui.engine.model import State
from pa_tui.results import Result
from pa_tui.ui import labels
from pa_tui.ui.commands import queue

GEOMETRY = "array.shape=ring array.radius_mm=15 signal.sampling_rate_mhz=25 grid.spacing_mm=1"


async def test_a_rescued_scan_keeps_its_order_and_shows_what_the_next_run_inherits(lab):
    np.save(lab.hot / "bare.npy", np.random.default_rng(0).normal(size=(16, 500)))
    async with lab.viewer((80, 24)) as user:
        model = user.model
        await user.select("bare.npy", State.FAILED)
        await user.sees("T tries again, and R")
        await user.press("R")
        assert "settings of the failed run of bare.npy" in user.text
        await user.fill(method="ubp", other=f"{GEOMETRY} seed=3")
        await user.press("enter")
        await user.until(lambda: model.run.state is State.DONE)
        assert model.run is model.runs[-1] and model.run.result.name == "run-001-ubp.h5"
        await user.sees("▸ 1 ubp", "+5 set")

        await user.press("s")
        assert "settings of run 1 of bare.npy" in user.text and "array.radius_mm=15" in user.text
        await user.press("escape", "R")
        other = user.app.screen.inputs["other"]
        assert "array.shape=ring" in other.value
        await user.press("up", "up")
        await user.until(lambda: user.text.count("_mm=1.0 seed=3") == 2)
        await user.fill(other=other.value.removesuffix(" seed=3 "))
        await user.press("enter")
        await user.sees("▸ 2 ubp")
        settings = Result(model.run.result).settings
        assert model.run is model.runs[-1] and (settings["seed"], settings["array"]["radius_mm"]) == (0, 15)
        await user.press("left")
        assert model.run.result.name == "run-001-ubp.h5"


async def test_marks_are_the_default_and_a_superseded_star_is_not_exported(lab, tmp_path):
    async with lab.viewer() as user:
        model = user.model
        lab.write_scan("other.h5", size=16)
        await user.select("other.h5")
        lab.write_scan("star.h5")
        await user.select("star.h5")
        await user.press("*")
        await user.until(lambda: model.run.starred)
        lab.write_scan("star.h5", size=24)
        await user.finished(2)
        await user.press("left", "e")
        assert "Export superseded run 1 of star.h5" in user.text

        await user.press("escape", "space")
        assert user.scan.name == "star.h5"
        await user.press("down", "s")
        assert "Sweep star.h5" in user.text
        await user.press("up", "right")
        assert f"Sweep {user.scan.name}" in user.text and user.scan.name != "star.h5"
        await user.press("escape", "e")
        assert "Export star.h5" in user.text
        await user.fill(format="PNG", folder=str(tmp_path))
        await user.press("enter")
        await user.sees("Exported")
        assert {re.search(r"star_run-\d+", str(path))[0] for path in tmp_path.rglob("*.png")} == {"star_run-002"}

        await user.press("s", *"30", "enter")
        await user.sees("Queued a run")
        assert user.app.screen is user.main
        await user.select("star.h5")
        await user.finished(3)
        await user.press("left", "left", "*")
        await user.until(lambda: not model.run.starred)
        await user.press("*")
        assert "cannot be the keeper" in user.text


async def test_a_form_points_at_its_field_and_explains_the_choice(lab):
    async with lab.viewer((80, 24)) as user:
        await user.press("R")
        rows = user.app.screen.labels
        for name, label in (("method", "Method"), ("zs_a2a.steps", "Training steps")):
            await user.press("down")
            await user.sees(f"▸ {label}")
            assert [key for key in rows if rows[key].styles.text_style.bold] == [name]
        await user.press("up")
        for _ in labels.METHOD_ADVICE:
            await user.press("right")
            await user.sees(labels.METHOD_ADVICE[user.app.screen.inputs["method"].value])


async def test_the_list_tells_scans_apart_and_a_flag_hides_nothing(lab):
    for name in ("twin.h5", "twin.hdf5"):
        lab.write_scan(name, dead=[5])
    async with lab.viewer((80, 24)) as user:
        for name in ("twin.h5", "twin.hdf5"):
            await user.select(name)
        scans, scan = user.model.scans, user.scan
        assert scan.flags and "twin.h5 " in user.main.scans.plain

        for changes, shown in (
            ({"cnr_ubp": 12, "cnr_clean": 30, "verdict": "worse"}, r"! twin.hdf5 +worse +12 → 30"),
            ({"cnr_ubp": 12, "cnr_clean": 32756, "verdict": None}, r"! twin.hdf5 +CNR +12 → >99"),
            ({"outdated": True, "note": "moved"}, r"! twin.hdf5✎ +outdated"),
        ):
            scans.by_id[scan.id] = replace(scan, **changes)
            user.main.scans.redraw()
            assert re.search(shown, user.main.scans.plain)

        noon = time.mktime((2020, 1, 1, 12, 0, 0, 0, 0, -1))
        for second, twin in enumerate(each for each in list(scans.by_id.values()) if each.name.startswith("twin")):
            scans.by_id[twin.id] = replace(twin, arrived=noon + second)
        user.model.poll = lambda may_follow: False
        await user.press("t")
        assert "12:00:00" in user.text and "12:00:01" in user.text


async def test_a_subset_curve_leaves_out_runs_with_other_settings(lab):
    lab.write_scan("mixed.h5")
    async with lab.viewer((160, 48)) as user:
        await user.select("mixed.h5")
        await user.press("R")
        await user.fill(subset="30", **{"signal.speed_of_sound": "1537"})
        await user.press("enter")
        await user.finished(2)
        await user.sees("consistency")
        user.main.perform(lambda: queue.step_run(user.main, -1))
        assert "consistency" not in user.main.loss.plain  # never the curves of the run before
        await user.press("right")
        await user.sees("consistency")
        await user.press("c")
        await user.sees("Needs two sizes", "by subset at 1537 m/s", "1500 m/s")


@pytest.mark.parametrize("value", ["ring", "two words", "12", "it's", True, 1e-7, [-5, 5.5], ["a b", "é"]])
def test_inherited_settings_read_back_as_they_were(value):
    assert parse_assignments(shlex.split(labels.assignments({"key": value}))) == {"key": value}
