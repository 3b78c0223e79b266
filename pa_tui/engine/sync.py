"""Keeps the store true to the results folder, which is the record."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pa_tui.acquisition import Stamp
from pa_tui.analysis.regions import Region
from pa_tui.engine.disk import ResultsDisk
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.model import AT_WORK, State
from pa_tui.engine.paths import Paths
from pa_tui.engine.store.rows import RunRow, ScanRow
from pa_tui.engine.store.transitions import ResultColumns, Store
from pa_tui.errors import PaTuiError, ResultError
from pa_tui.files import remove_leftovers
from pa_tui.methods.registry import SUBSET_METHODS
from pa_tui.results import (
    Notes,
    Result,
    edit_notes,
    read_notes,
    resolve_settings,
    run_files,
    scan_folder,
    settings_digest,
)
from pa_tui.results.carrying import carry
from pa_tui.results.folders import folder_name
from pa_tui.results.settings import is_outdated

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Edit:
    """A change to a scan's notes. It shows at once, and waits in the store while the results folder refuses it."""

    values: Mapping[str, Any] = field(default_factory=dict)  # annotations
    fingerprint: str | None = None  # of the data that they are about; None for the current ones
    stamp: str | None = None  # of the file, as the watcher saw it
    settled: bool = True
    was_unfinished: bool = False
    placed: Sequence[Mapping[str, Any]] = ()  # the fields of regions
    removed: Sequence[str] = ()  # the names of others

    def apply(self, notes: Notes) -> None:
        if self.was_unfinished:
            notes.forget_file()
        if self.stamp:
            (notes.record_stamp if self.settled else notes.record_writing)(Stamp.parse(self.stamp))
        notes.annotate(self.fingerprint, self.values)
        if self.placed or self.removed:
            notes.place_regions(self.fingerprint, [Region(**each) for each in self.placed], self.removed)


class Sync:
    def __init__(self, store: Store, paths: Paths, disk: ResultsDisk, live: LiveSettings) -> None:
        self.paths, self.disk = paths, disk
        self.notice: str | None = None
        self._store, self._live, self._call = store, live, disk.share.call
        self._unread: dict[int, tuple[int, Path]] = {}  # by run: results that were finished as the disk began to hang
        self._uncarried: tuple[Sequence[Region], float] | None = None  # what `carry` has yet to save

    def source(self, scan: ScanRow) -> Path:
        return self.paths.folder / scan.name

    def folder(self, scan: ScanRow) -> Path:
        """The scan's own results folder. Once known, that needs no look at the hot folder, which may be away."""
        return self.paths.results / (scan.folder or self.folder_name_now(scan))

    def folder_name_now(self, scan: ScanRow) -> str:
        """The name of the results folder of the file that the scan's name leads to, which changes if it is a link."""
        try:
            return self._live.share.call(scan_folder, self.paths.results, self.source(scan)).name
        except TimeoutError:
            return scan.folder or folder_name(self.source(scan))

    def refresh(self, scan_id: int, finishing: Iterable[RunRow] = ()) -> None:
        """Bring the scan's rows in line with its history. A new result may be that of a run in `finishing`."""
        store = self._store
        if (scan := store.scan(scan_id)) is None:
            return
        with store.transaction():
            notes = self._notes(scan)
            if (shown := _as_stored(notes)) != scan.notes:
                store.set_notes(scan_id, shown)
            if self.disk.reachable:
                with suppress(TimeoutError):  # all is compared again once the disk answers
                    self._import_results(scan, notes, shown != scan.notes, list(finishing))
            for run in store.runs(scan_id):
                if run.result and (run.superseded, run.starred) != (
                    standing := _standing(notes, run.result, run.fingerprint)
                ):
                    store.set_standing(run.id, *standing)
            self.update_labels(scan_id)

    def finish(self, scan_id: int, path: Path, run_id: int) -> None:
        if scan := self._store.scan(scan_id):
            try:
                self._store.finish(scan_id, self._call(_columns, path, self._notes(scan)), run_id)
            except TimeoutError:
                self._unread[run_id] = scan_id, path
            except (ResultError, OSError) as error:
                self._store.fail(run_id, f"The result was written but cannot be read back: {error}")
            self.refresh(scan_id)

    def retry_deferred(self) -> None:
        """Do what the results disk refused earlier."""
        for run_id in list(self._unread) if self.disk.reachable else ():
            self.finish(*self._unread.pop(run_id), run_id)
        self._save_notes()

    def recover(self, runs: list[RunRow]) -> None:
        """For runs whose worker died, perhaps between renaming the result and saying so."""
        for scan_id in {run.scan_id for run in runs}:
            self.refresh(scan_id, [run for run in runs if run.scan_id == scan_id and run.state != State.DONE])
        with suppress(TimeoutError):
            self._call(remove_leftovers, self.paths.results)

    def update_labels(self, scan_id: int) -> None:
        """Label the runs to come with the settings that they will take, and mark results that took others."""
        scan, store, call = self._store.scan(scan_id), self._store, self._live.share.call
        assert scan is not None
        notes = Notes.model_validate(scan.notes)
        for run in store.runs(scan_id):
            with suppress(PaTuiError, OSError):  # the run itself fails with that cause
                settings = resolve_settings(
                    self._live.settings, self.source(scan), notes.annotations_for(run.fingerprint), run.overrides
                )
                self._live.follow_files(settings)
                if run.state == State.DONE:
                    if run.outdated != call(is_outdated, run.digest or "", run.created, settings):
                        store.set_outdated(run.id, not run.outdated)
                elif (digest := call(settings_digest, settings)) != run.digest:
                    store.label(run.id, digest, settings.method, _subset(settings.method, settings.zs_a2a.subset))

    def annotate(self, scan_id: int, values: Mapping[str, Any], run_name: str | None, fingerprint: str | None) -> None:
        if scan := self._store.scan(scan_id):
            Notes().update(values)  # refuses a wrong value before it is kept
            runs = [run for run in self._store.runs(scan_id) if run.result and run.result.name == run_name]
            self._edit(scan, Edit(values, runs[0].fingerprint if runs else fingerprint, _unnoted_stamp(scan)))

    def place_regions(self, scan_id: int, placed: Sequence[Mapping[str, Any]], removed: Sequence[str]) -> None:
        if scan := self._store.scan(scan_id):
            edit = Edit(stamp=_unnoted_stamp(scan), placed=placed, removed=removed)
            edit.apply(Notes())  # refuses a wrong value before it is kept
            self._edit(scan, edit)

    def carry_regions(self, scan_id: int, regions: Sequence[Region]) -> None:
        if scan := self._store.scan(scan_id):
            self._uncarried = regions, Stamp.parse(scan.stamp).modified / 1e9 if scan.stamp else scan.arrived
            self._save_notes()

    def file_seen(self, scan_id: int, stamp: str, settled: bool = True) -> None:
        """Tell the scan's notes, if it has any, how its file stands. New data then supersede its results at once."""
        if scan := self._store.scan(scan_id):
            notes, runs = self._notes(scan), self._store.runs(scan_id)
            waited = any(run.automatic and run.waiting_since and run.state in AT_WORK for run in runs)
            unfinished = waited and not any(run.is_current for run in runs) and notes.is_rewritten(Stamp.parse(stamp))
            edit = Edit(stamp=stamp, settled=settled, was_unfinished=unfinished)
            if before := _as_stored(notes):
                edit.apply(notes)
                if _as_stored(notes) != before:
                    self._edit(scan, edit)

    def _save_notes(self) -> None:
        self.notice = None
        if self._uncarried:
            try:
                self._call(carry, self.paths.results, *self._uncarried)
                self._uncarried = None
            except OSError as error:
                self.notice = f"The carried regions are waiting to be saved: {error}"
        for scan in self._store.scans_with_unsaved_notes():
            try:
                if not self.disk.reachable:
                    raise OSError(self.disk.problem)
                self._call(_save, self.folder(scan), self.source(scan), scan)
            except (ResultError, OSError) as error:
                self.notice = f"A note is waiting to be saved: {error}"
            else:
                self._store.set_unsaved_notes(scan.id, [])
                self.refresh(scan.id)

    def _edit(self, scan: ScanRow, edit: Edit) -> None:
        self._store.set_unsaved_notes(scan.id, [*(scan.unsaved_notes or ()), asdict(edit)])
        self._save_notes()
        if self.notice:
            self.refresh(scan.id)

    def _notes(self, scan: ScanRow) -> Notes:
        """With the unsaved edits. The store's copy stands in for a file that cannot be read."""
        try:
            notes = (
                self._call(read_notes, self.folder(scan)) if self.disk.reachable else Notes.model_validate(scan.notes)
            )
        except (ResultError, OSError) as error:
            log.warning("%s", error)
            notes = Notes.model_validate(scan.notes)
        _apply_unsaved(scan, notes)
        return notes

    def _import_results(self, scan: ScanRow, notes: Notes, notes_changed: bool, finishing: list[RunRow]) -> None:
        store, folder = self._store, self.folder(scan)
        paths = self._call(run_files, folder)
        if paths and not scan.folder:
            store.set_folder(scan.id, folder.name)
        known = {run.result: run for run in store.runs(scan.id) if run.result}
        for path in known.keys() - set(paths) if self.disk.is_there() else ():
            store.forget(known[path].id)
        for path in paths if notes_changed or finishing else [path for path in paths if path not in known]:
            try:
                columns = self._call(_columns, path, notes)
            except ResultError as error:
                log.warning("%s", error)
                continue
            row = known.get(path)  # it may have been found since the run began
            makers = (run for run in finishing if row is None or (row.stamp is None and row.id > run.id))
            own = next((run for run in makers if run.digest == columns.digest), None)
            finishing = [run for run in finishing if run is not own]
            store.finish(scan.id, columns, own.id if own else None)
            if path not in known:
                self._release_moved(scan, columns.fingerprint)

    def _release_moved(self, scan: ScanRow, fingerprint: str) -> None:
        """After a rename, refresh the old name's row, and date this one by its file so that it keeps its place."""
        for other_id in set(self._store.scan_ids_with_data(fingerprint)) - {scan.id}:
            if any(run.result and not self._call(run.result.exists) for run in self._store.runs(other_id)):
                self.refresh(other_id)
                if scan.stamp:
                    self._store.set_arrival(scan.id, Stamp.parse(scan.stamp).written)


def _unnoted_stamp(scan: ScanRow) -> str | None:
    """What ties a first annotation to the file as it is now."""
    return scan.stamp if scan.arriving is None and not scan.notes.get("stamp") else None


def _save(folder: Path, source: Path, scan: ScanRow) -> None:
    with edit_notes(folder) as notes:
        notes.source = notes.source or str(source.resolve())
        _apply_unsaved(scan, notes)


def _apply_unsaved(scan: ScanRow, notes: Notes) -> None:
    for edit in scan.unsaved_notes or ():
        Edit(**edit).apply(notes)


def _as_stored(notes: Notes) -> dict[str, Any]:
    """As the store keeps them: without the fields that are at their defaults."""
    fields, empty = json.loads(notes.to_json()), json.loads(Notes().to_json())
    return {name: value for name, value in fields.items() if value != empty.get(name)}


def _standing(notes: Notes, path: Path, fingerprint: str | None) -> tuple[bool, bool]:
    """Whether that run is superseded, and whether it is starred."""
    return notes.is_superseded(fingerprint), notes.annotations_for(fingerprint).keeper == path.name


def _columns(path: Path, notes: Notes) -> ResultColumns:
    result = Result(path, notes)
    return ResultColumns(
        *(path, result.created, result.fingerprint, result.settings_digest, result.method),
        _subset(result.method, result.settings["zs_a2a"]["subset"]),
        *(result.overrides, result.metrics, result.seconds, result.flags),
        *_standing(notes, path, result.fingerprint),
        wants_check=result.wants_self_check,
    )


def _subset(method: str, subset: float) -> float | None:
    return subset if method in SUBSET_METHODS else None
