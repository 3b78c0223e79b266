"""The warning about a doubtful checkpoint leaves with every picture."""

import numpy as np
import pytest
from PIL import Image

import pa_tui
from pa_tui.export.pictures import write_pngs
from pa_tui.flags import MAY_INVENT, Flag
from pa_tui.results.picture import CAPTION
from tests.support.scenes import write_point


@pytest.mark.parametrize(
    ("flag", "warned"), [(Flag(MAY_INVENT, "any wording"), True), (Flag("other", "may invent anatomy"), False)]
)
def test_a_flags_code_puts_the_warning_under_cleaned_pictures(tmp_path, flag, warned):
    result = pa_tui.process(
        write_point(tmp_path / "scan.h5"), tmp_path / "out", {"method": "zs-a2a", "zs_a2a.steps": 2}
    )
    pictures = []
    for name, flags in (("plain", ()), ("flagged", (flag,))):
        result.flags = flags
        (tmp_path / name).mkdir()
        write_pngs(result, tmp_path / name)
        pictures.append({})
        for path in (tmp_path / name).rglob("*.png"):
            with Image.open(path) as picture:
                pictures[-1][path.name] = np.array(picture), picture.info.get("Description", "")

    assert len(pictures[0]) == 3
    for name, (plain, _) in pictures[0].items():
        (flagged, description), (rows, columns) = pictures[1][name], plain.shape
        expected = warned and not name.startswith("ubp")
        assert (flagged[:rows, :columns] == plain).all() and len(flagged) == rows + CAPTION * expected
        assert not expected or flagged[rows:].min() < 100 < flagged[rows:].max()
        assert ("may invent anatomy" in description) == (expected and name != "overview.png")
