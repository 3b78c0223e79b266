"""The forms that start runs: one with any settings, or a sweep of subset sizes."""

import shlex
from dataclasses import replace
from typing import Any

from pa_tui.config import override, parse_assignments
from pa_tui.config.keys import flatten
from pa_tui.engine.model import ScanSummary
from pa_tui.errors import SettingsError
from pa_tui.methods.pat_adn.catalog import find_checkpoint
from pa_tui.methods.registry import METHODS, SUBSET_METHODS
from pa_tui.methods.zs_a2a.settings import parse_subsets
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.dialogs.base import Field, Form
from pa_tui.ui.state.differences import SUBSET
from pa_tui.ui.state.view_model import ViewModel

THIS, MARKED, FUTURE = "this scan", "the marked scans", "all from now on"
SWEEP = "50% 65% 78% 90%"
MOST_SWEPT = 24
SUBSET_ADVICE = "Detectors in each subset: a count (640) or a percentage (62%).\nFewer clean harder and erase more."
OTHER_ADVICE = (
    "Any of config.toml, as KEY=VALUE: grid.spacing_mm=0.05 seed=3\nDelete one to return it to the configuration."
)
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


def settings_form(model: ViewModel, scan: ScanSummary | None) -> Form:
    """The form behind `R`. Before any scan has arrived, it only sets the defaults for later ones."""
    current = model.defaults | model.next_overrides
    configured = dict(flatten(model.settings.model_dump(mode="json")))
    others = {key: value for key, value in model.next_extras.items() if key not in PLAIN_FIELDS}
    headings = {scope: f"Run settings for {names}" for scope, names in _scopes(model, scan).items()}
    headings[FUTURE] = f"Run settings for {f'{scan.name} and all later' if scan else 'all'} scans"
    fields = {
        "subset": Field("Subset size", labels.subset_text(model.next_subset), advice=SUBSET_ADVICE),
        "method": Field("Method", model.next_method, list(METHODS), labels.METHOD_ADVICE),
        **{key: _filled(field, current.get(key), configured.get(key)) for key, field in PLAIN_FIELDS.items()},
        "other": Field("Other settings", f"{labels.assignments(others)} ".lstrip(), advice=OTHER_ADVICE, appends=True),
        "scope": Field("Apply to", choices=list(headings), advice=f'"{FUTURE}" covers this scan and every later one.'),
    }
    inherited = {key: value for key, value in flatten(model.next_overrides) if key not in others}
    opened = {key: field.value.strip() or next(iter(field.choices), "") for key, field in fields.items()}

    def submit(values: dict[str, str]) -> str:
        """Only edited fields become overrides. The others follow the configuration, which may differ by scan."""
        changed = {
            key: None if value in ("", UNSET) else value for key, value in values.items() if value != opened[key]
        }
        overrides = inherited | {key: changed[key] for key in ("method", *PLAIN_FIELDS) if key in changed}
        if "subset" in changed:
            overrides[SUBSET] = _subsets(values["subset"], values["scope"], model, most=1)[0]
        elif "method" in changed and values["method"] not in SUBSET_METHODS:
            overrides[SUBSET] = None  # it would turn `auto` into ZS-A2A
        overrides |= _other_settings(values["other"]) if "other" in changed else others
        if values["method"] == "pat-adn":
            find_checkpoint(override(model.settings, overrides))
        if values["scope"] == FUTURE:
            model.client.set_defaults(dict.fromkeys(others) | overrides)
        scan_ids = _scan_ids(model, scan, values["scope"]) if scan else []
        model.start_runs(scan_ids, [{key: value for key, value in overrides.items() if value is not None}])
        return "These settings apply from now on." if values["scope"] == FUTURE else _queued(len(scan_ids), model)

    return Form(headings, fields, submit, "run", _origin(model, scan, others))


def sweep_form(model: ViewModel, scan: ScanSummary) -> Form:
    method = model.next_method if model.next_method in SUBSET_METHODS else SUBSET_METHODS[0]
    headings = {scope: f"Sweep {names}" for scope, names in _scopes(model, scan).items()}
    base = model.next_overrides
    fields = {
        "sizes": Field("Subset sizes", SWEEP, advice="Counts or percentages. Each is one run, and they are compared."),
        "method": Field("Method", method, SUBSET_METHODS, labels.METHOD_ADVICE),
        "scope": Field("Apply to", choices=list(headings)),
    }

    def submit(values: dict[str, str]) -> str:
        sizes = _subsets(values["sizes"], values["scope"], model, MOST_SWEPT)
        scan_ids = _scan_ids(model, scan, values["scope"])
        model.start_runs(scan_ids, [base | {"method": values["method"], SUBSET: size} for size in sizes])
        return _queued(len(sizes) * len(scan_ids), model)

    return Form(headings, fields, submit, "start", _origin(model, scan, model.next_extras))


def _filled(field: Field, own: Any, configured: Any) -> Field:
    """An empty field shows the configured value that it stands for."""
    field = replace(field, value=str(own or ""))
    if configured is None:
        return field
    if field.choices:
        return replace(field, advice=f"Configured: {configured}. {field.advice}")
    return replace(field, placeholder=printable(f"{UNSET}: {configured}"))


def _origin(model: ViewModel, scan: ScanSummary | None, inherited: dict[str, Any]) -> str:
    if scan is None or model.run is None:
        return ""
    origin = f"Starts from the settings of {labels.run_name(model.run)} of {scan.name}"
    return f"{origin}:\n{labels.assignments(inherited)}" if inherited else f"{origin}."


def _queued(runs: int, model: ViewModel) -> str:
    return labels.queued("a run" if runs == 1 else f"{runs} runs", model.status)


def _subsets(text: str, scope: str, model: ViewModel, most: int) -> list[float]:
    sizes = parse_subsets(text)
    if len(sizes) > most:
        raise SettingsError("Give one subset size; s sweeps several." if most == 1 else f"Give at most {most} sizes.")
    if scope != MARKED and model.detectors and max(sizes) >= model.detectors:
        raise SettingsError(f"This scan has {model.detectors} detectors, and a subset must leave some out.")
    return sizes


def _scopes(model: ViewModel, scan: ScanSummary | None) -> dict[str, str]:
    """The choices for "Apply to", each with the names of its scans. The first is the default."""
    marked = {MARKED: labels.scan_names(model.scans.marked_names)} if model.scans.marked else {}
    return marked | {THIS: scan.name} if scan else {}


def _scan_ids(model: ViewModel, scan: ScanSummary, scope: str) -> list[int]:
    return sorted(model.scans.marked) if scope == MARKED else [scan.id]


def _other_settings(text: str) -> dict[str, Any]:
    try:
        return parse_assignments(shlex.split(text))
    except ValueError as error:
        raise SettingsError(f"Other settings: {error}.") from None
