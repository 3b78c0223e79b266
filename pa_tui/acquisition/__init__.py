"""Finding, reading and understanding scans."""

from pathlib import Path

from pa_tui.acquisition.containers.stored import reading
from pa_tui.acquisition.discovery import Stamp, find_scans, is_scan, is_temporary
from pa_tui.acquisition.formats import read_header
from pa_tui.acquisition.model import Acquisition, Origin
from pa_tui.acquisition.resolve import resolve
from pa_tui.config import Settings

__all__ = ["Acquisition", "Origin", "Stamp", "find_scans", "fingerprint", "is_scan", "is_temporary", "open_scan"]


def open_scan(path: Path, settings: Settings, *, weigh: bool = True) -> Acquisition:
    """Understand a scan from its header. No file stays open.

    Callers that will not reconstruct pass `weigh=False`, and get zeros for normals in less time.
    """
    with reading(path):
        recording = read_header(path, settings)
    with reading(path, damage=()):
        return resolve(path, recording, settings, weigh)


def fingerprint(acquisition: Acquisition) -> str:
    """A hash of the raw samples and of what the file says about them. Settings and stored images do not count."""
    return acquisition.digest()
