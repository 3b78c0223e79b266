"""Writing a run's file: image by image under a temporary name, then sealed and numbered."""

import io
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pa_tui.files import partial_file, publish
from pa_tui.flags import Flag
from pa_tui.geometry.grid import VIEWS
from pa_tui.metrics import Metrics
from pa_tui.metrics.contrast import CnrBoxes
from pa_tui.results.appearance import shown_by_default
from pa_tui.results.carrying import read_carried
from pa_tui.results.folders import run_files, run_name, run_number
from pa_tui.results.history import edit_notes
from pa_tui.results.notes import Notes
from pa_tui.results.picture import projections_picture
from pa_tui.results.plan import Plan
from pa_tui.results.reader import FORMAT, FORMAT_VERSION
from pa_tui.results.settings import describe_settings, placement_digest
from pa_tui.terminal.text import printable

DESCRIPTIONS = {
    "ubp": "Direct image by universal back-projection. Take amplitudes and wavelength ratios from this one.",
    "clean": "Artifacts removed, on the scale of /ubp. Not quantitative: cleaning dims faint structure most.",
}
FLUSH_BYTES = 1 << 22  # a batch this large goes to the disk at once, so that sealing has little left to wait for

Place = tuple[int, int]  # (frame, wavelength)


class Sink(io.FileIO):
    """Keeps a failed write from HDF5, which does not recover from one and later crashes the process."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        with self._remembering():
            while left and not self.failure:
                left = left[super().write(left) :]
        return size

    def truncate(self, size: int | None = None, /) -> int:
        with self._remembering():
            super().truncate(size)
        return size or 0

    def sync(self) -> None:
        with self._remembering():
            os.fsync(self.fileno())

    def check(self) -> None:
        """Raise the first failure, if there was one."""
        if self.failure:
            raise self.failure

    @contextmanager
    def _remembering(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or OSError(error.errno, error.strerror, str(self.name))


class RunWriter:
    def __init__(self, file: h5py.File, sink: Sink, thread: Executor, plan: Plan) -> None:
        self._plan, acquisition = plan, plan.acquisition
        self._file, self._sink, self._thread = file, sink, thread
        self._writing: Future[None] | None = None
        self._partial, self._source = Path(str(sink.name)), acquisition.source.resolve()
        self._stacked = acquisition.stack_z is not None
        self.grid = acquisition.layout.grid
        if acquisition.stack_z is not None:
            self.grid = replace(self.grid, z=acquisition.stack_z)
        self._leading = (1 if self._stacked else acquisition.frames, len(acquisition.wavelengths_nm))
        self._datasets: dict[str, h5py.Dataset] = {}
        self.first: dict[str, dict[str, np.ndarray]] = {}  # the first image's projections, by kind and view

    def put(
        self, kind: str, places: Sequence[Place], volumes: np.ndarray | None, projections: Mapping[str, np.ndarray]
    ) -> None:
        """Add a batch of (z, y, x) images, or only their projections. A thread writes them: leave them unchanged."""
        self.wait()  # one batch at a time, so that a slow disk cannot fill the memory
        if (0, 0) in places and not self._stacked:
            self.first[kind] = {view: images[places.index((0, 0))] for view, images in projections.items()}
        self._writing = self._thread.submit(self._write, kind, places, volumes, projections)

    def finish_images(self) -> None:
        """Project stacked frames, which are a volume only once they are all here."""
        if self._stacked:
            self.wait()
        for kind in [kind for kind in DESCRIPTIONS if self._stacked and kind in self._datasets]:
            for wavelength in range(self._leading[1]):
                xy, xz, yz = np.full(self.grid.shape[1:], -np.inf, np.float32), [], []
                for z in range(len(self.grid.z)):
                    plane = self._datasets[kind][0, wavelength, z]
                    np.maximum(xy, plane, out=xy)
                    xz.append(plane.max(0))
                    yz.append(plane.max(1))
                views = dict(zip(VIEWS, (xy, np.array(xz), np.array(yz)), strict=True))
                views = {view: views[view] for view in self.grid.views}
                self.first.setdefault(kind, views)
                self._write_projections(kind, (0, wavelength), views)

    def first_volumes(self) -> dict[str, np.ndarray]:
        self.wait()
        return {kind: self._datasets[kind][0, 0] for kind in DESCRIPTIONS if kind in self._datasets}

    def seal(
        self,
        metrics: Metrics,
        flags: Sequence[Flag],
        details: Mapping[str, Any],
        arrays: Mapping[str, np.ndarray],
        losses: Mapping[str, Sequence[float]],
        regions: CnrBoxes,
    ) -> Path:
        """Close the file and give it the scan's next run number. `regions` are the ones that this image suggests."""
        file, plan = self._file, self._plan
        settings = describe_settings(plan.settings, plan.acquisition)
        times = plan.acquisition.frame_times_s
        details = {
            "source": str(self._source),
            "created": time.time(),
            "flags": flags,
            "flag_codes": [flag.code for flag in flags],
            "origins": dict(plan.acquisition.origins),
            "fingerprint": plan.fingerprint,
            "settings_digest": plan.digest,
            "overrides": plan.overrides,
            "wavelengths_nm": plan.acquisition.wavelengths_nm,
            "frame_times_s": None if self._stacked or times is None else [float(each) for each in times],
            "first_timestamp_s": plan.acquisition.first_timestamp_s,
            "scan_written": plan.stamp.modified / 1e9,
            "depth_direction": plan.acquisition.layout.depth_direction,
            **details,
        }
        shown = shown_by_default(self.first, self.grid, plan.acquisition.layout.depth_direction)
        picture = projections_picture(shown, self.grid, settings["method"], printable(self._source.name), flags)
        self.wait()
        for name, values in {**dict(zip("xyz", self.grid.axes, strict=True)), **arrays}.items():
            file[name] = values
        curves = file.create_group("losses", track_order=True)
        for name, curve in losses.items():
            curves[name] = np.asarray(curve, np.float32)
        for kind in DESCRIPTIONS.keys() & self._datasets.keys():
            file[kind].attrs["description"] = DESCRIPTIONS[kind]
        file.attrs.update(
            format=FORMAT,
            format_version=FORMAT_VERSION,
            # HDF5 text cannot hold a name that is not valid UTF-8; the JSON in `details` can.
            source=str(self._source).encode(errors="backslashreplace").decode(),
            settings=json.dumps(settings),
            metrics=json.dumps(metrics),
            details=json.dumps(details),
        )
        file.close()
        self._sink.close()
        self._sink.check()

        out = self._partial.parent
        folder = plan.folder
        with edit_notes(folder) as notes:
            self.settle_cnr_boxes(notes, regions)
            if notes.named_regions is None:
                notes.named_regions = read_carried(out).for_scan(plan.stamp, self.grid) or None
        with edit_notes(folder) as notes, partial_file(out) as drawn:
            # The notes may still speak of a run that was deleted; its number is not given out again.
            names = [*(path.name for path in run_files(folder)), *notes.self_checks, notes.keeper or ""]
            path = folder / run_name(max(map(run_number, names)) + 1, settings["method"])
            picture.save(drawn, "PNG", compress_level=1)
            drawn.replace(path.with_suffix(".png"))
            publish(self._partial, path)
        return path

    def settle_cnr_boxes(self, notes: Notes, fresh: CnrBoxes) -> CnrBoxes:
        """Make this run's data the current ones in those notes, and give the boxes that their CNR is measured in."""
        notes.source = str(self._source)
        notes.record_fingerprint(self._plan.stamp, self._plan.fingerprint)
        return notes.settle_cnr_boxes(placement_digest(self._plan.settings), self.grid.main_view, fresh)

    def wait(self) -> None:
        """Until all that was put is written. Raises what went wrong with it."""
        if self._writing:
            self._writing.result()

    def _write(
        self, kind: str, places: Sequence[Place], volumes: np.ndarray | None, projections: Mapping[str, np.ndarray]
    ) -> None:
        for index, (frame, wavelength) in enumerate(places):
            if volumes is not None:
                where = (0, wavelength, np.s_[frame : frame + 1]) if self._stacked else (frame, wavelength)
                self._dataset(kind, self.grid.shape)[where] = volumes[index]
            if not self._stacked:
                self._write_projections(
                    kind, (frame, wavelength), {view: each[index] for view, each in projections.items()}
                )
        if volumes is not None and volumes.nbytes >= FLUSH_BYTES:
            self._sink.sync()
        self._sink.check()

    def _write_projections(self, kind: str, place: Place, projections: Mapping[str, np.ndarray]) -> None:
        if not self.grid.is_plane:
            for view, image in projections.items():
                self._dataset(f"projections/{kind}/{view}", image.shape)[place] = image

    def _dataset(self, name: str, shape: tuple[int, ...]) -> h5py.Dataset:
        if name not in self._datasets:
            shape = (*self._leading, *shape)
            self._datasets[name] = self._file.create_dataset(name, shape, np.float32, fill_time="never")
        return self._datasets[name]


@contextmanager
def new_run(plan: Plan) -> Iterator[RunWriter]:
    """A writer that leaves nothing behind unless it is sealed."""
    with (
        partial_file(plan.folder.parent) as partial,
        Sink(partial, "w+") as sink,
        h5py.File(sink, "w") as file,
        ThreadPoolExecutor(1, "writer") as thread,
    ):
        yield RunWriter(file, sink, thread, plan)
