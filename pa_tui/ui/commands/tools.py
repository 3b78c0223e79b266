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
    from pa_tui.ui.dialogs.run_settings import sweep_form

    def started(message: str | None) -> None:
        if message:
            screen.open(Compare(screen.desk))

    screen.app.push_screen(sweep_form(screen.desk, screen.desk.take_scan()), started)


def focus(screen: DeskScreen, step: int | None = None) -> None:
    """With no step, search."""
    screen.open(Focus(screen.desk, screen.desk.take_scan(), step))


def regions(screen: DeskScreen) -> None:
    desk = screen.desk
    scan = desk.take_scan()
    screen.open(RegionEditor(desk, scan, desk.images(desk.need_result())))
