"""From one shot of a scan to the settings that focus it. The command, the viewer and Python all call this."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from math import radians
from typing import Any

import numpy as np
import torch

from pa_tui.acquisition import Acquisition, Origin, water
from pa_tui.config import Settings
from pa_tui.errors import SettingsError
from pa_tui.geometry.grid import Grid
from pa_tui.pipeline.assumptions import with_body
from pa_tui.pipeline.batches import Shots
from pa_tui.pipeline.corrections import as_settings, implausible, stand_ins, with_speed_for_radius
from pa_tui.pipeline.shot import Shot
from pa_tui.progress import Tick, ignore, part_of
from pa_tui.recon.backproject import backproject
from pa_tui.recon.calibration.body import can_find_body, find_body
from pa_tui.recon.calibration.collapse import with_tubes_opened
from pa_tui.recon.calibration.confidence import doubt, stands_out
from pa_tui.recon.calibration.receiver import CLEAR_SKEW, NO_SKEW, Receiver, receiver_for, upright
from pa_tui.recon.calibration.search import CANDIDATES, Correction, Fit, Search, Unknown
from pa_tui.recon.calibration.settling import settled
from pa_tui.recon.calibration.trade import Trade, trade
from pa_tui.recon.preview import sampled
from pa_tui.recon.projections import project_maxima

HOLDABLE = ("radius", "delay", "speed", "ovality", "filter", "body")
BODY_GAIN = 1.2  # in agreement, for a body to be offered: a mouse gave 1.5, and a cylinder 1.02
# Of the disagreement, for a body that needs no change of geometry. A bright skin alone passes for a wrong radius, and
# such bodies explained 0.14 or more; those fitted to discs in plain water explained up to 0.09.
AS_STATED_SHARE = 0.1
WITHOUT_FAULT = 0.9  # agreement that leaves no room for a body
CLEAR_BODY = 0.35  # agreement; simulated bodies reach 0.8, and that mouse 0.2
PICTURE_WORK = 1 << 26  # voxels x detectors
USUAL_RADIUS_ERROR = 2.3e-3  # m; the delay takes a share of any larger offset
WATER_SPEEDS = 1430, 1560  # m/s, from 6 degrees Celsius to a bath filled with tissue


@dataclass(frozen=True, eq=False)
class Candidate:
    agreement: float  # of opposite views, from 0 to 1; with none, how little of the field the object fills
    settings: dict[str, Any]  # by dotted key
    picture: np.ndarray | None = field(default=None, repr=False)  # the direct image, projected onto `grid.main_view`
    grid: Grid | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Calibration:
    confident: bool  # that the first candidate is right
    candidates: tuple[Candidate, ...]  # best first
    notes: tuple[str, ...]  # sentences for the user: doubts, implausible values, and what cannot be told apart


def calibrate(
    acquisition: Acquisition,
    settings: Settings,
    shots: Shots,
    device: torch.device,
    *,
    hold: Iterable[str] = (),
    water_celsius: float | None = None,
    body: bool = False,
    pictures: bool = True,
    tick: Tick = ignore,
) -> Calibration:
    """`hold` names the values to leave as they are. A water temperature sets the speed, and holds it.

    `body` asks for a candidate with a body's own speed, which otherwise comes only where it is clearly right.
    """
    held, known = _held(hold), dict[str, Any]()
    if water_celsius is not None:
        if not water.COLDEST <= water_celsius <= water.HOTTEST:
            raise SettingsError(f"Water at {water_celsius:g} degrees is implausible. Give degrees Celsius, such as 25.")
        known["signal.speed_of_sound"] = speed = round(water.speed_in_water(water_celsius), 1)
        acquisition = replace(acquisition, layout=replace(acquisition.layout, speed_of_sound=speed))
        held.add("speed")
    if "body" in held:
        acquisition = with_body(acquisition, settings, device)
    elif settings.signal.body_speed_of_sound:  # it is found afresh, or dropped
        acquisition = replace(acquisition, layout=replace(acquisition.layout, body=None))
        known |= {"signal.body_speed_of_sound": None, "signal.body_outline": None}
    shot = Shot(acquisition, shots, device)
    search = Search(shot.views(), oval="ovality" not in held)
    search.moving, by_speed = _least_known(search, acquisition, held)
    fits, traded, remarks = search.candidates(part_of(tick, 0.1, 0.4)), Trade(), list[str]()
    if search.peaks:
        fits = search.distinct([settled(search, fit) for fit in fits])
    if stands_out(search):
        plain = fits[0]
        if (traded := _trade(search, plain, held)).fit:
            fits[0] = traded.fit if search.fine_scores_compare else replace(traded.fit, score=plain.score)
        fits = with_tubes_opened(search, fits)[:CANDIDATES]
        if "body" not in held:
            bodied, remarks = _body(search, plain, fits[0].score, body, part_of(tick, 0.5, 0.8))
            fits = [bodied, *fits[: CANDIDATES - 1]] if bodied else fits
        fits.sort(key=lambda fit: -fit.score)
    by_speed = by_speed or (search.views.has_radius and "radius" in held)

    candidates = []
    for fit in fits:
        correction, receiver = fit.correction, None
        if "filter" not in held and search.peaks:
            receiver = _receiver(shot, search, fit)
        if by_speed:
            correction = with_speed_for_radius(correction, search.views)
        values = known | as_settings(correction, receiver, settings, acquisition.layout)
        picture = _picture(shot, search, correction, receiver) if pictures else ()
        candidates.append(Candidate(round(fit.score, 4), values, *picture))
        tick(0.8 + 0.2 * len(candidates) / len(fits))

    reason = doubt(search, fits, traded.left_open)
    if not reason and "filter" not in held and upright(search, fits[0])[1] < CLEAR_SKEW:
        reason = "the picture is no clearer one way up than the other, so the polarity is a guess"
    notes = [f"Not confident: {reason}."] if reason else []
    if stands_out(search):
        notes += implausible(fits[0].correction, candidates[0].settings, search.views)
        if search.moving and not (traded.fit or fits[0].correction.body):
            notes += stand_ins(search.offset(fits[0]), search.views, acquisition.layout, held)
    return Calibration(reason is None, tuple(candidates), (*notes, *remarks))


def _held(names: Iterable[str]) -> set[str]:
    held = {word.strip().lower() for name in ([names] if isinstance(names, str) else names) for word in name.split(",")}
    if unknown := held - {*HOLDABLE, ""}:
        raise SettingsError(f"Cannot hold {min(unknown)}. Hold any of {', '.join(HOLDABLE)}.")
    return held


def _least_known(search: Search, acquisition: Acquisition, held: Collection[str]) -> tuple[Unknown | None, bool]:
    """The value that takes up the offset, and whether a radius so found is to be given as a speed.

    The speed comes last where it can, since it alone changes the picture's scale.
    """
    views, origins = search.views, acquisition.origins
    if not views.has_radius:
        order: list[Unknown] = ["delay", "speed"] if search.opposed else ["speed", "delay"]
        return next((name for name in order if name not in held), None), False
    offset = search.overview.summit(search.peaks[0]) if search.peaks else 0
    speed = views.layout.speed_of_sound / (1 + offset / views.surface.radius)
    order = ["radius", "delay", "speed"]
    if origins.get("geometry") == Origin.FILE:  # the maker's own
        guessed = origins.get("speed_of_sound") != Origin.FILE and origins.get("delay") != Origin.SETTING
        plausible = WATER_SPEEDS[0] < speed < WATER_SPEEDS[1]
        order = ["speed", "delay", "radius"] if guessed and plausible else ["delay", "radius", "speed"]
    moving = next((name for name in order if name not in held), None)
    if moving == "speed":
        return "radius", True
    both = abs(offset) > USUAL_RADIUS_ERROR and "radius" not in held and "delay" not in held
    return "radius and delay" if both and moving == "radius" else moving, False


def _trade(search: Search, fit: Fit, held: Collection[str]) -> Trade:
    """There is nothing to trade where the delay, or all that stands in for it, is held."""
    others = {"radius", "speed"} if search.views.has_radius else {"speed"}
    return Trade() if "delay" in held or others <= set(held) else trade(search, fit)


def _body(search: Search, plain: Fit, to_beat: float, asked: bool, tick: Tick) -> tuple[Fit | None, list[str]]:
    """The candidate with a body, if there is to be one, and what to say about it.

    A body that explains only a little of the disagreement is no ground for moving the geometry, unless it is asked for.
    `to_beat` is the best agreement without one.
    """
    if not can_find_body(search):
        return None, ["A body's own speed can be found only inside a ring or a wide arc."] * asked
    if to_beat > WITHOUT_FAULT and not asked:
        return None, []
    if (fit := find_body(search, plain, asked or BODY_GAIN * plain.score < 1, tick)) is None:
        return None, []
    as_stated = fit.correction == Correction(body=fit.correction.body)
    fit = search.without_needless_ovality(fit)
    gain = fit.score / max(plain.score, 1e-9)
    note = f"With a speed of its own for the body, the views agree {gain:.2f} times as well."
    better = fit.score - to_beat > AS_STATED_SHARE * (1 - to_beat) if as_stated else gain > BODY_GAIN
    if asked or (better and (fit.score > CLEAR_BODY or gain > 2)):
        return fit, [note]
    return None, [f"{note} Ask for it with --body, or b in the viewer."] * (gain > BODY_GAIN)


def _receiver(shot: Shot, search: Search, fit: Fit) -> Receiver:
    """A named filter keeps its derivative, or its lack of one."""
    acquisition, (phase, skew) = shot.acquisition, upright(search, fit)
    kind = acquisition.filter if acquisition.filter_named else shot.suitable_filter(search, fit, phase)
    one_sided = search.dimensions == 2 and not (search.opposed or fit.settling)
    receiver = receiver_for(phase, kind, 45 if one_sided else 10)
    return receiver if skew > NO_SKEW else replace(receiver, polarity=1)


def _picture(shot: Shot, search: Search, correction: Correction, receiver: Receiver | None) -> tuple[np.ndarray, Grid]:
    receiver = receiver or Receiver(shot.acquisition.filter, 1, np.degrees(shot.acquisition.phase))
    traces, layout = shot.filtered(receiver.filter, radians(receiver.phase_deg))
    traces, layout = sampled(traces, correction.applied(layout, search.views.surface.centre), PICTURE_WORK)
    image = backproject(traces, layout) * receiver.polarity
    return project_maxima(image[None], layout.grid)[layout.grid.main_view][0].cpu().numpy(), layout.grid
