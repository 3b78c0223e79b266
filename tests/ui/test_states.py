"""What the screen says while work is under way, and when something is wrong."""

import os
from dataclasses import replace

import numpy as np
import pytest

from pa_tui.engine.model import State, Status, WorkerStatus
from pa_tui.methods.registry import METHODS
from pa_tui.ui.panels.scores import loss_lines
from pa_tui.ui.panels.status import alerts
from pa_tui.ui.render.cells import Drawing
from pa_tui.ui.theme import BAD, GOOD

RUNNING = Status(alive=True, responding=True)


async def test_the_direct_image_comes_first_then_curves_and_a_preview(lab):
    async with lab.viewer() as user:
        lab.write_scan("live.h5")
        await user.select("live.h5")
        await user.press("R")
        await user.fill(**{"zs_a2a.steps": "100000"})
        await user.press("enter")
        await user.sees("cleaning", "preview · not for amplitudes", "consistency")
        assert user.model.run.result is None and isinstance(user.main.direct[0].image.content, Drawing)
        first = user.main.second[0].image.content.picture.values
        await user.until(lambda: (user.main.second[0].image.content.picture.values != first).any())
        await user.press("X")
        await user.until(lambda: [run.state for run in user.model.runs] == [State.DONE, State.CANCELLED])


async def test_only_the_verdict_has_a_colour_and_the_self_check_stands_apart(lab):
    lab.write_scan("scored.h5")
    async with lab.viewer((80, 24)) as user:
        await user.select("scored.h5")
        await user.sees("Self-check, not of this image")
        model, panel, run = user.model, user.main.scores, user.model.run
        assert all(run.metrics["verdict"] in each.plain for each in (panel, user.main.scans, user.main.runs))
        assert "SSIM" in panel.plain

        def shown(**changes):
            metrics = {key: value for key, value in (run.metrics | changes).items() if value is not None}
            model.runs = [replace(run, metrics=metrics)]
            panel.redraw()
            spans = [
                (line.plain[span.start : span.end], str(span.style)) for line in panel.lines for span in line.spans
            ]
            return panel.plain, [text for text, style in spans if GOOD in style or BAD in style]

        assert shown(verdict="worse", cnr={"ubp": 3, "clean": 90})[1] == ["worse"]
        text, coloured = shown(reference="dense.h5", verdict="better")
        assert coloured == ["better"] and "against dense.h5" in text and "Self-check" not in text
        text, coloured = shown(verdict=None, verdict_reason=None, cnr={"ubp": 12, "clean": 122e3})
        assert not coloured and "No verdict" in text and "12 → >99" in text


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
        user.model.scans.filter("no such scan")
        for row, action in enumerate(user.main.ACTIONS):
            if action.keys[0].label not in ("esc", "p", "O", "q"):
                user.main.action_do(row, 0)
                if user.app.screen is not user.main:
                    await user.pilot.pause()
                    await user.press("escape")
        assert user.app.is_running and user.app.screen is user.main


async def test_a_replaced_scan_a_lost_result_and_a_bad_edit_are_all_told(lab):
    lab.write_scan("replaced.h5")
    async with lab.viewer((160, 48)) as user:
        await user.select("replaced.h5")
        lab.write_scan("replaced.h5", array="sphere", size=12)
        await user.finished(2)
        await user.press("left")
        await user.sees("superseded: the scan's file changed")

        await user.press("right")
        user.model.run.result.write_bytes(b"")
        await user.press("a")
        await user.sees("Restore")  # one word, since the path before it decides where the lines break

        good = lab.config.read_text()
        lab.config.write_text(good + "subsett = 3\n")
        await user.sees("The last good settings still apply", "subsett")
        lab.config.write_text(good)
        await user.until(lambda: "last good settings" not in user.text)


async def test_a_checkpoint_for_another_array_is_flagged_beside_the_image(lab):
    lab.write_scan("other-array.h5")
    async with lab.viewer((80, 24)) as user:
        await user.select("other-array.h5")
        await user.press("m", "home", *["down"] * list(METHODS).index("pat-adn"), "enter")
        await user.sees("ring16-demo", "simulations")
        await user.press("enter", "r")
        await user.finished(2)
        await user.sees("! may invent anatomy", "ring16-demo was trained for")


async def test_settings_go_to_the_marked_scans_or_to_all_and_can_be_taken_back(lab):
    names = ("marked-1.h5", "marked-2.h5")
    async with lab.viewer() as user:
        model = user.model
        for name in names:
            lab.write_scan(name)
            await user.select(name)
            await user.press("space")
        await user.press("R")
        assert "Run settings for marked-1.h5, marked-2.h5" in user.text
        await user.fill(method="ubp")
        await user.press("enter")
        for scan_id in model.scans.marked:
            await user.until(lambda scan_id=scan_id: [run.method for run in model.client.runs(scan_id)][1:] == ["ubp"])

        await user.pilot.click(user.main.scans, offset=(5, 1))
        assert user.scan.name == names[1]
        await user.finished(2)
        await user.press("escape")
        for speed, defaults in (("1490", {"signal.speed_of_sound": 1490}), ("", {})):
            await user.press("R")
            await user.fill(method="zs-a2a", scope="all from now on", **{"signal.speed_of_sound": speed})
            await user.press("enter")
            await user.finished(3 if speed else 4)
            assert model.client.defaults() == {"method": "zs-a2a"} | defaults
            assert f"{speed or 1500} m/s" in user.text
        await user.press("D")
        await user.until(lambda: not model.defaults)


@pytest.mark.parametrize("size", [(34, 7), (58, 8), (40, 14)])
def test_peeling_curves_are_not_squeezed_by_the_networks(size):
    losses = {"fit": np.geomspace(1, 0.01, 6), "held-out": np.geomspace(1, 0.1, 6), "total": np.ones(400)}
    lines = [line.plain for line in loss_lines(losses, *size, ascii_only=True)]
    assert "held-out 0.1" in "".join(lines) and sum(line.count("o") for line in lines) > 12
    assert len(lines) <= size[1] and max(map(len, lines)) <= size[0]


@pytest.mark.parametrize(
    "trouble",
    [
        {"folder_problem": "[/x] gone"},
        {"hold": "[/x] gone"},
        {"workers": (WorkerStatus(1, "CPU", notice="[/x] gone"),)},
    ],
)
def test_whatever_stops_new_scans_is_an_alert(trouble):
    assert alerts(RUNNING, {}) == []
    assert [alert.plain.strip() for alert in alerts(replace(RUNNING, **trouble), {})] == ["[/x] gone"]
