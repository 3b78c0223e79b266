"""What the screen says while work is under way, and when something is wrong."""

import os
from dataclasses import replace

import pytest

from pa_tui.engine.model import State, Status, WorkerStatus
from pa_tui.ui.imaging.cells import Drawing
from pa_tui.ui.panels.status import alerts

RUNNING = Status(alive=True, responding=True)


async def test_the_direct_image_comes_first_then_curves_and_a_preview(lab):
    async with lab.viewer() as user:
        lab.scan("live.h5")
        await user.select("live.h5")
        await user.press("R")
        await user.fill(**{"zs_a2a.steps": "100000"})
        await user.press("enter")
        await user.sees("cleaning", "preview · not for amplitudes", "consistency")
        assert user.desk.run.result is None and isinstance(user.console.direct[0].exhibit.content, Drawing)
        first = user.console.second[0].exhibit.content.picture.values
        await user.until(lambda: (user.console.second[0].exhibit.content.picture.values != first).any())
        await user.press("X")
        await user.until(lambda: [run.state for run in user.desk.runs] == [State.DONE, State.CANCELLED])


async def test_names_stay_text_and_a_failure_shows_its_cause(lab):
    name = os.fsdecode(b"a[A]:x:\x1b]0;t\x07\xff.h5")
    (lab.hot / "b[").mkdir()
    (lab.hot / "b[" / name).write_bytes(b"not a scan" * 99)
    async with lab.viewer((200, 60)) as user:
        await user.select(f"b[/{name}", State.FAILED)
        for key in ("", "i", "n", "R", "s", "c", "f", "x"):
            await user.press(*key)
            await user.sees(r"b[/a[A]:x:\x1b]0;t\x07\udcff")
            assert "\x1b" not in user.text
            await user.press("escape")
        assert "damaged" in user.text and "T tries again" in user.text


async def test_every_key_is_safe_with_nothing_selected_in_a_tiny_terminal(lab):
    async with lab.viewer((20, 6)) as user:
        user.desk.scans.filter("no such scan")
        for row, action in enumerate(user.console.ACTIONS):
            if action.keys[0].label not in ("esc", "p", "O", "q"):
                user.console.action_do(row, 0)
                if user.app.screen is not user.console:
                    await user.pilot.pause()
                    await user.press("escape")
        assert user.app.is_running and user.app.screen is user.console


async def test_a_replaced_scan_a_lost_result_and_a_bad_edit_are_all_told(lab):
    lab.scan("replaced.h5")
    async with lab.viewer((160, 48)) as user:
        await user.select("replaced.h5")
        lab.scan("replaced.h5", array="sphere", size=12)
        await user.finished(2)
        await user.press("left")
        await user.sees("superseded: the scan's file changed")

        await user.press("right")
        user.desk.run.result.write_bytes(b"")
        await user.press("a")
        await user.sees("cannot be read")

        good = lab.config.read_text()
        lab.config.write_text(good + "subsett = 3\n")
        await user.sees("The last good settings still apply", "subsett")
        lab.config.write_text(good)
        await user.until(lambda: "last good settings" not in user.text)


async def test_a_checkpoint_for_another_array_is_flagged_beside_the_image(lab):
    lab.scan("other-array.h5")
    async with lab.viewer((80, 24)) as user:
        await user.select("other-array.h5")
        await user.press("m", "down", "down", "enter")
        await user.sees("ring16-demo", "simulations")
        await user.press("enter", "r")
        await user.finished(2)
        await user.sees("doubtful checkpoint", "ring16-demo was trained for")


@pytest.mark.parametrize(
    "trouble",
    [
        {"folder_problem": "[/x] gone"},
        {"hold": "[/x] gone"},
        {"workers": (WorkerStatus(1, "CPU", notice="[/x] gone"),)},
    ],
)
def test_whatever_stops_new_scans_is_an_alert(trouble):
    assert alerts(RUNNING) == []
    assert [alert.plain.strip() for alert in alerts(replace(RUNNING, **trouble))] == ["[/x] gone"]
