"""Everything that runs on a device gives the CPU's answer on a GPU."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

import pa_tui
from pa_tui.config import load_settings
from pa_tui.methods.pat_adn.settings import TrainingSettings
from pa_tui.methods.pat_adn.training.trainer import Trainer
from pa_tui.methods.registry import METHODS
from pa_tui.pipeline import diagnostics, reporter
from pa_tui.pipeline.self_check import self_check
from tests.support.pretend_gpu.comparing import BRIEF, device_of, difference

CASES = [(method, scan, {}) for method in METHODS for scan in ("plane", "volume")] + [
    ("ubp", "volume", {"signal.filter": "hilbert", "signal.band_mhz": [0.1, 7]}),
    ("zs-a2a", "volume", {"zs_a2a.target": "projections"}),
    ("zs-a2a", "plane", {"zs_a2a.recipe": "published", "zs_a2a.steps": 5}),
]


@pytest.fixture(scope="module")
def on_the_cpu():
    """Each case's run, made once for both cards."""
    return {}


@pytest.mark.parametrize("case", range(len(CASES)), ids=lambda case: " ".join(map(str, CASES[case])))
def test_a_run(plug_in, capability, case, scans, on_the_cpu, tmp_path):
    method, scan, extra = CASES[case]
    settings = BRIEF | {"method": method} | extra
    if case not in on_the_cpu:
        on_the_cpu[case] = pa_tui.process(scans[scan], tmp_path, settings | {"device": "cpu"})
    here, gpu = on_the_cpu[case], plug_in(capability, count=2, checked=True)
    there = pa_tui.process(scans[scan], tmp_path, settings | {"device": "cuda:1"})
    print(f"{gpu.launches.total()} launches; {gpu.waits.total()} waits, most at {gpu.waits.most_common(6)}")
    assert device_of(there) == f"Pretend sm_{capability}"
    assert there.flags == here.flags
    assert there.metrics.get("verdict") == here.metrics.get("verdict")
    direct = here.projection("ubp", "xy")
    assert difference(there.projection("ubp", "xy"), direct) < 1e-3
    if "clean" in here.kinds:  # what the method changed must agree, not only the image
        changes = [each.projection("clean", "xy") - each.projection("ubp", "xy") for each in (there, here)]
        print(f"changed by {np.linalg.norm(changes[1]) / np.linalg.norm(direct):.3f}, {difference(*changes):.3f} apart")
        assert np.linalg.norm(changes[1]) > 0.005 * np.linalg.norm(direct)
        assert difference(*changes) < 0.2
    assert gpu.contexts == {1}
    assert not gpu.hazards
    # A loop over steps, slices or detectors that waited each time would exceed this.
    assert max(count for site, count in gpu.waits.items() if "upload" not in site) <= 20


def test_the_self_check_a_reference_and_live_previews(each_gpu, scans, tmp_path, monkeypatch):
    monkeypatch.setattr(reporter, "PREVIEW_SECONDS", 0)
    scores, shown = {}, {}
    for device in ("cpu", "cuda"):
        events, settings = [], BRIEF | {"method": "zs-a2a", "zs_a2a.steps": 5, "device": device}
        reference = {"metrics.reference": str(scans["dense"])}
        against = pa_tui.process(scans["volume"], tmp_path, settings | reference, report=events.append)
        shown[device] = [event.preview for event in events if event.preview and event.losses][-1].projections["xz"]
        checked = self_check(pa_tui.process(scans["dense"], tmp_path, settings).path)
        scores[device] = [each["psnr"]["clean"] for each in (checked, against.metrics)]
        assert "GPU failed" not in " ".join([checked["reference"], *against.flags])
    assert scores["cuda"] == pytest.approx(scores["cpu"], abs=0.3)
    assert difference(shown["cuda"], shown["cpu"]) < 0.05
    assert not each_gpu.hazards


@pytest.mark.parametrize("name", diagnostics.DIAGNOSTICS)
def test_a_diagnostic(each_gpu, name, scans, monkeypatch):
    monkeypatch.setattr(diagnostics, "VARIATION_PAIRS", (2, 2))
    here, there = (
        diagnostics.run_diagnostic(
            name, scans["plane" if name == "focus" else "volume"], load_settings(None, {"device": device}), {}
        )
        for device in ("cpu", "cuda")
    )
    assert not there["flags"].size
    key = {"sinogram": "sinogram", "focus": "pictures"}.get(name, "image")
    assert difference(there[key], here[key]) < 0.01
    assert not each_gpu.hazards


def test_a_run_inside_anothers_training_changes_neither(gpu, scans):
    scan, inner = pa_tui.load(scans["plane"], BRIEF | {"method": "zs-a2a", "device": "cuda"}), []

    def interrupt(progress):
        if progress.losses and not inner:
            inner.append(pa_tui.clean(scan).clean)

    outer, alone = pa_tui.clean(scan, report=interrupt).clean, pa_tui.clean(scan).clean
    assert np.array_equal(outer, alone) and np.array_equal(inner[0], alone)


def test_pat_adn_trains_resumes_and_replays(each_gpu):
    images, losses = torch.rand(2, 1, 1, 24, 24, generator=torch.Generator().manual_seed(0)) * 2 - 1, {}
    for device in ("cpu", "cuda"):
        trainer = Trainer(TrainingSettings(width=2, compile=False), torch.device(device))
        trainer.restore(tree_map_only(torch.Tensor, torch.Tensor.cpu, trainer.state()))
        losses[device] = trainer.train_step(*images.to(device), 10).cpu().numpy()
    assert losses["cuda"] == pytest.approx(losses["cpu"], rel=0.05)
    for image in images.cuda():
        assert torch.equal(trainer.average(image), trainer.average.forward(image))
    assert each_gpu.launches["graph"]
    assert not each_gpu.hazards
