"""Choosing settings, starting runs, and reading about them."""

import math
import time
from functools import partial

from pa_tui.methods.registry import SUBSET_METHODS
from pa_tui.ui import words
from pa_tui.ui.dialogs import readers
from pa_tui.ui.dialogs.base import Offer, Picker, Reader
from pa_tui.ui.screens.base import DeskScreen
from pa_tui.ui.state.desk import NotNow

SUBSET_STEPS = 20  # of 5% each
METHOD_OFFERS = [Offer(method, advice) for method, advice in words.METHOD_ADVICE.items()]


def step_subset(screen: DeskScreen, step: int) -> str:
    desk = screen.desk
    desk.take_scan()
    subset = desk.next_subset
    if subset >= 1 and desk.detectors is None:
        subset = max(2, round(subset) + step * max(1, round(subset / SUBSET_STEPS)))
    else:
        notches = round((subset / desk.detectors if subset >= 1 and desk.detectors else subset) * SUBSET_STEPS, 6)
        notch = math.floor(notches) + 1 if step > 0 else math.ceil(notches) - 1
        subset = max(1, min(notch, SUBSET_STEPS - 1)) / SUBSET_STEPS
    if desk.next_method not in SUBSET_METHODS:
        desk.pending["method"] = SUBSET_METHODS[0]
    desk.pending["zs_a2a.subset"] = subset
    return f"Subset {words.subset_text(subset)}: r reprocesses with it. Fewer clean harder and erase more."


def reprocess(screen: DeskScreen) -> str:
    desk = screen.desk
    scan = desk.take_scan()
    recipe = f"{desk.next_method} {words.assignments(desk.next_extras)}".strip()
    desk.start_runs([scan.id], [desk.next_overrides])
    return words.queued(f"{scan.name} with {recipe}", desk.status)


def pick_method(screen: DeskScreen) -> None:
    desk = screen.desk
    desk.take_scan()

    def picked(method: str) -> None:
        screen.perform(lambda: _pick_checkpoint(screen) if method == "pat-adn" else _choose(screen, method))

    screen.open(Picker("Method", METHOD_OFFERS, desk.next_method, picked))


def _pick_checkpoint(screen: DeskScreen) -> None:
    from pa_tui.methods.pat_adn.catalog import checkpoint_folder, list_checkpoints

    desk = screen.desk
    offers = [Offer(it.name, it.error or it.trained_for, not it.error) for it in list_checkpoints(desk.settings)]
    if not offers:
        raise NotNow(f"No checkpoint in {checkpoint_folder(desk.settings)}. pa-tui train-adn makes one.")

    def picked(checkpoint: str) -> None:
        desk.pending["pat_adn.checkpoint"] = checkpoint
        screen.perform(lambda: _choose(screen, "pat-adn"))

    current = desk.next_overrides.get("pat_adn.checkpoint", desk.settings.pat_adn.checkpoint)
    screen.open(Picker("PAT-ADN checkpoint: pick one trained for this array", offers, current, picked))


def _choose(screen: DeskScreen, method: str) -> str:
    screen.desk.pending["method"] = method
    return f"r reprocesses this scan with {method}. R applies it to more."


def run_settings(screen: DeskScreen) -> None:
    from pa_tui.ui.dialogs.run_settings import settings_form

    screen.open(settings_form(screen.desk, screen.desk.take_scan() if screen.desk.scans.selected else None))


def star(screen: DeskScreen) -> str:
    desk = screen.desk
    run = desk.need_result()
    if run.superseded and not run.starred:
        raise NotNow("The scan's data has changed since this run, so it cannot be the keeper.")
    desk.client.star(run.scan_id, run.result, not run.starred)
    return "This scan has no keeper now." if run.starred else f"Run {words.run_label(run)} is the keeper."


def details(screen: DeskScreen) -> None:
    desk = screen.desk
    scan = desk.need_scan()
    heading = f"{scan.name}, {words.run_name(desk.run)}" if desk.run else scan.name
    screen.open(Reader(heading, partial(readers.details, desk, scan)))


def trend(screen: DeskScreen) -> None:
    day = time.localtime(screen.desk.need_scan().arrived)
    height = min(screen.size.height - 6, 26)
    screen.open(Reader(time.strftime("CNR on %Y-%m-%d", day), partial(readers.trend, screen.desk, day, height)))
