"""The viewer's whole state: what the engine reports, and what the operator has selected and chosen."""

from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any

from pa_tui.config.keys import flatten
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.engine.client import Client
from pa_tui.engine.model import RunSummary, ScanSummary, State
from pa_tui.errors import PaTuiError
from pa_tui.methods.registry import SUBSET_METHODS, method_given
from pa_tui.ui.state.differences import SUBSET, differences
from pa_tui.ui.state.display import DisplayOptions, Layer
from pa_tui.ui.state.images import Diagnostic, RunImages
from pa_tui.ui.state.reads import Reads, SlowReadError
from pa_tui.ui.state.scans import ScanList

OPEN_RUNS = 4


class UnavailableError(PaTuiError):
    """A command does not apply to what is selected. The message goes to the footer."""


class ViewModel:
    def __init__(self, client: Client, options: DisplayOptions) -> None:
        self.client = client
        self.options = options
        self.reads = Reads()
        self.status = client.status()
        self.settings, self.defaults = client.settings(), client.defaults()
        self.scans = ScanList()
        self.runs: list[RunSummary] = []  # of the selected scan, in the order they were queued
        self.differences: dict[int, dict[str, Any]] = {}  # the settings in which they differ, by run id
        self.chosen_run: int | None = None  # an id; None selects the latest run that has begun
        self.pending: dict[str, Any] = {}  # overrides chosen by key, for this scan's next run
        self.diagnostics = {layer: Diagnostic(client, layer.value) for layer in (Layer.VARIATION, Layer.SINOGRAM)}
        self.preview_interval = 0.5
        self.rebuilds = 0  # times the store was rebuilt, which gives the scans new ids
        self._list_changed = False
        self._loaded: ScanSummary | None = None
        self._images: OrderedDict[int, RunImages] = OrderedDict()

    def poll(self, may_follow: bool = True) -> bool:
        """Read the engine's changes. Returns whether the screen needs a redraw."""
        changes, before = self.client.changes(), self.status
        self.status = self.client.status()
        if changes.reset:
            self._images.clear()
            self._loaded = None
            self.rebuilds += 1
            for diagnostic in self.diagnostics.values():
                diagnostic.forget()
        if changes.reset or self.status.settings_version != before.settings_version:
            self.settings, self.defaults = self.client.settings(), self.client.defaults()
        if changes:
            self.scans.apply(changes)
            self._list_changed = True
        moved = self._list_changed and self.scans.following and may_follow
        if moved:
            self.scans.follow()
            self._list_changed = False
        self.load_selection()
        if answered := self.reads.have_ended():
            self._compare_runs()
        refreshed = self.run is not None and self.images(self.run).refresh(self.preview_interval)
        return self._play() or bool(changes) or moved or answered or refreshed or self.status != before

    def _play(self) -> bool:
        """A film moves on by one frame at each poll."""
        frames = self.shown.frames if self.options.playing and self.shown else 1
        if frames > 1:
            self.options.frame = (self.options.frame + 1) % frames
        return frames > 1

    def load_selection(self) -> None:
        scan, before = self.scans.selected, self._loaded
        if scan is before:
            return
        if scan is None or before is None or scan.id != before.id:
            self.chosen_run, self.pending = None, {}
        self.runs = self.client.runs(scan.id) if scan else []
        self._compare_runs()
        self._loaded = scan

    def _compare_runs(self) -> None:
        self.differences = {}
        if folder := next((run.result.parent for run in self.runs if run.result), None):
            with suppress(SlowReadError):
                self.differences = self.reads.read(folder, differences, self.runs)

    @property
    def run(self) -> RunSummary | None:
        return max(self.runs, key=lambda run: (run.id == self.chosen_run, _has_begun(run), run.id), default=None)

    def row(self, run: RunSummary) -> int:
        return [each.id for each in self.runs].index(run.id)

    def images(self, run: RunSummary) -> RunImages:
        images = self._images.pop(run.id, None)
        if images is None or images.error or (images.run.result, images.still) != (run.result, self.options.still):
            images = RunImages(self.client, self.reads, run, self.options.still)
            images.refresh(0)
        images.run = run
        images.configure(self.options.depth_view, self.unmixing)
        self._images[run.id] = images
        if len(self._images) > OPEN_RUNS:
            self._images.popitem(last=False)[1].release()
        return images

    @property
    def unmixing(self) -> UnmixingSettings:
        return self.options.unmixing or self.settings.unmixing

    @property
    def results(self) -> Path:
        return Path(self.status.results or self.client.paths.results)

    def standing_run(self, scan_id: int) -> RunSummary | None:
        """The run that stands for that scan: its keeper, else its latest. It is never a superseded one."""
        runs = (run for run in self.client.runs(scan_id) if run.result and not run.superseded)
        return max(runs, key=lambda run: (run.starred, run.created), default=None)

    def forget_images(self) -> None:
        self._images.clear()

    @property
    def shown(self) -> RunImages | None:
        """The selected run's images. Until it has any, those of the latest finished run stand in."""
        if (run := self.run) is None:
            return None
        images = self.images(run)
        finished = [each for each in self.runs if each.result and not each.superseded]
        return self.images(finished[-1]) if images.grid is None and not images.error and finished else images

    @property
    def detectors(self) -> int | None:
        return next((run.metrics["detectors"] for run in reversed(self.runs) if "detectors" in run.metrics), None)

    @property
    def next_overrides(self) -> dict[str, Any]:
        """The next run's overrides: those of the selected run, with the operator's pending changes."""
        overrides = (self.run.overrides if self.run else {}) | self.pending
        if self.pending.get("method", SUBSET_METHODS[0]) not in SUBSET_METHODS:
            overrides.pop(SUBSET, None)  # it would turn `auto` into ZS-A2A
        return overrides

    @property
    def next_extras(self) -> dict[str, Any]:
        """The next run's overrides other than the method and subset size."""
        return {key: value for key, value in flatten(self.next_overrides) if key not in ("method", SUBSET)}

    @property
    def next_method(self) -> str:
        run = self.run
        own = run.method if run and run.method and not run.outdated else self.settings.method
        return self.next_overrides.get("method", own)

    @property
    def reprocess_method(self) -> str:
        """The method that `r` runs. Repeating an `auto` run would give the same image, so it then runs ZS-A2A."""
        run = self.run
        repeats = (
            run and run.state in (State.RUNNING, State.DONE) and not (run.outdated or run.superseded or self.pending)
        )
        return method_given(self.next_method, [SUBSET] if repeats else [])

    @property
    def next_subset(self) -> float:
        run = self.run
        own = run.subset if run and run.subset and not run.outdated else self.settings.zs_a2a.subset
        return self.next_overrides.get("zs_a2a.subset", own)

    def start_runs(self, scan_ids: list[int], variants: list[dict[str, Any]]) -> None:
        """Queue one run for each scan and variant. The selection then follows the run in progress."""
        self.client.sweep(scan_ids, variants)
        self.chosen_run = None

    def stay_on_scan(self) -> ScanSummary:
        """The selected scan. The cursor also stops following new scans, since the operator is working on this one."""
        scan = self.require_scan()
        self.scans.following = False
        return scan

    def require_scan(self) -> ScanSummary:
        if (scan := self.scans.selected) is None:
            raise UnavailableError("No scan is selected.")
        return scan

    def require_result(self) -> RunSummary:
        if (run := self.run) is None or run.result is None:
            raise UnavailableError("That needs a finished run. Left and right choose one.")
        return run


def _has_begun(run: RunSummary) -> bool:
    return run.state in (State.RUNNING, State.DONE, State.FAILED) or (
        run.state is State.QUEUED and run.preview_version > 0
    )
