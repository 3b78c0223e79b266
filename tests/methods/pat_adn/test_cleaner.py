from statistics import fmean

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from pa_tui.geometry.arrays import ring
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.methods.base import Batch
from pa_tui.methods.pat_adn import cleaner
from pa_tui.methods.pat_adn.catalog import SHIPPED
from pa_tui.methods.pat_adn.checkpoint import load_checkpoint
from pa_tui.methods.pat_adn.cleaner import PatAdn
from pa_tui.methods.pat_adn.inference import clean_images
from pa_tui.metrics.similarity import psnr, ssim
from pa_tui.pipeline.run import process
from pa_tui.results import Result
from pa_tui.simulate import Scene, write_scan

DEMO = SHIPPED / "ring16-demo.safetensors"
RING = ring(16, 0.04)


def batch_of(direct, positions=RING, spacing=1e-4, filter="hilbert"):
    grid = Grid(*(np.arange(side) * spacing for side in direct.shape[:0:-1]))
    return Batch(torch.empty(0), Layout(positions, -positions, 40e6, 1500.0, 0.0, grid), filter, direct)


@pytest.fixture
def adn(settings_with):
    return PatAdn(settings_with("ring16-demo"))


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)) + 1


def test_the_shipped_checkpoint_says_what_it_is():
    card = load_checkpoint(DEMO)[1]
    assert DEMO.stat().st_size < 3e6
    assert str(card).startswith("trained on simulations (discs); 16 views, ring of 40 mm, hilbert filter, 0.1 mm")
    assert card.command.startswith("pa-tui train-adn")


def test_the_shipped_checkpoint_cleans_discs_that_it_has_not_seen(tmp_path, settings_with):
    def run(seed, detectors, method):
        path = tmp_path / f"{seed}-{detectors}.hdf5"
        write_scan(path, Scene(phantom="discs", array="ring", detectors=detectors, size=128, seed=seed))
        settings = settings_with("ring16-demo").model_copy(update={"method": method})
        return Result(process(path, settings, tmp_path / "out").path)

    gains, similarities = [], []
    for seed in range(4):
        sparse, reference = run(seed, 16, "pat-adn"), torch.tensor(run(seed, 256, "ubp").volume("ubp"))
        direct, clean = (torch.tensor(sparse.volume(kind)) for kind in ("ubp", "clean"))
        gains.append(psnr(clean, reference) - psnr(direct, reference))
        similarities.append(ssim(clean, reference))
        assert not sparse.flags
        assert sparse.metrics["checkpoint"] == "ring16-demo"
    assert fmean(gains) > 7
    assert fmean(similarities) > 0.95


@hypothesis_settings(max_examples=15)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(-12, 12))
def test_any_size_and_amplitude(rows, columns, exponent):
    remover, direct = load_checkpoint(DEMO)[0], noise(1, rows, columns)
    clean = clean_images(remover, direct)
    assert clean.shape == direct.shape
    assert clean.min() >= 0
    assert clean.norm() <= direct.norm() * 1.001
    torch.testing.assert_close(clean_images(remover, direct * 8.0**exponent), clean * 8.0**exponent)


def test_a_volume_is_cleaned_slice_by_slice_and_empty_slices_stay_empty(adn, monkeypatch):
    monkeypatch.setitem(cleaner.PASS_VALUES, "cpu", 3 * 8 * 18 * 21)
    direct, fractions = noise(2, 4, 18, 21), []
    direct[0, 1], direct[1, 2] = 0, -direct[1, 2].abs()
    clean = adn.apply_network(batch_of(direct), fractions.append).volumes
    assert fractions == [3 / 8, 6 / 8, 1]
    assert clean.amax((2, 3)).gt(0).tolist() == [[True, False, True, True], [True, True, False, True]]
    alone = adn.apply_network(batch_of(direct[1:, 3:]), fractions.append).volumes
    torch.testing.assert_close(clean[1:, 3:], alone, atol=1e-3, rtol=0)


def test_an_upright_plane_is_cleaned_face_on(adn):
    flat = noise(1, 1, 20, 24)
    upright = adn.apply_network(batch_of(flat.transpose(1, 2)), lambda fraction: None).volumes
    torch.testing.assert_close(
        upright.transpose(1, 2), adn.apply_network(batch_of(flat), lambda fraction: None).volumes
    )


@pytest.mark.parametrize(
    ("scan", "flag"),
    [
        ({"positions": RING[::-1] + 0.01}, None),
        ({"positions": ring(32, 0.04)}, "16 views, not 32"),
        ({"positions": ring(16, 0.06)}, "another array (ring of 40 mm)"),
        ({"positions": ring(32, 0.04)[:16]}, "another array"),
        ({"filter": "ubp"}, "the hilbert filter, not ubp"),
        ({"spacing": 2e-4}, "0.1 mm pixels, not 0.2"),
    ],
)
def test_a_scan_unlike_the_training_is_flagged(adn, scan, flag):
    flags = adn.apply_network(batch_of(noise(1, 1, 8, 8), **scan), lambda fraction: None).flags
    assert [(each.code, flag in each) for each in flags] == ([("may_invent", True)] if flag else [])


def test_the_self_check_needs_the_trained_number_of_views(adn):
    assert adn.self_check_obstacle(16) is None
    assert "16 views" in adn.self_check_obstacle(64)


def test_the_network_stays_loaded_until_its_file_changes(tmp_path, settings_with, monkeypatch):
    path, loads = tmp_path / "copy.safetensors", []
    monkeypatch.setattr(cleaner, "load_checkpoint", lambda path: loads.append(path) or load_checkpoint(path))
    for rewrite, expected in ((True, 1), (False, 1), (True, 2)):
        if rewrite:
            path.write_bytes(DEMO.read_bytes())
        PatAdn(settings_with("copy")).apply_network(batch_of(noise(1, 1, 8, 8)), lambda fraction: None)
        assert len(loads) == expected
