"""The loss curves and the scores of the selected run."""

import asyncio
from importlib import import_module

import numpy as np
from rich.console import Console
from rich.text import Text
from textual.timer import Timer

from pa_tui.engine.model import RunSummary, State
from pa_tui.methods.registry import METHODS
from pa_tui.terminal.plots import plot
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.panels.base import Panel
from pa_tui.ui.state.view_model import ViewModel
from pa_tui.ui.theme import BAD, GOOD, MUTED

METRICS = (("cnr", "CNR", 1), ("psnr", "PSNR dB", 1), ("ssim", "SSIM", 2))
PEEL_CURVES = ("fit", "held")
SETTLE_SECONDS = 0.15


class LossPanel(Panel):
    def __init__(self, model: ViewModel) -> None:
        super().__init__(self._lines, "Loss", id="loss")
        self.model = model
        self._plotted: tuple[object, ...] = ()
        self._may_plot = False
        self._run_id = model.run and model.run.id
        self._settling: Timer | None = None

    def on_mount(self) -> None:
        self.call_after_refresh(lambda: self.run_worker(self._load_plotext()))

    async def _load_plotext(self) -> None:
        """Import plotext in a thread: it loads slowly, and would delay the first frame."""
        await asyncio.to_thread(import_module, "plotext")
        self._may_plot = True
        self.redraw()

    def redraw(self) -> None:
        """Plot only after the images are drawn, and once the cursor has rested on a run."""
        run = self.model.run
        if (run_id := run and run.id) != self._run_id:
            if self._settling:
                self._settling.stop()
            self._run_id, self._settling = run_id, self.set_timer(SETTLE_SECONDS, self._settled)
        if self._settling:
            super().redraw()
        else:
            self.call_after_refresh(super().redraw)

    def _settled(self) -> None:
        self._settling = None
        self.redraw()

    def _lines(self, width: int, height: int) -> list[Text]:
        run = self.model.run
        losses = self.model.images(run).losses if run else {}
        self.subtitle = "log scale, by step" if losses else ""
        if not losses or not self._may_plot or self._settling:
            self._plotted = ()
            untrained = run and run.method in METHODS and not METHODS[run.method].has_losses
            reason = " This method does not train here." if untrained else " Curves come with training."
            return [] if losses else [Text(reason, MUTED)]
        ascii_only = self.model.options.ascii_only
        key = (run and run.id, *map(len, losses.values()), width, height, ascii_only)
        if key == self._plotted:
            return [line for line in self.lines if isinstance(line, Text)]
        self._plotted = key
        return loss_lines(losses, width, height, ascii_only)


def loss_lines(losses: dict[str, np.ndarray], width: int, height: int, ascii_only: bool) -> list[Text]:
    """Plot the curves. Peel's few steps get their own plot, since the network's many would squeeze them."""
    peeling = {name: values for name, values in losses.items() if name.startswith(PEEL_CURVES)}
    training = {name: values for name, values in losses.items() if name not in peeling}
    if not (peeling and training and (width >= 56 or height >= 12)):
        series = {name: _smoothed(values, width) for name, values in (peeling or training).items()}
        return list(plot(series, width, height, log=True, ascii_only=ascii_only).split())
    if width < 56:
        return [line for each in (peeling, training) for line in loss_lines(each, width, height // 2, ascii_only)]
    left, right = (loss_lines(each, width // 2 - 1, height, ascii_only) for each in (peeling, training))
    return [Text.assemble(a, " " * (width // 2 + 1 - a.cell_len), b) for a, b in zip(left, right, strict=False)]


def _smoothed(values: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Average the steps in each column, since the noise of random patches would hide the trend."""
    starts = np.unique(np.linspace(0, len(values), columns, endpoint=False).astype(int))[: len(values)]
    ends = np.append(starts[1:], len(values))[: len(starts)]
    return ends, np.add.reduceat(values, starts, dtype=float) / (ends - starts)


def quality(model: ViewModel, console: Console, width: int, height: int) -> list[Text]:
    run = model.run
    if run is None or run.state is not State.DONE:
        return [Text(" Figures come with the result.", MUTED)]
    wide = width >= 38
    lines = [Text(f"{'':9}{'direct':>8}{'cleaned':>9}{'change' if wide else '':>9}".rstrip(), MUTED)]
    for metric, label, decimals in METRICS:
        before, after = (labels.score(run, metric, kind) for kind in ("ubp", "clean"))
        label += "*" if metric != "cnr" else ""
        line = Text.assemble(
            (f" {label:8}", MUTED),
            f"{labels.score_text(before, decimals):>8}",
            (f"{labels.score_text(after, decimals):>9}", "b"),
        )
        if wide and before is not None and after is not None:
            ratio = metric == "cnr" and before > 0
            change = f"×{labels.score_text(after / before)}" if ratio else f"{after - before:+.{decimals}f}"
            line.append(f"{change:>9}", GOOD if after >= before else BAD)
        lines.append(line)
    if (explained := run.metrics.get("explained")) is not None:
        lines.append(Text.assemble((" Held-out signal explained ", MUTED), (f"{explained:.0%}", "bold")))
    notes = [Text.assemble(" ", line) for line in Text(f"*{reference(run)}", MUTED).wrap(console, width - 2)]
    if len(lines) + len(notes) > height:
        del lines[0]
    return lines + [Text()] * (len(lines) + len(notes) < height) + notes


def reference(run: RunSummary) -> str:
    """What PSNR and SSIM were measured against, or why they were not."""
    if run.checking:
        return "self-check to come"
    return printable(run.metrics.get("reference") or "no reference, and no self-check")
