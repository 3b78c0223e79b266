"""Commands that choose settings, start runs and show a run's details."""

import math
import time
from functools import partial

from pa_tui.methods.registry import SUBSET_METHODS
from pa_tui.ui import labels
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.dialogs import pages
from pa_tui.ui.dialogs.base import Picker, PickerItem, TextDialog
from pa_tui.ui.state.differences import SUBSET
from pa_tui.ui.state.view_model import UnavailableError

SUBSET_STEPS = 20  # of 5% each
METHOD_OFFERS = [PickerItem(method, advice) for method, advice in labels.METHOD_ADVICE.items()]


def step_subset(screen: BaseScreen, step: int) -> str:
    model = screen.model
    model.stay_on_scan()
    subset = model.next_subset
    if subset >= 1 and model.detectors is None:
        subset = max(2, round(subset) + step * max(1, round(subset / SUBSET_STEPS)))
    else:
        notches = round((subset / model.detectors if subset >= 1 and model.detectors else subset) * SUBSET_STEPS, 6)
        notch = math.floor(notches) + 1 if step > 0 else math.ceil(notches) - 1
        subset = max(1, min(notch, SUBSET_STEPS - 1)) / SUBSET_STEPS
    if model.next_method not in SUBSET_METHODS:
        model.pending["method"] = SUBSET_METHODS[0]
    model.pending[SUBSET] = subset
    dense = model.run and model.run.metrics.get("strength", 1) < 0.5
    advice = "This array is dense, so it changes little." if dense else "Fewer clean harder and erase more."
    return f"Subset {labels.subset_text(subset)}: r reprocesses with it. {advice}"


def reprocess(screen: BaseScreen) -> str:
    model = screen.model
    scan = model.stay_on_scan()
    method = model.reprocess_method
    described = f"{method} {labels.assignments(model.next_extras)}".strip()
    model.start_runs([scan.id], [model.next_overrides | ({} if method == model.next_method else {"method": method})])
    return labels.queued(f"{scan.name} with {described}", model.status)


def pick_method(screen: BaseScreen) -> None:
    model = screen.model
    model.stay_on_scan()

    def picked(method: str) -> None:
        screen.perform(lambda: _pick_checkpoint(screen) if method == "pat-adn" else _choose(screen, method))

    screen.open(Picker("Method", METHOD_OFFERS, model.next_method, picked))


def _pick_checkpoint(screen: BaseScreen) -> None:
    from pa_tui.methods.pat_adn.catalog import checkpoint_folder, list_checkpoints

    model = screen.model
    items = [PickerItem(it.name, it.error or it.trained_for, not it.error) for it in list_checkpoints(model.settings)]
    if not items:
        raise UnavailableError(f"No checkpoint in {checkpoint_folder(model.settings)}. pa-tui train-adn makes one.")

    def picked(checkpoint: str) -> None:
        model.pending["pat_adn.checkpoint"] = checkpoint
        screen.perform(lambda: _choose(screen, "pat-adn"))

    current = model.next_overrides.get("pat_adn.checkpoint", model.settings.pat_adn.checkpoint)
    screen.open(Picker("PAT-ADN checkpoint: pick one trained for this array", items, current, picked))


def _choose(screen: BaseScreen, method: str) -> str:
    screen.model.pending["method"] = method
    return f"r reprocesses this scan with {method}. R applies it to more."


def run_settings(screen: BaseScreen) -> None:
    from pa_tui.ui.dialogs.run_settings import settings_form

    screen.open(settings_form(screen.model, screen.model.stay_on_scan() if screen.model.scans.selected else None))


def star(screen: BaseScreen) -> str:
    model = screen.model
    run = model.require_result()
    if run.superseded and not run.starred:
        raise UnavailableError("The scan's data has changed since this run, so it cannot be the keeper.")
    model.client.star(run.scan_id, run.result, not run.starred)
    return "This scan has no keeper now." if run.starred else f"Run {labels.run_label(run)} is the keeper."


def details(screen: BaseScreen) -> None:
    model = screen.model
    scan = model.require_scan()
    heading = f"{scan.name}, {labels.run_name(model.run)}" if model.run else scan.name
    screen.open(TextDialog(heading, partial(pages.details, model, scan)))


def trend(screen: BaseScreen) -> None:
    day = time.localtime(screen.model.require_scan().arrived)
    height = min(screen.size.height - 6, 26)
    screen.open(TextDialog(time.strftime("CNR on %Y-%m-%d", day), partial(pages.trend, screen.model, day, height)))
