from itertools import pairwise

import numpy as np
import pytest

import pa_tui
from pa_tui.config import load_settings, override, settings_for_scan
from pa_tui.flags import NOT_PEELED
from pa_tui.methods.auto import cleaner
from pa_tui.pipeline import batches, reporter
from tests.support.scenes import point, ring_traces, write_point

BRIEF = {"zs_a2a.steps": 20, "peel.rounds": 2}
POINT = ring_traces(point(0.55, -0.35))
NOISE = np.random.default_rng(0).normal(0, POINT.std(), POINT.shape).astype(np.float32)


def run(path, report=lambda progress: None, **settings):
    return pa_tui.process(path, path.parent / "out", BRIEF | settings, report=report)


def alike(image, other):
    """The direct image is summed in another order when subsets come with it."""
    return np.allclose(image, other, rtol=0, atol=1e-5 * other.max())


def remarks(result):
    return [flag for flag in result.flags if "ZS-A2A's image" in flag]


def test_the_default_shows_the_direct_image_then_zs_a2a_and_ends_with_peel(tmp_path, monkeypatch):
    monkeypatch.setattr(reporter, "PREVIEW_SECONDS", 0)
    path, events = write_point(tmp_path / "a.hdf5"), []
    result, zs_a2a, peel = run(path, events.append), run(path, method="zs-a2a"), run(path, method="peel")
    assert (result.method, result.metrics["cleaned_by"], result.flags) == ("auto", "peel", ())
    assert alike(result.volume("clean"), peel.volume("clean"))
    assert not alike(result.volume("clean"), zs_a2a.volume("clean"))
    assert result.losses.keys() == {*zs_a2a.losses, *peel.losses}

    previews = [event.preview for event in events if event.preview]
    assert [preview.kind for preview in previews] == ["ubp"] + ["clean"] * 22
    assert np.array_equal(previews[-2].projections["xy"], zs_a2a.projection("clean", "xy"))
    assert all(earlier.fraction <= later.fraction for earlier, later in pairwise(events))


def test_where_peel_would_take_too_long_the_result_is_zs_a2as_and_says_so(tmp_path, monkeypatch):
    path = write_point(tmp_path / "a.hdf5")
    monkeypatch.setattr(cleaner, "estimate_seconds", lambda batch, rounds: 170)
    result = run(path)
    assert remarks(result) == ["ZS-A2A's image: peel would take about 3 min on this device"]
    assert (result.metrics["cleaned_by"], result.metrics["subset"]) == ("zs-a2a", 25)
    assert np.array_equal(result.volume("clean"), run(path, method="zs-a2a").volume("clean"))


def test_the_estimate_is_for_every_frame_of_the_run(tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(cleaner, "estimate_seconds", lambda batch, rounds: sizes.append(batch.run_size) or 99)
    run(write_point(tmp_path / "a.hdf5", np.stack([POINT] * 3)))
    assert sizes == [(3, 1)]


def test_where_peel_predicts_nothing_the_result_is_zs_a2as_and_says_so(tmp_path):
    scan = pa_tui.load(write_point(tmp_path / "a.hdf5", NOISE), BRIEF)
    image = pa_tui.clean(scan)
    assert [flag for flag in image.flags if flag.code == NOT_PEELED] == ["ZS-A2A's image: peel predicted nothing"]
    assert np.array_equal(image.clean, pa_tui.clean(scan, "zs-a2a").clean)


@pytest.mark.parametrize("batch_values", [1, batches.BATCH_VALUES])
def test_a_frame_of_noise_gets_zs_a2a_and_the_others_peel(tmp_path, monkeypatch, batch_values):
    monkeypatch.setattr(batches, "BATCH_VALUES", batch_values)
    path = write_point(tmp_path / "a.hdf5", np.stack([POINT, NOISE]))
    result, zs_a2a, peel = run(path), run(path, method="zs-a2a"), run(path, method="peel")
    assert remarks(result) == ["ZS-A2A's image in frames where peel predicted nothing"]
    assert result.metrics["cleaned_by"] == "peel"
    assert alike(result.volume("clean", 0), peel.volume("clean", 0))
    assert np.array_equal(result.volume("clean", 1), zs_a2a.volume("clean", 1))


@pytest.mark.parametrize("asked", [{"zs_a2a.recipe": "published"}, {"zs_a2a.target": "projections"}])
def test_what_only_zs_a2a_can_do_is_left_to_it(tmp_path, asked):
    box = {"grid.fov_mm": [-1, 1, -1, 1, -0.1, 0.1], "grid.spacing_mm": 0.1, "zs_a2a.steps": 5}
    result = run(write_point(tmp_path / "a.hdf5"), **asked | box)
    assert result.metrics["cleaned_by"] == "zs-a2a"
    assert len(remarks(result)) == 1


def test_overriding_the_subset_runs_zs_a2a(tmp_path):
    result = run(write_point(tmp_path / "a.hdf5"), **{"zs_a2a.subset": 20})
    assert (result.method, result.metrics["subset"]) == ("zs-a2a", 20)


def test_a_configured_subset_leaves_auto_alone_and_an_override_leaves_other_methods_alone(tmp_path):
    (config := tmp_path / "config.toml").write_text(
        "zs_a2a.subset = 0.6\n"
        'profiles.a = {match = "a.*", method = "peel"}\n'
        'profiles.b = {match = "b.*", method = "auto"}\n'
    )
    assert load_settings(config).method == "auto"
    swept = override(load_settings(config), {"zs_a2a.subset": 0.5})
    methods = [settings_for_scan(swept, tmp_path / name).method for name in ("a.mat", "b.mat", "c.mat")]
    assert methods == ["peel", "zs-a2a", "zs-a2a"]
