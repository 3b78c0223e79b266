"""What `train-adn` shows while it works."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from pa_tui.methods.pat_adn.training.run import Training
from pa_tui.terminal.plots import plot

REDRAW_SECONDS = 1.0


def train_visibly(training: Training, console: Console) -> int | None:
    """Live curves on a terminal, and a line for each validation. Returns the signal that stopped the run, if any."""
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console)
    task = bar.add_task("Training", total=training.steps, completed=training.step)
    live = Live(bar.get_renderable(), console=console, auto_refresh=False, transient=True)
    reported, drawn_at = len(training.scores), 0.0
    with _deferred_signals() as received:
        if console.is_terminal:
            live.start(refresh=True)
        try:
            for step in training:
                if received:
                    training.save()
                    return received[0]
                bar.update(task, completed=step)
                for scores in training.scores[reported:]:
                    best = " (best)" if scores is training.best else ""
                    console.print(f"Step {scores.step} of {training.steps}: {scores}{best}")
                reported = len(training.scores)
                if console.is_terminal and time.monotonic() - drawn_at > REDRAW_SECONDS:
                    live.update(Group(_plots(training, console), bar.get_renderable()), refresh=True)
                    drawn_at = time.monotonic()
        except OSError:  # most often the terminal has gone
            training.save()
            raise
        finally:
            with suppress(OSError):
                live.stop()
    return None


def _plots(training: Training, console: Console) -> Text:
    width, ascii_only = min(console.width, 120), console.options.ascii_only
    height = min(console.height - 3, 28)
    plots = [plot(training.curves(), width, height * 2 // 3, log=True, ascii_only=ascii_only)]
    if scores := training.scores:
        name = "held-out PSNR, dB" if training.data.paired else "held-out unpaired error"
        series = [each.step for each in scores], [abs(each.merit) for each in scores]
        plots.append(plot({name: series}, width, height // 3, ascii_only=ascii_only))
    return Text("\n").join(plots)


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Let the step in hand finish, so that the state is whole. A second signal of a kind acts at once."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        received.append(number)
        if number != signal.SIGHUP:  # a closing terminal and its shell each send one
            signal.signal(number, before[number])

    wanted = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {int(n): signal.signal(n, note) for n in wanted if signal.getsignal(n) != signal.SIG_IGN}  # as under nohup
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
