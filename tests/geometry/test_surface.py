import numpy as np
import pytest

from pa_tui.geometry import arrays
from pa_tui.geometry.surface import weighted_normals

CENTRE, FRONT = np.zeros(3), np.array([0.002, 0, 0.01])


def areas(positions, target=CENTRE):
    return np.linalg.norm(weighted_normals(positions, target), axis=1)


@pytest.mark.parametrize(
    "positions",
    [
        arrays.ring(8, 0.04),
        arrays.arc(8, 0.04, 1, 0.65),
        arrays.arc(256, 0.04, 2.5, 0.0085),
        arrays.sphere(32, 0.06),
        arrays.bowl(512, 0.06),
    ],
)
def test_even_curved_arrays_face_their_centre_with_equal_weight(positions):
    expected = -positions / np.linalg.norm(positions, axis=1, keepdims=True)
    np.testing.assert_allclose(weighted_normals(positions, np.array([0.003, -0.002, 0])), expected, atol=1e-6)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    "positions",
    [arrays.linear(64, 3e-4), arrays.planar(16, 40, 5e-4, 1e-4), arrays.planar(128, 2, 3e-4, 3e-4)],
)
def test_flat_arrays_face_the_grid(positions, side):
    np.testing.assert_allclose(weighted_normals(positions, side * FRONT), [[0, 0, side]] * len(positions), atol=1e-9)


def test_repeated_points_share_one_weight():
    shares = areas(arrays.arc(65, 0.04, 0, 2 * np.pi / 64))
    assert shares[[0, -1]] == pytest.approx(shares[1] / 2)
    assert shares[1:-1] == pytest.approx(shares[1])


def test_neighbours_cover_a_missing_element_but_not_an_opening():
    shares = areas(np.delete(arrays.ring(128, 0.04), [10, *range(40, 60), *range(90, 120)], axis=0))
    assert shares[[9, 10]] == pytest.approx(1.5 * shares[0], rel=0.01)
    assert np.delete(shares, [9, 10]) == pytest.approx(shares[0])


def test_a_multisegment_array_in_any_order():
    line = arrays.linear(65, 2.5e-4) + np.array([0, 0.036, 0])
    arcs = [arrays.arc(40, 0.04, start, step) for start, step in ((0.3, 0.015), (np.pi - 0.3, -0.015))]
    normals = weighted_normals(np.vstack([arcs[0], line, arcs[1]]), CENTRE)
    shares = np.linalg.norm(normals, axis=1)
    np.testing.assert_allclose(normals[40:105] / shares[40:105, None], [[0, -1, 0]] * 65, atol=1e-9)
    assert shares[:40] / shares[50] == pytest.approx(0.6 / 0.25, rel=0.01)


def test_a_rotated_arc_is_weighted_by_its_latitude():
    polar, azimuth = (angle.ravel() for angle in np.meshgrid(np.linspace(0.3, 2.8, 32), np.arange(64) * np.pi / 32))
    positions = 0.05 * np.c_[np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    assert areas(positions) == pytest.approx(np.sin(polar) / np.sin(polar).mean(), rel=0.07)


def test_a_cylinder_faces_its_axis():
    positions = np.vstack([arrays.ring(64, 0.02) + np.array([0, 0, z]) for z in np.linspace(-0.02, 0.02, 21)])
    np.testing.assert_allclose(weighted_normals(positions, CENTRE), positions * [-50, -50, 0], atol=0.06)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 50])
def test_any_scatter_gives_finite_normals_that_face_the_grid(count):
    positions = np.random.default_rng(count).normal(0, 0.02, (count, 3))
    normals = weighted_normals(positions, FRONT)
    assert ((normals * (FRONT - positions)).sum(1) > 0).all()
    assert np.linalg.norm(normals, axis=1).mean() == pytest.approx(1)
