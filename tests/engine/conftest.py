from pathlib import Path

import pytest

from tests.support.engine import Harness

BRISK = """
watch.poll_s = 0.1
watch.settle_s = 0.1
watch.folder_settle_s = 0.5
"""


@pytest.fixture(scope="session")
def brisk():
    """Settings under which an engine waits little."""
    return BRISK


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    """One engine for many tests, since a worker takes seconds to start. The `harness` fixture empties it after each."""
    faults = {"PYTHONPATH": str(Path(__file__).parent / "faults")}
    with Harness(tmp_path_factory.mktemp("engine"), BRISK, faults) as harness:
        yield harness.start()


@pytest.fixture
def harness(engine):
    yield engine
    if engine.engine.poll() is not None:
        engine.start()
    engine.client.pause(False)
    for scan in engine.scans().values():
        if scan.state in ("queued", "running", "waiting"):
            engine.client.cancel(scan.id)
    engine.empty()


@pytest.fixture
def configure(harness):
    """Edits the running engine's configuration, for the length of a test."""

    def edit(extra=""):
        harness.reconfigure(BRISK + extra)

    yield edit
    edit()
