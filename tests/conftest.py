import os
from pathlib import Path

import pytest
from hypothesis import settings

# Without a GPU the Triton kernels run in Triton's interpreter, which must be chosen before they are imported.
if not Path("/dev/nvidiactl").exists():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of scans from other people's scanners, which is not part of the repository."""
    if "PA_TUI_DATA" not in os.environ:
        pytest.skip("PA_TUI_DATA is not set")
    return Path(os.environ["PA_TUI_DATA"])
