import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pa_tui.terminal.plots import plot


def braille(text):
    return [[("\u2800" < char <= "\u28ff") for char in line] for line in text.plain.splitlines()]


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.lists(st.floats(), max_size=30), st.integers(0, 70), st.integers(0, 16), st.booleans(), st.booleans())
def test_any_numbers_fit_the_box(values, width, height, log, ascii_only):
    text = plot({"loss": values, "other": (values, values)}, width, height, log=log, ascii_only=ascii_only)
    lines = text.plain.splitlines()
    assert len(lines) <= height
    assert all(len(line) <= width for line in lines)
    assert text.plain.isascii() or not ascii_only


def test_one_spike_in_a_long_curve_survives():
    loss = np.ones(50_000)
    loss[31_234] = 9
    text = plot({"loss": loss}, 40, 8)
    assert any(braille(text)[0])
    assert text.plain.splitlines()[0].lstrip().startswith("9")


def test_a_diverged_loss_keeps_its_start_and_its_legend():
    text = plot({"total": [1, 0.1, 0.01, np.nan, np.inf, 0]}, 40, 8, log=True)
    assert any(map(any, braille(text)))
    assert "total 0.01" in text.plain
