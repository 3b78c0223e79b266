"""What a run takes from the data: a body's outline, a filter where nothing names one, and whether it is in focus."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import radians, remainder, tau
from pathlib import Path

import torch

from pa_tui.acquisition import Acquisition
from pa_tui.config import Settings
from pa_tui.flags import Flag
from pa_tui.geometry.surface import fit_surface
from pa_tui.pipeline.batches import read_shot
from pa_tui.pipeline.shot import Shot
from pa_tui.recon.calibration import focus_check
from pa_tui.recon.calibration.confidence import stands_out
from pa_tui.recon.calibration.receiver import CLEAR_SKEW, IDEAL, is_between_filters, receiver_for, upright
from pa_tui.recon.calibration.search import Correction, Search
from pa_tui.results import instruments
from pa_tui.results.instruments import ChosenFilter

FEWEST_DETECTORS = 16  # under that, streaks are all there is to score


@dataclass(frozen=True)
class Findings:
    defocus: float | None = None  # m
    chosen: ChosenFilter | None = None  # None: the scan does not say


def completed(
    acquisition: Acquisition, settings: Settings, device: torch.device, out: Path | None = None
) -> Acquisition:
    """The acquisition that every interface makes its images of.

    `out` is a results folder, which may know the instrument's filter.
    """
    acquisition = with_body(acquisition, settings, device)
    choosing = _is_filter_open(acquisition)
    known = instruments.recall(out, acquisition) if out and choosing else None
    findings = _findings(acquisition, device, choosing and not known, settings.signal.polarity)
    flags = list(acquisition.flags)
    if findings.defocus:
        text = f"out of focus by {abs(findings.defocus) * 1e3:.1f} mm: press f, or run pa-tui calibrate"
        flags.insert(0, Flag("out_of_focus", text))
    if chosen := known or findings.chosen:
        # A polarity that is set already says which way up the picture is.
        turn = remainder(chosen.phase_deg, 180) if "polarity" in settings.signal.model_fields_set else chosen.phase_deg
        if (chosen.filter, turn) != (acquisition.filter, 0):
            text = f"filter assumed from the data: {chosen.filter}" + f", turned by {turn:g} degrees" * bool(turn)
            flags.append(Flag("filter_assumed", f"{text}; signal.filter sets it"))
        acquisition = replace(acquisition, filter=chosen.filter, phase=radians(turn))
    return replace(acquisition, flags=tuple(flags))


def filter_to_keep(
    acquisition: Acquisition, settings: Settings, device: torch.device, out: Path
) -> ChosenFilter | None:
    """The filter that `completed` chose, if the instrument has none yet and this scan is clear and in focus."""
    acquisition = with_body(acquisition, settings, device)
    if not _is_filter_open(acquisition) or instruments.recall(out, acquisition):
        return None
    findings = _findings(acquisition, device, True, settings.signal.polarity)
    return None if findings.defocus else findings.chosen


def with_body(acquisition: Acquisition, settings: Settings, device: torch.device) -> Acquisition:
    """With the body's outline, where the settings give only its speed. All frames share one."""
    speed = settings.signal.body_speed_of_sound
    return _with_outline(acquisition, speed, device) if speed and not acquisition.layout.body else acquisition


def _is_filter_open(acquisition: Acquisition) -> bool:
    """A phase that is set refers to the default filter."""
    return not (acquisition.filter_named or acquisition.phase)


def _typical_shot(acquisition: Acquisition, device: torch.device) -> Shot:
    frame = 0 if acquisition.stack_z is None else acquisition.frames // 2
    return Shot(acquisition, read_shot(acquisition, frame, 0), device)


@lru_cache(maxsize=1)
def _with_outline(acquisition: Acquisition, speed: float, device: torch.device) -> Acquisition:
    return replace(acquisition, layout=replace(acquisition.layout, body=_typical_shot(acquisition, device).body(speed)))


@lru_cache(maxsize=1)
def _findings(acquisition: Acquisition, device: torch.device, choosing: bool, polarity: int) -> Findings:
    layout = acquisition.layout
    if layout.detectors < FEWEST_DETECTORS or fit_surface(layout.positions).kind in ("line", "plane"):
        return Findings()
    shot = _typical_shot(acquisition, device)
    search = focus_check.quick_search(shot.views(focus_check.DETECTORS))
    return Findings(focus_check.defocus(search), _choose_filter(shot, search, polarity) if choosing else None)


def _choose_filter(shot: Shot, search: Search, polarity: int) -> ChosenFilter | None:
    """It leaves "ubp" only for a receiver that is nearer to another filter, or for a picture that "ubp" spoils."""
    if search.dimensions == 3:  # fine voxels are dear there, and from one side round objects mislead them
        if not stands_out(search) or focus_check.own_peak(search) is None:
            return None
        as_stated = search.refine(Correction(), 1, [search.coarse], held=True)
        phase = upright(search, as_stated)[0]
        if abs(remainder(phase - IDEAL, tau)) < tau / 8:
            kind = receiver_for(phase, shot.suitable_filter(search, as_stated, phase), 45).filter
            return ChosenFilter(filter=kind, phase_deg=0 if polarity > 0 else 180)
    search = Search(search.views, oval=True)
    if not stands_out(search):
        return _filter_of_bulk(shot, search, polarity)
    peak = focus_check.own_peak(search)
    if peak is None and not search.surrounds:
        return _filter_of_bulk(shot, search, polarity)
    fit = search.climb(search.peaks[0] if peak is None else peak, 1)
    phase, skew = upright(search, fit)
    if is_between_filters(phase) and (chosen := _filter_of_bulk(shot, search, polarity)):
        return chosen
    receiver = receiver_for(phase, shot.suitable_filter(search, fit, phase), 45)
    if not search.surrounds and search.dimensions == 2 and receiver.filter == "ubp":
        return None  # from one side, an object's shape turns the phase as much as a receiver does
    inverted = receiver.polarity < 0 and (skew > CLEAR_SKEW or receiver.filter == "none")
    turn = receiver.phase_deg + 180 * (inverted != (polarity < 0))
    return ChosenFilter(filter=receiver.filter, phase_deg=remainder(turn, 360))


def _filter_of_bulk(shot: Shot, search: Search, polarity: int) -> ChosenFilter | None:
    """For a scan whose detail does not say, as with few detectors."""
    if (phase := shot.phase_of_bulk(search)) is None:
        return None
    receiver = receiver_for(phase, "none", 45)
    return ChosenFilter(filter=receiver.filter, phase_deg=180 * (receiver.polarity != polarity))
