"""The filter that was chosen for each instrument, kept in the results folder so that its scans stay comparable."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from pa_tui.acquisition import Acquisition
from pa_tui.files import write_whole

FOLDER = ".pa-tui-instruments"


class ChosenFilter(BaseModel, frozen=True):
    filter: Literal["ubp", "hilbert", "none"]
    phase_deg: float = 0


def recall(out: Path, acquisition: Acquisition) -> ChosenFilter | None:
    try:
        return ChosenFilter.model_validate_json(_path(out, acquisition).read_bytes())
    except (OSError, ValidationError):
        return None


def remember(out: Path, acquisition: Acquisition, chosen: ChosenFilter) -> None:
    """The first choice stands."""
    if recall(out, acquisition) is None:
        with suppress(OSError):  # the next scan then chooses
            write_whole(_path(out, acquisition), chosen.model_dump_json())


def _path(out: Path, acquisition: Acquisition) -> Path:
    """An instrument is a format, an array, its number of channels and a sampling rate."""
    channels = [length for name, length in acquisition.axes if name == "detector"]
    facts = [acquisition.format, acquisition.geometry, channels, round(acquisition.layout.sampling_rate)]
    return out / FOLDER / f"{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]}.json"
