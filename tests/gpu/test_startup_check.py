import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import pa_tui
from pa_tui.pipeline import startup_check
from pa_tui.pipeline.device import choose_device
from pa_tui.recon.project import Projector

kernel = pytest.importorskip("pa_tui.recon.kernels.backproject_triton")

SHIFT = np.float32([0, 0, 0, 0, 0, 0, 1])
# Each spoils the arguments of the back-projection kernel: its table, detectors, outputs and axes.
KERNEL_FAULTS = {
    "delays off by a tenth of a sample": lambda t, d, o, a: (t, d + 0.1 * SHIFT, o, a),
    "voxels 1% too small": lambda t, d, o, a: (t, d, o, [0.99 * axis for axis in a]),
    "slopes dropped": lambda t, d, o, a: (t & 0xFFFFFFFF, d, o, a),
    "the last detector dropped": lambda t, d, o, a: (t, d[:-1], o[:-1], a),
    "areas ignored": lambda t, d, o, a: (t, np.c_[d[:, :3], -d[:, :3], d[:, 6]], o, a),
    "subsets ignored": lambda t, d, o, a: (t, d, o | 7, a),
    "frames swapped": lambda t, d, o, a: (t.flip(0), d, o, a),
}
# Each spoils the answer of one function, on the GPU alone.
LIBRARY_FAULTS = {
    "filtering": (torch.fft, "irfft", lambda traces: traces.roll(1, -1)),
    "forward projection": (Projector, "project", lambda traces: 1.02 * traces),
    "transposed projection": (Projector, "transpose", lambda sums: sums.roll(1, -1)),
    "training": (functional, "conv2d", lambda features: features.flip(-1)),
}


def test_a_sound_gpu_passes_with_room_to_spare_and_launches_every_kernel(plug_in, monkeypatch, capability):
    gpu = plug_in(capability, count=2)
    for name, (work, tolerance) in startup_check.CHECKS.items():
        monkeypatch.setitem(startup_check.CHECKS, name, (work, tolerance / 5))
    device = choose_device("cuda:1")
    assert (device.torch, device.notice) == (torch.device("cuda:1"), None)
    assert gpu.contexts == {1}
    assert not gpu.hazards
    sources = "".join(path.read_text() for path in Path(pa_tui.__file__).parent.rglob("*.py"))
    kernels = set(re.findall(r"@triton\.jit.*?^def (\w+)", sources, re.DOTALL | re.MULTILINE))
    launchable = {name for name in kernels if not re.search(rf"(?<!def )\b{name}\(", sources)}
    assert launchable | {"_accumulate", "graph", "convolution_backward", "_fft_c2r"} <= set(gpu.launches)


@pytest.mark.parametrize("fault", KERNEL_FAULTS)
def test_a_wrong_back_projection_fails_it(plug_in, monkeypatch, fault):
    plug_in()
    real = kernel.accumulate
    monkeypatch.setattr(kernel, "accumulate", lambda *given: real(*KERNEL_FAULTS[fault](*given[:4]), *given[4:]))
    device = choose_device("auto")
    assert device.torch.type == "cpu"
    assert "Its back-projection of a plane differs from the CPU's" in device.notice


def test_a_wrong_aperture_fails_it(plug_in, monkeypatch):
    plug_in()
    real = kernel.accumulate
    monkeypatch.setattr(kernel, "accumulate", lambda *given: real(*given[:5], 1.05 * given[5], *given[6:]))
    assert "Its back-projection with an aperture differs" in choose_device("auto").notice


@pytest.mark.parametrize("work", LIBRARY_FAULTS)
def test_any_other_wrong_answer_fails_it(plug_in, monkeypatch, work):
    plug_in()
    owner, name, spoil = LIBRARY_FAULTS[work]
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: spoil(answer) if (answer := real(*a, **k)).is_cuda else answer)
    assert f"Its {work} differs from the CPU's" in choose_device("auto").notice


def test_a_graph_that_does_not_replay_fails_it(plug_in, monkeypatch):
    plug_in()
    monkeypatch.setattr("tests.support.pretend_gpu.graphs.Graph.replay", lambda graph: None)
    assert "Its training differs" in choose_device("auto").notice
