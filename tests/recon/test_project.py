import numpy as np
import pytest
import torch

from pa_tui.recon.project import Projector

SAMPLES = 70


def awkward(channels, detectors=35, count=300, seed=0, device="cpu"):
    """Counts that fill no kernel's block, and points of which some are heard before or after the trace."""
    rng = np.random.default_rng(seed)
    outward = rng.normal(size=(detectors, 3))
    table = np.c_[60 * outward / np.linalg.norm(outward, axis=1, keepdims=True), rng.uniform(40, 50, detectors)]
    table, points, amplitudes, traces = (
        torch.tensor(each, dtype=torch.float32).to(device)
        for each in (
            table,
            rng.normal(0, 10, (3, count)),
            rng.normal(size=(channels, count, 2)),
            rng.normal(size=(channels, detectors, SAMPLES, 2)),
        )
    )
    return Projector(table, 2.3, SAMPLES), points, torch.view_as_complex(amplitudes), torch.view_as_complex(traces)


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_the_transpose_is_the_adjoint_in_each_channel(channels):
    projector, points, amplitudes, traces = awkward(channels)
    forward = (projector.project(points, amplitudes) * traces.conj()).sum((1, 2))
    backward = (amplitudes * projector.transpose(points, traces).conj()).sum(1)
    assert forward.abs().min() > 5
    torch.testing.assert_close(forward, backward, atol=0.01, rtol=1e-4)


@pytest.mark.parametrize(("channels", "count"), [(1, 3), (1, 1030), (3, 300)])
def test_real_traces_give_the_real_part(channels, count):
    projector, points, _, traces = awkward(channels, count=count)
    torch.testing.assert_close(projector.transpose(points, traces.real), projector.transpose(points, traces).real)


def test_silent_points_change_nothing():
    projector, points, amplitudes, _ = awkward(3, count=1800)
    amplitudes[:, 1::3] = amplitudes[:2, 2::3] = 0
    apart = [projector.project(points[:, k::3].contiguous(), amplitudes[:, k::3]) for k in range(3)]
    assert not apart[1].any() and apart[2][2].any()
    torch.testing.assert_close(projector.project(points, amplitudes), apart[0] + apart[2], atol=1e-3, rtol=1e-4)


def test_a_source_arrives_after_its_time_of_flight():
    projector = Projector(torch.tensor([[30.0, 42.0, 3.0, 20.0]]), 1.37, SAMPLES)
    first, second = projector.project(torch.tensor([[0.0], [2.0], [3.0]]), torch.tensor([[2j], [1 + 0j]]))[:, 0]
    assert first.sum() == pytest.approx(2j)
    assert second.real @ torch.arange(float(SAMPLES)) == pytest.approx((50 - 20) * 1.37, abs=1e-3)


@pytest.mark.parametrize("scale", [0, 1e-20, 1, 1e20])
def test_the_gpu_kernels_agree_with_the_cpu_ones(cuda, scale):
    def both(device):
        projector, points, amplitudes, traces = awkward(3, count=150, device=device)
        found = projector.project(points, amplitudes * scale), projector.transpose(points, traces * scale)
        return [each.cpu() for each in found]

    torch.testing.assert_close(both(cuda), both("cpu"), atol=1e-3 * scale, rtol=1e-3)


def test_the_gpus_sums_do_not_depend_on_the_order_of_the_points(each_gpu):
    projector, points, amplitudes, _ = awkward(2, detectors=3, device="cuda")
    reverse = projector.project(points.flip(1), amplitudes.flip(1))
    assert torch.equal(projector.project(points, amplitudes), reverse)
    assert not each_gpu.hazards
