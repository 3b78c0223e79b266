"""Keeps the store true to the results folder, which is the record."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from sqlite3 import Row
from typing import Any

from pa_tui import results
from pa_tui.engine.disk import ResultsDisk
from pa_tui.engine.live_settings import LiveSettings
from pa_tui.engine.model import Priority, State
from pa_tui.engine.paths import Paths
from pa_tui.engine.store.transitions import Record, Store
from pa_tui.errors import PaTuiError, ResultError
from pa_tui.files import partial_file, publish, remove_leftovers
from pa_tui.metrics.contrast import Regions, contrast_scores
from pa_tui.results import Notes, Result

log = logging.getLogger(__name__)

OLD_SCANS = ".pa-tui-old-scans.json"
"""The scans that were only listed at the first watch. Without it, a rebuilt store would take them all for new."""


class Sync:
    def __init__(self, store: Store, paths: Paths, disk: ResultsDisk, live: LiveSettings) -> None:
        self.paths = paths
        self.disk = disk
        self.notice: str | None = None
        self._store = store
        self._live = live

    def source(self, scan: Row) -> Path:
        return self.paths.folder / os.fsdecode(scan["name"])

    def finish(self, scan_id: int, path: Path, run_id: int) -> None:
        self._store.finish(scan_id, _record(Result(path), Notes()), run_id)
        self.mirror_notes(scan_id)
        self.review(scan_id)

    def adopt(self, scan_id: int, interrupted: Iterable[Row] = ()) -> None:
        """Take in the scan's results that the store lacks. One may be that of an `interrupted` run."""
        if not self.disk.reachable:
            return
        folder, suspects = self._folder(scan_id), list(interrupted)
        known = {run["result"] for run in self._store.runs(scan_id)}
        for path in results.run_files(folder):
            if os.fsencode(path) in known:
                continue
            try:
                record = _record(Result(path), self._read_notes(folder) or Notes())
            except ResultError as error:
                log.warning("%s", error)
                continue
            own = next(
                (run for run in suspects if run["digest"] == record.digest and run["started"] <= record.created), None
            )
            suspects = [run for run in suspects if run is not own]
            self._store.finish(scan_id, record, own["id"] if own else None)
        self.mirror_notes(scan_id)

    def recover(self, run_ids: Iterable[int]) -> None:
        """For runs whose worker died, perhaps between renaming the result and saying so."""
        runs = [run for run in map(self._store.run, run_ids) if run and run["state"] != State.DONE]
        for scan_id in {run["scan_id"] for run in runs}:
            self.adopt(scan_id, [run for run in runs if run["scan_id"] == scan_id])
        remove_leftovers(self.paths.results)

    def review(self, scan_id: int) -> None:
        """Label the runs to come with the settings that they will take, and mark results that took others."""
        scan, store = self._store.scan(scan_id), self._store
        assert scan is not None
        for run in store.runs(scan_id):
            try:
                settings = results.resolve_settings(
                    self._live.settings, self.source(scan), self.paths.results, json.loads(run["overrides"])
                )
            except (PaTuiError, OSError):
                continue  # the run itself fails with that cause
            digest = results.settings_digest(settings)
            if run["state"] == State.DONE:
                if run["outdated"] != (digest != run["digest"]):
                    store.edit_run(run["id"], outdated=digest != run["digest"])
            elif digest != run["digest"]:
                labels = {"method": settings.method, "subset": _subset(settings.method, settings.zs_a2a.subset)}
                store.edit_run(run["id"], [State.QUEUED, State.WAITING], digest=digest, **labels)

    def review_all(self) -> Iterator[None]:
        for (scan_id,) in self._store.rows("SELECT DISTINCT scan_id FROM runs ORDER BY scan_id DESC"):
            self.review(scan_id)
            yield

    def reconcile(self) -> Iterator[None]:
        """Compare the whole results folder with the store, a scan at a time."""
        store, out = self._store, self.paths.results
        owners = {}
        for run_id, scan_id, result in store.rows("SELECT id, scan_id, result FROM runs WHERE state = 'done'"):
            path = Path(os.fsdecode(result))
            owners[path.parent.name] = scan_id
            if not os.path.lexists(path) and self.disk.is_there():
                store.forget(run_id)
            yield
        with suppress(OSError):  # the disk's next check sees that too, and this is done again
            names = {name for name in os.listdir(out) if not name.startswith(".")}  # noqa: PTH208
            if names - owners.keys():
                for scan in store.rows("SELECT id, name FROM scans ORDER BY arrived DESC"):
                    owners[results.scan_folder(out, self.source(scan)).name] = scan["id"]
                    yield
            for name in sorted(names, key=lambda name: owners.get(name, 0), reverse=True):
                if scan_id := owners.get(name) or self._add_departed(out / name):
                    self.adopt(scan_id)
                    self.review(scan_id)
                yield
            if not (out / OLD_SCANS).exists():
                self._begin_again()

    def _begin_again(self) -> None:
        """An empty results folder is filled as at a first watch."""
        store, backlog = self._store, self._live.settings.watch.backlog
        for scan in store.rows("SELECT * FROM scans WHERE listed ORDER BY arrived DESC LIMIT ?", backlog):
            if scan["state"] == State.OLD and scan["signature"]:
                store.take_in(scan["id"], Priority.BACKLOG, scan["arrived"])
        rows = store.rows("SELECT name, signature FROM scans WHERE state = 'old' AND signature IS NOT NULL")
        self.write_old_scans({os.fsdecode(name): signature for name, signature in rows})

    def read_old_scans(self) -> dict[str, str] | None:
        try:
            return json.loads((self.paths.results / OLD_SCANS).read_bytes())["old"]
        except (FileNotFoundError, ValueError, KeyError):
            return None

    def write_old_scans(self, old: Mapping[str, str]) -> None:
        with suppress(OSError), partial_file(self.paths.results) as partial:  # `reconcile` makes up for a failure
            partial.write_text(json.dumps({"format_version": 1, "old": old}))
            publish(partial, self.paths.results / OLD_SCANS)

    def edit_notes(self, scan_id: int, fields: Mapping[str, Any]) -> None:
        """The edit shows at once, and waits in the store for as long as the results folder refuses it."""
        if scan := self._store.scan(scan_id):
            unsaved = json.loads(scan["unsaved_notes"] or "{}") | fields
            self._show_notes(scan, json.loads(scan["notes"]), unsaved)
            self._store.edit_scan(scan_id, unsaved_notes=json.dumps(unsaved))
            self.save_notes()

    def save_notes(self) -> None:
        self.notice = None
        for scan_id, unsaved in self._store.rows("SELECT id, unsaved_notes FROM scans WHERE unsaved_notes IS NOT NULL"):
            try:
                if not self.disk.reachable:
                    raise OSError(self.disk.problem)
                with results.edit_notes(self._folder(scan_id)) as notes:
                    for field, value in json.loads(unsaved).items():
                        setattr(notes, field, value)
            except (ResultError, OSError) as error:
                self.notice = f"A note is waiting to be saved: {error}"
                continue
            self._store.edit_scan(scan_id, unsaved_notes=None)
            self.mirror_notes(scan_id, edited=True)
            self.review(scan_id)

    def mirror_notes(self, scan_id: int, edited: bool = False) -> None:
        scan = self._store.scan(scan_id)
        if scan and (notes := self._read_notes(self._folder(scan_id))):
            saved = notes.model_dump(mode="json", exclude_defaults=True)
            self._show_notes(scan, saved, json.loads(scan["unsaved_notes"] or "{}"), edited)
            self._rescore(scan_id, notes.regions)

    def _show_notes(self, scan: Row, saved: dict[str, Any], unsaved: Mapping[str, Any], always: bool = False) -> None:
        notes = Notes.model_validate(saved | dict(unsaved)).model_dump_json(exclude_defaults=True)
        if always or notes != scan["notes"]:
            self._store.edit_scan(scan["id"], notes=notes, notes_version=scan["notes_version"] + 1)

    def _rescore(self, scan_id: int, regions: Regions | None) -> None:
        """Every run of a scan is measured in the same regions, so that their CNRs compare."""
        wanted = regions and json.loads(json.dumps(asdict(regions)))
        for run in self._store.runs(scan_id) if regions else ():
            metrics = json.loads(run["metrics"])
            if run["state"] != State.DONE or run["superseded"] or metrics.get("regions") == wanted:
                continue
            with suppress(ResultError):
                result = Result(os.fsdecode(run["result"]))
                if regions and regions.view in result.grid.views:
                    images = {kind: {regions.view: result.projection(kind, regions.view)} for kind in result.kinds}
                    metrics |= contrast_scores(images, regions, result.grid)
                    self._store.edit_run(run["id"], metrics=json.dumps(metrics))

    def _read_notes(self, folder: Path) -> Notes | None:
        try:
            return results.read_notes(folder)
        except (ResultError, OSError) as error:
            log.warning("%s", error)
            return None

    def _folder(self, scan_id: int) -> Path:
        if result := self._store.value("SELECT result FROM runs WHERE scan_id = ? AND result IS NOT NULL", scan_id):
            return Path(os.fsdecode(result)).parent  # needs no look at the hot folder, which may be away
        scan = self._store.scan(scan_id)
        assert scan is not None
        return results.scan_folder(self.paths.results, self.source(scan))

    def _add_departed(self, folder: Path) -> int | None:
        """The scan of those results, if it once was in the hot folder."""
        with suppress(ResultError, ValueError, IndexError):
            result = Result(results.run_files(folder)[-1])
            name = str(result.source.relative_to(self.paths.folder))
            if scan := self._store.scan_named(name):
                return scan["id"]
            scan_id = self._store.add_scan(name, result.created)
            self._store.edit_scan(scan_id, missing=True, arriving=None)
            return scan_id
        return None


def _record(result: Result, notes: Notes) -> Record:
    checks = result.settings["metrics"]
    return Record(
        *(result.path, result.created, result.fingerprint, result.settings_digest, result.method),
        subset=_subset(result.method, result.settings["zs_a2a"]["subset"]),
        metrics=result.metrics,
        seconds=result.seconds,
        flags=result.flags,
        wants_check=bool(checks["self_check"])
        and not checks["reference"]
        and result.path.name not in notes.self_checks,
    )


def _subset(method: str, subset: float) -> float | None:
    return subset if method == "zs-a2a" else None
