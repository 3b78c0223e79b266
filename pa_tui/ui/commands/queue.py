"""Moving through the scans, keeping them in order, and steering the queue."""

import asyncio

from pa_tui.engine.model import State
from pa_tui.errors import PaTuiError
from pa_tui.ui import words
from pa_tui.ui.dialogs.base import Field, Filter, Form
from pa_tui.ui.screens.base import DeskScreen
from pa_tui.ui.state.desk import NotNow

UNFINISHED = (State.QUEUED, State.WAITING, State.RUNNING)


def step_scan(screen: DeskScreen, rows: int) -> None:
    screen.desk.scans.move(rows)


def follow(screen: DeskScreen) -> str:
    screen.desk.scans.following = True
    screen.desk.scans.follow()
    return "Following new scans."


def step_run(screen: DeskScreen, step: int) -> None:
    desk = screen.desk
    desk.take_scan()
    if run := desk.run:
        desk.chosen_run = desk.runs[max(0, min(desk.row(run) + step, len(desk.runs) - 1))].id
        desk.pending = {}


def mark(screen: DeskScreen) -> None:
    """The cursor stays, since the next run starts from the settings of the scan under it."""
    screen.desk.scans.marked ^= {screen.desk.take_scan().id}


def filter_scans(screen: DeskScreen) -> None:
    scans = screen.desk.scans
    screen.open(Filter(scans.query, lambda query: screen.perform(lambda: scans.filter(query))))


def clear(screen: DeskScreen) -> None:
    desk = screen.desk
    desk.scans.filter("")
    desk.scans.marked.clear()
    desk.pending = {}
    screen.app.clear_notifications()


def note(screen: DeskScreen) -> None:
    scan, client = screen.desk.need_scan(), screen.desk.client
    field = Field("Note", scan.note, advice="It is kept with the results, and the filter finds it.")
    screen.open(Form(scan.name, {"note": field}, lambda values: client.set_note(scan.id, values["note"]), "save"))


def reject(screen: DeskScreen) -> str:
    scan = screen.desk.need_scan()
    screen.desk.client.reject(scan.id, not scan.rejected)
    return f"{scan.name} is no longer rejected." if scan.rejected else f"Rejected {scan.name}. No file is deleted."


def pause(screen: DeskScreen) -> str:
    paused = screen.desk.status.paused
    screen.desk.client.pause(not paused)
    return "Resumed." if paused else "Paused. Work that has begun will finish."


def cancel(screen: DeskScreen) -> str:
    desk = screen.desk
    scan = desk.take_scan()
    if not any(run.state in UNFINISHED for run in desk.runs):
        raise NotNow(f"{scan.name} has no unfinished run.")
    run = desk.run
    if run and run.id == desk.chosen_run and run.state in UNFINISHED:
        desk.client.cancel(scan.id, run.id)
        return "Cancelled the selected run. T tries again."
    desk.client.cancel(scan.id)
    return f"Cancelled the unfinished runs of {scan.name}. T tries again."


def retry(screen: DeskScreen) -> str:
    desk = screen.desk
    scan = desk.take_scan()
    stopped = [run for run in desk.runs if run.state in (State.FAILED, State.CANCELLED, State.WAITING)]
    if not stopped and scan.state is not State.OLD:
        raise NotNow(f"{scan.name} has no failed or cancelled run. r reprocesses it.")
    desk.client.retry(scan.id, desk.chosen_run if any(run.id == desk.chosen_run for run in stopped) else None)
    return words.queued(f"{scan.name} again", desk.status)


def move_to_front(screen: DeskScreen) -> str:
    desk = screen.desk
    scan = desk.take_scan()
    unfinished = [run.id for run in desk.runs if run.state in UNFINISHED]
    if not unfinished and scan.state is not State.OLD:
        raise NotNow(f"{scan.name} is not in the queue.")
    desk.client.move_to_front(scan.id, desk.chosen_run if desk.chosen_run in unfinished else None)
    return f"{scan.name} goes next."


def process_old(screen: DeskScreen) -> str:
    if not (count := screen.desk.status.counts.get(State.OLD)):
        raise NotNow("There are no unprocessed old scans.")
    screen.desk.client.process_old()
    return f"Queued the old scans ({count}), behind all other work."


def drop_defaults(screen: DeskScreen) -> str:
    if not screen.desk.defaults:
        raise NotNow("Nothing is set for all scans.")
    screen.desk.client.set_defaults(dict.fromkeys(screen.desk.defaults))
    return "New scans follow the configuration again."


def start_engine(screen: DeskScreen) -> str:
    if screen.desk.status.alive:
        raise NotNow("The engine is running.")

    async def start() -> None:
        try:
            await asyncio.to_thread(screen.desk.client.start_engine)
        except PaTuiError as error:
            screen.notify(words.paragraphs(str(error)), severity="error", markup=False, timeout=15)

    screen.run_worker(start())
    return "Starting the engine…"


def detach(screen: DeskScreen) -> None:
    screen.app.exit()
