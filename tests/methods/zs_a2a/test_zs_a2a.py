from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.ndimage import maximum_filter

import pa_tui
from pa_tui.errors import MethodError, ResultError, SettingsError
from pa_tui.methods.zs_a2a import published
from pa_tui.methods.zs_a2a.fast import FastNetwork
from pa_tui.methods.zs_a2a.features import feature_slabs
from pa_tui.methods.zs_a2a.settings import parse_subsets
from pa_tui.pipeline import reporter
from pa_tui.recon.memory import pieces_divided_by
from pa_tui.simulate import Scene, write_scan
from tests.support.scenes import point, ring_traces, write_point

VESSELS = Scene(detectors=64, size=56, radius_mm=20, seed=5)
ZS_A2A = {"method": "zs-a2a"}
BRIEF = ZS_A2A | {"zs_a2a.steps": 20}


def clean(path, settings=None):
    return pa_tui.clean(pa_tui.load(path, settings), "zs-a2a")


@pytest.fixture(scope="module")
def vessels(tmp_path_factory):
    path = tmp_path_factory.mktemp("vessels") / "sparse.hdf5"
    write_scan(path, VESSELS)
    return path


def halve(network, direct, tick):
    """A stand-in for the network, with no skill."""
    return direct / 2


def test_it_darkens_the_streaks_and_keeps_the_vessels_which_halving_cannot(vessels, monkeypatch):
    write_scan(dense := vessels.with_name("dense.hdf5"), VESSELS.model_copy(update={"detectors": 1024}))
    truth = pa_tui.reconstruct(pa_tui.load(dense)).ubp
    level = truth / truth.max()
    bright, faint = level > 0.4, (level > 0.1) & (level < 0.3) & (level > 0.8 * maximum_filter(level, 5))

    image = clean(vessels)
    psnr = pa_tui.score(image, truth)["psnr"]
    assert psnr["clean"] > psnr["ubp"] + 3
    assert image.clean[bright].mean() > 0.9 * truth[bright].mean()
    assert image.clean[faint].mean() > 0.7 * truth[faint].mean()

    monkeypatch.setattr(FastNetwork, "clean", halve)
    halved = clean(vessels, BRIEF).clean
    assert halved[bright].mean() < 0.65 * truth[bright].mean()
    assert halved[faint].mean() < 0.65 * truth[faint].mean()


def test_on_a_ring_the_network_gains_far_more_than_halving(tmp_path, monkeypatch):
    scene = Scene(phantom="discs", array="ring", detectors=32, size=96, radius_mm=15, seed=3)
    write_scan(sparse := tmp_path / "sparse.hdf5", scene)
    write_scan(dense := tmp_path / "dense.hdf5", scene.model_copy(update={"detectors": 512}))
    truth = pa_tui.reconstruct(pa_tui.load(dense)).ubp

    def gain_db(image):
        return 10 * np.log10(np.square(image.ubp - truth).sum() / np.square(image.clean - truth).sum())

    trained = gain_db(clean(sparse, {"zs_a2a.steps": 100}))
    monkeypatch.setattr(FastNetwork, "clean", halve)
    assert trained > max(4, gain_db(clean(sparse, BRIEF)) + 2)


def test_a_smaller_subset_cleans_harder(vessels):
    images = [clean(vessels, {"zs_a2a.steps": 70, "zs_a2a.subset": size}) for size in (38, 50, 60)]
    hard, usual, gentle = (np.abs(image.clean - image.ubp).mean() for image in images)
    assert hard / 1.15 > usual > 1.15 * gentle


def test_a_volume_is_the_same_in_small_pieces():
    images = torch.randn((2, 13, 14, 15), generator=torch.Generator().manual_seed(0))
    ((_, whole),) = feature_slabs(images)
    with pieces_divided_by(1500):
        slabs = [slab for _, slab in feature_slabs(images)]
    assert len(slabs) == 5
    torch.testing.assert_close(torch.cat(slabs, 1), whole)


def test_a_frame_with_one_live_channel_is_flagged_and_passed_on(tmp_path):
    traces = ring_traces(point(0.2, 0.3))
    traces[1:] = 0
    image = clean(write_point(tmp_path / "a.hdf5", traces))
    assert "not_cleaned" in [flag.code for flag in image.flags]
    assert image.ubp.any()
    assert np.array_equal(image.clean, image.ubp)


def test_it_runs_in_a_notebook_that_has_chosen_a_convolution_precision(tmp_path, request):
    conv = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, conv, "fp32_precision", conv.fp32_precision))
    conv.fp32_precision = "ieee"
    image = clean(write_point(tmp_path / "a.hdf5"), BRIEF)
    assert not image.flags
    assert not np.array_equal(image.clean, image.ubp)
    assert not torch.backends.cudnn.deterministic


def test_on_a_gpu_bfloat16_needs_sm_80_and_more_steps_add_next_to_no_launches_or_waits(tmp_path, each_gpu):
    path, counts = write_point(tmp_path / "a.hdf5"), []
    for steps in (5, 25):
        each_gpu.reset_counts()
        assert not clean(path, {"device": "cuda", "zs_a2a.steps": steps}).flags
        counts.append((each_gpu.launches.total(), each_gpu.waits))
    assert not each_gpu.hazards
    assert counts[1][0] - counts[0][0] <= 20
    assert counts[1][1] == counts[0][1]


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
def test_a_run_that_diverges_fails_and_leaves_only_the_direct_image(tmp_path, rate):
    with pytest.raises(MethodError, match="diverged"):
        pa_tui.process(write_point(tmp_path / "a.hdf5"), tmp_path / "out", BRIEF | {"zs_a2a.learning_rate": rate})
    assert [path.name for path in tmp_path.glob("out/*/*.h5")] == ["run-001-ubp.h5"]


def test_a_subset_of_every_detector_is_refused(tmp_path):
    with pytest.raises(MethodError, match=r"32 usable detectors.*zs_a2a\.subset"):
        pa_tui.clean(pa_tui.load(write_point(tmp_path / "a.hdf5"), {"zs_a2a.subset": 32}))


def test_the_published_recipe_trains_a_network_for_each_slice(tmp_path, monkeypatch):
    made = []
    real = published.Predictor
    monkeypatch.setattr(published, "Predictor", lambda *given: made.append(given) or real(*given))
    settings = ZS_A2A | {"zs_a2a.recipe": "published", "zs_a2a.steps": 30, "grid.fov_mm": [-1, 1, -1, 1, -0.15, 0.15]}
    result = pa_tui.process(write_point(tmp_path / "a.hdf5"), tmp_path / "out", settings | {"grid.spacing_mm": 0.1})
    assert made == [(48, 0)] * 3
    assert result.losses["total"][-1] < result.losses["total"][0]
    assert result.volume("clean").min() == 0
    assert 0.7 < result.volume("clean").max() / result.volume("ubp").max() <= 1


def test_projections_alone_can_be_cleaned(vessels, tmp_path):
    result = pa_tui.process(vessels, tmp_path, ZS_A2A | {"zs_a2a.target": "projections", "zs_a2a.steps": 30})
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
