import re
from pathlib import Path

import pytest

import pa_tui
from tests.support.scenes import brightest_mm, write_point

ROOT = Path(__file__).parent.parent
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(("number", "printed"), [(0, ""), (1, ""), (2, "stopped\n")])
def test_the_manuals_examples_run(number, printed, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(EXAMPLES[number], {})
    assert capsys.readouterr() == (printed, "")
    assert len(EXAMPLES) == 3


def test_an_image_in_memory_equals_the_stored_one(tmp_path):
    path, settings = write_point(tmp_path / "a.hdf5"), {"zs_a2a.steps": 20}
    image, result = pa_tui.clean(pa_tui.load(path, settings)), pa_tui.process(path, tmp_path / "out", settings)
    assert brightest_mm(image.ubp, image.grid) == (0.55, -0.35, 0)
    assert (image.clean == result.volume("clean")).all()
    assert pa_tui.score(image)["cnr"] == result.metrics["cnr"]


def test_a_missing_frame_is_named(tmp_path):
    with pytest.raises(pa_tui.PaTuiError, match=r"a\.hdf5 has no frame 3"):
        pa_tui.reconstruct(pa_tui.load(write_point(tmp_path / "a.hdf5")), frame=3)
