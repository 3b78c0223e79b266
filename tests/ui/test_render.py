import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.color import Color

from pa_tui.ui.render.cells import Drawing, Outline, draw, ruler_ticks
from pa_tui.ui.render.palette import COLOUR_MAPS, RAMPS, ColourDepth, palette
from pa_tui.ui.render.raster import Picture, Window, rasterise

seeded = settings(derandomize=True, max_examples=60, deadline=None)


def picture(values, pixel=(1e-4, 1e-4)):
    rows, columns = values.shape
    return Picture(values, np.arange(columns) * pixel[0], np.arange(rows) * pixel[1], "xy")


@seeded
@given(st.integers(1, 400), st.integers(1, 400), st.integers(1, 90), st.integers(1, 45), st.data())
def test_one_bright_pixel_survives_any_shrinking_in_its_place(rows, columns, width, height, data):
    row, column = data.draw(st.integers(0, rows - 1)), data.draw(st.integers(0, columns - 1))
    values = np.zeros((rows, columns), np.float32)
    values[row, column] = 1
    raster = rasterise(picture(values), width, height, Window())
    assert raster.pixels.shape[0] <= 2 * height and raster.pixels.shape[1] <= width
    x, line = raster.cell_at(column * 1e-4, row * 1e-4)
    assert raster.pixels[max(0, 2 * line - 1) : 2 * line + 3, max(0, x - 1) : x + 2].max() == 1


def test_a_plane_is_averaged_so_that_noise_is_not_confetti():
    noise = picture(np.random.default_rng(0).normal(size=(320, 320)))
    assert abs(rasterise(replace(noise, is_projection=False), 40, 20, Window()).pixels).max() < 0.6
    assert rasterise(noise, 40, 20, Window()).pixels.min() > 0.6


def test_a_cell_shows_four_pixels():
    diagonal = picture(np.array([[0.0, 1], [1, 0]]), (1, 2))
    lines = draw(Drawing(diagonal, 1, palette(ColourDepth.TRUECOLOR, "grey")), 1, 1, bars=False)
    (cell,) = lines[0]
    assert cell.text == "▚" and cell.style.color.triplet == (255, 255, 255)


def test_signed_and_logarithmic_scales():
    drawing = Drawing(picture(np.ones((2, 2))), 10, palette(ColourDepth.TRUECOLOR, "signed"))
    assert replace(drawing, signed=True).brightness(np.array([-20, -5, 0, 10.0])) == pytest.approx([0, 0.25, 0.5, 1])
    assert replace(drawing, range_db=40).brightness(np.array([-1, 0.1, 1, 10])) == pytest.approx([0, 0, 0.5, 1])
    assert "g0.7" in draw(replace(drawing, gamma=0.7), 60, 10)[-1].text


def test_rulers_mark_round_millimetres_where_they_are():
    across, up = ruler_ticks(rasterise(picture(np.ones((200, 200))), 200, 100, Window()))
    assert across == {50: "5", 100: "10", 150: "15"} and up == {149: "5", 99: "10", 49: "15"}


def test_x_runs_right_and_y_runs_up():
    values = np.zeros((40, 40))
    values[-5:, :5] = 1
    pixels = rasterise(picture(values), 20, 10, Window()).pixels
    assert pixels[0, 0] == 1 and pixels[-1, 0] == pixels[0, -1] == 0


def test_z_is_depth_and_runs_down():
    raster = rasterise(Picture(np.eye(8)[:, :1].repeat(8, 1), np.arange(8.0), np.arange(8.0), "xz"), 8, 4, Window())
    assert raster.pixels[0].all() and raster.cell_at(0, 0) == (0, 0) and raster.cell_at(7, 7) == (7, 3)


def test_aspect_follows_millimetres_not_pixel_counts():
    assert rasterise(picture(np.ones((10, 100)), (1e-4, 5e-4)), 60, 40, Window()).pixels.shape == (30, 60)


def test_unevenly_stacked_planes_keep_their_own_heights():
    stack = Picture(np.array([[1.0], [2.0], [3.0]]).repeat(9, 1), np.arange(9.0), np.array([0.0, 1, 9]), "xz")
    column = rasterise(stack, 60, 27, Window()).pixels[:, 0]
    assert [(column == value).sum() for value in (1, 2, 3)] == [4, 18, 32]


def test_zoom_shows_the_chosen_corner():
    raster = rasterise(picture(np.ones((100, 100))), 40, 20, Window(4, (1, 0)))
    assert np.allclose(raster.extent, np.array([75, 100, 0, 25]) * 1e-4 - 5e-5)


@pytest.mark.parametrize(("width", "zoom"), [(40, 1), (78, 1), (60, 8)])
def test_the_scale_bar_is_as_long_as_it_says(width, zoom):
    drawing = Drawing(picture(np.ones((256, 256))), 1, palette(ColourDepth.ASCII, "grey"), window=Window(zoom))
    bar, millimetres = re.search(r"(├─*┤) ([\d.]+) mm", draw(drawing, width, 60)[-1].text).groups()
    assert len(bar) - 1 == pytest.approx(float(millimetres) / (25.6 / zoom / width), abs=0.5)


@seeded
@given(st.integers(1, 70), st.integers(1, 30), st.sampled_from(ColourDepth), st.floats(1, 32), st.floats(width=32))
def test_any_size_and_value_fills_the_block_exactly(width, height, depth, zoom, value):
    values = np.random.default_rng(0).normal(size=(33, 47)).astype(np.float32)
    values[5, 5] = value
    box = Outline((1e-3, 2e-3, -1e-3, 9e-3), "signal", "green")
    lines = draw(Drawing(picture(values), 1, palette(depth, "hot"), 0.7, Window(zoom), (box,)), width, height)
    assert len(lines) <= height
    assert all(len(line.text) == width for line in lines)


@pytest.mark.parametrize("name", COLOUR_MAPS)
def test_brighter_values_are_never_darker_at_256_colours(name):
    rgb = np.array([Color.from_ansi(index).get_truecolor() for index in RAMPS[name]]) / 255
    assert (np.diff(rgb**2.2 @ [0.2126, 0.7152, 0.0722]) >= 0).all()
