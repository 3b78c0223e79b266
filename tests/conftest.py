import gc
import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of scans from other people's scanners, which is not part of the repository."""
    if "PA_TUI_DATA" not in os.environ:
        pytest.skip("PA_TUI_DATA is not set")
    return Path(os.environ["PA_TUI_DATA"])


@pytest.fixture
def plug_in():
    """`plug_in(capability, count, memory)` gives this test a pretend GPU, on which pa-tui has not yet done anything."""
    pytest.importorskip("triton")
    from tests.support.pretend_gpu.install import plugged_in

    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(plugged_in(*args, **options))


@pytest.fixture
def gpu(plug_in):
    """A pretend H100 that is taken to have passed the start-up check."""
    return plug_in(90, checked=True)


@pytest.fixture(params=[75, 90], ids="sm_{}".format)
def capability(request):
    """A T4's and an H100's."""
    return request.param


@pytest.fixture
def each_gpu(plug_in, capability):
    return plug_in(capability, checked=True)


@pytest.fixture
def cuda(request):
    """The torch device of a real GPU if the machine has one, and else of a pretend one."""
    import torch

    if not torch.cuda.is_available():
        request.getfixturevalue("gpu")
    return torch.device("cuda", 0)


def pytest_unconfigure():
    """Commands that ran in this process froze Triton's objects, which it would report as leaks."""
    gc.unfreeze()
