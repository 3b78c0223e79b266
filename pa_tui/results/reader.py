"""Reading a run's file, a piece at a time."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pa_tui.errors import ResultError
from pa_tui.recon.grid import VIEWS, Grid

FORMAT, FORMAT_VERSION = "pa-tui-result", 1
KINDS = ("ubp", "clean")


class Result:
    """One finished run. Images are read on request, and the file is not held open.

    `kind` is "ubp" or "clean". A `view` is "xy", "xz" or "yz": its columns, then its rows, both ascending.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with self._open() as file:
            attrs = dict(file.attrs)
            if attrs.get("format") != FORMAT:
                raise ResultError(f"{self.path} is not a pa-tui result. Give a run-*.h5 file from a results folder.")
            if attrs["format_version"] > FORMAT_VERSION:
                raise ResultError(f"{self.path} was written by a newer pa-tui. Upgrade pa-tui to open it.")
            details = json.loads(attrs["details"])
            self.source = Path(details["source"])
            self.settings: dict[str, Any] = json.loads(attrs["settings"])
            self.metrics: dict[str, Any] = json.loads(attrs["metrics"])
            self.method: str = self.settings["method"]
            self.created: float = details["created"]
            self.seconds: dict[str, float] = details["seconds"]
            self.flags: tuple[str, ...] = tuple(details["flags"])
            self.origins: dict[str, str] = details["origins"]
            self.fingerprint: str = details["fingerprint"]
            self.settings_digest: str = details["settings_digest"]
            self.wavelengths_nm: tuple[float | None, ...] = tuple(details["wavelengths_nm"])
            self.grid = Grid(*(file[axis][()] for axis in "xyz"))
            self.frames: int = len(file["ubp"])
            self.volume_kinds = tuple(kind for kind in KINDS if kind in file)
            self.kinds = tuple(kind for kind in KINDS if kind in file or f"projections/{kind}" in file)
            self.losses: dict[str, np.ndarray] = {name: curve[()] for name, curve in file["losses"].items()}

    def __repr__(self) -> str:
        return f"Result({str(self.path)!r})"

    def projection(self, kind: str, view: str, frame: int = 0, wavelength: int = 0) -> np.ndarray:
        """The maximum along the line of sight; for a plane, the plane itself."""
        if self.grid.is_plane:
            return self.volume(kind, frame, wavelength).max(VIEWS[view])
        return self._read(f"projections/{kind}/{view}", (frame, wavelength))

    def slice(self, kind: str, view: str, index: int, frame: int = 0, wavelength: int = 0) -> np.ndarray:
        return self._read(kind, (frame, wavelength, *[np.s_[:]] * VIEWS[view], index))

    def volume(self, kind: str, frame: int = 0, wavelength: int = 0) -> np.ndarray:
        """(z, y, x)."""
        return self._read(kind, (frame, wavelength))

    def _read(self, name: str, where: tuple[Any, ...]) -> np.ndarray:
        with self._open() as file:
            if name not in file:
                cause = "only its projections were cleaned" if name in self.kinds else f"its method is {self.method}"
                raise ResultError(f"{self.path} holds no /{name}: {cause}. Reprocess the scan to get one.")
            return file[name][where]

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        try:
            with h5py.File(self.path, "r", locking=False) as file:
                yield file
        except (OSError, KeyError, json.JSONDecodeError) as error:
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            raise ResultError(f"{self.path} cannot be read ({cause}). Restore it, or reprocess the scan.") from None
