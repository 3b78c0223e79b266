"""One reader per format, chosen by content. Each returns a `Recording` and reads no traces if it can help it."""

from pathlib import Path

from pa_tui.acquisition.stored import Recording
from pa_tui.config import Settings
from pa_tui.errors import ScanError


def read_header(path: Path, settings: Settings) -> Recording:
    from pa_tui.acquisition.hdf5 import open_hdf5
    from pa_tui.acquisition.readers import ipasc, patato

    with open_hdf5(path) as file:
        if "binary_time_series_data" in file:
            return ipasc.read(path, file)
        if "raw_data" in file:
            return patato.read(path, file)
    raise ScanError("unknown format")
