"""The main screen's actions and their keys. Help, the footer and the command palette are all made from this."""

from functools import partial

from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.commands import display, export, queue, runs
from pa_tui.ui.dialogs.base import TextDialog
from pa_tui.ui.dialogs.pages import help_text
from pa_tui.ui.dialogs.palette import CommandPalette
from pa_tui.ui.keymap import Action, Key
from pa_tui.ui.screens.cnr_boxes import CnrBoxEditor
from pa_tui.ui.screens.compare import Compare
from pa_tui.ui.screens.focus import Focus
from pa_tui.ui.screens.measure import Measure
from pa_tui.ui.state.display import Layer
from pa_tui.ui.state.view_model import UnavailableError


def compare(screen: BaseScreen) -> None:
    screen.model.stay_on_scan()
    if not screen.model.runs:
        raise UnavailableError("This scan has no runs yet.")
    screen.open(Compare(screen.model))


def sweep(screen: BaseScreen) -> None:
    from pa_tui.ui.dialogs.run_settings import MARKED, sweep_form

    model = screen.model
    scan = model.stay_on_scan()
    form = sweep_form(model, scan)

    def started(message: str | None) -> None:
        shown = screen
        if message and (form.inputs["scope"].value != MARKED or scan.id in model.scans.marked):
            screen.open(shown := Compare(model))
        shown.call_after_refresh(shown.perform, lambda: message)

    screen.app.push_screen(form, started)


def focus(screen: BaseScreen, step: int | None = None) -> None:
    """Open the focus screen, and nudge the speed of sound by `step` or, without one, calibrate."""
    screen.open(Focus(screen.model, screen.model.stay_on_scan(), step))


def cnr_boxes(screen: BaseScreen) -> None:
    model = screen.model
    scan = model.stay_on_scan()
    screen.open(CnrBoxEditor(model, scan, model.images(model.require_result())))


def measure(screen: BaseScreen) -> None:
    screen.model.require_scan()
    screen.open(Measure(screen.model))


def show_help(screen: BaseScreen) -> None:
    screen.open(TextDialog("Keys", partial(help_text, GROUPS)))


def show_palette(screen: BaseScreen) -> None:
    screen.open(CommandPalette(screen.ACTIONS, screen.action_do))


GROUPS = {
    "Runs": (
        Action("Subset size", runs.step_subset, Key("[", "smaller", -1), Key("]", "larger", 1), hint="subset"),
        Action("Pick the method, or a checkpoint", runs.pick_method, Key("m"), hint="method"),
        Action("Reprocess with that subset and method", runs.reprocess, Key("r"), hint="reprocess"),
        Action("Run settings, for one scan or many", runs.run_settings, Key("R"), hint="settings"),
        Action("Sweep subset sizes", sweep, Key("s"), hint="sweep"),
        Action("Compare this scan's runs", compare, Key("c"), hint="compare"),
        Action("Star this run as the keeper", runs.star, Key("*")),
        Action("Focus: calibrate from this scan", focus, Key("f"), hint="focus"),
        Action("Speed of sound", focus, Key("{", "lower", -1), Key("}", "higher", 1)),
        Action("Show and move the CNR boxes", cnr_boxes, Key("b")),
        Action("Measure values, regions, time and motion", measure, Key("I"), hint="measure"),
        Action("Trend of CNR over the day", runs.trend, Key("t")),
        Action("Details, flags and log", runs.details, Key("i enter"), hint="details"),
        Action("Export", export.export, Key("e"), hint="export"),
        Action("Save the images on screen as a figure", export.save_figure, Key("o")),
        Action("Write an HTML report", export.report, Key("M")),
        Action("Copy the result's path", export.copy_path, Key("y")),
    ),
    "Scans": (
        Action("Scan", queue.step_scan, Key("up k", "newer", -1), Key("down j", "older", 1)),
        Action("Ten scans", queue.step_scan, Key("pageup", "newer", -10), Key("pagedown", "older", 10)),
        Action("Go to the newest scan, and follow", queue.follow, Key("home")),
        Action("Go to the oldest scan", queue.step_scan, Key("end", "", 10**9)),
        Action("Run", queue.step_run, Key("left h", "earlier", -1), Key("right l", "later", 1)),
        Action("Mark the scan, for R, s and e", queue.mark, Key("space")),
        Action("Filter the list", queue.filter_scans, Key("/"), hint="filter"),
        Action("Clear the filter, marks and choices", queue.clear, Key("escape")),
        Action("Write a note", queue.note, Key("n"), hint="note"),
        Action("Reject the scan, or take that back", queue.reject, Key("x")),
    ),
    "Images": (
        Action("Flip direct and cleaned, where one fits", display.toggle, Key("tab", "", "flipped"), hint="flip"),
        *display.ACTIONS,
        Action("What the cleaner removed", display.toggle_layer, Key("d", "", Layer.REMOVED)),
        Action("Variation over random subsets", display.toggle_layer, Key("V", "", Layer.VARIATION)),
        Action("Raw sinogram, with bad channels", display.toggle_layer, Key("S", "", Layer.SINOGRAM)),
        Action("Images only", display.toggle, Key("z", "", "images_only")),
        Action("ASCII only", display.toggle_ascii, Key("A")),
    ),
    "Engine": (
        Action("Pause or resume the queue", queue.pause, Key("p"), hint="pause"),
        Action("Cancel this scan's unfinished runs", queue.cancel, Key("X")),
        Action("Try a failed or cancelled run again", queue.retry, Key("T")),
        Action("Move the scan to the front of the queue", queue.move_to_front, Key("!")),
        Action("Process all the old scans", queue.process_old, Key("O")),
        Action("Files that were passed over, and why", queue.passed_over, Key("P")),
        Action("Drop the settings made for all scans", queue.drop_defaults, Key("D")),
        Action("Start the engine, if it has stopped", queue.start_engine, Key("E")),
        Action("Command palette", show_palette, Key(":")),
        Action("Help", show_help, Key("?"), hint="help"),
        Action("Detach: the engine carries on", queue.detach, Key("q ctrl+c"), hint="detach"),
    ),
}
ACTIONS = [action for actions in GROUPS.values() for action in actions]

_BY_NEED = (
    "flip reprocess subset sO2 measure method sweep view focus export compare details slice zoom settings filter note "
    "pause"
)
FOOTER = [action for hint in [*_BY_NEED.split(), "help", "detach"] for action in ACTIONS if action.hint == hint]
