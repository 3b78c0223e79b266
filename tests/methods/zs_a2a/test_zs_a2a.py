from itertools import pairwise

import numpy as np
import pytest
from scipy.ndimage import maximum_filter

import pa_tui
from pa_tui.errors import MethodError, ResultError, SettingsError
from pa_tui.methods.zs_a2a import cleaner
from pa_tui.methods.zs_a2a.settings import parse_subsets
from pa_tui.pipeline import reporter
from pa_tui.simulate import Scene, write_scan
from tests.support.scenes import point, ring_traces, write_point

VESSELS = Scene(detectors=64, size=56, radius_mm=20, seed=5)
BRIEF = {"zs_a2a.steps": 20}


@pytest.fixture(scope="module")
def vessels(tmp_path_factory):
    path = tmp_path_factory.mktemp("vessels") / "sparse.hdf5"
    write_scan(path, VESSELS)
    return path


def test_it_darkens_the_streaks_and_keeps_the_vessels(vessels):
    write_scan(dense := vessels.with_name("dense.hdf5"), VESSELS.model_copy(update={"detectors": 1024}))
    image, truth = pa_tui.clean(pa_tui.load(vessels)), pa_tui.reconstruct(pa_tui.load(dense)).ubp
    psnr = pa_tui.score(image, truth)["psnr"]
    assert psnr["clean"] > psnr["ubp"] + 3
    level = truth / truth.max()
    faint = (level > 0.1) & (level < 0.3) & (level > 0.8 * maximum_filter(level, 5))
    assert image.clean[level > 0.4].mean() > 0.9 * truth[level > 0.4].mean()
    assert image.clean[faint].mean() > 0.5 * truth[faint].mean()


def test_a_smaller_subset_cleans_harder(vessels):
    images = [pa_tui.clean(pa_tui.load(vessels, {"zs_a2a.steps": 80, "zs_a2a.subset": size})) for size in (38, 50, 58)]
    hard, usual, gentle = (np.abs(image.clean).mean() for image in images)
    assert 1.2 * hard < usual < gentle / 1.2


def test_a_seed_repeats_exactly_and_another_differs(tmp_path):
    path = write_point(tmp_path / "a.hdf5")
    first, again, other = (pa_tui.clean(pa_tui.load(path, BRIEF | {"seed": seed})).clean for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_amplitude_unit_does_not_matter(tmp_path):
    traces = ring_traces(point(0.2, 0.3))
    small, large = (
        pa_tui.clean(pa_tui.load(write_point(tmp_path / f"{gain}.hdf5", traces * gain), BRIEF)).clean / gain
        for gain in (2.0**-30, 2.0**30)
    )
    assert np.allclose(small, large, atol=1e-3 * large.max())


@pytest.mark.parametrize("rate", [10, 1e30])
def test_a_run_that_diverges_fails_and_leaves_no_result(tmp_path, rate):
    with pytest.raises(MethodError, match="diverged"):
        pa_tui.process(write_point(tmp_path / "a.hdf5"), tmp_path / "out", BRIEF | {"zs_a2a.learning_rate": rate})
    assert not list(tmp_path.glob("out/**/*"))


def test_a_subset_of_every_detector_is_refused(tmp_path):
    with pytest.raises(MethodError, match=r"32 usable detectors.*zs_a2a\.subset"):
        pa_tui.clean(pa_tui.load(write_point(tmp_path / "a.hdf5"), {"zs_a2a.subset": 32}))


def test_the_published_recipe_trains_a_network_for_each_slice(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(cleaner, "Predictor", lambda *given, real=cleaner.Predictor: made.append(given) or real(*given))
    settings = {"zs_a2a.recipe": "published", "zs_a2a.steps": 30, "grid.fov_mm": [-1, 1, -1, 1, -0.15, 0.15]}
    result = pa_tui.process(write_point(tmp_path / "a.hdf5"), tmp_path / "out", settings | {"grid.spacing_mm": 0.1})
    assert made == [(48, 0)] * 3
    assert result.losses["total"][-1] < result.losses["total"][0]
    assert result.volume("clean").min() == 0
    assert 0.7 < result.volume("clean").max() / result.volume("ubp").max() <= 1


def test_projections_alone_can_be_cleaned(vessels, tmp_path):
    result = pa_tui.process(vessels, tmp_path, {"zs_a2a.target": "projections", "zs_a2a.steps": 80})
    assert result.metrics["cnr"]["clean"] > result.metrics["cnr"]["ubp"]
    assert (result.kinds, result.volume_kinds) == (("ubp", "clean"), ("ubp",))
    with pytest.raises(ResultError, match="only its projections"):
        result.volume("clean")


@pytest.mark.parametrize("fov", [[-2, 2, -1.5, 1.5, -1.7, 1.7], [-2, 2, 0, 0, -1.5, 1.5]])
def test_previews_in_training_approach_the_result(vessels, tmp_path, monkeypatch, fov):
    monkeypatch.setattr(reporter, "PREVIEW_SECONDS", 0)
    events = []
    result = pa_tui.process(vessels, tmp_path, BRIEF | {"grid.fov_mm": fov}, report=events.append)
    previews = [event.preview for event in events if event.preview]
    assert [preview.kind for preview in previews] == ["ubp"] + ["clean"] * 21
    assert all(earlier.fraction <= later.fraction for earlier, later in pairwise(events))
    for view, image in previews[-2].projections.items():
        assert np.corrcoef(image.ravel(), result.projection("clean", view).ravel())[0, 1] > 0.98


def test_subset_sizes_as_people_type_them():
    assert parse_subsets(" 400, 60 %;0.78 400") == [400, 0.6, 0.78]
    for wrong in ("", "1", "0", "150%", "2.5", "nan", "inf", "many"):
        with pytest.raises(SettingsError, match="not a subset size"):
            parse_subsets(wrong)
