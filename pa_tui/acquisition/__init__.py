"""Finding, reading and understanding scans."""

from pathlib import Path

import numpy as np

from pa_tui.acquisition.containers.stored import Stored, reading
from pa_tui.acquisition.coordinates import as_positions
from pa_tui.acquisition.discovery import Stamp, find_scans, is_scan, is_temporary
from pa_tui.acquisition.formats import read_header
from pa_tui.acquisition.model import Acquisition, Origin, Recording
from pa_tui.acquisition.pictures import PICTURES_ADVICE, picture_files
from pa_tui.acquisition.resolve import resolve
from pa_tui.config import Settings
from pa_tui.errors import ScanError

__all__ = [
    "Acquisition",
    "Origin",
    "Stamp",
    "find_scans",
    "fingerprint",
    "is_scan",
    "is_temporary",
    "no_scans_in",
    "open_array",
    "open_scan",
]


def open_scan(path: Path, settings: Settings, *, weigh: bool = True) -> Acquisition:
    """Understand a scan from its header. No file stays open.

    Callers that will not reconstruct pass `weigh=False`, and get zeros for normals in less time.
    """
    with reading(path):
        recording = read_header(path, settings)
    with reading(path, damage=()):
        return resolve(path, recording, settings, weigh)


def open_array(traces: np.ndarray, settings: Settings, positions: np.ndarray | None = None) -> Acquisition:
    """Understand traces that are in memory, as if they were a bare file. `positions` are in metres."""
    with reading(source := Path("array"), damage=()):
        for name, values in (("traces", traces), ("positions", positions)):
            if values is not None and (values.dtype.kind not in "iuf" or not values.size or not values.ndim):
                raise ScanError(f"the {name} ({values.dtype}, {values.shape}) are not an array of real numbers.")
        listed = None if positions is None else as_positions(positions)
        return resolve(source, Recording("array", Stored.in_memory(traces)), settings, True, listed)


def no_scans_in(folder: Path) -> ScanError:
    """The error for a folder in which no scan was found."""
    if picture_files(folder):
        return ScanError(f"{folder}: it holds pictures and no scans. {PICTURES_ADVICE}")
    return ScanError(f"{folder}: no scans in this folder. For other file endings, set input.extensions.")


def fingerprint(acquisition: Acquisition) -> str:
    """A hash of the raw samples and of what the file says about them. Settings and stored images do not count."""
    return acquisition.digest()
