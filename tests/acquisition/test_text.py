"""Text matrices and coordinates files, as people save them."""

import numpy as np
import pytest

from pa_tui.errors import IncompleteScanError, ScanError
from tests.support import writers as write
from tests.support.writers import BARE, POSITIONS, TRACES, understand

SIGNALS, MILLIMETRES = TRACES / 8 + 0.0625, (POSITIONS * 1e3).round(4)


def rows(table, separator=",", decimal=".", form="{}", before="", after=""):
    lines = (separator.join(form.format(value).replace(".", decimal) for value in row) for row in table)
    return "".join(f"{before.format(index)}{line}{after}\n" for index, line in enumerate(lines))


def names(table, separator=","):
    return separator.join("xyz" if table.shape[1] == 3 else (f"t{n}" for n in range(table.shape[1]))) + "\n"


SAVED = {
    "bom and crlf": lambda t: ("\ufeff" + rows(t).replace("\n", "\r\n")).encode(),
    "old mac": lambda t: rows(t).replace("\n", "\r").encode(),
    "utf-16 tabs": lambda t: (names(t, "\t") + rows(t, "\t")).encode("utf-16"),
    "german excel": lambda t: ("sep=;\nMaß für Übung 3;;\n;;\n" + rows(t, ";", ",") + ";;\n").encode("cp1252"),
    "tabs, decimal commas": lambda t: rows(t, "\t", ",").encode(),
    "spaces, decimal commas": lambda t: rows(t, "  ", ",").encode(),
    "quoted decimal commas": lambda t: rows(t, ",", ",", '"{}"').encode(),
    "comma and space": lambda t: rows(t, ", ", after=",").encode(),
    "aligned": lambda t: rows(t, "", form="{:18.9E}").encode(),
    "title and header": lambda t: f"Ring 2, exported 2024-01-02\nRate,20\n\n{names(t)}{rows(t)}\nEnd\n".encode(),
    "blank lines and comments": lambda t: ("# by hand\n% 1 2 3\n" + rows(t, " ", after="\n")).encode(),
    "row labels": lambda t: ("channel," + names(t) + rows(t, before="ch {},")).encode(),
    "totals": lambda t: (rows(t, before="ch {},") + rows([t.sum(0)], before="Total,")).encode(),
    "remarks": lambda t: (names(t)[:-1] + ",remark\n" + rows(t, after=",looks fine")).encode(),
    "row numbers": lambda t: rows(t, before="{},").encode(),
    "pandas": lambda t: (rows([range(t.shape[1])], before=",") + rows(t, before="{},")).encode(),
    "pandas, no index": lambda t: (rows([range(t.shape[1])]) + rows(t)).encode(),
    "typographic minus": lambda t: rows(t).replace("-", "\u2212").encode(),
}


def positions_from(tmp_path, path, **array):
    settings = {"signal.sampling_rate_mhz": 20, "array": {"positions": str(path), **array}}
    return understand(write.npy(tmp_path / "scan.npy"), settings).layout.positions


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("transposed", [False, True])
def test_matrices_and_coordinates_however_they_are_saved(tmp_path, way, transposed):
    matrix, coordinates = tmp_path / "RF.CSV", tmp_path / "XYZ.TXT"
    matrix.write_bytes(SAVED[way](SIGNALS.T if transposed else SIGNALS))
    coordinates.write_bytes(SAVED[way](MILLIMETRES.T if transposed else MILLIMETRES))
    np.testing.assert_array_equal(understand(matrix, BARE).read_frame(0)[0], SIGNALS)
    np.testing.assert_allclose(positions_from(tmp_path, coordinates, unit="mm"), POSITIONS, atol=1e-7)


def test_numbered_columns_follow_their_names(tmp_path):
    path, header = tmp_path / "a.csv", ",".join(f"ch{n}" for n in range(48, 0, -1)) + "\n"
    path.write_text(header + rows(SIGNALS[::-1].T))
    np.testing.assert_array_equal(understand(path, BARE).read_frame(0)[0], SIGNALS)
    path.write_text(header + rows(SIGNALS[1:].T, after=","))
    with pytest.raises(ScanError, match="names 48 columns, but 47"):
        understand(path, BARE)


def test_a_time_column_is_not_a_detector(tmp_path):
    scan = understand(write.text(tmp_path / "a.txt", np.c_[np.arange(200) / 20e6, TRACES.T]), BARE)
    np.testing.assert_array_equal(scan.read_frame(0)[0], TRACES)
    assert "first column" in scan.flags[0]


@pytest.mark.parametrize("line", [1, 20, 48])
@pytest.mark.parametrize("column", [0, 7, 198])
@pytest.mark.parametrize("cell", ["#N/A", "", "1.2.3", "oops"])
def test_a_spoilt_cell_is_named_by_its_line(tmp_path, line, column, cell):
    table = SIGNALS.astype(str)
    table[line - 1, column] = cell
    (tmp_path / "a.csv").write_text(rows(table))
    with pytest.raises(ScanError, match=f"line {line}:"):
        understand(tmp_path / "a.csv", BARE)


def test_a_spoilt_cell_is_named_and_not_its_rows_label(tmp_path):
    table = SIGNALS.astype(str)
    table[4, 7] = "oops"
    (tmp_path / "a.csv").write_text(rows(table, before="E{},"))
    with pytest.raises(ScanError, match='line 5: "oops"'):
        understand(tmp_path / "a.csv", BARE)


def test_a_last_row_that_is_cut_short_is_incomplete(tmp_path):
    (tmp_path / "a.csv").write_text(rows(SIGNALS)[:-100])
    with pytest.raises(IncompleteScanError, match="line 48"):
        understand(tmp_path / "a.csv", BARE)


def test_commas_that_may_group_thousands_are_refused(tmp_path):
    (tmp_path / "a.txt").write_text(rows(TRACES.astype(int), "\t", form="{:,}"))
    with pytest.raises(ScanError, match="decimal or thousands"):
        understand(tmp_path / "a.txt", BARE)


@pytest.mark.parametrize(
    "writer",
    [
        lambda path: write.mat5(path / "p.mat", xyz=POSITIONS.T * 100, count=48),
        lambda path: write.mat73(path / "p.mat", transducerPos=POSITIONS * 100),
        lambda path: write.npy(path / "p.npy", POSITIONS[:, :2].T * 100),
        lambda path: write.npz(path / "p.npz", xyz=POSITIONS * 100, rf=TRACES),
    ],
)
def test_coordinates_in_binary_files(tmp_path, writer):
    np.testing.assert_allclose(positions_from(tmp_path, writer(tmp_path), unit="cm"), POSITIONS)


def test_a_header_gives_the_columns_and_the_unit(tmp_path):
    path = tmp_path / "p.csv"
    path.write_text("Element;Z (mm);Y (mm);X (mm)\n" + rows(MILLIMETRES[:, ::-1], ";", ",", before="{};"))
    np.testing.assert_allclose(positions_from(tmp_path, path), POSITIONS, atol=1e-7)
    with pytest.raises(ScanError, match="says mm"):
        positions_from(tmp_path, path, unit="m")


@pytest.mark.parametrize(
    ("table", "unit", "message"),
    [
        (MILLIMETRES, None, r"array\.unit"),
        (MILLIMETRES, "m", "10 m are implausible"),
        (POSITIONS, "mm", "implausible"),
        (MILLIMETRES[1:], "mm", "48 channels, but the geometry is 47"),
        (np.ones((48, 9)), "mm", "N x 3"),
    ],
)
def test_wrong_coordinates_are_refused(tmp_path, table, unit, message):
    with pytest.raises(ScanError, match=message):
        positions_from(tmp_path, write.text(tmp_path / "p.txt", table), unit=unit)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("units", [(" mm", "", ""), ("", "", "mm"), (" mm", " mm", " mm")])
def test_coordinates_with_their_unit_in_the_cells(tmp_path, separator, units):
    lines = (separator.join(f"{value}{unit}" for value, unit in zip(row, units, strict=True)) for row in MILLIMETRES)
    (tmp_path / "p.csv").write_text("Ring of 1 cm\n" + "\n".join(lines))
    np.testing.assert_allclose(positions_from(tmp_path, tmp_path / "p.csv"), POSITIONS, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (names(MILLIMETRES) + rows(MILLIMETRES, before="~"), 'column "x" holds text'),
        (rows(MILLIMETRES).replace(",", " in,", 1), "line 1"),
        (rows(MILLIMETRES, form="{} mm").replace("mm", "cm", 1), "different units"),
        (rows(np.c_[np.arange(48)[::-1] * 2, MILLIMETRES]), "could be x or the elements' numbers"),
    ],
)
def test_no_column_of_coordinates_is_silently_lost(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(ScanError, match=message):
        positions_from(tmp_path, tmp_path / "p.csv", unit="mm")


def test_a_first_column_with_units_is_labels_only_if_it_rises_evenly(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(rows(SIGNALS.T, before="{} us,"))
    np.testing.assert_array_equal(understand(path, BARE).read_frame(0)[0], SIGNALS)
    path.write_text("".join(line.replace(",", " mV,", 1) for line in rows(SIGNALS.T).splitlines(True)))
    with pytest.raises(ScanError, match="first column holds numbers with text"):
        understand(path, BARE)


@pytest.mark.parametrize("extra", [1, 2, 4])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("save", [write.text, lambda path, table: write.mat5(path, Trans={"ElementPos": table})])
def test_angles_and_sizes_after_the_coordinates_are_passed_over(tmp_path, extra, transposed, save):
    table = np.c_[MILLIMETRES, np.random.default_rng(0).random((48, extra))]
    path = save(tmp_path / "p", table.T if transposed else table)
    np.testing.assert_allclose(positions_from(tmp_path, path, unit="mm"), POSITIONS, atol=1e-7)


def test_rows_named_for_their_axes(tmp_path):
    lines = rows(MILLIMETRES.T[::-1]).splitlines(True)
    (tmp_path / "p.csv").write_text("".join(f"{axis} (mm),{line}" for axis, line in zip("zyx", lines, strict=True)))
    np.testing.assert_allclose(positions_from(tmp_path, tmp_path / "p.csv"), POSITIONS, atol=1e-7)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u2", "i1"])
def test_binary_is_not_taken_for_text(tmp_path, dtype):
    noise = np.random.default_rng(0).normal(0, 9, TRACES.shape)
    with pytest.raises(ScanError, match=r"it is binary.*input\.dtype, input\.axes and input\.shape"):
        understand(write.binary(tmp_path / "a.d", (TRACES + noise).astype(int).astype(dtype)), BARE)
