import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

import pa_tui
from pa_tui.cli import app
from pa_tui.errors import SettingsError
from pa_tui.geometry import arrays
from pa_tui.simulate import Phantom, pressure, write_ipasc
from tests.support.scenes import brightest_mm, point

SAMPLES = Path(__file__).parents[2] / "samples"


def test_a_point_is_heard_at_its_distance_with_compression_first():
    near, far = pressure(point(0, 0), np.array([[0.015, 0, 0], [0, 0.03, 0]]))
    assert near.argmax() < 400 < near.argmin()
    assert abs(near[400]) < 1e-3 * near.max()
    assert np.allclose(far[780:820], near[380:420] / 2, atol=1e-3 * near.max())


def test_a_full_sphere_recovers_the_initial_pressure_unmirrored(tmp_path):
    cells = np.argwhere(np.ones((9, 9, 9))) - 4
    ball = cells[np.linalg.norm(cells, axis=1) < 4.2] * 1e-4 + [-0.95e-3, 0.45e-3, 0.15e-3]
    dot = point(1.05, -0.75, -0.55)
    phantom = Phantom(np.vstack([ball, dot.centres]), np.r_[np.full(len(ball), 0.7), 40])
    positions = arrays.sphere(400, 0.015)
    write_ipasc(tmp_path / "a.hdf5", pressure(phantom, positions, samples=512), positions, [-1.6e-3, 1.6e-3] * 3)
    image = pa_tui.reconstruct(pa_tui.load(tmp_path / "a.hdf5", {"grid.spacing_mm": 0.1}))
    assert brightest_mm(image.ubp, image.grid) == (1.05, -0.75, -0.55)
    assert image.ubp[16:19, 19:22, 5:8].mean() == pytest.approx(0.7, rel=0.05)


def test_the_samples_are_what_their_commands_make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in re.findall(r"^pa-tui (simulate .*)", (SAMPLES / "README.md").read_text(), re.MULTILINE):
        assert CliRunner().invoke(app, shlex.split(command)).exit_code == 0
    shipped = sorted(SAMPLES.glob("*.hdf5"))
    assert [path.name for path in shipped] == sorted(path.name for path in Path("samples").iterdir())
    assert sum(path.stat().st_size for path in shipped) < 5e6
    for path in shipped:
        with h5py.File(path, locking=False) as old, h5py.File(Path("samples", path.name)) as new:
            expected = old["binary_time_series_data"][()]
            assert np.allclose(new["binary_time_series_data"], expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize(
    ("arguments", "named"),
    [("--array cube", "--array"), ("--radius-mm 2", "reaches the detectors"), ("--count 2", "folder"), ("", "exists")],
)
def test_wrong_usage_is_named_and_overwrites_nothing(tmp_path, arguments, named):
    (path := tmp_path / "a.hdf5").write_text("a real scan")
    error = CliRunner().invoke(app, ["simulate", str(path), *arguments.split()]).exception
    assert isinstance(error, SettingsError)
    assert named in str(error)
    assert path.read_text() == "a real scan"
