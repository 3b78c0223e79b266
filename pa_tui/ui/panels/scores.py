"""The loss curves and the scores of the selected run."""

import asyncio
from importlib import import_module

import numpy as np
from rich.console import Console
from rich.text import Text
from textual.timer import Timer

from pa_tui.engine.model import RunSummary, State
from pa_tui.methods.registry import METHODS
from pa_tui.metrics import is_self_check
from pa_tui.results.reader import KINDS
from pa_tui.terminal.plots import plot
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.panels.base import Panel
from pa_tui.ui.state.view_model import ViewModel
from pa_tui.ui.theme import MUTED

METRICS = {"cnr": "CNR  {}", "psnr": "PSNR {} dB", "ssim": "SSIM {}"}
VERDICT_ENDINGS = {"better": " than direct", "same": " as direct", "worse": " than direct"}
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
    longest = max(map(len, losses.values()))
    peeling = {name: values for name, values in losses.items() if 2 * len(values) < longest}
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


def score_lines(model: ViewModel, console: Console, width: int) -> list[Text]:
    """The verdict and CNR of the images on screen. The self-check is of other images, so it is set apart and dim."""
    run = model.run
    if run is None or run.state is not State.DONE:
        return [Text(" Scores come with the result.", MUTED)]
    metrics = run.metrics
    pairs = {name: labels.score_pair(name, *(labels.score(run, name, kind) for kind in KINDS)) for name in METRICS}
    cnr, *similarity = [METRICS[name].format(pair or "–") for name, pair in pairs.items() if pair or name == "cnr"]
    if word := metrics.get("verdict"):
        verdict = [
            labels.verdict(word).append(VERDICT_ENDINGS.get(word, "")),
            Text(printable(metrics.get("verdict_reason", ""))),
        ]
    else:
        verdict = [] if run.method == "ubp" else [Text("No verdict: made by an earlier pa-tui. r reprocesses.", MUTED)]
    if is_self_check(metrics):
        others = [
            Text(line, MUTED) for line in ("Self-check, not of this image:", *(f" {each}" for each in similarity))
        ]
    else:
        others = [*map(Text, similarity), Text(f"{'against ' * bool(similarity)}{reference(run)}", MUTED)]
    if (explained := metrics.get("explained")) is not None:
        others.append(Text(f"Held-out signal explained: {explained:.0%}", MUTED))
    texts = *verdict, Text(cnr), *others
    return [Text.assemble(" ", line) for text in texts for line in text.wrap(console, max(1, width - 1))]


def reference(run: RunSummary) -> str:
    """What PSNR and SSIM were measured against, or why they were not."""
    if run.checking:
        return "self-check to come"
    label = printable(run.metrics.get("reference") or "no reference, and no self-check")
    return f"{label}, not these images" if is_self_check(run.metrics) else label
