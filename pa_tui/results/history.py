"""A scan's history: its runs, and what its notes say about each. Every interface takes its answers from here."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import cast

from pa_tui.acquisition import Stamp, fingerprint, open_scan
from pa_tui.analysis.regions import Region
from pa_tui.config import Settings
from pa_tui.errors import PaTuiError, ResultError
from pa_tui.files import write_whole
from pa_tui.metrics import Metrics
from pa_tui.metrics.contrast import contrast_scores
from pa_tui.results import index
from pa_tui.results.carrying import carry
from pa_tui.results.folders import folder_lock, run_files
from pa_tui.results.measured import MeasuredFile
from pa_tui.results.notes import Annotations, Notes
from pa_tui.results.reader import ResultFile

NOTES = "notes.json"


class Result(MeasuredFile):
    """A finished run as it stands now: its file, together with what was noted or measured afterwards."""

    def __init__(self, path: str | os.PathLike[str], notes: Notes | None = None) -> None:
        super().__init__(path)
        if notes is not None:
            self._notes = notes

    @property
    def source(self) -> Path:
        """Where its scan is now."""
        return Path(self._notes.source or self.stored_source)

    @cached_property
    def metrics(self) -> Metrics:
        """With the self-check's scores. CNR is in the scan's present boxes, so that its runs compare."""
        metrics = self.stored_metrics | cast(Metrics, self._notes.self_checks.get(self.path.name, {}))
        regions = self._annotations.regions
        if (
            regions
            and regions.view in self.grid.views
            and json.dumps(asdict(regions)) != json.dumps(metrics["regions"])
        ):
            images = {kind: {regions.view: self.projection(kind, regions.view)} for kind in self.kinds}
            metrics |= contrast_scores(images, regions, self.grid)
        return metrics

    @property
    def regions(self) -> dict[str, Region]:
        """The boxes, ellipses and lines that are kept with its scan, by name."""
        return {region.name: region for region in self._annotations.named_regions or ()}

    def keep_regions(self, regions: Sequence[Region], carried: bool = False) -> None:
        """Keep them with the scan, each in place of its namesake. If `carried`, scans that come later get them too."""
        for region in regions:
            region.check_fits(self.grid, str(self.path))
        with edit_notes(self.path.parent) as notes:
            notes.place_regions(self.fingerprint, regions)
        self._notes = notes
        if carried:
            carry(self.path.absolute().parent.parent, regions, self.timing.written)

    @property
    def note(self) -> str:
        return self._annotations.note

    @property
    def rejected(self) -> bool:
        return self._annotations.rejected

    @property
    def starred(self) -> bool:
        return self._annotations.keeper == self.path.name

    @property
    def superseded(self) -> bool:
        """Whether the scan's file now holds other data. A file that is gone supersedes nothing."""
        notes = self._notes.model_copy(deep=True)
        with suppress(OSError):
            if notes.is_rewritten(stamp := Stamp.of(self.source)):
                notes.record_stamp(stamp)
                notes.fingerprint = read_fingerprint(self.source, self)
        return notes.is_superseded(self.fingerprint)

    @property
    def wants_self_check(self) -> bool:
        asked = self.settings["metrics"]
        return bool(asked["self_check"]) and not asked["reference"] and self.path.name not in self._notes.self_checks

    @property
    def _annotations(self) -> Annotations:
        return self._notes.annotations_for(self.fingerprint)

    @cached_property
    def _notes(self) -> Notes:
        """A run still opens beside damaged notes, or in a folder of loose runs that has none."""
        with suppress(ResultError, OSError):
            notes = read_notes(self.path.parent)
            if notes.format_version > 1 or notes.source == str(self.stored_source):
                return notes
        return Notes(fingerprint=self.fingerprint)


def read_runs(folder: Path) -> Iterator[ResultFile]:
    """The runs that can be read, from the highest number down."""
    for path in reversed(run_files(folder)):
        with suppress(ResultError):
            yield ResultFile(path)


def read_fingerprint(source: Path, run: ResultFile) -> str | None:
    """Of that file, read as the run read its own. None if it cannot be."""
    try:
        return fingerprint(open_scan(source, Settings.model_validate(run.settings), weigh=False))
    except (PaTuiError, ValueError):
        return None


def read_notes(folder: Path) -> Notes:
    path = folder / NOTES
    try:
        notes = Notes.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError:
        notes = Notes()
    except ValueError as error:
        cause = " ".join(str(error).splitlines()[:3])
        raise ResultError(f"{path} is damaged ({cause}). Mend it, or move it away to start with empty notes.") from None
    if notes.format_version == 1 and (latest := next(read_runs(folder), None)):
        _assign_to_data(notes, latest)
    return notes


def _assign_to_data(notes: Notes, latest: ResultFile) -> None:
    """Version 1 did not say which data its notes are about: take the latest run's, and for a star its own run's."""
    notes.source, notes.fingerprint = str(latest.stored_source), latest.fingerprint
    if keeper := notes.keeper:
        with suppress(ResultError):
            starred = ResultFile(latest.path.with_name(keeper))
            notes.keeper = None
            notes.annotate(starred.fingerprint, {"keeper": keeper})


@contextmanager
def edit_notes(folder: Path) -> Iterator[Notes]:
    """The scan's notes, saved on leaving if they were changed. Other editors wait meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    with folder_lock(folder):
        notes = read_notes(folder)
        before = notes.to_json()
        yield notes
        if notes.to_json() != before:
            save_notes(folder, notes)


def save_notes(folder: Path, notes: Notes) -> None:
    """The caller holds the folder's lock."""
    write_whole(folder / NOTES, notes.to_json())
    index.add(folder, notes.key)
