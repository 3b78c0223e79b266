"""`pa-tui watch` in a real terminal."""

import re
import shutil
import subprocess
import sys

import pytest

from pa_tui.results import Result
from pa_tui.simulate import Scene, write_scan
from tests.support.engine import is_running, until
from tests.support.tmux import Tmux

pytestmark = pytest.mark.skipif(shutil.which("tmux") is None, reason="needs tmux")
PA_TUI = [sys.executable, "-m", "pa_tui"]


def test_runs_outlive_the_terminal(tmp_path):
    (tmp_path / "hot").mkdir()
    config = tmp_path / "config.toml"
    config.write_text(
        'device = "cpu"\nwatch.folder = "hot"\nengine.store_folder = "state"\nmethod = "zs-a2a"\n'
        "output.min_free_gb = 0\nzs_a2a.steps = 300\nmetrics.self_check = 0\n"
    )
    watch = [*PA_TUI, "watch", "--config", config]
    try:
        with Tmux(watch, 160, 48) as terminal:
            terminal.wait_for("Waiting for the first scan")
            write_scan(tmp_path / "hot" / "mouse_01.h5", Scene(array="ring", detectors=64, size=64))
            terminal.wait_for("Direct UBP", "▀", "cleaning")
            terminal.press("[", "[", "r")
            terminal.wait_for("Queued mouse_01.h5")
            viewer = terminal.pid
        assert len(list(tmp_path.glob("hot-results/*/*.h5"))) < 2
        until(lambda: not is_running(viewer))

        with Tmux(watch, 160, 48) as terminal:
            screen = terminal.wait_for(" zs-a2a 50 ", " zs-a2a 45 ", "ZS-A2A 45/64", "consistency")
            assert re.search("[\u2801-\u28ff]", screen)
            terminal.resize(80, 24)
            terminal.wait_for("tab flip")
            viewer = terminal.pid
            terminal.press("q")
            until(lambda: not is_running(viewer))
        assert sorted(Result(path).metrics["subset"] for path in tmp_path.glob("hot-results/*/*.h5")) == [45, 50]
        assert subprocess.run([*PA_TUI, "status", "--config", config], capture_output=True).returncode == 0
    finally:
        subprocess.run([*PA_TUI, "stop", "--config", config], capture_output=True)


def colours(capture):
    """The 256-palette entries and the direct colours in use."""
    return {int(n) for n in re.findall(r"[34]8;5;(\d+)", capture)}, re.findall(r"[34]8;2;", capture)


@pytest.mark.parametrize("mode", ["256", "16", "no colour", "ascii"])
def test_each_kind_of_terminal_gets_only_what_it_can_show(lab, mode):
    name = f"größe_鼠_{mode.replace(' ', '')}.h5"
    lab.write_scan(name)
    env = {"16": {"TERM": "xterm"}, "no colour": {"NO_COLOR": "1"}}.get(mode, {})
    with Tmux(lab.command("watch", *["--ascii"] * (mode == "ascii")), 120, 40, env) as tmux:
        tmux.wait_for(f"_{mode.replace(' ', '')} ", "Cleaned ZS-A2A 50/64", "consistency")
        capture, viewer = tmux.screen(styled=True), tmux.pid
        indexed, direct = colours(capture)
        assert not direct
        if mode == "256":
            assert len(indexed) > 15 and "▀" in capture
        elif mode == "16":
            assert not indexed and "░" in capture
        elif mode == "no colour":
            assert indexed <= {16, *range(231, 256)} and "▀" in capture
        else:
            assert capture.isascii() and "@" in capture
            for key, text in (("?", "Subset size"), ("Escape", "Direct UBP"), (":", "Type a word")):
                tmux.press(key)
                assert tmux.wait_for(text).isascii()
                until(lambda key=key: key != "Escape" or "Subset size" not in tmux.screen())
        tmux.press("Escape", *"()" * 20)  # the hang-up then comes in mid-repaint
    until(lambda: not is_running(viewer))
