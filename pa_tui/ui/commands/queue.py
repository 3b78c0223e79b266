"""Commands that select, mark and annotate scans, and that control the engine's queue."""

import asyncio

from pa_tui.engine.model import State
from pa_tui.errors import PaTuiError
from pa_tui.ui import labels
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.dialogs import pages
from pa_tui.ui.dialogs.base import Field, Filter, Form, TextDialog
from pa_tui.ui.state.view_model import UnavailableError

UNFINISHED = (State.QUEUED, State.WAITING, State.RUNNING)


def step_scan(screen: BaseScreen, rows: int) -> None:
    screen.model.scans.move(rows)


def follow(screen: BaseScreen) -> str:
    screen.model.scans.following = True
    screen.model.scans.follow()
    return "Following new scans."


def step_run(screen: BaseScreen, step: int) -> None:
    model = screen.model
    model.stay_on_scan()
    if run := model.run:
        model.chosen_run = model.runs[max(0, min(model.row(run) + step, len(model.runs) - 1))].id
        model.pending = {}


def mark(screen: BaseScreen) -> None:
    """Mark or unmark the scan. The cursor stays, since the next run starts from the selected scan's settings."""
    screen.model.scans.marked ^= {screen.model.stay_on_scan().id}


def filter_scans(screen: BaseScreen) -> None:
    scans = screen.model.scans
    screen.open(Filter(scans.query, lambda query: screen.perform(lambda: scans.filter(query))))


def clear(screen: BaseScreen) -> None:
    model = screen.model
    model.scans.filter("")
    model.scans.marked.clear()
    model.pending = {}
    screen.app.clear_notifications()


def note(screen: BaseScreen) -> None:
    scan, client = screen.model.require_scan(), screen.model.client
    field = Field("Note", scan.note, advice="It is kept with the results, and the filter finds it.")

    def save(values: dict[str, str]) -> None:
        client.set_note(scan.id, values["note"], scan.fingerprint)

    screen.open(Form(scan.name, {"note": field}, save, "save"))


def reject(screen: BaseScreen) -> str:
    scan = screen.model.require_scan()
    screen.model.client.reject(scan.id, not scan.rejected)
    return f"{scan.name} is no longer rejected." if scan.rejected else f"Rejected {scan.name}. No file is deleted."


def pause(screen: BaseScreen) -> str:
    paused = screen.model.status.paused
    screen.model.client.pause(not paused)
    return "Resumed." if paused else "Paused. Work that has begun will finish."


def cancel(screen: BaseScreen) -> str:
    model = screen.model
    scan = model.stay_on_scan()
    if not any(run.state in UNFINISHED for run in model.runs):
        raise UnavailableError(f"{scan.name} has no unfinished run.")
    run = model.run
    if run and run.id == model.chosen_run and run.state in UNFINISHED:
        model.client.cancel(scan.id, run.id)
        return "Cancelled the selected run. T tries again."
    model.client.cancel(scan.id)
    return f"Cancelled the unfinished runs of {scan.name}. T tries again."


def retry(screen: BaseScreen) -> str:
    model = screen.model
    scan = model.stay_on_scan()
    stopped = [run for run in model.runs if run.state in (State.FAILED, State.CANCELLED, State.WAITING)]
    if not stopped and scan.state is not State.OLD:
        raise UnavailableError(f"{scan.name} has no failed or cancelled run. r reprocesses it.")
    model.client.retry(scan.id, model.chosen_run if any(run.id == model.chosen_run for run in stopped) else None)
    return labels.queued(f"{scan.name} again", model.status)


def move_to_front(screen: BaseScreen) -> str:
    model = screen.model
    scan = model.stay_on_scan()
    unfinished = [run.id for run in model.runs if run.state in UNFINISHED]
    if not unfinished and scan.state is not State.OLD:
        raise UnavailableError(f"{scan.name} is not in the queue.")
    model.client.move_to_front(scan.id, model.chosen_run if model.chosen_run in unfinished else None)
    return f"{scan.name} goes next."


def process_old(screen: BaseScreen) -> str:
    if not (count := screen.model.status.counts.get(State.OLD)):
        raise UnavailableError("There are no unprocessed old scans.")
    screen.model.client.process_old()
    return f"Queued the old scans ({count}), behind all other work."


def passed_over(screen: BaseScreen) -> None:
    model = screen.model
    if not (reasons := model.client.passed_over()):
        raise UnavailableError("Nothing in the watched folder was passed over.")
    page = pages.passed_over(reasons, model.status.passed_over_count)
    screen.open(TextDialog("Passed over: not taken for scans", lambda _: page))


def drop_defaults(screen: BaseScreen) -> str:
    if not screen.model.defaults:
        raise UnavailableError("Nothing is set for all scans.")
    screen.model.client.set_defaults(dict.fromkeys(screen.model.defaults))
    return "New scans follow the configuration again."


def start_engine(screen: BaseScreen) -> str:
    if screen.model.status.alive:
        raise UnavailableError("The engine is running.")

    async def start() -> None:
        try:
            await asyncio.to_thread(screen.model.client.start_engine)
        except PaTuiError as error:
            screen.show_error(str(error))

    screen.run_worker(start())
    return "Starting the engine…"


def detach(screen: BaseScreen) -> None:
    screen.app.exit()
