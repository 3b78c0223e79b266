"""What a worker does for each kind of job, and what its failures mean."""

import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from pa_tui.acquisition import Stamp, open_scan
from pa_tui.acquisition.checks import blank_tail
from pa_tui.config import Settings
from pa_tui.engine.disk import LOCK, lack_of_room_in
from pa_tui.engine.store.blobs import pack
from pa_tui.engine.workers.messages import (
    DiagnosticJob,
    Ended,
    ImageJob,
    Job,
    NewData,
    News,
    Outcome,
    PreviewJob,
    RunJob,
    SelfCheckJob,
)
from pa_tui.errors import Cancelled, IncompleteScanError, MethodError, NoRoomError, PaTuiError, ResultError, ScanError
from pa_tui.pipeline.diagnostics import run_diagnostic
from pa_tui.pipeline.reporter import Reporter
from pa_tui.pipeline.run import fail_with_direct_image, make_run, preview
from pa_tui.pipeline.self_check import self_check
from pa_tui.progress import Progress, Report, Stage
from pa_tui.results import resolve_settings, scan_folder
from pa_tui.results.growth import absorb_shorter_run
from pa_tui.results.needs import Needs
from pa_tui.results.plan import expected_settings, plan_run

_usual_tails: deque[tuple[int, int]] = deque(maxlen=8)
"""Zeros that were waited for in vain. A scanner that pads every scan alike costs that wait once."""


def do(job: Job, device: str, report: Report, send: Callable[[News], None]) -> Ended:
    settings = job.settings.model_copy(update={"device": device})
    if isinstance(job, SelfCheckJob):
        self_check(job.result, _guarded(job, report), device)
        return Ended(job.number, Outcome.DONE)
    if isinstance(job, DiagnosticJob):
        settings = _expected(job, settings)
        arrays = run_diagnostic(job.diagnostic, job.source, settings, job.arguments, report)
        return Ended(job.number, Outcome.DONE, arrays=pack(arrays))
    assert isinstance(job, ImageJob)
    return _image(job, settings, report, send)


def _image(job: ImageJob, settings: Settings, report: Report, send: Callable[[News], None]) -> Ended:
    if _has_changed(job):
        raise IncompleteScanError("changed or gone")
    plan = None
    if isinstance(job, RunJob):
        plan = plan_run(job.source, settings, job.out, job.overrides)
    elif isinstance(job, PreviewJob) and job.identify:
        with suppress(OSError):  # direct images still show while the results disk is full
            plan = plan_run(job.source, settings, job.out, job.overrides)
    if plan and job.stamp:
        if str(plan.stamp) != job.stamp:
            raise IncompleteScanError("changed or gone")
        if plan.results():
            return Ended(job.number, Outcome.UNCHANGED)
        send(NewData(job.number))

    settings = plan.settings if plan else _expected(job, settings)
    acquisition = plan.acquisition if plan else open_scan(job.source, settings)
    keep_free = job.settings.output.min_free_gb * 1e9
    if job.notes is None:  # so that a scan which is too large fails at its preview, without waiting for its turn
        Needs.of(acquisition, settings).check_can_ever_fit(job.out, keep_free)
    tail = blank_tail(acquisition)
    if tail and job.accept_zeros and job.stamp:
        _usual_tails.append(tail)
    wait = tail is not None and not job.accept_zeros and tail not in _usual_tails
    if plan and isinstance(job, RunJob) and not wait:
        if job.cleaner_failure:
            fail_with_direct_image(plan, MethodError(job.cleaner_failure), Reporter(_guarded(job, report)))
        result = make_run(plan, _guarded(job, report), keep_free=keep_free)
        if job.stamp:
            with suppress(ResultError, OSError):  # the new result stands without that
                absorb_shorter_run(result)
        return Ended(job.number, Outcome.DONE, result=result.path)
    preview(acquisition, settings, report, job.out if job.notes is None else None)
    if wait:
        return Ended(job.number, Outcome.ENDS_IN_ZEROS, "ends in zeros: waiting in case it is still being written")
    return Ended(job.number, Outcome.DONE)


def _expected(job: Job, settings: Settings) -> Settings:
    if job.notes is None:
        return expected_settings(job.source, settings, job.out, job.overrides)
    return resolve_settings(settings, job.source, job.notes, job.overrides)


def explain(job: Job, error: Exception) -> Ended:
    if isinstance(error, Cancelled):
        return Ended(job.number, Outcome.CANCELLED)
    if _has_changed(job):
        return Ended(job.number, Outcome.SCAN_CHANGED, f"{job.source.name}: changed or went away while it was read.")
    if isinstance(error, ScanError):
        outcome = Outcome.INCOMPLETE if isinstance(error, IncompleteScanError) else Outcome.UNREADABLE
        return Ended(job.number, outcome, str(error))
    if isinstance(error, PaTuiError):
        return Ended(job.number, Outcome.NO_ROOM_YET if isinstance(error, NoRoomError) else Outcome.FAILED, str(error))
    log = "".join(traceback.format_exception(error))
    if refusal := lack_of_room_in(str(error)):
        return Ended(job.number, Outcome.DISK_FAILED, refusal, log)
    if isinstance(error, OSError) and str(job.out) in str(error) and not _is_only_this_scans(error, job):
        return Ended(job.number, Outcome.DISK_FAILED, str(error), log)
    return Ended(job.number, Outcome.FAILED, f"{job.source.name}: unexpected {error!r}. See the log.", log)


def _guarded(job: Job, report: Report) -> Report:
    """Stops the job if the results folder is unmounted."""

    def checked(progress: Progress) -> None:
        # What is written to a bare mount point vanishes under the disk when that returns.
        if progress.stage in (Stage.WRITE, Stage.SELF_CHECK) and not (job.out / LOCK).exists():
            raise OSError(f"{job.out} went away")
        report(progress)

    return checked


def _has_changed(job: Job) -> bool:
    try:
        stamp = str(Stamp.of(job.source))
    except OSError as error:
        return not isinstance(error, PermissionError)
    return isinstance(job, ImageJob) and job.stamp not in (None, stamp)


def _is_only_this_scans(error: OSError, job: Job) -> bool:
    """One scan's folder that belongs to someone else must not hold up every other scan."""
    return isinstance(error, PermissionError) and str(scan_folder(job.out, job.source)) in str(error)
