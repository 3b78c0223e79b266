"""Finding, reading and understanding scans."""

from pathlib import Path

import numpy as np

from pa_tui.acquisition.containers.stored import Stored, reading
from pa_tui.acquisition.discovery import Stamp, find_scans, is_scan, is_temporary
from pa_tui.acquisition.formats import read_header
from pa_tui.acquisition.model import Acquisition, Origin, Recording
from pa_tui.acquisition.resolve import resolve
from pa_tui.config import Settings

__all__ = [
    "Acquisition",
    "Origin",
    "Stamp",
    "find_scans",
    "fingerprint",
    "is_scan",
    "is_temporary",
    "open_array",
    "open_scan",
]


def open_scan(
    path: Path, settings: Settings, *, weigh: bool = True, positions: np.ndarray | None = None
) -> Acquisition:
    """Understand a scan from its header. No file stays open.

    Callers that will not reconstruct pass `weigh=False`, and get zeros for normals in less time.
    """
    with reading(path):
        recording = read_header(path, settings)
    with reading(path, damage=()):
        return resolve(path, recording, settings, weigh, positions)


def open_array(traces: np.ndarray, settings: Settings, positions: np.ndarray | None = None) -> Acquisition:
    """Understand traces that are in memory, as if they were a bare file."""
    with reading(source := Path("array"), damage=()):
        return resolve(source, Recording("array", Stored.in_memory(traces)), settings, True, positions)


def fingerprint(acquisition: Acquisition) -> str:
    """A hash of the raw samples and of what the file says about them. Settings and stored images do not count."""
    return acquisition.digest()
