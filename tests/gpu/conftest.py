import pytest

from pa_tui.simulate import Scene, write_scan

pytest.importorskip("triton")

# Under a dense array the methods rightly change almost nothing, and any two devices would agree.
SCENES = {
    "plane": Scene(array="ring", detectors=16, size=32, radius_mm=20),
    "volume": Scene(array="bowl", detectors=16, size=16, radius_mm=20),
    "dense": Scene(array="bowl", detectors=64, size=16, radius_mm=20),
}


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for name, scene in SCENES.items():
        write_scan(folder / f"{name}.hdf5", scene)
    return {name: folder / f"{name}.hdf5" for name in SCENES}
