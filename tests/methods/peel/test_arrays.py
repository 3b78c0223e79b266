from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.geometry.surface import weighted_normals
from pa_tui.methods.peel.arrays import dense_array, held_out

RADIUS = 0.04
GRID = Grid.from_fov([-5e-3, 5e-3] * 3, 1e-4)
BELOW = np.array([0, 0, -0.02])
TWO_ARCS = np.r_[arrays.arc(24, RADIUS, 0.2, 0.1), arrays.arc(24, RADIUS, 0.2 + np.pi, 0.1)]
TURNED_ARC = np.array(
    [
        RADIUS * np.array([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)])
        for turn in np.arange(16) * np.pi / 8
        for tilt in np.linspace(-0.6, 0.6, 16)
    ]
)


def layout_of(positions):
    return Layout(positions, weighted_normals(positions, GRID.centre), 40e6, 1500, 0, GRID)


def on_sphere(points):
    return np.abs(np.linalg.norm(points, axis=1) - RADIUS) < 0.003 * RADIUS


def on_arcs(points, low, high, period=2 * np.pi):
    angle = np.arctan2(points[:, 1], points[:, 0]) % period
    return on_sphere(points) & (points[:, 2] == 0) & (angle > low - 1e-6) & (angle < high + 1e-6)


def in_box(points, half):
    return (np.abs(points - BELOW) <= np.array(half) + 1e-9).all(1)


APERTURES = {
    "ring": (arrays.ring(16, RADIUS), lambda p: on_arcs(p, 0, 2 * np.pi)),
    "ring that repeats a point": (arrays.ring(16, RADIUS)[[*range(16), 0]], lambda p: on_arcs(p, 0, 2 * np.pi)),
    "arc": (arrays.arc(32, RADIUS, 0.5, 0.15), lambda p: on_arcs(p, 0.5, 0.5 + 31 * 0.15)),
    "arcs with gaps": (TWO_ARCS, lambda p: on_arcs(p, 0.2, 2.5, period=np.pi)),
    "line": (arrays.linear(21, 1e-3) + BELOW, lambda p: in_box(p, [0.01, 0, 0])),
    "plane": (arrays.planar(9, 9, 2e-3, 2e-3) + BELOW, lambda p: in_box(p, [0.008, 0.008, 0])),
    "stepped line": (arrays.planar(21, 5, 1e-3, 4e-3) + BELOW, lambda p: in_box(p, [0.01, 0.008, 0])),
    "sphere": (arrays.sphere(64, RADIUS), on_sphere),
    "bowl": (arrays.bowl(64, RADIUS), lambda p: on_sphere(p) & (p[:, 2] < 0)),
    "turned arc": (TURNED_ARC, lambda p: on_sphere(p) & (np.abs(p[:, 2]) < RADIUS * np.sin(0.62))),
}


@pytest.mark.parametrize("name", APERTURES)
def test_the_dense_array_fills_the_aperture_and_stays_inside_it(name):
    positions, inside = APERTURES[name]
    real = layout_of(np.random.default_rng(0).permutation(positions))
    dense = dense_array(real)
    assert dense.detectors >= 7 * real.detectors
    assert inside(dense.positions).all()
    assert ((dense.normals * -dense.positions).sum(1) > 0).all()
    areas = [np.linalg.norm(each.normals, axis=1) for each in (real, dense)]
    assert areas[1].sum() == pytest.approx(areas[0].sum())
    centroid = np.average(dense.positions, 0, areas[1])
    assert centroid == pytest.approx(np.average(real.positions, 0, areas[0]), abs=0.02 * RADIUS)


@pytest.mark.parametrize(("name", "axis", "step"), [("stepped line", 1, 4e-3), ("plane", 0, 2e-3)])
def test_the_space_between_rows_is_filled(name, axis, step):
    places = np.unique(dense_array(layout_of(APERTURES[name][0])).positions[:, axis])
    assert np.diff(places).max() <= step / 2 + 1e-9


def test_the_space_between_the_turns_of_a_fine_arc_is_filled():
    tilt, turn = np.meshgrid(np.linspace(-0.5, 0.5, 32), np.arange(9) * 2 * np.pi / 9)
    positions = np.stack([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)], -1).reshape(-1, 3)
    x, y, _ = dense_array(layout_of(RADIUS * positions)).positions.T
    assert np.diff(np.sort(np.arctan2(y, x))).max() < 2 * np.pi / 9 / 4


def test_one_dead_element_is_bridged():
    ring = arrays.ring(32, RADIUS)
    assert KDTree(dense_array(layout_of(ring[1:])).positions).query(ring[0])[0] < 1e-4


def test_an_array_that_resolves_the_grid_gains_nothing():
    assert dense_array(layout_of(arrays.ring(2048, RADIUS))).detectors == 2048


@settings(max_examples=15)
@given(st.integers(8, 80), st.integers(0, 1000))
@example(8, 5)
def test_any_coordinates_on_a_patch_stay_on_it(count, seed):
    positions = np.c_[np.random.default_rng(seed).uniform(-0.01, 0.01, (count, 2)), np.zeros(count)] + BELOW
    # The normals are given, because a few points near a circle would be taken for a ring, and filled in as one.
    dense = dense_array(replace(layout_of(positions), normals=np.tile([0.0, 0, 1], (count, 1)))).positions
    assert len(dense) > count
    assert (dense >= positions.min(0) - 1e-9).all() and (dense <= positions.max(0) + 1e-9).all()


@pytest.mark.parametrize("positions", [arrays.ring(64, RADIUS), arrays.bowl(256, RADIUS), APERTURES["plane"][0]])
def test_held_out_detectors_are_spread_over_the_array(positions):
    held = held_out(layout_of(positions))
    assert held.sum() == len(positions) // 8
    pitch = np.median(KDTree(positions).query(positions, [2])[0])
    assert KDTree(positions[held]).query(positions)[0].max() < 5.1 * pitch


@pytest.mark.parametrize("count", [16, 32, 64, 256])
def test_no_two_held_out_detectors_face_each_other(count):
    held = held_out(layout_of(arrays.ring(count, RADIUS)))
    assert held.sum() == count // 8
    assert not (held & np.roll(held, count // 2)).any()
