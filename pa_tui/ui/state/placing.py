"""The cursor and the regions that the operator is placing, and how they reach the scans. Lengths are in mm."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, groupby
from operator import itemgetter

import numpy as np

from pa_tui.analysis.regions import MM, Region, Shape, merged
from pa_tui.engine.model import ScanSummary, State
from pa_tui.geometry.grid import Grid
from pa_tui.ui.state.display import ImageAddress
from pa_tui.ui.state.images import RunImages
from pa_tui.ui.state.view_model import UnavailableError, ViewModel

LONG_PAUSE_S = 6 * 3600  # between two scans: the second is of another session
NEW_SIDE = 1 / 12  # of the image's width. A new line is three times as long.


@dataclass(frozen=True)
class Canvas:
    """The image that is being measured."""

    scan: ScanSummary
    images: RunImages
    grid: Grid
    address: ImageAddress

    @property
    def axes(self) -> list[int]:
        """Of the view's columns and rows, among x, y and z."""
        return ["xyz".index(name) for name in self.address.view]

    @property
    def depth_axis(self) -> int:
        return 3 - sum(self.axes)


class Placing:
    """Edits show at once, and `save` sends them to the engine."""

    def __init__(self, model: ViewModel, carried: tuple[Region, ...]) -> None:
        self._model, self.carried = model, carried  # what the scans to come will get
        self.cursor: np.ndarray | None = None  # x, y, z
        self.selected: str | None = None  # a region's name; None selects the cursor
        self._edits: dict[int, dict[str, Region | None]] = {}  # by scan and name, until the engine shows the same
        self._unsent: dict[int, dict[str, None]] = {}  # the names, in order

    def regions(self, scan: ScanSummary) -> tuple[Region, ...]:
        if not (edits := self._edits.get(scan.id)):
            return scan.regions
        regions = merged(scan.regions, *_split(edits))
        if scan.id not in self._unsent and set(regions) == set(scan.regions):
            del self._edits[scan.id]
        return regions

    def region(self, scan: ScanSummary) -> Region | None:
        return next((region for region in self.regions(scan) if region.name == self.selected), None)

    def is_carried(self, scan: ScanSummary) -> bool:
        """Whether the scan is one of those that share the carried regions. Its edits then reach the later ones."""
        names = {region.name for region in scan.regions} | self._edits.get(scan.id, {}).keys()
        return any(region.name in names for region in self.carried)

    @property
    def is_saved(self) -> bool:
        return not self._unsent

    def free_name(self) -> str:
        """One that no other scan has, so that an earlier experiment's curve is not continued by accident."""
        taken = {region.name for scan in self._model.scans.by_id.values() for region in self.regions(scan)}
        return next(name for name in map("r{}".format, count(1)) if name not in taken)

    def put(self, scan: ScanSummary, name: str, region: Region | None) -> None:
        """None removes it."""
        edits = self._edits.setdefault(scan.id, {})
        if edits.get(name) is None:  # a name that is used again comes last, as any new one does
            edits.pop(name, None)
        edits[name] = region
        self._unsent.setdefault(scan.id, {})[name] = None
        self.selected = region.name if region else None

    def series(self, scan: ScanSummary, name: str) -> Iterator[tuple[ScanSummary, Region]]:
        """The listed scans that have a region of that name, outwards from this one, as far as a long pause."""
        scans = self._model.scans
        place = scans.order.index(scan.id)
        for side in (scans.order[place:], reversed(scans.order[:place])):
            last = scan
            for other in map(scans.by_id.__getitem__, side):
                if abs(other.arrived - last.arrived) > LONG_PAUSE_S:
                    break
                for region in self.regions(other):
                    if region.name == name:
                        yield (last := other), region

    def later(self, scan: ScanSummary) -> list[ScanSummary]:
        scans = self._model.scans.by_id.values()
        return [each for each in scans if each.arrived > scan.arrived and each.state is not State.OLD]

    def rename(self, scan: ScanSummary, old: str, new: str) -> None:
        """In its whole series, so that the course stays in one piece."""
        self.save()
        series = list(self.series(scan, old))
        if any(region.name == new for other, _ in series for region in self.regions(other)):
            raise UnavailableError("Another region has that name.")
        if self.is_carried(scan):
            self._set_carried(scan, tuple(replace(it, name=new) if it.name == old else it for it in self.carried))
        for region, members in groupby(series, itemgetter(1)):
            self._send([other for other, _ in members], {old: None, new: replace(region, name=new)})
        self.selected = new

    def save(self, onwards: bool = True) -> None:
        """With `onwards`, the edits of carried regions also reach the later scans."""
        unsent, self._unsent = self._unsent, {}
        pending = [(scan_id, {name: self._edits[scan_id][name] for name in names}) for scan_id, names in unsent.items()]
        for scan_id, edits in pending:
            if scan := self._model.scans.by_id.get(scan_id):
                if carried := onwards and self.is_carried(scan):
                    self._set_carried(scan, merged(self.carried, *_split(edits)))
                self._send([scan, *(self.later(scan) if carried else ())], edits)

    def carry(self, scan: ScanSummary) -> None:
        """Give the scan's regions to all later scans, and to those to come."""
        self.save()
        self._set_carried(scan, self.regions(scan))
        self._send([scan, *self.later(scan)], {region.name: region for region in self.carried})

    def stop_carrying(self, scan: ScanSummary) -> None:
        self.save()
        self._set_carried(scan, ())

    def _set_carried(self, scan: ScanSummary, regions: tuple[Region, ...]) -> None:
        self._model.client.carry_regions(scan.id, regions)
        self.carried = regions

    def _send(self, scans: list[ScanSummary], edits: dict[str, Region | None]) -> None:
        for scan in scans:
            self._edits[scan.id] = self._edits.get(scan.id, {}) | edits
        self._model.client.place_regions([scan.id for scan in scans], *_split(edits))


def _split(edits: dict[str, Region | None]) -> tuple[list[Region], list[str]]:
    return [each for each in edits.values() if each], [name for name, each in edits.items() if each is None]


def snapped(point: np.ndarray, grid: Grid) -> np.ndarray:
    """The centre of the nearest voxel."""
    return np.array([axis[np.abs(axis * MM - at).argmin()] * MM for axis, at in zip(grid.axes, point, strict=True)])


def new_region(name: str, shape: Shape, centre: np.ndarray, grid: Grid, view: str, zoom: float) -> Region:
    halves = np.full(3, max(map(np.ptp, grid.view_axes(view))) * MM * NEW_SIDE / zoom / 2)
    if shape == "line":
        halves *= 3 * (np.arange(3) == "xyz".index(view[0]))
    halves = np.ceil(halves / (grid.steps * MM)) * grid.steps * MM
    return with_ends(Region(name, (0,) * 6, shape), np.c_[centre - halves, centre + halves], grid)


def with_ends(region: Region, ends: np.ndarray, grid: Grid) -> Region:
    """The region with those (3, 2) ends, pushed back into the grid, and cut to it if it is larger."""
    first, last = (np.array([axis[end] * MM for axis in grid.axes])[:, None] for end in (0, -1))
    push = (first - ends.min(1, keepdims=True)).clip(0) + (last - ends.max(1, keepdims=True)).clip(max=0)
    ends = (ends + push).clip(first, last)
    return replace(region, edges_mm=tuple((ends if region.shape == "line" else np.sort(ends)).round(6).ravel() + 0.0))


def resized(region: Region, growth: np.ndarray, grid: Grid) -> Region:
    """Each end of a box or an ellipse moves out by that much along x, y and z."""
    ends = np.sort(region.ends(grid))
    halves = (np.ptp(ends, axis=1) / 2 + growth).clip(0)
    return with_ends(region, ends.mean(1, keepdims=True) + np.outer(halves, [-1, 1]), grid)


def turned(line: Region, growth: float, degrees: float, grid: Grid, view: str) -> Region:
    """Each end of a line moves out by `growth`, and it turns about its middle in that view."""
    ends, axes = line.ends(grid), ["xyz".index(name) for name in view]
    half = complex(*(ends[axes, 1] - ends[axes, 0]) / 2)
    half = max(abs(half) + growth, grid.spacing * MM) * np.exp(1j * (np.angle(half) + np.radians(degrees)))
    ends[axes] = ends[axes].mean(1, keepdims=True) + np.outer([half.real, half.imag], [-1, 1])
    return with_ends(line, ends, grid)
