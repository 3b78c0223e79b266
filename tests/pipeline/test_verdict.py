"""The verdict, on images whose truth is known: a dense array's, and the direct one blurred, erased or dimmed."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import pa_tui
from pa_tui.flags import MAY_INVENT, Flag
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout, unit
from pa_tui.methods.guard import Guard
from pa_tui.pipeline.batches import load_frame
from pa_tui.pipeline.self_check import self_check
from pa_tui.pipeline.verdict import Evidence
from pa_tui.recon.backproject import backproject
from pa_tui.recon.filters import filter_traces
from pa_tui.simulate import Phantom, Scene, make_phantom, pressure, write_ipasc, write_scan

RING = Scene(array="ring", detectors=32, size=96, radius_mm=20, seed=1)
SPHERE = Scene(array="sphere", detectors=64, size=40, radius_mm=20, seed=2)


def filtered(scene, raw=None, positions=None):
    positions = scene.positions if positions is None else positions
    layout = Layout(positions, -unit(positions), 40e6, 1500, 0, Grid.from_fov(scene.fov, 1e-4))
    raw = pressure(make_phantom(scene), positions, 40e6, scene.samples, 1500) if raw is None else raw
    kind = "hilbert" if scene.array == "ring" else "ubp"
    return filter_traces(torch.tensor(raw[None], dtype=torch.float32), layout, kind, (5e4, 7e6)), layout


class Case:
    def __init__(self, traces, layout, flags=()):
        self.evidence, self.direct = Evidence.of(traces, layout, flags), backproject(traces, layout)[0].numpy()

    def judge(self, clean):
        return self.evidence.judge(*(torch.tensor(each[None], dtype=torch.float32) for each in (self.direct, clean)))


@cache
def case(scene, times=1):
    return Case(*filtered(scene.model_copy(update={"detectors": scene.detectors * times})))


@pytest.fixture(params=[RING, SPHERE], ids=["ring", "sphere"])
def scene(request):
    return request.param


def test_a_dense_arrays_image_is_better_and_the_direct_one_is_the_same(scene):
    sparse, dense = case(scene), case(scene, 10).direct
    assert sparse.judge(dense)["verdict"] == "better"
    assert sparse.judge(sparse.direct)["verdict"] == "same"
    assert sparse.judge(sparse.direct)["verdict_figures"]["gain_db"] == pytest.approx(0, abs=0.01)


def test_a_checkpoint_that_may_invent_is_at_best_the_same():
    sparse, dense = Case(*filtered(RING), [Flag(MAY_INVENT, "for another array")]), case(RING, 10).direct
    assert [sparse.judge(image)["verdict"] for image in (dense, dense / 2)] == ["same", "worse"]


def test_scrambled_traces_give_the_energy_of_the_true_streaks(scene):
    sparse, dense = case(scene), case(scene, 10).direct
    estimate = np.mean(sparse.evidence.scrambled.streaks**2)
    assert estimate == pytest.approx(np.mean((sparse.direct - dense) ** 2), rel=0.25)


def test_an_array_that_is_sparse_in_one_direction_only_is_judged_too():
    def rotated_arc(steps):
        tilt, turn = np.meshgrid(np.linspace(0.8, 2.3, 12), np.arange(steps) * 2 * np.pi / steps)
        around = np.sin(tilt) * np.exp(1j * turn)
        return Case(
            *filtered(SPHERE, positions=0.02 * np.c_[around.real.ravel(), around.imag.ravel(), np.cos(tilt).ravel()])
        )

    assert rotated_arc(9).judge(rotated_arc(60).direct)["verdict"] == "better"


@pytest.mark.parametrize("width", [0.5, 1, 2, 4])
def test_blurring_earns_nothing(scene, width):
    sparse, dense = case(scene), case(scene, 10).direct
    assert sparse.judge(gaussian_filter(sparse.direct, width))["verdict"] != "better"
    sharp, blurred = (sparse.judge(image)["verdict_figures"] for image in (dense, gaussian_filter(dense, width)))
    assert blurred["explained"] <= sharp["explained"]
    assert blurred["beyond_smoothing"] <= sharp["beyond_smoothing"] + 0.02


def test_erasing_dimming_and_inventing_are_worse(scene):
    sparse, dense = case(scene), case(scene, 10).direct
    erased = [np.where(image > 0.4 * image.max(), image, 0) for image in (sparse.direct, dense)]
    for image in (
        *erased,
        sparse.direct.clip(0),
        sparse.direct / 2,
        dense / 2,
        0 * dense,
        dense[::-1, ::-1, ::-1].copy(),
    ):
        assert sparse.judge(image)["verdict"] == "worse"


def test_erasing_only_the_faint_vessels_of_a_volume_is_noticed_behind_the_guard():
    def vessels(*amplitudes):
        rng, along = np.random.default_rng(0), np.linspace(-1.5e-3, 1.5e-3, 60)[:, None]
        lines = [rng.uniform(-1.2e-3, 1.2e-3, 3) + along * unit(rng.normal(size=3)) for _ in amplitudes]
        return Phantom(np.concatenate(lines), np.repeat(amplitudes, len(along)))

    def image(phantom, detectors):
        scene = SPHERE.model_copy(update={"detectors": detectors, "size": 56})
        return filtered(scene, pressure(phantom, scene.positions, 40e6, scene.samples, 1500))

    traces, layout = image(vessels(1, 1, 0.1, 0.1, 0.1), 64)
    sparse, direct = Case(traces, layout), backproject(traces, layout)
    whole, erased = (backproject(*image(vessels(1, 1, *[faint] * 3), 640)) for faint in (0.1, 0))
    guarded = Guard(layout, direct).volumes(erased, direct)
    assert sparse.judge(whole[0].numpy())["verdict"] == "better"
    assert "faint vessels" in sparse.judge(guarded[0].numpy())["verdict_reason"]


def test_a_dense_scan_cannot_be_bettered_but_can_be_spoilt():
    dense = case(RING, 10)
    assert dense.judge(case(RING, 20).direct)["verdict"] == "same"
    assert dense.judge(gaussian_filter(dense.direct, 2))["verdict"] == "worse"


@pytest.mark.parametrize("seed", range(3))
def test_vessels_picked_out_of_noise_are_never_better(scene, seed):
    noise = Case(*filtered(scene, np.random.default_rng(seed).normal(size=(scene.detectors, scene.samples))))
    judged = noise.judge(np.where(np.abs(noise.direct) > noise.direct.std(), noise.direct, 0) / 2)
    assert judged["verdict"] == "same" and "noise" in judged["verdict_reason"]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.tuples(*[st.integers(1, 9)] * 3), st.integers(1, 9), st.integers(1, 6), st.sampled_from([0, 1e-20, 1, 1e20]))
def test_any_shape_and_scale_gives_finite_figures(shape, detectors, images, scale):
    rng = np.random.default_rng(0)
    positions = unit(rng.normal(size=(detectors, 3))) * 3e-3
    grid = Grid.from_fov([edge * count * 5e-5 for count in shape for edge in (-1, 1)], 1e-4)
    layout = Layout(positions, -unit(positions), 40e6, 1500, 0, grid)
    traces = torch.tensor(rng.normal(size=(images, detectors, 127)) * scale, dtype=torch.float32)
    direct = backproject(traces, layout)
    judged = Evidence.of(traces, layout).judge(direct, direct / 2)
    assert judged["verdict"] != "better" and np.isfinite(list(judged.get("verdict_figures", {}).values())).all()


def test_a_gpu_gives_the_cpus_figures(gpu):
    traces, layout = filtered(SPHERE.model_copy(update={"size": 24, "detectors": 32}))
    direct = backproject(traces, layout)
    clean = direct * (direct > 0.4 * direct.max())
    on_cpu = Evidence.of(traces, layout).judge(direct, clean)
    on_gpu = Evidence.of(traces.to("cuda"), layout).judge(direct.to("cuda"), clean.to("cuda"))
    assert on_gpu["verdict_figures"] == pytest.approx(on_cpu["verdict_figures"], rel=0.02, abs=1e-3)
    assert not gpu.hazards


def test_every_cleaned_run_stores_its_verdict(tmp_path):
    write_scan(scan := tmp_path / "scan.h5", SPHERE.model_copy(update={"size": 16, "detectors": 16, "frames": 2}))

    def metrics(**settings):
        return pa_tui.process(scan, tmp_path / "out", {"zs_a2a.steps": 3, **settings}).stored_metrics

    assert {"verdict", "verdict_reason", "verdict_figures"} <= metrics(method="zs-a2a").keys()
    assert "not judged" in metrics(method="zs-a2a", **{"zs_a2a.target": "projections"})["verdict_reason"]
    assert "verdict" not in metrics(method="ubp")


def test_a_self_check_in_which_the_method_did_nothing_gives_no_scores(tmp_path):
    noise = np.random.default_rng(0).normal(size=(64, 512)).astype(np.float32)
    scene = RING.model_copy(update={"detectors": 64, "size": 32, "radius_mm": 10})
    write_ipasc(scan := tmp_path / "noise.h5", noise, scene.positions, scene.fov)
    result = pa_tui.process(scan, tmp_path / "out", {"method": "peel"})
    assert self_check(result.path) == {"reference": "no self-check: the method changed nothing at 16 detectors"}


def test_on_a_measured_mouse_the_streaks_are_estimated_and_smoothing_earns_nothing(real_data):
    mouse = pa_tui.load(real_data / "mouse_patato/test_data.hdf5").acquisition
    traces, layout = load_frame(mouse, 0, torch.device("cpu"))
    dense, sparse = Case(traces[:1], layout), Case(traces[:1, ::8], layout.select(np.s_[::8]))
    estimate = np.mean(sparse.evidence.scrambled.streaks**2)
    assert estimate == pytest.approx(np.mean((sparse.direct - dense.direct) ** 2), rel=0.15)
    assert sparse.judge(gaussian_filter(sparse.direct, 1.5))["verdict"] == "same"
    assert "few streaks" in dense.judge(dense.direct)["verdict_reason"]
