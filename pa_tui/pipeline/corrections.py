"""What calibration found, as settings and as sentences."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pa_tui.acquisition import Acquisition
from pa_tui.config import Settings
from pa_tui.geometry.layout import Layout
from pa_tui.geometry.surface import fit_surface
from pa_tui.recon.calibration.receiver import Receiver
from pa_tui.recon.calibration.search import Correction
from pa_tui.recon.calibration.views import Views

SPEEDS = 1370, 1650  # m/s: from heavy water to muscle
LARGEST_RADIUS_ERROR, LARGEST_DELAY_ERROR, LARGEST_OVALITY = 2.5e-3, 3e-6, 0.4e-3


def with_speed_for_radius(correction: Correction, views: Views) -> Correction:
    """The same travel times with the radius as it was. The picture only changes its scale."""
    radius, centre, body = views.surface.radius, views.surface.centre[:2], correction.body
    scale = radius / (radius + correction.radius)
    if body:
        (x, y), (first, second) = centre + scale * (body.centre - centre), np.multiply(scale, body.radii)
        body = replace(body, speed_of_sound=scale * body.speed_of_sound, centre=(x, y), radii=(first, second))
    c, s = correction.ovality
    return Correction(0, correction.delay, views.layout.speed_of_sound * (scale - 1), (scale * c, scale * s), body)


def as_settings(
    correction: Correction, receiver: Receiver | None, settings: Settings, layout: Layout
) -> dict[str, Any]:
    """The new values, by dotted key. `layout` is the one that was corrected, made with `settings`."""
    array, signal, values = settings.array, settings.signal, dict[str, Any]()
    if correction.radius:
        key, radius = _radius_setting(settings)
        values[key] = round(radius + correction.radius * 1e3, 3)
    if any(correction.ovality):
        pairs = zip(array.ovality_mm, correction.ovality, strict=True)
        values["array.ovality_mm"] = [round(before + change * 1e3, 3) for before, change in pairs]
    if correction.delay:
        values["signal.delay_us"] = round((layout.delay + correction.delay) * 1e6, 3)
    if correction.speed:
        values["signal.speed_of_sound"] = round(layout.speed_of_sound + correction.speed, 1)
    if correction.body:
        values["signal.body_speed_of_sound"] = round(float(correction.body.speed_of_sound), 1)
        values["signal.body_outline"] = correction.body.outline
    if receiver:
        values |= {"signal.filter": receiver.filter, "signal.polarity": signal.polarity * receiver.polarity}
        if receiver.phase_deg or signal.phase_deg:
            values["signal.phase_deg"] = receiver.phase_deg
    return values


def adjustable(acquisition: Acquisition, settings: Settings) -> dict[str, Any]:
    """The values in force that an operator may nudge, by dotted key."""
    layout, signal = acquisition.layout, settings.signal
    values: dict[str, Any] = {"signal.speed_of_sound": layout.speed_of_sound}
    surface = fit_surface(layout.positions)
    if surface.kind in ("curve", "sphere"):
        values |= [_radius_setting(settings)]
    values["signal.delay_us"] = layout.delay * 1e6
    if surface.kind == "curve":
        values["array.ovality_mm"] = settings.array.ovality_mm
    values |= {"signal.filter": acquisition.filter, "signal.polarity": signal.polarity}
    values["signal.phase_deg"] = round(np.degrees(acquisition.phase), 3)
    return values | ({"signal.body_speed_of_sound": signal.body_speed_of_sound} if signal.body_speed_of_sound else {})


def _radius_setting(settings: Settings) -> tuple[str, float]:
    array = settings.array
    if array.shape and array.radius_mm:
        return "array.radius_mm", array.radius_mm
    return "array.radius_offset_mm", array.radius_offset_mm


def implausible(correction: Correction, values: Mapping[str, Any], views: Views) -> list[str]:
    radius = correction.radius if values.keys() & {"array.radius_mm", "array.radius_offset_mm"} else 0
    speed, ovality = values.get("signal.speed_of_sound", views.layout.speed_of_sound), np.hypot(*correction.ovality)
    findings = {
        f"a radius {abs(radius) * 1e3:.1f} mm from the stated one": abs(radius) > LARGEST_RADIUS_ERROR,
        f"a delay {abs(correction.delay) * 1e6:.1f} us from the stated one": abs(correction.delay)
        > LARGEST_DELAY_ERROR,
        f"a speed of {speed:.0f} m/s, for water or tissue": not SPEEDS[0] <= speed <= SPEEDS[1],
        f"a ring {ovality * 1e3:.1f} mm out of round": ovality > LARGEST_OVALITY,
    }
    remedy = "Check the sampling rate, the geometry and what is held"
    return [f"Implausible: {finding}. {remedy}." for finding, applies in findings.items() if applies]


def stand_ins(offset: float, views: Views, layout: Layout, held: Collection[str]) -> list[str]:
    """The values that would each give the same focus by itself."""
    speed, radius = layout.speed_of_sound, views.surface.radius
    options = {"delay": f"a delay of {(layout.delay - offset / speed) * 1e6:.2f} us", "speed": "another speed"}
    if views.has_radius:
        options = {"radius": f"a radius of {(radius + offset) * 1e3:.2f} mm"} | options
        options["speed"] = f"a speed of {speed * radius / (radius + offset):.0f} m/s"
    free = [text for name, text in options.items() if name not in held]
    if len(free) < 2 or abs(offset) < views.wavelength / 10:
        return []
    scale = "" if "speed" in held else " Only the speed changes the picture's scale."
    return [f"This scan cannot tell apart {', '.join(free[:-1])} and {free[-1]}.{scale} Hold what you know."]
