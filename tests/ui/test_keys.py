"""Every key of the console, pressed in front of a real engine. Each test fails if its group gains an untested key."""

import csv
import re
from pathlib import Path

import pytest

from pa_tui.engine.model import State
from pa_tui.results import Result, read_notes
from pa_tui.ui.render.palette import ColourDepth
from pa_tui.ui.screens.actions import ACTIONS, GROUPS
from pa_tui.ui.screens.cnr_boxes import CnrBoxEditor
from pa_tui.ui.screens.compare import Compare
from pa_tui.ui.screens.focus import Focus
from pa_tui.ui.screens.main import MainScreen
from pa_tui.ui.screens.measure import Measure


@pytest.mark.parametrize("screen", [MainScreen, Compare, Focus, CnrBoxEditor, Measure])
def test_no_key_does_two_things(screen):
    names = [name for action in screen.ACTIONS for key in action.keys for name in key.names]
    assert len(names) == len(set(names))


def test_the_guide_lists_every_key():
    guide = (Path(__file__).parents[2] / "docs" / "operator.md").read_text("utf-8")
    assert [key.label for action in ACTIONS for key in action.keys if f"`{key.label}`" not in guide] == []


async def test_image_keys(lab):
    lab.write_scan("volume.h5", array="sphere", shots=(2, 2), dead=[5], size=16)
    async with lab.viewer() as user:
        await user.select("volume.h5")
        user.model.options.depth = ColourDepth.EIGHT_BIT
        result, direct, second = Result(user.model.run.result), user.main.direct[0], user.main.second[0]

        def shows(kind, panel, view, index=None, shot=(0, 0)):
            wanted = result.projection(kind, view, *shot) if index is None else result.slice(kind, view, index, *shot)
            return (panel.image.content.picture.values == wanted).all()

        async def after(*keys):
            await user.press(*keys)
            return direct.image.content

        assert shows("ubp", direct, "xy") and shows("clean", second, "xy")
        assert direct.image.content.white == second.image.content.white
        assert "not for amplitudes" in second.plain and " mm" in direct.plain
        for keys, where in [
            ("v", ("xz",)),
            ("a", ("xz", 8)),
            (". .", ("xz", 10)),
            ("comma", ("xz", 9)),
            (">", ("xz", 9, (1, 0))),
            ("w", ("xz", 9, (1, 1))),
            ("<", ("xz", 9, (0, 1))),
            ("W a", ("xz",)),
        ]:
            await user.press(*keys.split())
            assert shows("ubp", direct, *where) and shows("clean", second, *where), keys

        plain = direct.image.content
        assert (await after("+", "+", "+", "-")).window.zoom == pytest.approx(2, rel=0.01)
        assert min((await after("L", "K")).window.centre) > 0.5
        assert max((await after("H", "H", "J", "J")).window.centre) < 0.5
        assert (await after(")", ")", "(")).white == pytest.approx(plain.white / 1.25)
        assert (await after("g", "g", "G")).gamma == pytest.approx(plain.gamma - 0.1)
        assert await after("0") == plain
        assert (await after("C")).palette is not plain.palette

        assert (await after("u", "N")).rulers and direct.image.content.signed
        frame = user.model.options.frame
        await user.press("u", "Z", "F", "F", "B", "escape", "0")
        assert not (user.model.options.playing or user.model.options.locked_scale or direct.image.content.signed)
        user.model.options.frame = frame

        await user.press("d")
        difference = result.projection("ubp", "xz") - result.projection("clean", "xz")
        assert (second.image.content.picture.values == difference).all()
        await user.press("V")
        await user.sees("Variation of", "100%")
        await user.press("S")
        await user.sees("marks bad channels")
        assert second.image.content.flagged_rows == (5,)
        await user.press("S", "z")
        assert "Scans" not in user.text and shows("clean", second, "xz")
        await user.press("z", "A")
        assert user.text.isascii()

        await user.pilot.resize_terminal(80, 24)
        assert "Cleaned" in user.text and "Direct" not in user.text
        await user.press("tab")
        assert "Direct" in user.text and "Cleaned" not in user.text
        await user.pilot.resize_terminal(200, 60)
        await user.until(lambda: all(user.text.count(f"MAP {view}") == 2 for view in ("xy", "xz", "yz")))
        await user.press("U", "escape", "%")
        await user.sees("signal.wavelengths_nm")
        assert user.unpressed(MainScreen, GROUPS["Images"]) == []


async def test_scan_keys(lab):
    async with lab.viewer() as user:
        for name in ("list-a.h5", "list-b.h5"):
            lab.write_scan(name)
            await user.until(lambda name=name: user.scan and user.scan.name == name and user.scan.state is State.DONE)
        scans = user.model.scans

        await user.press("down")
        lab.write_scan("list-c.h5")
        await user.until(lambda: scans.by_id[scans.order[0]].name == "list-c.h5")
        assert user.scan.name == "list-a.h5"
        last = len(scans.order) - 1
        for key, row in [("up", 1), ("end", last), ("pageup", max(0, last - 10)), ("pagedown", last)]:
            await user.press(key)
            assert scans.cursor == row
        await user.press("home")
        await user.until(lambda: user.scan.name == "list-c.h5" and user.scan.state is State.DONE)

        await user.press("r")
        await user.finished(2)
        await user.press("left")
        assert user.model.run == user.model.runs[0]
        await user.press("right")
        assert user.model.run == user.model.runs[1]

        await user.press("n")
        await user.fill(note="moved [/b] =1+1")
        await user.press("enter", "x")
        await user.sees("Note moved [/b] =1+1")
        folder = user.model.client.results_folder(user.scan)
        await user.until(lambda: read_notes(folder).rejected and read_notes(folder).note == "moved [/b] =1+1")

        await user.press("/", *"MOV", "enter", "space")
        assert [scans.by_id[scan_id].name for scan_id in scans.order] == ["list-c.h5"]
        assert scans.marked == {user.scan.id}
        await user.press("escape")
        assert len(scans.order) == last + 1 and not scans.marked and user.scan.name == "list-c.h5"
        assert user.unpressed(MainScreen, GROUPS["Scans"]) == []


async def test_run_keys(lab):
    lab.write_scan("tuned.h5")
    async with lab.viewer() as user:
        await user.select("tuned.h5")
        model = user.model
        await user.sees("Self-check, not of this image", "PSNR")

        await user.press("[", "[", "[", "]")
        assert "zs-a2a 70% = 45/64" in user.text
        await user.press("r")
        await user.finished(2)
        assert model.run.metrics["subset"] == 45

        await user.press("m", "end", "enter", "r")
        await user.finished(3)
        await user.until(lambda: model.run.method == "ubp" and "Cleaned" not in user.text)

        await user.press("R", *"64", "enter")
        assert "has 64 detectors" in user.text
        await user.fill(subset="50 %", other="seed=7", method="zs-a2a")
        await user.press("enter")
        await user.finished(4)
        assert model.run.metrics["subset"] == 32 and Result(model.run.result).settings["seed"] == 7

        await user.press("*")
        await user.until(lambda: model.run.starred)
        await user.press("y")
        assert user.app.clipboard == str(model.run.result)
        await user.press("escape", "i")
        assert "tuned.h5, run 4" in user.text and "Result" in user.text
        await user.press("end")
        await user.sees("zs_a2a.steps = 6")
        assert "pat_adn" not in user.text
        await user.press("escape", "t")
        assert "Lowest direct CNR" in user.text

        await user.press("escape", "e", "down", "right", "enter")
        await user.sees("Exported")
        exports = Path(model.status.results) / "exports"
        assert list(exports.rglob("*.png")) and not list(exports.rglob("*.mat"))
        await user.press("escape", "e", "right", "enter")
        await user.sees("Exported 1 file")
        with next(exports.glob("*.csv")).open(encoding="utf-8-sig") as table:
            assert sum("tuned" in str(row) for row in csv.reader(table)) == 4

        assert re.search(r"tuned★\d", user.text)
        await user.press("M", "escape", "o")
        await user.sees("Saved the figure")
        for key, screen, speed in [("c", Compare, 0), ("b", CnrBoxEditor, 0), ("{", Focus, 1495), ("}", Focus, 1505)]:
            await user.press(key)
            assert isinstance(user.app.screen, screen)
            await user.sees(f"{speed} m/s" if speed else "")
            await user.press("escape")
        await user.press("f")
        await user.until(lambda: user.app.screen.search.answer)
        await user.press("escape", "s")
        await user.fill(sizes="20, 40")
        await user.press("enter")
        await user.finished(6)
        await user.press("escape", "I")
        await user.sees("cursor")
        assert user.unpressed(MainScreen, GROUPS["Runs"]) == []


async def test_engine_keys(own_lab):
    for name in ("old-1.h5", "old-2.h5"):
        own_lab.write_scan(name, size=32 - 2 * int(name[4]))
    async with own_lab.start().viewer() as user:
        model = user.model
        await user.select("old-1.h5", State.OLD)
        assert "O all the old" in user.text

        await user.press("p")
        await user.sees("Paused: new scans wait")
        await user.press("!")
        await user.until(lambda: user.scan.state is State.QUEUED)
        await user.press("X")
        await user.until(lambda: user.scan.state is State.CANCELLED)
        await user.press("T", "O")
        await user.until(lambda: model.status.queue == 2)
        await user.press("p")
        await user.select("old-1.h5")
        await user.select("old-2.h5")

        model.client.set_defaults({"seed": 5})
        await user.sees("Set for all scans", "seed = 5")
        await user.press("D")
        await user.until(lambda: model.settings.seed == 0 and "Set for all scans" not in user.text)

        await user.press("?")
        assert all(action.title in user.text for action in GROUPS["Runs"])
        await user.press("escape", ":", *"gamma lo")
        await user.until(lambda: "Gamma: lower" in user.text and "Gamma: higher" not in user.text)
        await user.press("enter")
        await user.until(lambda: model.options.gamma < 1)

        own_lab.stop()
        await user.sees("engine stopped", "Press E", engine_needed=False)
        await user.press("r")
        assert "Queued until E starts the engine: old-2.h5" in user.text
        await user.press("E")
        await user.sees("watching", engine_needed=False)
        await user.finished(2)
        await user.press("P", "q")
        assert user.app.return_code == 0 and model.client.status().alive
        assert user.unpressed(MainScreen, GROUPS["Engine"]) == []
