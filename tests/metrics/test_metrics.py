from dataclasses import astuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter

from pa_tui.geometry.grid import Grid
from pa_tui.metrics import similarity
from pa_tui.metrics.contrast import CnrBoxes, choose_boxes, cnr
from pa_tui.metrics.similarity import psnr, ssim

GRID = Grid.from_fov([0, 0.016, 0, 0, 0, 0.012], 1e-4)


def test_cnr_of_a_known_contrast_in_known_noise():
    image = np.random.default_rng(0).normal(2, 0.5, (120, 160))
    image[20:30, 100:112] += 20
    regions = choose_boxes(image, GRID)
    assert regions.view == "xz"
    assert regions.signal[0] <= 0.0101 and regions.signal[1] >= 0.0111
    assert cnr(image, image, regions, GRID) == pytest.approx(40, rel=0.1)


def test_the_background_avoids_pixels_that_no_sample_reaches():
    image = np.random.default_rng(0).normal(0, 1, (120, 160))
    image[60:] = 0
    image[50:60, 70:80] += 20
    assert choose_boxes(image, GRID).background[3] <= 0.0061


def test_the_background_lies_beside_the_signal_and_not_in_an_empty_corner():
    rows, columns = np.indices((120, 160))
    image = np.random.default_rng(0).normal(size=rows.shape) * np.exp(-np.hypot(rows - 60, columns - 80) / 20)
    image[55:65, 75:85] += 10
    signal, background = np.reshape(astuple(choose_boxes(image, GRID))[1:], (2, 2, 2))
    gaps = np.maximum(signal[:, 0] - background[:, 1], background[:, 0] - signal[:, 1])
    assert -1e-9 < gaps.max() < 1.01e-3  # half of a box that is 2 mm wide


def test_erasing_cannot_run_cnr_away_and_a_faded_image_scores_low():
    direct = np.random.default_rng(0).normal(0, 1, (120, 160))
    direct[20:30, 100:112] += 20
    regions, erased = choose_boxes(direct, GRID), np.where(direct > 10, direct, direct * 1e-6)
    assert cnr(erased, direct, regions, GRID) == pytest.approx(100, rel=0.01)
    assert cnr(erased / 20, direct, regions, GRID) == pytest.approx(5, rel=0.01)


def test_cnr_is_undefined_in_a_flat_image_or_outside_the_image():
    flat = np.ones((120, 160))
    assert cnr(flat, flat, choose_boxes(flat, GRID), GRID) is None
    assert cnr(flat, flat, CnrBoxes("xz", (1, 2, 1, 2), (0, 1, 0, 1)), GRID) is None


@given(rows=st.integers(1, 30), columns=st.integers(1, 30))
def test_regions_fit_any_image(rows, columns):
    grid = Grid.from_fov([0, columns * 1e-4, 0, rows * 1e-4, 0, 0], 1e-4)
    regions = choose_boxes(np.random.default_rng(rows).normal(size=(rows, columns)), grid)
    for left, right, low, high in (regions.signal, regions.background):
        assert -1e-9 < left < right < columns * 1e-4 + 1e-9
        assert -1e-9 < low < high < rows * 1e-4 + 1e-9


def test_psnr_is_relative_to_the_references_peak():
    reference = 4 * torch.eye(20)
    assert psnr(reference + 0.04, reference) == pytest.approx(40, abs=1e-3)


@pytest.mark.parametrize("shape", [(1, 40, 31), (70, 12, 9)])
def test_ssim_matches_its_definition_in_any_slabs(shape, monkeypatch):
    monkeypatch.setattr(similarity, "SLAB_VOXELS", 1)
    rng = np.random.default_rng(1)
    b = rng.random(shape).squeeze()
    a, b = (b + rng.random(b.shape) / 2) / b.max(), b / b.max()

    def mean(image):
        return uniform_filter(image, 7)[(slice(3, -3),) * image.ndim]

    covariance, variances = mean(a * b) - mean(a) * mean(b), mean(a * a + b * b) - mean(a) ** 2 - mean(b) ** 2
    expected = (2 * mean(a) * mean(b) + 1e-4) * (2 * covariance + 9e-4)
    expected /= (mean(a) ** 2 + mean(b) ** 2 + 1e-4) * (variances + 9e-4)
    image, reference = (torch.tensor(each, dtype=torch.float32).view(shape) for each in (a, b))
    assert ssim(image, reference) == pytest.approx(expected.mean(), abs=1e-4)
