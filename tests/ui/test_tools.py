"""The screens for comparing, focusing and placing regions."""

import pytest

from pa_tui.config import load_settings
from pa_tui.results import Result, read_notes
from pa_tui.ui import labels
from pa_tui.ui.commands import display
from pa_tui.ui.screens.cnr_boxes import CnrBoxEditor
from pa_tui.ui.screens.compare import Compare
from pa_tui.ui.screens.focus import Focus


def own_actions(screen):
    return [action for action in screen.ACTIONS if action not in display.ACTIONS]


async def test_a_sweep_of_four_sizes_is_compared(lab):
    lab.write_scan("swept.h5")
    async with lab.viewer() as user:
        await user.select("swept.h5")
        await user.press("s", "enter")
        await user.sees("Queued 4 runs")
        await user.finished(5)
        screen, runs = user.app.screen, user.model.runs
        assert [run.metrics["subset"] for run in runs[1:]] == [32, 42, 50, 58]
        rows = [line.plain.replace("▸", "").split() for line in screen.table.lines[1:]]
        for number, (row, run) in enumerate(zip(rows, runs, strict=True), 1):
            assert row[:3] == [str(number), run.metrics["verdict"], "zs-a2a"]
            assert row[4] == labels.score_text("cnr", run.metrics["cnr"]["clean"])

        await user.press("up", "up", "up", "space", "down", "*")
        await user.until(lambda: user.model.runs[2].starred)
        for panel, run in ((screen.left, runs[1]), (screen.right, runs[2])):
            assert (panel.image.content.picture.values == Result(run.result).projection("clean", "xy")).all()
        assert screen.left.image.content.white == screen.right.image.content.white
        await user.press("tab")
        await user.sees("by subset size", "58")
        await user.press("X")
        assert "no unfinished run" in user.text
        await user.press("escape")
        assert user.app.screen is user.main
        assert user.unpressed(Compare, own_actions(Compare)) == []


async def test_focus_calibrates_and_the_operator_accepts_it(lab):
    lab.write_scan("blurred.h5", stated_speed=1580, size=64)
    async with lab.viewer() as user:
        await user.select("blurred.h5")
        await user.press("}")
        await user.sees("one plane at 1585 m/s", "was 1580")
        await user.press("right", "left", "left", "{", "}", ".", ".", "comma")
        await user.sees("one plane at 1581 m/s")
        await user.press("escape")
        assert len(user.model.runs) == 1

        await user.press("{")
        await user.sees("was 1580")
        await user.press("down", "h", "down", "h", "up", "b")  # the radius and the delay are known
        await user.sees("its own")
        await user.press("f")
        await user.sees("Confident of 1", "1 shown")
        await user.press("3", "2", "1")
        found = user.app.screen.changes["signal.speed_of_sound"]
        assert found == pytest.approx(1500, abs=3)
        await user.press("down", "right", "enter")
        await user.finished(2)
        signal = Result(user.model.run.result).settings["signal"]
        assert (signal["speed_of_sound"], signal["delay_us"]) == pytest.approx((found, 0.05))
        assert user.model.runs[0].outdated and user.model.settings.signal.speed_of_sound is None

        await user.press("}")
        await user.sees("0.05 us")
        await user.press("A")
        await user.until(lambda: user.model.settings.signal.speed_of_sound == pytest.approx(found + 5))
        assert load_settings(lab.config).signal.speed_of_sound == pytest.approx(found + 5)
        assert user.unpressed(Focus, own_actions(Focus)) == []


async def test_moved_regions_are_kept_and_rescore_the_run(lab):
    lab.write_scan("boxes.h5")
    async with lab.viewer() as user:
        await user.select("boxes.h5")
        before = user.model.run.metrics["cnr"]["ubp"]
        await user.press("b")
        editor = user.app.screen
        automatic = editor.regions
        assert editor.contrast("ubp") == pytest.approx(before)

        await user.press("[", "{", "]", "}")
        assert editor.regions.signal == pytest.approx(automatic.signal)
        for there, back, edge in (("left", "right", 0), ("down", "up", 2)):
            await user.press(there)
            start = editor.regions.signal[edge]
            await user.press(back)
            assert editor.regions.signal[edge] == pytest.approx(start + 1e-4)
        await user.press("]", "a")
        assert editor.regions == automatic
        await user.press("]", "escape", "b")
        editor = user.app.screen
        assert editor.regions == automatic

        await user.press("tab", "]", "]", "}", "}")
        moved, contrast = editor.regions, editor.contrast("ubp")
        assert moved.signal == automatic.signal and contrast != pytest.approx(before)
        await user.press("enter")
        await user.until(lambda: user.model.run.metrics["cnr"]["ubp"] == pytest.approx(contrast))
        assert read_notes(user.model.client.results_folder(user.scan)).regions == moved
        assert user.unpressed(CnrBoxEditor, own_actions(CnrBoxEditor)) == []
