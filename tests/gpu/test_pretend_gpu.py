"""The other GPU tests are worth only what the pretend GPU catches."""

import gc

import numpy as np
import pytest
import torch

from pa_tui.methods import cuda_graph
from pa_tui.methods.cuda_graph import Repeated

MISTAKES = {
    "a host tensor": lambda x: x + torch.ones(3),
    "another GPU's tensor": lambda x: x * torch.ones(3, device="cuda:1"),
    "numpy": lambda x: np.abs(x),
    "GPU indices into a host tensor": lambda x: torch.ones(3)[x.long()],
    "a wait in a capture": lambda x: Repeated(lambda: x * x.sum().item(), x.device, 0)(),
    "an upload in a capture": lambda x: Repeated(lambda: x + torch.tensor([1.0], device="cuda"), x.device, 0)(),
    "too much memory": lambda x: x.new_zeros(1000),
}
HAZARDS = {
    "bfloat16": lambda x: x.bfloat16() @ x.bfloat16(),
    "different order": lambda x: x.index_add(0, x.long(), x),
    "imaginary": lambda x: torch.fft.irfft(1j * x),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_it_refuses_what_cuda_would(plug_in, mistake):
    plug_in(count=2, memory=1000)
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)cuda|same device"):
        MISTAKES[mistake](torch.ones(3, device="cuda"))


@pytest.mark.parametrize("hazard", HAZARDS)
def test_it_notes_what_cuda_would_let_pass(plug_in, hazard):
    gpu = plug_in(75)
    HAZARDS[hazard](torch.ones(3, device="cuda"))
    assert [hazard in each for each in gpu.hazards] == [True]


def test_a_kernel_that_reads_past_its_tensor_poisons_the_process(gpu, monkeypatch):
    from pa_tui.pipeline import startup_check
    from pa_tui.recon import backproject

    monkeypatch.setattr(backproject, "MARGIN", -8)
    with pytest.raises(RuntimeError, match="illegal memory access"):
        startup_check.CHECKS["back-projection of a plane"][0](torch.device("cuda"))
    with pytest.raises(RuntimeError, match="illegal memory access"):
        torch.ones(3, device="cuda")


def test_a_graph_freezes_python_values(gpu):
    x, step = torch.zeros(1, device="cuda"), [1]
    repeated = Repeated(lambda: x.add_(step[0]), x.device, warm_up=1)
    for step[0] in (1, 10, 100):
        repeated()
    assert x.item() == 21


def test_a_lasting_graph_survives_any_number_of_passing_ones(gpu):
    x = torch.eye(2, device="cuda")
    lasting = Repeated(lambda: x @ x, x.device, 0)
    for _ in range(2 * cuda_graph.POOLED_STREAMS):
        lasting()
        Repeated(lambda: x @ x, x.device, 0)()
    assert torch.equal(lasting(), x)
    assert gpu.launches["graph"] > 4 * cuda_graph.POOLED_STREAMS


def test_no_graph_is_collected_during_a_capture(gpu):
    x = torch.eye(2, device="cuda")
    assert Repeated(lambda: x * gc.isenabled(), x.device, 0)().sum() == 0
    assert gc.isenabled()
