import re
from pathlib import Path

import numpy as np
import pytest
import torch

import pa_tui
from tests.support import writers as write
from tests.support.scenes import brightest_mm, write_point

ROOT = Path(__file__).parent.parent
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(("number", "printed"), [(0, ""), (1, ""), (2, ""), (3, "stopped\n")])
def test_the_manuals_examples_run(number, printed, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(EXAMPLES[number], {})
    assert capsys.readouterr() == (printed, "")
    assert len(EXAMPLES) == 4


def test_an_image_in_memory_equals_the_stored_one(tmp_path):
    path, settings = write_point(tmp_path / "a.hdf5"), {"zs_a2a.steps": 20}
    image, result = pa_tui.clean(pa_tui.load(path, settings)), pa_tui.process(path, tmp_path / "out", settings)
    assert brightest_mm(image.ubp, image.grid) == (0.55, -0.35, 0)
    assert (image.clean == result.volume("clean")).all()
    assert pa_tui.score(image)["cnr"] == result.metrics["cnr"]


def test_a_missing_frame_is_named(tmp_path):
    with pytest.raises(pa_tui.PaTuiError, match=r"a\.hdf5 has no frame 3"):
        pa_tui.reconstruct(pa_tui.load(write_point(tmp_path / "a.hdf5")), frame=3)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor, np.transpose, np.ndarray.tolist])
def test_traces_in_memory_give_the_image_of_their_file(tmp_path, convert):
    settings = write.GRID | {"signal.filter": "ubp", "signal.sampling_rate_mhz": np.float32(20)}
    expected = pa_tui.reconstruct(pa_tui.load(write.ipasc(tmp_path / "a.h5"), settings)).ubp
    traces = convert(write.TRACES)
    for scan in (pa_tui.load(traces, settings | write.RING), pa_tui.load(traces, settings, positions=write.POSITIONS)):
        np.testing.assert_allclose(pa_tui.reconstruct(scan).ubp, expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pa_tui.load(write.TRACES), r"array: no sampling rate and no geometry"),
        (lambda: pa_tui.load(write.TRACES + 1j), "real numbers"),
        (lambda: pa_tui.load([[1], [2, 3]]), "this list is not"),
        (lambda: pa_tui.load(None), "this NoneType is not"),
        (lambda: pa_tui.load(write.TRACES, {"array.positions": write.POSITIONS}), "positions=array"),
        (lambda: pa_tui.load(write.TRACES, write.BARE, positions=write.POSITIONS * 1e3), "is the unit wrong"),
        (lambda: pa_tui.process(write.TRACES), "use load and clean"),
    ],
)
def test_arrays_that_cannot_be_used_say_why(call, message):
    with pytest.raises(pa_tui.PaTuiError, match=message):
        call()


def test_an_image_in_memory_flags_its_dead_channels():
    traces = write.TRACES * (np.arange(48) >= 8)[:, None]
    assert pa_tui.reconstruct(pa_tui.load(traces, write.BARE | write.GRID)).flags[0].startswith("8 dead channels")


def test_the_api_is_listed_for_completion():
    assert {"load", "clean", "Result"} <= set(dir(pa_tui))


def test_a_path_may_hold_a_no_break_space(tmp_path):
    table = write.npy(tmp_path / "ring\u00a01.npy", write.POSITIONS)
    settings = {"array.positions": table, "array.unit": "m", "signal.sampling_rate_mhz": 20}
    np.testing.assert_allclose(pa_tui.load(write.TRACES, settings).acquisition.layout.positions, write.POSITIONS)
