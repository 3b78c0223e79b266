import pa_tui
from pa_tui.acquisition import find_scans
from pa_tui.config import Settings
from pa_tui.export import export_result, export_table
from tests.support.scenes import point, ring_traces, write_point


def test_exports_of_scans_with_like_names_say_which_they_are_and_are_not_taken_for_scans(tmp_path):
    hot, out, names = tmp_path / "hot", tmp_path / "out", ["a.H5", "a.h5", "a.hdf5", "b.h5", "sub/a.h5"]
    scans = [write_point(hot / name, ring_traces(point(0.1 * number, 0))) for number, name in enumerate(names)]
    results = [pa_tui.process(scan, out, {"method": "ubp"}) for scan in scans]
    folders = [export_result(result.path, hot, ["mat"])[0].parent.name for result in results]
    export_table(out, hot / "runs.csv")
    labels = [folder.removesuffix("_run-001-ubp").partition("-")[0] for folder in folders]
    assert labels == ["hot_a.H5", "hot_a.h5", "hot_a.hdf5", "b", "sub_a.h5"]
    assert sorted(find_scans(hot, Settings())) == scans
