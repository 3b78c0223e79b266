"""One real engine serves these tests. Each finds it empty, brings its own scans and opens its own viewer."""

import asyncio
import time
from contextlib import asynccontextmanager, closing

import numpy as np
import pytest

from pa_tui.engine.client import Client
from pa_tui.engine.model import AT_WORK, State
from pa_tui.simulate import Scene, make_phantom, pressure, write_ipasc
from pa_tui.simulate.scans import SAMPLING_RATE
from pa_tui.ui.app import Viewer
from tests.support.engine import Harness, until

DEADLINE_S = 40
CONFIG = """
device = "cpu"
method = "zs-a2a"
watch = { folder = "hot", backlog = 0, settle_s = 0.05, poll_s = 0.2, patience_s = 0 }
engine.store_folder = "state"
output.min_free_gb = 0
zs_a2a.steps = 6
"""


class Lab(Harness):
    def configure(self, extra):
        self.config.write_text(CONFIG + extra)

    def write_scan(self, name, array="ring", stated_speed=1500, dead=(), shots=(1, 1), size=32):
        """`shots` is wavelengths and frames; each is brighter than the one before."""
        scene = Scene(array=array, detectors=64, size=size, radius_mm=12)
        traces = pressure(make_phantom(scene), scene.positions, SAMPLING_RATE, scene.samples, 1500)
        traces = traces + np.random.default_rng(0).normal(0, traces.std() / 20, traces.shape)
        traces[list(dead)] = 0
        gains = 1 + np.arange(np.prod(shots)).reshape(shots)
        series = (traces[..., None, None] * gains).astype(np.float32)
        write_ipasc(self.hot / name, series, scene.positions, scene.fov, SAMPLING_RATE, stated_speed)

    @asynccontextmanager
    async def viewer(self, size=(120, 40), ascii_only=False):
        with closing(Client(self.client.paths, self.start)) as client:
            async with Viewer(client, ascii_only).run_test(size=size, notifications=True) as pilot:
                yield Operator(pilot)

    def reset(self):
        self.configure("")
        self.client.set_defaults(dict.fromkeys(self.client.defaults()))
        for scan in self.scans().values():
            if scan.state in AT_WORK:
                self.client.cancel(scan.id)
        until(lambda: not any(scan.state in AT_WORK for scan in self.scans().values()))
        until(lambda: self.empty() or not (self.scans() or self.client.defaults() or self.client.status().config_error))


class Operator:
    def __init__(self, pilot):
        self.pilot, self.app, self.model, self.main = pilot, pilot.app, pilot.app.model, pilot.app.screen
        self._pressed = set()

    @property
    def text(self):
        """What the terminal would show."""
        frame = self.app.screen._compositor.render_update(True, self.app._background_screens)
        return "".join(segment.text for segment in self.app.console.render(frame) if not segment.control)

    @property
    def scan(self):
        return self.model.scans.selected

    async def press(self, *keys):
        for key in keys:
            self._pressed.add((type(self.app.screen), key))
            await self.pilot.press(key)
            await self.app.input.drained()

    async def fill(self, **values):
        """Put text into a form's fields."""
        for name, value in values.items():
            self.app.screen.inputs[name].value = value

    async def until(self, condition, engine_needed=True):
        deadline = time.monotonic() + DEADLINE_S
        while not condition():
            assert time.monotonic() < deadline, self.text
            assert self.model.status.alive or not engine_needed, "The engine has stopped."
            self.app.poll()
            await asyncio.sleep(0.05)  # after the poll, so that a change of layout is on screen when it is looked at

    async def sees(self, *texts, engine_needed=True):
        await self.until(lambda: all(text in self.text for text in texts), engine_needed)

    async def select(self, name, state=State.DONE):
        scans = self.model.scans
        await self.until(lambda: any(scan.name == name and scan.state is state for scan in scans.by_id.values()))
        scans.move([scans.by_id[scan_id].name for scan_id in scans.order].index(name) - scans.cursor)
        self.main.redraw()
        await self.pilot.pause()

    async def finished(self, runs):
        await self.until(lambda: [run.state for run in self.model.runs] == [State.DONE] * runs)

    def unpressed(self, screen, actions):
        keys = [key for action in actions for key in action.keys]
        return [key.label for key in keys if not any((screen, name) in self._pressed for name in key.names)]


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab.start()


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.reset()


@pytest.fixture
def own_lab(tmp_path):
    """Its engine has not started yet."""
    with Lab(tmp_path) as lab:
        yield lab
