"""sO2 and the measuring screen."""

import csv
import os
import re
import shutil
import time

import numpy as np
import pytest

import pa_tui
from pa_tui.analysis.colours import SO2_COLOURS
from pa_tui.analysis.regions import Region
from pa_tui.engine.archive import Archive
from pa_tui.results import Result
from pa_tui.results.carrying import read_carried
from pa_tui.simulate import Scene, write_scan
from pa_tui.ui.app import Viewer
from pa_tui.ui.render import cells, pixels
from pa_tui.ui.render.cells import Drawing, Outline
from pa_tui.ui.render.palette import SO2_MAP, ColourDepth, palette
from pa_tui.ui.render.raster import Picture, Window
from pa_tui.ui.screens.measure import Measure
from tests.support.engine import until
from tests.support.tmux import Tmux

PAIR = Scene(phantom="pair", array="ring", detectors=64, radius_mm=12, wavelengths_nm=(700, 850), noise=0.1)


def write(lab, name, **changes):
    write_scan(lab.hot / name, PAIR.model_copy(update=changes))


def percent(text, name):
    found = re.search(rf"{name} +sO2 ([\d.]+)%", text)
    return float(found[1]) if found else None


async def test_absorbers_follow_the_wavelengths_and_a_dye_joins_them(lab, tmp_path):
    write(lab, "a.h5", wavelengths_nm=(700, 760, 850))
    (tmp_path / "my dye.csv").write_text("nm,[b]dye\n700,0\n760,1\n850,0\n")
    (tmp_path / "short.csv").write_text("700,0\n760,1\n")
    async with lab.viewer() as operator:
        await operator.select("a.h5")
        await operator.press("w", "w")
        for name in ("Hb", "HbO2", "THb", "sO2"):
            await operator.press("w")
            await operator.sees(f"xy · {name} ", "fluence not corrected", "does not keep")
        picture = operator.main.direct[0].image.content.picture
        assert np.array_equal(picture.saturation, Result(operator.model.run.result).unmix()["sO2"][0], equal_nan=True)
        await operator.press("%")
        await operator.sees("700 nm (1/3)")
        await operator.press("U")
        await operator.fill(spectra=str(tmp_path / "short.csv"))
        await operator.press("enter")
        await operator.sees("misses")
        await operator.fill(spectra=f"'{tmp_path / 'my dye.csv'}'")
        await operator.press("enter", "W")
        await operator.sees("xy · [b]dye")

        lab.write_scan("grey.h5")
        await operator.select("grey.h5")
        await operator.press("%")
        await operator.sees("cannot be unmixed")


async def test_regions_by_key_and_mouse_in_a_breathing_series(lab):
    write(lab, "a.h5", frames=8, breathing_mm=0.3, challenge_s=3)
    async with lab.viewer((160, 48)) as operator:
        await operator.select("a.h5")
        await operator.press("I", "%")
        screen, result = operator.app.screen, operator.model.run.result
        await operator.sees("masked x-0.05 y-0.05 mm", "2 of 8 frames moved", "leaves out frames 6 7")
        await operator.press(*["left"] * 12, "up", "shift+up", "shift+down", "shift+left", "shift+right", "down")
        assert float(re.search(r"([\d.]+)% x-1.25 y-0.05", operator.text)[1]) == pytest.approx(60, abs=5)
        await operator.press("e", "[", "]", "}", "}", "{", "n")
        await operator.fill(name="[vein]")
        await operator.press("enter")
        await operator.until(lambda: percent(operator.text, r"\[vein\]") == pytest.approx(60, abs=3))
        await operator.press("<")
        await operator.until(lambda: percent(operator.text, r"\[vein\]") == pytest.approx(80, abs=3))
        await operator.press("<")
        await operator.sees("moved · frame 7/8", "sO2 in % over the frames")

        area = screen.image.picture_region
        places = {(x, y): screen.image.point_at(x, y) for x in area.column_range for y in area.line_range[::4]}
        start, end = (
            min(places, key=lambda at: np.hypot(*np.subtract(places[at], to))) for to in ((9e-4, 1e-3), (16e-4, -1e-3))
        )
        await operator.press("m", "b", "x")
        screen.press_at(places[start])
        screen.drag_to(places[end])
        screen.release()
        await operator.pilot.click(offset=(area.x + 3, area.y + 3))
        assert screen.placing.selected is None and screen.placing.cursor[0] < -2.5 < 2.5 < screen.placing.cursor[1]
        await operator.until(lambda: percent(operator.text, "r1") == pytest.approx(95, abs=3))
        await operator.sees("mean of 6 still frames", "over the still frames")

        await operator.press("p", "n")
        await operator.fill(edges="-2.5, 0, 0, 9")
        await operator.press("enter")
        await operator.sees("outside the grid")
        await operator.fill(edges="-2.5, 0, 0, 0")
        await operator.press("enter", "]", "[", "}", "{", "right", "+", "-", "W")
        await operator.sees("Profile: FWHM 0.")
        await operator.press("E")
        await operator.sees("Saved the measurements")
        await operator.press("o", "tab", "shift+tab", "s", "t", "c", "c", "d", "pageup", "pagedown", "home")
        await operator.sees("No THb here: zs-a2a")
        await operator.press("?", "escape", "escape")
        assert not operator.unpressed(Measure, Measure.ACTIONS[:22])
        await operator.until(lambda: len(Result(result).regions) > 2)
        assert list(Result(result).regions) == ["[vein]", "r1", "r2"]
    tables = {path.stem.rpartition("_")[2]: path for path in (result.parents[1] / "exports").glob("*.csv")}
    assert tables.keys() == {"means", "profiles", "motion"}
    rows = [row for row in csv.DictReader(tables["means"].read_text("utf-8-sig").splitlines()) if row["layer"] == "sO2"]
    assert [float(row["mean"]) for row in rows] == pytest.approx([0.7, 0.95], abs=0.03)
    assert not read_carried(result.parents[1]).regions


async def test_in_a_volume_the_cursor_and_a_new_region_take_the_depth_of_what_shows(lab):
    write(lab, "a.h5", array="sphere", detectors=96, size=32)
    async with lab.viewer((80, 24)) as operator:
        await operator.select("a.h5")
        await operator.press("I", "%", *["right"] * 7)
        assert abs(float(re.search(r"% x\+0.\d+ y\S+ z(\S+)", operator.text)[1])) < 0.2
        await operator.press("b", "v", ".")
        await operator.until(lambda: percent(operator.text, "r1") == pytest.approx(95, abs=3))


async def test_a_carried_course_outlasts_odd_scans_quick_edits_and_a_new_name(lab):
    def names(scan):
        return [region.name for region in lab.scans()[scan].regions]

    write(lab, "0.h5")
    async with lab.viewer((120, 36)) as operator:
        await operator.select("0.h5")
        await operator.press("home", "%", "I", *["left"] * 12, "b", "c")
        np.save(lab.hot / "bad.npy", np.ones((3,) * 5))
        await operator.until(lambda: "failed 1" in operator.text)
        await operator.sees("over 1 scan")
        write_scan(lab.hot / ".1.h5", PAIR)
        os.utime(lab.hot / ".1.h5", (0, time.time() - 300))  # copied, with its date kept
        (lab.hot / ".1.h5").rename(lab.hot / "1.h5")
        await operator.sees("over 2 scans")
        write(lab, "2.h5")
        await operator.until(lambda: operator.scan.name == "2.h5" and "over 3 scans" in operator.text)

        screen = operator.app.screen
        for name, step in (("0.h5", 1), ("2.h5", -1), ("0.h5", -1)):  # all before anything is sent
            scan = lab.scans()[name]
            screen.placing.put(scan, "r1", Region("r1", (-1.5, -1, step, 0)))
        await operator.press("n")
        await operator.fill(name="vein")
        await operator.press("enter")
        await operator.until(lambda: [*map(names, ("0.h5", "1.h5", "2.h5"))] == [["vein"]] * 3)
        await operator.sees("over 3 scans")

        await operator.press("pagedown")
        await operator.until(lambda: operator.scan.name != "2.h5")
        await operator.select("0.h5")
        await operator.press("x")
        await operator.sees("this scan and")
        await operator.press("enter")
        await operator.until(lambda: [*map(names, ("0.h5", "2.h5"))] == [[], ["vein"]])
        await operator.press("home", "c")
        await operator.until(lambda: not lab.client.carried_regions())


async def test_regions_that_are_placed_without_an_engine_are_kept(tmp_path):
    write_scan(tmp_path / "a.h5", PAIR)
    path = pa_tui.process(tmp_path / "a.h5", tmp_path / "results", {"method": "ubp", "metrics.self_check": 0}).path
    async with Viewer(Archive(tmp_path / "results", [path])).run_test() as pilot:
        await pilot.press("I", "e", "c", "escape")
        await pilot.app.input.drained()
    assert [*Result(path).regions.values()] == [*read_carried(tmp_path / "results").regions]
    assert Result(path).regions["r1"].shape == "ellipse"


@pytest.mark.skipif(shutil.which("tmux") is None, reason="needs tmux")
def test_a_region_is_placed_by_keys_and_its_curve_grows_as_scans_arrive(own_lab):
    own_lab.configure("metrics.self_check = 0\n")
    own_lab.start()
    write(own_lab, "a.h5", vein_so2=0.5)
    with Tmux(own_lab.command("watch"), 160, 48) as terminal:
        terminal.wait_for("CNR  ")
        terminal.press("%", "I", *["Left"] * 12, "b", "n", *"vein", "Enter", "c")
        terminal.wait_for("sO2 in % over 1 scan", "carried to the later scans")
        write(own_lab, "b.h5", vein_so2=0.7)
        terminal.wait_for("sO2 in % over 2 scans")
        until(lambda: percent(terminal.screen(), "vein") == pytest.approx(70, abs=3))
    write(own_lab, "c.h5", vein_so2=0.9)  # while nobody watches
    until(lambda: len(list(own_lab.hot.parent.glob("hot-results/*/*.h5"))) == 3)
    with Tmux(own_lab.command("watch"), 80, 24) as terminal:
        terminal.wait_for("done 3")
        terminal.press("%", "I")
        screen = terminal.wait_for("sO2 in % over 3 scans")
    assert [*map(float, re.findall(r"([\d.]+)┤", screen))] == pytest.approx([90, 70, 50], abs=3)


def two_vessels(depth, view="xy", **options):
    values, saturation = np.full((40, 60), 0.5), np.full((40, 60), np.nan)
    values[:, 10:20], values[:, 40:50], saturation[:, 10:20], saturation[:, 40:50] = 1, 1, 0, 1
    picture = Picture(values, np.arange(60) * 1e-4, np.arange(40) * 1e-4, view, False, saturation)
    return Drawing(picture, 1, palette(depth, SO2_MAP, True), **options)


def test_so2_has_its_colours_over_grey_anatomy_in_cells_and_in_pixels():
    drawing = two_vessels(ColourDepth.TRUECOLOR)
    line = [segment.style.bgcolor.get_truecolor() for segment in cells.draw(drawing, 60, 21)[5] for _ in segment.text]
    image = pixels.paint(drawing, 125, 80, 40)[0].convert("RGB")
    for vein, between, artery in ([line[x] for x in (15, 30, 45)], [image.getpixel((x, 40)) for x in (30, 60, 90)]):
        assert np.abs(np.subtract([vein, artery], [SO2_COLOURS[0], SO2_COLOURS[-1]])).max() < 25
        assert np.ptp(between) == 0 and 100 < between[0] < 150
    plain = cells.draw(two_vessels(ColourDepth.ASCII), 60, 21)[5].text
    assert plain[30] + plain[15] + plain[45] in (" :@", ".:@")


@pytest.mark.parametrize("view", ["xy", "xz"])
@pytest.mark.parametrize("window", [Window(), Window(3, (0.3, 0.6))])
def test_a_click_finds_the_point_that_is_drawn_there(view, window):
    point = cells.point_at(two_vessels(ColourDepth.TRUECOLOR, view, window=window), 90, 20, 37, 6)
    cursor = Outline(tuple(np.repeat(point, 2)), "", "color(45)", shape="cursor")
    drawing = two_vessels(ColourDepth.TRUECOLOR, view, window=window, outlines=(cursor,))
    assert cells.draw(drawing, 90, 21)[6].text[37] == "+"
    rows, columns = np.nonzero(np.array(pixels.paint(drawing, 400, 180)[0]) == len(pixels.INKS))
    assert pixels.point_at(drawing, 400, 180, columns.mean(), rows.mean()) == pytest.approx(point, abs=4e-5)
