import pytest

from pa_tui.config import load_settings
from pa_tui.simulate import Scene, write_scan


@pytest.fixture(scope="session")
def full_scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    for seed in range(16):
        scene = Scene(phantom="discs", array="ring", detectors=48, size=64, radius_mm=8, seed=seed)
        write_scan(folder / f"scan{seed}.hdf5", scene)
    return folder


@pytest.fixture
def settings_with(tmp_path):
    """Settings for a tiny network, with an empty checkpoint folder."""

    def make(checkpoint=None, **training):
        training = {"width": 4, "batch": 1, "learning_rate": 3e-3} | training
        overrides = {f"pat_adn.training.{key}": value for key, value in training.items()}
        overrides |= {"pat_adn.folder": str(tmp_path), "signal.filter": "hilbert", "grid.spacing_mm": 0.1}
        overrides |= {"pat_adn.checkpoint": str(checkpoint)} if checkpoint else {}
        return load_settings(None, overrides | {"method": "pat-adn", "device": "cpu"})

    return make
