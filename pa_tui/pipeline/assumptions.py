"""What neither the file nor a setting says, and a run therefore takes from the scan's data."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import torch

from pa_tui.acquisition import Acquisition
from pa_tui.config import Settings
from pa_tui.pipeline.batches import read_shot
from pa_tui.pipeline.shot import Shot

_bodies: WeakKeyDictionary[Acquisition, Acquisition] = WeakKeyDictionary()


def with_body(acquisition: Acquisition, settings: Settings, device: torch.device) -> Acquisition:
    """With the body's outline, where the settings give only its speed. All frames share the middle one's."""
    speed = settings.signal.body_speed_of_sound
    if not speed or acquisition.layout.body:
        return acquisition
    if acquisition not in _bodies:
        body = Shot(acquisition, read_shot(acquisition, acquisition.frames // 2, 0), device).body(speed)
        _bodies[acquisition] = replace(acquisition, layout=replace(acquisition.layout, body=body))
    return _bodies[acquisition]


def completed(acquisition: Acquisition, settings: Settings, device: torch.device) -> Acquisition:
    """Every interface makes its images of this."""
    return with_body(acquisition, settings, device)
