"""The forms that start runs: one with any settings, or a sweep of subset sizes."""

import shlex
from dataclasses import replace
from typing import Any

from pa_tui.config import METHODS, override, parse_assignments
from pa_tui.config.zs_a2a import parse_subsets
from pa_tui.engine.model import Scan
from pa_tui.errors import SettingsError
from pa_tui.methods.pat_adn.catalog import find_checkpoint
from pa_tui.ui import words
from pa_tui.ui.dialogs.base import Field, Form
from pa_tui.ui.state.desk import SUBSET_METHODS, Desk

THIS, MARKED, FUTURE = "this scan", "the marked scans", "all from now on"
SWEEP = "50% 65% 78% 90%"
MOST_SWEPT = 24
SUBSET_ADVICE = "Detectors in each subset: a count (640) or a percentage (62%).\nFewer clean harder and erase more."
UNSET = "as configured"
PLAIN_FIELDS = {
    "zs_a2a.steps": Field("Training steps", placeholder=UNSET, advice="More steps take longer."),
    "zs_a2a.recipe": Field(
        "Recipe", choices=(UNSET, "fast", "published"), advice="published trains a network for every slice: slow."
    ),
    "signal.speed_of_sound": Field("Speed of sound", placeholder=UNSET, advice="In m/s. f searches for it."),
    "signal.filter": Field(
        "Trace filter", choices=(UNSET, "ubp", "hilbert", "none"), advice="hilbert suits flat arcs of focused elements."
    ),
    "pat_adn.checkpoint": Field("Checkpoint", placeholder=UNSET, advice="For pat-adn: a name or a path. m lists them."),
}


def settings_form(desk: Desk, scan: Scan | None) -> Form:
    """With no scan yet, it sets what the first one will get."""
    current = desk.defaults | desk.next_overrides
    scopes = [*_scopes(desk), FUTURE] if scan else [FUTURE]
    fields = {
        "subset": Field("Subset size", words.subset_text(desk.next_subset), advice=SUBSET_ADVICE),
        "method": Field("Method", desk.next_method, METHODS, "ubp does no cleaning."),
        **{key: replace(field, value=str(current.get(key) or "")) for key, field in PLAIN_FIELDS.items()},
        "other": Field("Other settings", advice="Any of config.toml, as KEY=VALUE: grid.spacing_mm=0.05 seed=3"),
        "scope": Field("Apply to", choices=scopes, advice=f'"{FUTURE}" covers this scan and every later one.'),
    }
    opened = {key: field.value or next(iter(field.choices), "") for key, field in fields.items()}

    def submit(values: dict[str, str]) -> str:
        """What was left as it stood stays with the configuration, whose profiles may differ by scan."""
        changed = {
            key: None if value in ("", UNSET) else value for key, value in values.items() if value != opened[key]
        }
        overrides = desk.next_overrides | {key: changed[key] for key in ("method", *PLAIN_FIELDS) if key in changed}
        if "subset" in changed:
            overrides["zs_a2a.subset"] = _subsets(values["subset"], values["scope"], desk, most=1)[0]
        overrides |= _other_settings(values["other"])
        if values["method"] == "pat-adn":
            find_checkpoint(override(desk.settings, overrides))
        if values["scope"] == FUTURE:
            desk.client.set_defaults(overrides)
        scan_ids = _scan_ids(desk, scan, values["scope"]) if scan else []
        desk.start_runs(scan_ids, [{key: value for key, value in overrides.items() if value is not None}])
        return "These settings apply from now on." if values["scope"] == FUTURE else _queued(len(scan_ids))

    return Form(f"Run settings for {scan.name}" if scan else "Run settings", fields, submit, "run")


def sweep_form(desk: Desk, scan: Scan) -> Form:
    method = desk.next_method if desk.next_method in SUBSET_METHODS else SUBSET_METHODS[0]
    fields = {
        "sizes": Field("Subset sizes", SWEEP, advice="Counts or percentages. Each is one run, and they are compared."),
        "method": Field("Method", method, SUBSET_METHODS),
        "scope": Field("Apply to", choices=_scopes(desk)),
    }

    def submit(values: dict[str, str]) -> str:
        sizes = _subsets(values["sizes"], values["scope"], desk, MOST_SWEPT)
        scan_ids = _scan_ids(desk, scan, values["scope"])
        base = desk.next_overrides | {"method": values["method"]}
        desk.start_runs(scan_ids, [base | {"zs_a2a.subset": size} for size in sizes])
        return _queued(len(sizes) * len(scan_ids))

    return Form(f"Sweep {scan.name}", fields, submit, "start")


def _queued(runs: int) -> str:
    return "Queued a run." if runs == 1 else f"Queued {runs} runs."


def _subsets(text: str, scope: str, desk: Desk, most: int) -> list[float]:
    sizes = parse_subsets(text)
    if len(sizes) > most:
        raise SettingsError("Give one subset size; s sweeps several." if most == 1 else f"Give at most {most} sizes.")
    if scope != MARKED and desk.detectors and max(sizes) >= desk.detectors:
        raise SettingsError(f"This scan has {desk.detectors} detectors, and a subset must leave some out.")
    return sizes


def _scopes(desk: Desk) -> list[str]:
    return [THIS, MARKED] if desk.scans.marked else [THIS]


def _scan_ids(desk: Desk, scan: Scan, scope: str) -> list[int]:
    return sorted(desk.scans.marked) if scope == MARKED else [scan.id]


def _other_settings(text: str) -> dict[str, Any]:
    try:
        return parse_assignments(shlex.split(text))
    except ValueError as error:
        raise SettingsError(f"Other settings: {error}.") from None
