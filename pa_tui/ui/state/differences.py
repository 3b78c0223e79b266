"""How a scan's runs differ in the settings that shaped their images."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pa_tui.engine.model import RunSummary
from pa_tui.errors import ResultError
from pa_tui.results import Result
from pa_tui.results.settings import image_settings

SPEED, SUBSET = "signal.speed_of_sound", "zs_a2a.subset"


def differences(runs: Sequence[RunSummary]) -> dict[int, dict[str, Any]]:
    """For each finished run's id, its values of the settings on which the runs disagree, except the subset size.

    Settings that an operator typed are listed before those that may only follow from them, such as the grid.
    """
    finished = [(run, run.result) for run in runs if run.result]
    if len(finished) < 2 or all(_is_plain(run) for run, _ in finished):  # then no file need be opened
        return {}
    by_run = {run.id: _read_settings(path, run.created) for run, path in finished}
    first = {key: value for settings in by_run.values() for key, value in settings.items() if key != SUBSET}
    keys = [
        key for key, value in first.items() if any(settings.get(key, value) != value for settings in by_run.values())
    ]
    keys.sort(key=lambda key: (key != SPEED, not any(key in run.overrides for run in runs)))
    return {run_id: {key: settings[key] for key in keys if key in settings} for run_id, settings in by_run.items()}


def _is_plain(run: RunSummary) -> bool:
    return not (run.outdated or run.superseded or run.overrides.keys() - {"method", SUBSET})


@lru_cache(512)
def _read_settings(path: Path, created: float) -> dict[str, Any]:
    """`created` is only for the cache: it tells apart files that have had the same name."""
    try:
        return image_settings(Result(path).settings)
    except ResultError:  # the image panel shows the error
        return {}
