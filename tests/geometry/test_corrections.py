import numpy as np
import pytest

from pa_tui.geometry import arrays
from pa_tui.geometry.body import Body
from pa_tui.geometry.layout import move_outwards


def test_detectors_move_along_their_own_radius():
    centre = np.array([0.01, -0.02, 0.003])
    moved = move_outwards(arrays.ring(8, 0.04) + centre, centre, 1e-3, (2e-4, -1e-4)) - centre
    assert np.linalg.norm(moved, axis=1) * 1e3 == pytest.approx([41.2, 40.9, 40.8, 41.1] * 2)
    assert np.cross(moved, arrays.ring(8, 1)) == pytest.approx(0)


def test_a_body_s_outline_is_the_unit_circle_after_its_matrix():
    body = Body.from_setting(1560, [1, -2, 8, 5, 90])
    assert np.linalg.norm(body.to_circle @ np.array([[0, 5e-3], [8e-3, 0]]), axis=0) == pytest.approx([1, 1])
    assert body.outline == [1, -2, 8, 5, 90]
