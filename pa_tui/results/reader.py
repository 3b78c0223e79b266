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
from pa_tui.flags import MAY_INVENT, Flag
from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.metrics import Metrics

FORMAT, FORMAT_VERSION = "pa-tui-result", 1
KINDS = ("ubp", "clean")


class ResultFile:
    """A run's file, as it was sealed. Images are read on request, and the file is not held open.

    `kind` is "ubp" or "clean". A `view` is "xy", "xz" or "yz": its columns, then its rows, both ascending.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if self.path.is_dir():
            raise ResultError(f"{self.path} is a folder. Give one of the run-*.h5 files in it, or in its subfolders.")
        with self._open() as file:
            attrs = dict(file.attrs)
            if attrs.get("format") != FORMAT:
                raise ResultError(f"{self.path} is not a pa-tui result. Give a run-*.h5 file from a results folder.")
            if attrs["format_version"] > FORMAT_VERSION:
                raise ResultError(f"{self.path} was written by a newer pa-tui. Upgrade pa-tui to open it.")
            details = json.loads(attrs["details"])
            self.stored_source = Path(details["source"])
            self.settings: dict[str, Any] = json.loads(attrs["settings"])
            self.stored_metrics: Metrics = json.loads(attrs["metrics"])
            self.method: str = self.settings["method"]
            self.created: float = details["created"]
            self.seconds: dict[str, float] = details["seconds"]
            self.flags = tuple(
                map(Flag, details.get("flag_codes") or self._codes_of(details["flags"]), details["flags"])
            )
            self.overrides: dict[str, Any] | None = details.get("overrides")  # None: written before they were stored
            self.origins: dict[str, str] = details["origins"]
            self.depth_direction: str | None = details.get("depth_direction")  # such as "+z", for a linear probe
            self.frame_times_s: list[float] | None = details.get("frame_times_s")
            self.first_timestamp_s: float | None = details.get("first_timestamp_s")
            self.scan_written: float | None = details.get("scan_written")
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
        axis = _axis(view)
        if self.grid.is_plane:
            return self.volume(kind, frame, wavelength).max(axis)
        return self._read(kind, (frame, wavelength), view)

    def slice(self, kind: str, view: str, index: int, frame: int = 0, wavelength: int = 0) -> np.ndarray:
        return self._read(kind, (frame, wavelength, *[np.s_[:]] * _axis(view), index))

    def volume(self, kind: str, frame: int = 0, wavelength: int = 0) -> np.ndarray:
        """(z, y, x)."""
        return self._read(kind, (frame, wavelength))

    def direct_images(self) -> Iterator[np.ndarray]:
        """Each (z, y, x), frame by frame and then by wavelength, with the file opened once."""
        with self._open() as file:
            direct = file["ubp"]
            yield from (direct[place] for place in np.ndindex(direct.shape[:2]))

    def _codes_of(self, texts: list[str]) -> list[str]:
        """Results from before flags had codes began each doubt about a checkpoint with its name."""
        name = self.stored_metrics.get("checkpoint")
        return [MAY_INVENT if name and text.startswith(name) else "" for text in texts]

    def _dataset(self, kind: str, view: str = "") -> str:
        """The name of those images in the file; with a view, of their projections."""
        if kind not in KINDS:
            raise ResultError(f'There is no image "{kind}". Ask for "ubp" (the direct one) or "clean".')
        name = f"projections/{kind}/{view}" if view else kind
        if kind not in (self.kinds if view else self.volume_kinds):
            cause = "only its projections were cleaned" if name in self.kinds else f"its method is {self.method}"
            raise ResultError(f"{self.path} holds no /{name}: {cause}. Reprocess the scan to get one.")
        return name

    def _read(self, kind: str, where: tuple[Any, ...], view: str = "") -> np.ndarray:
        name = self._dataset(kind, view)
        with self._open() as file:
            try:
                return file[name][where]
            except IndexError:
                frames, wavelengths, *sizes = file[name].shape
                held = f"{frames} frames and {wavelengths} wavelengths of {' x '.join(map(str, sizes))}"
                raise ResultError(f"{self.path} holds only {held}, counted from 0.") from None

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        try:
            # Through a Python file, since h5py's own reads stop every thread while a share hangs.
            with self.path.open("rb", buffering=0) as raw, h5py.File(raw, "r") as file:
                yield file
        except (OSError, KeyError, json.JSONDecodeError) as error:
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            raise ResultError(f"{self.path} cannot be read ({cause}). Restore it, or reprocess the scan.") from None


def _axis(view: str) -> int:
    if view not in VIEWS:
        raise ResultError(f'There is no view "{view}". Ask for one of {", ".join(VIEWS)}.')
    return VIEWS[view]
