from pa_tui.acquisition import Stamp, find_scans, is_scan
from pa_tui.config import load_settings


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")


def test_only_scans_are_found(tmp_path):
    scans = ["a2.HDF5", "a10.mat", "b.rf", "day/c.csv", "study/Scan_1", "study/Scan_2", "sweep_1"]
    make(tmp_path, *scans[:4], "study/Scan_1/Scan_1.msot", "study/Scan_1/Scan_1.bin", "study/Scan_1/RECONs/ab.bin")
    make(tmp_path, "study/Scan_2/Scan_2.bin", "study/RECONs/cd.bin", "sweep_1/0.dat", "sweep_1/1.dat")
    make(tmp_path, ".a3.hdf5.Xy12", "a4.hdf5.part", "a5.tmp.mat", "~$c.csv", "photo.png", "README.txt", "ring.csv")
    make(tmp_path, "out/table.csv", "old/a-1f/run-001-zs-a2a.h5", ".trash/d.npy", "icg.csv")
    (tmp_path / "day/loop").symlink_to(tmp_path)
    (tmp_path / "self.npy").symlink_to(tmp_path / "self.npy")
    profile = {"match": "sweep_*", "input.folder_as_scan": True, "array.positions": str(tmp_path / "ring.csv")}
    given = {"output.folder": str(tmp_path / "out"), "input.extensions": "rf", "profiles.stage": profile}
    settings = load_settings(None, given | {"unmixing.spectra": [str(tmp_path / "icg.csv")]})
    assert list(find_scans(tmp_path, settings)) == [tmp_path / name for name in scans]
    assert all(is_scan(tmp_path / name, settings) for name in scans)
    assert not any(is_scan(tmp_path / name, settings) for name in ("day", "study", "ring.csv", "a4.hdf5.part", "no.h5"))
    assert list(find_scans(tmp_path / "study/Scan_1/Scan_1.bin", settings)) == [tmp_path / "study/Scan_1"]


def test_a_folders_stamp_follows_its_raw_files_alone(tmp_path):
    make(tmp_path, "Scan_1.bin")
    before = Stamp.of(tmp_path)
    make(tmp_path, "RECONs/ab.bin", ".lock")
    assert Stamp.of(tmp_path) == before
    (tmp_path / "Scan_1.bin").write_text("xy")
    assert Stamp.of(tmp_path) != before


def test_scans_with_awkward_names_are_found(tmp_path):
    scans = [
        "annexed.h5",
        "liver.part.hdf5",
        "mouse1.temp.h5",
        "phantom.temp.37C/s.h5",
        "Recons/s.h5",
        "scan_02/data.h5",
    ]
    make(tmp_path, *scans[1:], "scan_02/trigger.bin", ".git/annex/abc.h5")
    (tmp_path / "annexed.h5").symlink_to(".git/annex/abc.h5")
    assert list(find_scans(tmp_path, load_settings())) == [tmp_path / name for name in (*scans, "scan_02/trigger.bin")]
