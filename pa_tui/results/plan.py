"""A run before it starts: which data it is of, and which settings it takes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from pa_tui.acquisition import Acquisition, Stamp, fingerprint, open_scan
from pa_tui.acquisition.containers.stored import reading
from pa_tui.config import Settings
from pa_tui.config.load import run_overrides
from pa_tui.errors import IncompleteScanError
from pa_tui.results.folders import scan_folder
from pa_tui.results.history import Result, read_notes, read_runs
from pa_tui.results.identity import identify
from pa_tui.results.settings import is_newer, is_outdated, resolve_settings, settings_digest

CLEANING_FAILED = "cleaning_failed"  # the flag of a direct image that was kept from a run that failed


@dataclass(frozen=True)
class Plan:
    acquisition: Acquisition
    stamp: Stamp
    fingerprint: str
    settings: Settings  # resolved for this scan
    overrides: dict[str, Any]
    digest: str  # of the settings
    folder: Path  # the scan's own, in the results folder
    seconds: float  # spent reading so far

    def check_unchanged(self) -> None:
        _check_unchanged(self.acquisition.source, self.stamp)

    def results(self) -> list[Result]:
        """The runs of these data that were finished as they were asked for, from the highest number down."""
        runs = (run for run in read_runs(self.folder) if run.fingerprint == self.fingerprint)
        return [Result(run.path) for run in runs if all(flag.code != CLEANING_FAILED for flag in run.flags)]

    def repeats(self, result: Result) -> bool:
        """Whether this run would give that one's images and scores again."""
        reference = self.settings.metrics.reference
        return (
            not is_outdated(result.settings_digest, result.created, self.settings)
            and result.settings["metrics"]["reference"] == (reference and str(reference))
            and not (reference and is_newer(reference, result.created))
        )


def plan_run(source: Path, settings: Settings, out: Path, overrides: Mapping[str, Any] | None = None) -> Plan:
    """Open the scan and identify its data. `overrides` beat its profile and its accepted speed of sound."""
    began, out, overrides = perf_counter(), out.absolute(), run_overrides(settings, overrides or {})
    with reading(source):
        stamp = Stamp.of(source)
    expected = expected_settings(source, settings, out, overrides)
    digest, acquisition = settings_digest(expected), open_scan(source, expected)
    data = fingerprint(acquisition)
    _check_unchanged(source, stamp)
    resolved = resolve_settings(settings, source, identify(out, source, stamp, data), overrides)
    if resolved != expected:
        digest, acquisition = settings_digest(resolved), open_scan(source, resolved)
    return Plan(acquisition, stamp, data, resolved, overrides, digest, scan_folder(out, source), perf_counter() - began)


def expected_settings(source: Path, settings: Settings, out: Path, overrides: Mapping[str, Any]) -> Settings:
    """A run's settings as far as they are known without reading the scan's data."""
    notes = read_notes(scan_folder(out, source))
    with suppress(OSError):  # whatever reads the scan says why
        notes.record_stamp(Stamp.of(source))
    return resolve_settings(settings, source, notes, overrides)


def _check_unchanged(source: Path, stamp: Stamp) -> None:
    with reading(source):
        if Stamp.of(source) != stamp:
            raise IncompleteScanError("changed while it was read. Try it again.")
