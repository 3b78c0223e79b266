"""What `train-adn` shows while it works."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from PIL import Image
from rich.console import Console, Group
from rich.live import Live
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from pa_tui.methods.pat_adn.training.run import Training
from pa_tui.methods.pat_adn.training.validation import example
from pa_tui.results.appearance import to_grey, upright, white_of
from pa_tui.terminal.plots import plot
from pa_tui.terminal.thumbnails import thumbnails

REDRAW_SECONDS = 1.0
DRAWING_SHARE = 0.05  # of the time, at most: cleaning a large image can take longer than a training step
PLOT_LINES = 8  # at least


def train_visibly(training: Training, console: Console) -> int | None:
    """An example and curves on a terminal, and a line for each validation. Returns any signal that stopped it."""
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console)
    task = bar.add_task("Training", total=training.steps, completed=training.step)
    live = Live(bar.get_renderable(), console=console, auto_refresh=False, transient=True)
    reported, due = len(training.scores), 0.0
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
                if console.is_terminal and (began := time.monotonic()) >= due:
                    live.update(Group(_overview(training, console), bar.get_renderable()), refresh=True)
                    due = began + max(REDRAW_SECONDS, (time.monotonic() - began) / DRAWING_SHARE)
        except OSError:  # most often the terminal has gone
            training.save()
            raise
        finally:
            with suppress(OSError):
                live.stop()
    return None


def _overview(training: Training, console: Console) -> Group:
    width, height = min(console.width, 150), console.height - 3
    plain = console.options.ascii_only or console.no_color or console.color_system not in ("256", "truecolor")
    lines = min(width // 6 + 1, height - PLOT_LINES)
    pictures = thumbnails(_example(training), width, lines, plain)
    return Group(pictures, _plots(training, width, min(height - lines, 16), console.options.ascii_only))


def _example(training: Training) -> dict[str, Image.Image]:
    """A held-out image on one grey scale, cleaned by the weights as they stand."""
    data, trainer = training.data, training.trainer
    images = [image.numpy() for image in example(trainer.average.forward, data, trainer.device)]
    titles = "Sparse", f"Cleaned, step {training.step}", "Full" if data.paired else "Full, another object"
    white = white_of(images[-1])
    return {
        title: Image.fromarray(upright(to_grey(image, 0, white), data.view))
        for title, image in zip(titles, images, strict=True)
    }


def _plots(training: Training, width: int, height: int, ascii_only: bool) -> Table:
    left = width * 3 // 5
    plots = [plot(training.curves(), left, height, log=True, ascii_only=ascii_only)]
    if scores := training.scores:
        name = "held-out PSNR, dB" if training.data.paired else "held-out unpaired error"
        series = [each.step for each in scores], [abs(each.merit) for each in scores]
        plots.append(plot({name: series}, width - left - 1, height, ascii_only=ascii_only))
    table = Table.grid(padding=(0, 1))
    table.add_row(*plots)
    return table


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
