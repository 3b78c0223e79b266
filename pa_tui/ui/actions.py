"""Every action of the console, with its keys. Help, the footer and the command palette are all made from this."""

from functools import partial

from pa_tui.ui.commands import export, queue, runs, seeing, tools
from pa_tui.ui.dialogs.base import Reader
from pa_tui.ui.dialogs.readers import help_text
from pa_tui.ui.keymap import Action, Key
from pa_tui.ui.screens.base import DeskScreen
from pa_tui.ui.state.viewing import Layer


def show_help(screen: DeskScreen) -> None:
    screen.open(Reader("Keys", partial(help_text, GROUPS)))


def show_palette(screen: DeskScreen) -> None:
    screen.app.action_command_palette()


GROUPS = {
    "Runs": (
        Action("Subset size", runs.step_subset, Key("[", "smaller", -1), Key("]", "larger", 1), hint="subset"),
        Action("Pick the method, or a checkpoint", runs.pick_method, Key("m"), hint="method"),
        Action("Reprocess with that subset and method", runs.reprocess, Key("r"), hint="reprocess"),
        Action("Run settings, for one scan or many", runs.run_settings, Key("R"), hint="settings"),
        Action("Sweep subset sizes", tools.sweep, Key("s"), hint="sweep"),
        Action("Compare this scan's runs", tools.compare, Key("c"), hint="compare"),
        Action("Star this run as the keeper", runs.star, Key("*")),
        Action("Focus: search for the speed of sound", tools.focus, Key("f"), hint="focus"),
        Action("Speed of sound", tools.focus, Key("{", "lower", -1), Key("}", "higher", 1)),
        Action("Show and move the CNR regions", tools.regions, Key("b")),
        Action("Trend of CNR over the day", runs.trend, Key("t")),
        Action("Details, flags and log", runs.details, Key("i enter"), hint="details"),
        Action("Export", export.export, Key("e"), hint="export"),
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
        Action("Flip direct and cleaned, where one fits", seeing.flip, Key("tab"), hint="flip"),
        *seeing.ACTIONS,
        Action("What the cleaner removed", seeing.toggle_layer, Key("d", "", Layer.REMOVED)),
        Action("Variation over random subsets", seeing.toggle_layer, Key("V", "", Layer.VARIATION)),
        Action("Raw sinogram, with bad channels", seeing.toggle_layer, Key("S", "", Layer.SINOGRAM)),
        Action("Images only", seeing.toggle_images_only, Key("z")),
        Action("ASCII only", seeing.toggle_ascii, Key("A")),
    ),
    "Engine": (
        Action("Pause or resume the queue", queue.pause, Key("p"), hint="pause"),
        Action("Cancel this scan's unfinished runs", queue.cancel, Key("X")),
        Action("Try a failed or cancelled run again", queue.retry, Key("T")),
        Action("Move the scan to the front of the queue", queue.move_to_front, Key("!")),
        Action("Process all the old scans", queue.process_old, Key("O")),
        Action("Drop the settings made for all scans", queue.drop_defaults, Key("D")),
        Action("Start the engine, if it has stopped", queue.start_engine, Key("E")),
        Action("Command palette", show_palette, Key(":")),
        Action("Help", show_help, Key("?"), hint="help"),
        Action("Detach: the engine carries on", queue.detach, Key("q ctrl+c"), hint="detach"),
    ),
}
ACTIONS = [action for actions in GROUPS.values() for action in actions]

_BY_NEED = "flip reprocess subset method sweep view focus export compare details slice zoom settings filter note pause"
FOOTER = [action for hint in [*_BY_NEED.split(), "help", "detach"] for action in ACTIONS if action.hint == hint]
