"""What a worker does for each kind of job, and what its failures mean."""

import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pa_tui import results
from pa_tui.acquisition import fingerprint, open_scan, zeros
from pa_tui.acquisition.discovery import Stamp
from pa_tui.engine.disk import LOCK, lack_of_room_in
from pa_tui.engine.store.blobs import pack
from pa_tui.engine.workers.messages import Ended, Job, Kind, NewData, News, Outcome
from pa_tui.errors import Cancelled, IncompleteScanError, PaTuiError, ScanError
from pa_tui.pipeline import diagnostics
from pa_tui.pipeline.run import process
from pa_tui.pipeline.self_check import self_check
from pa_tui.progress import Progress, Report, Stage
from pa_tui.results.reader import latest_result

_usual_tails: deque[tuple[int, int]] = deque(maxlen=8)
"""Zeros that were waited for in vain. A scanner that pads every scan alike costs that wait once."""


class _Seen(Exception):
    """A glance has what it came for."""


def do(job: Job, device: str, report: Report, send: Callable[[News], None]) -> Ended:
    if job.result:
        self_check(job.result, _guarded(job, report), device)
        return Ended(job.number, Outcome.DONE)
    base = job.settings.model_copy(update={"device": device})
    settings = results.resolve_settings(base, job.source, job.out, job.overrides)
    if job.kind == Kind.DIAGNOSTIC:
        arrays = diagnostics.run_diagnostic(job.diagnostic, job.source, settings, job.arguments, report)
        return Ended(job.number, Outcome.DONE, arrays=pack(arrays))

    if _has_changed(job):
        raise IncompleteScanError("changed or gone")
    acquisition = open_scan(job.source, settings, weigh=False)
    tail = zeros.blank_tail(acquisition)
    if tail and job.accept_zeros and job.signature:
        _usual_tails.append(tail)
    wait = tail is not None and not job.accept_zeros and tail not in _usual_tails
    if job.if_changed:
        data = fingerprint(acquisition)
        latest = latest_result(results.scan_folder(job.out, job.source))
        if latest and data == latest.fingerprint:
            return Ended(job.number, Outcome.UNCHANGED)
        if not wait:
            send(NewData(job.number, data))
            if job.kind == Kind.RUN:
                _forget_judgements(results.scan_folder(job.out, job.source))
    del acquisition

    if job.kind == Kind.RUN and not wait:
        flags = [zeros.FLAG] if tail else []
        run = process(job.source, base, job.out, _guarded(job, report), overrides=job.overrides, flags=flags)
        return Ended(job.number, Outcome.DONE, result=run.path)
    with suppress(_Seen):
        process(job.source, base, job.out, _until_preview(report), overrides=job.overrides | {"method": "ubp"})
    if wait:
        return Ended(job.number, Outcome.ENDS_IN_ZEROS, "ends in zeros: waiting in case it is still being written")
    return Ended(job.number, Outcome.DONE)


def explain(job: Job, error: Exception) -> Ended:
    if isinstance(error, Cancelled):
        return Ended(job.number, Outcome.CANCELLED)
    if _has_changed(job):
        return Ended(job.number, Outcome.SCAN_CHANGED, f"{job.source.name}: changed or went away while it was read.")
    if isinstance(error, ScanError):
        outcome = Outcome.INCOMPLETE if isinstance(error, IncompleteScanError) else Outcome.UNREADABLE
        return Ended(job.number, outcome, str(error))
    if isinstance(error, PaTuiError):
        return Ended(job.number, Outcome.FAILED, str(error))
    log = "".join(traceback.format_exception(error))
    if refusal := lack_of_room_in(str(error)):
        return Ended(job.number, Outcome.NO_ROOM, refusal, log)
    if isinstance(error, OSError) and str(job.out) in str(error) and not _is_only_this_scans(error, job):
        return Ended(job.number, Outcome.NO_ROOM, str(error), log)
    cause = "out of memory. Choose a coarser grid" if isinstance(error, MemoryError) else f"unexpected {error!r}"
    return Ended(job.number, Outcome.FAILED, f"{job.source.name}: {cause}. See the log.", log)


def _guarded(job: Job, report: Report) -> Report:
    """Adds the checks that only the engine needs."""

    def checked(progress: Progress) -> None:
        # The pipeline notices changes from when it opens the scan, which is after it was looked at here.
        if progress.preview and progress.preview.kind == "ubp" and _has_changed(job):
            raise IncompleteScanError("changed or gone")
        # What is written to a bare mount point vanishes under the disk when that returns.
        if progress.stage in (Stage.WRITE, Stage.SELF_CHECK) and not (job.out / LOCK).exists():
            raise OSError(f"{job.out} went away")
        report(progress)

    return checked


def _until_preview(report: Report) -> Report:
    def stopping(progress: Progress) -> None:
        report(progress)
        if progress.preview:
            raise _Seen

    return stopping


def _has_changed(job: Job) -> bool:
    try:
        stamp = str(Stamp.of(job.source))
    except OSError as error:
        return not isinstance(error, PermissionError)
    return job.signature not in (None, stamp)


def _forget_judgements(folder: Path) -> None:
    """A rescan under the same name must not arrive rejected, or be measured where the last one had its vessels."""
    with results.edit_notes(folder) as notes:
        notes.rejected, notes.regions = False, None


def _is_only_this_scans(error: OSError, job: Job) -> bool:
    """One scan's folder that belongs to someone else must not hold up every other scan."""
    return isinstance(error, PermissionError) and str(results.scan_folder(job.out, job.source)) in str(error)
