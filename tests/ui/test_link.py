"""The viewer behind a slow link, as a real process."""

import sys

import numpy as np

import pa_tui
from pa_tui.simulate import Scene, write_ipasc
from tests.support.link import RemoteTerminal


def test_a_film_drops_frames_and_quitting_leaves_no_receipt_for_the_shell(tmp_path):
    scene = Scene(array="ring", detectors=16, size=96, radius_mm=12)
    noise = np.random.default_rng(0).normal(size=(16, scene.samples, 1, 5)).astype(np.float32)
    write_ipasc(tmp_path / "film.h5", noise, scene.positions, scene.fov)
    pa_tui.process(tmp_path / "film.h5", tmp_path / "results", {"method": "ubp", "signal.filter": "none"})
    command = [sys.executable, "-m", "pa_tui", "view", tmp_path / "results", "--graphics", "cells"]
    with RemoteTerminal(command, 36, 120) as terminal:
        while b"frame 1/5" not in terminal.output:
            assert terminal.read(60)
        terminal.watch(0.3)
        terminal.rate, start = 1000, len(terminal.output)  # a frame now takes a minute
        terminal.press("F")
        while not terminal.backlog_s > 8:
            assert terminal.read(60)
        terminal.watch(1.2, "B30\r")  # six frames fall due, and a form is filled in unseen
        assert terminal.output.count(b"frame ", start) == 1

        terminal.clear_backlog()
        while b"-30 dB" not in terminal.output or not terminal.backlog_s > 8:
            assert terminal.read(60)
        terminal.watch(0.5, "qo")
        assert terminal.viewer.poll() is None
        terminal.clear_backlog()
        while terminal.viewer.poll() is None:
            terminal.read(0.05)
        assert terminal.viewer.returncode == 0 and terminal.left_for_the_shell() == b""
    assert not (tmp_path / "results" / "exports").exists()  # "o" came after the operator had left
