"""Keys that arrive in one write, as after a stall on an SSH link, do what they do when typed slowly."""

import random

import pytest
from textual.widgets import Input, OptionList

from pa_tui.ui.input_queue import SPELLED_OUT, KeyParser

ENTER, ESCAPE, UP, DOWN, RIGHT, LEFT, RUB_OUT = "\r", "\x1b", "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\x7f"
REQUESTS = ("sweep", "set_note", "set_defaults", "reject", "pause")


def errands(rng):
    """One visit to each dialog, in a random order."""

    def text(letters):
        return [*rng.choices([*letters, LEFT, RUB_OUT], k=3), rng.choice(letters)]

    visits = [
        ["n", *text("qx 17"), ENTER],
        ["n", *text("qx"), ESCAPE],
        ["/", *"sca", RUB_OUT, ENTER],
        ["R", DOWN, DOWN, *str(rng.randrange(10, 99)), UP, RIGHT, LEFT, ENTER],
        ["m", DOWN, UP, ENTER, "r"],
        [":", *rng.choice(["pause", "reject"]), ENTER, ENTER, ESCAPE],
        ["e", DOWN, RIGHT, ESCAPE],
    ]
    rng.shuffle(visits)
    return [key for visit in visits for key in visit] + [rng.choice("nR:"), *text("gam")]


async def outcome(lab, writes):
    """What was asked of the engine, and the state that the viewer is left in."""
    async with lab.viewer((80, 24)) as user:
        await user.select("scan.h5")
        asked = []
        for name in REQUESTS:
            setattr(user.model.client, name, lambda *arguments, name=name: asked.append((name, *arguments)))
        for data in writes:
            for event in KeyParser().feed(SPELLED_OUT if data == ESCAPE else data):
                await user.app.on_event(event)
            await user.app.input.drained()
            await user.pilot.pause(0)
        screen = user.app.screen
        typed = [field.value for field in screen.query(Input)], [it.highlighted for it in screen.query(OptionList)]
        return asked, user.model.scans.query, user.model.pending, type(screen), typed


@pytest.mark.parametrize("seed", [1])
async def test_a_burst_does_what_slow_typing_does(lab, seed):
    lab.write_scan("scan.h5")
    keys = errands(random.Random(seed))
    slow = await outcome(lab, keys)
    assert [name for name, *_ in slow[0]].count("sweep") == 2 and slow[1] == "sc"
    assert await outcome(lab, ["".join(keys)]) == slow


async def test_enter_does_not_overtake_a_setting_or_a_note(lab):
    lab.write_scan("scan.h5")
    asked, *_ = await outcome(lab, [f"R{UP}{UP}signal.delay_us=1.2525{ENTER}nleft flank{ENTER}"])
    assert asked[0][2] == [{"signal.delay_us": 1.2525}] and asked[1][2] == "left flank"


def test_escape_stays_escape_when_the_next_key_comes_in_the_next_read():
    parser = KeyParser()
    assert [event.key for data in (ESCAPE, "N", ESCAPE, "[B") for event in parser.feed(data)] == ["escape", "N", "down"]


def test_escape_stays_escape_before_another_key():
    keys = [event.key for event in KeyParser().feed(f"{ESCAPE}n{DOWN}{ESCAPE}{ESCAPE}?{ESCAPE}{ENTER}")]
    assert keys == ["escape", "n", "down", "escape", "escape", "question_mark", "escape", "enter"]
