"""A GPU's failure costs time, never the image: within one process."""

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import pa_tui
from pa_tui import cli
from pa_tui import gpu as gpu_module
from pa_tui.config import load_settings
from pa_tui.errors import MethodError
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.gpu import GpuHealth
from pa_tui.pipeline import imaging
from pa_tui.pipeline.device import SMALLER_PIECES, choose_device, gpu_state
from pa_tui.pipeline.diagnostics import run_diagnostic
from pa_tui.pipeline.run import preview
from pa_tui.pipeline.self_check import self_check
from pa_tui.recon.backproject import backproject_subsets
from pa_tui.recon.memory import pieces_divided_by
from tests.support.pretend_gpu.card import BUSY, CUDNN
from tests.support.pretend_gpu.comparing import BRIEF, device_of, difference

ZS_A2A, DIRECT = BRIEF | {"method": "zs-a2a"}, {"method": "ubp"}
FAULTS = {
    "cuFFT": ("_fft_r2c", RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR")),
    "Triton": ("_accumulate", ValueError("Pointer argument cannot be accessed")),
    "cuDNN": ("convolution", RuntimeError(f"{CUDNN}\nAdvice on debugging")),
    "in a replay": ("graph", None),
}


@pytest.fixture(scope="module")
def expected(scans):
    return pa_tui.clean(pa_tui.load(scans["plane"], ZS_A2A | {"device": "cpu", "signal.band_mhz": [0.1, 9]}))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_run_is_finished_on_the_cpu_and_flagged(gpu, fault, scans, expected, tmp_path):
    name, error = FAULTS[fault]
    gpu.fail(name, error=error)
    result = pa_tui.process(scans["plane"], tmp_path, ZS_A2A | {"signal.band_mhz": [0.1, 9]})
    assert np.array_equal(result.volume("clean"), expected.clean)
    cause = str(error or "CUDA error: an illegal memory access was encountered").splitlines()[0]
    assert result.flags == (f"done on the CPU because the GPU failed: {cause}",)
    assert device_of(result).startswith("CPU")
    assert len(result.losses["total"]) == BRIEF["zs_a2a.steps"]
    assert list(tmp_path.rglob("*.h5")) == [result.path]


def test_so_are_clean_a_preview_a_diagnostic_and_a_self_check(plug_in, scans, tmp_path):
    scan, shown = pa_tui.load(scans["plane"], DIRECT), []
    run, dense = (pa_tui.process(scans[name], tmp_path, DIRECT) for name in ("plane", "dense"))
    gpu = plug_in(checked=True)

    def poisoned(work):
        gpu.poison, state = None, gpu_state("auto")
        state.poisoned, state.health = False, GpuHealth()
        gpu.fail("_accumulate")
        answer = work()
        assert state.poisoned
        return answer

    image = poisoned(lambda: pa_tui.clean(scan))
    assert np.array_equal(image.ubp, run.volume("ubp")) and image.flags[0].code == "gpu_failed"
    poisoned(lambda: preview(scan.acquisition, scan.settings, shown.append))
    assert np.array_equal(shown[-1].preview.projections["xy"], image.ubp[0])
    plane = poisoned(lambda: run_diagnostic("plane", scans["plane"], load_settings(), {}))
    assert np.array_equal(plane["image"], image.ubp[0]) and "GPU failed" in plane["flags"][0]
    scores = poisoned(lambda: self_check(dense.path))
    assert scores["psnr"]["ubp"] > 0 and "GPU failed" in scores["reference"]


@pytest.mark.parametrize("busy", [False, True])
def test_a_card_that_cannot_start_leaves_the_cpu_working_and_python_says_so(plug_in, busy, scans):
    gpu = plug_in()
    gpu.fail("_accumulate")
    gpu.poison = BUSY if busy else None
    with pytest.warns(RuntimeWarning, match=f"Working on the CPU.*{'busy' if busy else 'illegal memory'}"):
        image = pa_tui.reconstruct(pa_tui.load(scans["plane"]))
    assert np.array_equal(image.ubp, pa_tui.reconstruct(pa_tui.load(scans["plane"], {"device": "cpu"})).ubp)


def test_a_poisoned_notebook_goes_on_with_the_cpu(gpu, scans):
    scan = pa_tui.load(scans["plane"])
    gpu.fail("_accumulate")
    first = pa_tui.reconstruct(scan)
    with pytest.warns(RuntimeWarning, match="only a new Python process can use it"):
        assert np.array_equal(pa_tui.reconstruct(scan).ubp, first.ubp)


def test_a_card_that_keeps_failing_is_set_aside_and_tried_again_later(gpu, scans, tmp_path, monkeypatch):
    def fails(times):
        gpu.fail("_accumulate", error=RuntimeError(CUDNN), times=times)
        for _ in range(times):
            assert pa_tui.process(scans["plane"], tmp_path, DIRECT).flags

    fails(2)
    assert not pa_tui.process(scans["plane"], tmp_path, DIRECT).flags
    fails(2)
    assert choose_device("auto").notice is None  # the sound run between them cleared the record
    fails(1)
    gpu.reset_counts()
    assert "set aside until" in choose_device("auto").notice
    assert not gpu.launches
    later = gpu_module.time.time() + gpu_module.FIRST_PAUSE_S
    monkeypatch.setattr(gpu_module.time, "time", lambda: later)
    assert choose_device("auto").torch.type == "cuda"
    assert gpu.launches["graph"]  # it had to pass the start-up check again


def test_each_further_failure_doubles_the_pause_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(gpu_module.time, "time", lambda: 0)
    records = [GpuHealth()]
    for _ in range(2000):
        records.append(records[-1].after_failure("It broke."))
    assert [each.retry_at for each in records[1:6] + records[-1:]] == [0, 0, 60, 120, 240, 1800]


def test_wrong_numbers_from_the_gpu_are_not_blamed_on_the_scan(gpu, scans, monkeypatch):
    real = imaging.backproject_subsets
    monkeypatch.setattr(imaging, "backproject_subsets", lambda t, *rest: real(t * (np.nan if t.is_cuda else 1), *rest))
    image = pa_tui.reconstruct(pa_tui.load(scans["plane"]))
    assert np.isfinite(image.ubp).all() and "not finite" in image.flags[0]


def test_the_gpu_is_not_blamed_for_the_settings_or_for_the_callers_own_error(gpu, scans):
    def impatient(progress):
        calls.append(progress)
        raise RuntimeError("enough")

    calls = []
    with pytest.raises(RuntimeError, match="enough"):
        pa_tui.clean(pa_tui.load(scans["plane"], DIRECT), report=impatient)
    with pytest.raises(MethodError):
        pa_tui.clean(pa_tui.load(scans["plane"], ZS_A2A | {"zs_a2a.subset": 64}))
    assert len(calls) == 1
    assert gpu_state("auto").health == GpuHealth()


@pytest.mark.parametrize(("times", "flag"), [(1, "in smaller pieces"), (2, "on the CPU")])
def test_running_out_of_memory_is_retried_and_is_no_fault_of_the_card(gpu, times, flag, scans, tmp_path):
    gpu.fail("median", error=torch.OutOfMemoryError(), times=times)
    result = pa_tui.process(scans["plane"], tmp_path, DIRECT)
    assert result.flags[0].endswith(flag)
    assert not gpu_state("auto").failed_here


def test_smaller_pieces_need_little_more_memory_than_the_images(gpu):
    positions, grid = arrays.sphere(8, 0.06), Grid.from_fov([-1.6e-3, 1.6e-3] * 2 + [-12.8e-3, 12.8e-3], 1e-4)
    layout, subsets = Layout(positions, -positions, 40e6, 1500, 0, grid), np.eye(2, 8) == 0
    traces = torch.randn(8, 2048, generator=torch.Generator().manual_seed(0))
    with pieces_divided_by(SMALLER_PIECES):
        images = backproject_subsets(traces.cuda(), layout, subsets).cpu()
    assert gpu.peak < 3.6 * 4 * grid.size
    assert difference(images.numpy(), backproject_subsets(traces, layout, subsets).numpy()) < 2e-3


def test_train_adn_says_how_to_resume(gpu, tmp_path):
    for side in ("sparse", "full"):
        (tmp_path / side).mkdir()
        np.save(tmp_path / side / "images.npy", np.random.default_rng(0).random((3, 24, 24)))
    gpu.fail("convolution")
    command = [
        "train-adn",
        *(str(tmp_path / side) for side in ("sparse", "full")),
        "--out",
        str(tmp_path),
        "--width",
        "2",
    ]
    error = CliRunner().invoke(cli.app, [*command, "--set", "pat_adn.training.compile=false"]).exception
    assert isinstance(error, MethodError) and "illegal memory access" in str(error) and "resumes" in str(error)


def test_a_notebooks_own_torch_settings_do_not_fail_the_card(plug_in):
    plug_in()
    with torch.inference_mode():
        assert choose_device("auto").notice is None
