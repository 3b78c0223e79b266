"""Looking at a results folder, with no engine: scales, pixels, probes and figures."""

from contextlib import asynccontextmanager

import numpy as np
import pytest
import tifffile
from PIL import Image
from textual import events

import pa_tui
from pa_tui.engine.archive import Archive
from pa_tui.export import export_result, find_runs
from pa_tui.geometry.grid import Grid
from pa_tui.results.appearance import DepthView, black_of, envelope, resolve, scan_scale, shown_plane
from pa_tui.simulate import Scene, make_phantom, pressure, write_ipasc
from pa_tui.simulate.scans import SAMPLING_RATE
from pa_tui.terminal.graphics import Graphics
from pa_tui.ui.app import Viewer
from tests.ui.conftest import Operator


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A wash-in under a ring, which is listed first, and a band-limited linear probe. Their scans are then deleted."""
    home = tmp_path_factory.mktemp("looking")
    scans = {"linear": {"method": "ubp", "signal.band_mhz": [3, 8]}, "ring": {"method": "zs-a2a", "zs_a2a.steps": 2}}
    for array, settings in scans.items():
        scene, path = Scene(array="ring", detectors=32, size=32, radius_mm=12), home / f"{array}.h5"
        line = np.c_[np.linspace(-5e-3, 5e-3, 32), np.zeros(32), np.full(32, -6e-3)]
        positions, fov = (
            (scene.positions, scene.fov) if array == "ring" else (line, np.array([-2, 2, 0, 0, -2, 2]) * 1e-3)
        )
        traces = pressure(make_phantom(scene), positions, SAMPLING_RATE, scene.samples, 1500)
        series = (traces[..., None, None] * np.array([1, 2, 4])).astype(np.float32)
        write_ipasc(path, series, positions, fov, SAMPLING_RATE, 1500)
        pa_tui.process(path, home / "results", settings | {"metrics.self_check": 0, "signal.frame_interval_s": 0.5})
        path.unlink()
    return home / "results"


@asynccontextmanager
async def viewer(results, graphics=None):
    app = Viewer(Archive(results, find_runs(results)), graphics=graphics)
    app.sent = []
    if app.overlay:
        app.link.output = app.sent.append
    async with app.run_test(size=(120, 36), notifications=True) as pilot:
        yield Operator(pilot)


async def test_one_scale_holds_across_frames_and_can_be_locked_across_scans(results):
    async with viewer(results) as user:
        direct, second = user.main.direct[0], user.main.second[0]
        first = direct.image.content
        await user.press("<")
        last = direct.image.content
        assert last.white == first.white == pytest.approx(last.picture.values.max(), rel=0.1)
        assert first.picture.values.max() < first.white / 3 and "frame 3/3 · 1 s" in user.text
        await user.press("d")
        assert second.image.content.signed and second.image.content.picture.values.min() < 0
        await user.press("d", "Z", "down")
        assert direct.image.content.white == first.white and "scale locked" in user.text
        assert direct.size.width > 80  # the only image fills the space
        await user.press("F")
        await user.until(lambda: user.model.options.frame == 2, engine_needed=False)
        await user.press("F", "x")
        await user.sees("open for reading", engine_needed=False)


def test_one_scale_holds_across_wavelengths(tmp_path):
    scene = Scene(array="ring", detectors=32, size=32, radius_mm=12)
    traces = pressure(make_phantom(scene), scene.positions, SAMPLING_RATE, scene.samples, 1500)
    write_ipasc(tmp_path / "two.h5", traces[..., None, None] * np.float32([[1], [4]]), scene.positions, scene.fov)
    result = pa_tui.process(tmp_path / "two.h5", tmp_path / "results", {"method": "ubp", "signal.filter": "ubp"})
    assert scan_scale(result, DepthView(False))[1] == pytest.approx(4 * result.projection("ubp", "xy").max(), rel=0.1)


async def test_the_settings_form_shows_configured_values(results):
    async with viewer(results) as user:
        await user.press("R")
        assert user.app.screen.inputs["zs_a2a.steps"].placeholder.startswith("as configured")
        assert "Configured: fast" in user.app.screen.fields["zs_a2a.recipe"].advice


async def test_the_figure_is_what_is_on_screen(results):
    async with viewer(results) as user:
        user.model.options.colour_map, user.model.options.grey_only = "ice", False
        await user.press("+", "o")
        await user.sees("Saved the figure", engine_needed=False)
    with Image.open(results / "exports" / "ring.h5_figure.png") as figure:
        assert figure.width > 2000 and "frame 1/3" in figure.info["Description"]
        red, _, blue = np.asarray(figure, int).sum((0, 1))
    assert blue > red


@pytest.mark.parametrize(("protocol", "start"), [("kitty", "a=T"), ("sixel", "\x1bP")])
async def test_pictures_wait_for_a_receipt_and_make_way_for_dialogs(results, protocol, start, monkeypatch):
    monkeypatch.setattr("pa_tui.ui.link.RECEIPT_S", 600)
    monkeypatch.setattr("pa_tui.ui.link.LARGE_CHARACTERS", 100)
    async with viewer(results, Graphics(protocol)) as user:
        app, panel = user.app, user.main.direct[0]

        async def pictures_after(*keys, receipt=True):
            app.sent.clear()
            await user.press(*keys)
            app.overlay.key_pressed()
            if receipt:
                await app.on_event(events.CursorPosition(0, 0))
            await user.pilot.pause()
            app.overlay.update()
            return "".join(app.sent).count(start)

        await pictures_after()
        while await pictures_after(")") < 2 or await pictures_after():
            pass
        assert await pictures_after(")", receipt=False) == 2
        assert await pictures_after(")", ")", receipt=False) == 0
        assert await pictures_after() == 2  # only the latest of each panel
        assert await pictures_after() == 0
        assert await pictures_after("?", receipt=False) == 0 and panel.pixels is None
        assert ("a=d" in "".join(app.sent)) == (protocol == "kitty")
        assert await pictures_after("escape") >= 2


def test_a_linear_probes_tiff_is_face_on_with_depth_downwards(results, tmp_path):
    run = find_runs(results)[0]
    stack = tifffile.imread(next(path for path in export_result(run, tmp_path, ["tiff"]) if path.suffix == ".tif"))
    np.testing.assert_array_equal(stack[2], pa_tui.Result(run).projection("ubp", "xz", 2))


def test_black_rises_only_under_a_lifted_plane():
    axis, ramp = np.arange(10.0), np.linspace(1, 2, 100).reshape(10, 10)
    plane, volume = Grid(axis, axis, axis[:1]), Grid(axis, axis, axis)
    assert black_of(ramp, plane) == pytest.approx(1.01)
    assert black_of(ramp - 1.5, plane) == black_of(ramp, volume) == black_of(ramp * 0 + 1, plane) == 0


def test_the_envelope_of_a_pulse_is_its_window():
    depth = np.arange(200.0)
    window = np.exp(-(((depth - 80) / 12) ** 2))
    np.testing.assert_allclose(envelope((window * np.sin(depth))[:, None], 0)[:, 0], window, atol=1e-3)


def test_only_a_linear_probe_gets_the_envelope_and_gain_follows_depth(results):
    linear, ring = map(pa_tui.Result, find_runs(results))
    assert resolve(DepthView(), linear).envelope and not resolve(DepthView(), ring).envelope
    gain = shown_plane(np.ones(linear.projection("ubp", "xz").shape), linear, "xz", DepthView(False, 20))
    assert gain[-1] == pytest.approx(10 ** (np.ptp(linear.grid.z) * 100), rel=1e-4) and (gain[0] == 1).all()
