"""A run's bookkeeping: time by stage, loss curves, and what its caller is told."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter

import numpy as np

from pa_tui.geometry.grid import Grid
from pa_tui.pipeline.device import CALLERS_OWN, wait_for_device
from pa_tui.progress import Preview, Progress, Report, Stage
from pa_tui.results.appearance import shown_by_default

PREVIEW_SECONDS = 0.7


class Reporter:
    """Time spent inside `report` is not the run's own: the engine does more urgent work there."""

    def __init__(self, report: Report, live_previews: bool = False, read_seconds: float = 0.0) -> None:
        """`read_seconds` is what the run had spent on reading before this was made."""
        self.losses: dict[str, list[float]] = defaultdict(list)
        self.grid: Grid | None = None
        self.depth_direction: str | None = None  # of a linear probe, whose previews may need the envelope
        self._report, self._live_previews = report, live_previews
        self._seconds = dict.fromkeys(("read", "filter", "backproject", "clean", "score", "write"), 0.0)
        self._seconds["read"] = read_seconds
        self._origin, self._last_preview = perf_counter() - read_seconds, perf_counter()
        self._stage, self._fraction, self._span = Stage.READ, 0.0, (0.0, 0.0)

    @property
    def seconds(self) -> dict[str, float]:
        return {name: round(value, 4) for name, value in {**self._seconds, "total": self._now()}.items()}

    @contextmanager
    def stage(self, stage: Stage, until: float | None = None) -> Iterator[None]:
        """Time a stage, whose ticks move the run's progress on to `until`."""
        self._stage, self._span = stage, (self._fraction, max(self._fraction, until or 0))
        self.tick(0)
        start = self._now()
        yield
        wait_for_device()
        self._seconds[stage] = self._seconds.get(stage, 0.0) + self._now() - start
        self._fraction = self._span[1]

    def tick(
        self,
        fraction: float,
        losses: Mapping[str, float] | None = None,
        preview: Callable[[], Mapping[str, np.ndarray]] | None = None,
    ) -> None:
        low, high = self._span
        self._fraction = max(self._fraction, low + (high - low) * min(fraction, 1))
        for name, value in (losses or {}).items():
            self.losses[name].append(value)
        step = max((len(self.losses[name]) for name in losses or ()), default=0)
        shown = None
        if preview and self.grid and self._live_previews and perf_counter() - self._last_preview > PREVIEW_SECONDS:
            shown = self._as_shown(Preview("clean", preview(), self.grid))
        self._send(Progress(self._stage, self._fraction, step, losses or {}, shown))

    def show(self, preview: Preview) -> None:
        self.grid = preview.grid
        self._send(Progress(self._stage, self._fraction, preview=self._as_shown(preview)))

    def _as_shown(self, preview: Preview) -> Preview:
        shown = shown_by_default({preview.kind: preview.projections}, preview.grid, self.depth_direction)
        return Preview(preview.kind, shown[preview.kind], preview.grid)

    def _send(self, progress: Progress) -> None:
        start = perf_counter()
        try:
            self._report(progress)
        except Exception as error:
            error.add_note(CALLERS_OWN)
            raise
        self._origin += perf_counter() - start
        if progress.preview:
            self._last_preview = perf_counter()

    def _now(self) -> float:
        return perf_counter() - self._origin
