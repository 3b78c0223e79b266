"""Opening the screens that take the console's place."""

from pa_tui.ui.screens.base import DeskScreen
from pa_tui.ui.screens.compare import Compare
from pa_tui.ui.screens.focus import Focus
from pa_tui.ui.screens.regions import RegionEditor
from pa_tui.ui.state.desk import NotNow


def compare(screen: DeskScreen) -> None:
    screen.desk.take_scan()
    if not screen.desk.runs:
        raise NotNow("This scan has no runs yet.")
    screen.open(Compare(screen.desk))


def sweep(screen: DeskScreen) -> None:
    from pa_tui.ui.dialogs.run_settings import MARKED, sweep_form

    desk = screen.desk
    scan = desk.take_scan()
    form = sweep_form(desk, scan)

    def started(message: str | None) -> None:
        shown = screen
        if message and (form.inputs["scope"].value != MARKED or scan.id in desk.scans.marked):
            screen.open(shown := Compare(desk))
        shown.call_after_refresh(shown.perform, lambda: message)

    screen.app.push_screen(form, started)


def focus(screen: DeskScreen, step: int | None = None) -> None:
    """With no step, search."""
    screen.open(Focus(screen.desk, screen.desk.take_scan(), step))


def regions(screen: DeskScreen) -> None:
    desk = screen.desk
    scan = desk.take_scan()
    screen.open(RegionEditor(desk, scan, desk.images(desk.need_result())))
