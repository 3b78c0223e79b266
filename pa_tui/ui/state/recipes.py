"""The settings that shaped a run's images, and how a scan's runs differ in them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pa_tui.config.keys import flatten
from pa_tui.engine.model import RunSummary
from pa_tui.errors import ResultError
from pa_tui.results import Result
from pa_tui.results.settings import shaping_keys

SPEED, SUBSET = "signal.speed_of_sound", "zs_a2a.subset"


def shaping(settings: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key, without those of other methods."""
    used = shaping_keys(settings["method"])
    return {key: value for key, value in flatten(settings) if key in used or key.partition(".")[0] in used}


def differences(runs: Sequence[RunSummary]) -> dict[int, dict[str, Any]]:
    """By run id, each finished run's values of the settings that the runs disagree on, apart from the subset size.

    What an operator set comes before what may only follow from it, such as the grid.
    """
    finished = [(run, run.result) for run in runs if run.result]
    if len(finished) < 2 or all(_is_plain(run) for run, _ in finished):  # spares a key the opening of every file
        return {}
    recipes = {run.id: _recipe(path, run.created) for run, path in finished}
    first = {key: value for recipe in recipes.values() for key, value in recipe.items() if key != SUBSET}
    keys = [key for key, value in first.items() if any(recipe.get(key, value) != value for recipe in recipes.values())]
    keys.sort(key=lambda key: (key != SPEED, not any(key in run.overrides for run in runs)))
    return {run_id: {key: recipe[key] for key in keys if key in recipe} for run_id, recipe in recipes.items()}


def _is_plain(run: RunSummary) -> bool:
    return not (run.outdated or run.superseded or run.overrides.keys() - {"method", SUBSET})


@lru_cache(512)
def _recipe(path: Path, created: float) -> dict[str, Any]:
    """`created` tells apart files that have had the same name."""
    try:
        return shaping(Result(path).settings)
    except ResultError:  # its image panel says why
        return {}
