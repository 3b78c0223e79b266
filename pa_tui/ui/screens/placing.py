"""Moving the cursor, and placing and changing regions, by key or by mouse."""

from dataclasses import replace

import numpy as np

from pa_tui.analysis.regions import MM, Region, Shape
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.dialogs.base import Field, Form
from pa_tui.ui.state import placing
from pa_tui.ui.state.placing import Canvas, Placing
from pa_tui.ui.state.view_model import UnavailableError, ViewModel

STEPS_ACROSS = 48  # presses of an arrow to cross the image
TURN_DEG = 15


class PlacingScreen(BaseScreen):
    """The part of the measuring screen that edits."""

    def __init__(self, model: ViewModel, state: Placing) -> None:
        super().__init__(model)
        self.placing, self.kind = state, "ubp"
        self._shape: Shape = "box"  # what a drag draws
        self._drag: tuple[np.ndarray, Region | None] | None = None  # where it began, and the region that it moves

    @property
    def canvas(self) -> Canvas:
        run, scan = self.model.run, self.model.require_scan()
        run = run if run and run.result else self.model.standing_run(scan.id)  # while another run is being made
        images = run and self.model.images(run)
        if images and images.error:
            raise images.error
        if not (images and images.result and (address := images.address(self.model.options))):
            raise UnavailableError("This scan has no result. Page up and page down choose another.")
        return Canvas(scan, images, images.result.grid, address)

    def cursor(self, canvas: Canvas) -> np.ndarray:
        """Its depth is the slice's, or in a projection that of the voxel that shows there."""
        grid, address, depth = canvas.grid, canvas.address, canvas.depth_axis
        point = placing.snapped(grid.centre * MM if self.placing.cursor is None else self.placing.cursor, grid)
        index = address.index or 0
        if address.index is None and not grid.is_plane:
            x, y, z = (int(np.abs(axis * MM - at).argmin()) for axis, at in zip(grid.axes, point, strict=True))
            index = canvas.images.brightest(self.kind, address, (z, y, x))
        point[depth] = grid.axes[depth][index] * MM
        self.placing.cursor = point
        return point

    def move(self, right: int, up: int, fine: bool = False) -> None:
        canvas, shift = self.canvas, np.zeros(3)
        shift[canvas.axes] = self._step(canvas, fine) * (right, up if canvas.address.view[1] == "y" else -up)
        if region := self.placing.region(canvas.scan):
            self._put(placing.with_ends(region, region.ends(canvas.grid) + shift[:, None], canvas.grid))
        else:
            self.placing.cursor = placing.snapped(self.cursor(canvas) + shift, canvas.grid)
        self.centre_window()

    def centre_window(self) -> None:
        """On the cursor or the selected region, so that zooming keeps it in sight."""
        canvas, options = self.canvas, self.model.options
        region = self.placing.region(canvas.scan)
        point = region.ends(canvas.grid).mean(1) if region else self.cursor(canvas)
        x, y = (float(np.interp(point[axis], canvas.grid.axes[axis][[0, -1]] * MM, (0, 1))) for axis in canvas.axes)
        options.window = replace(options.window, centre=(x, y if canvas.address.view[1] == "y" else 1 - y))

    def resize(self, wider: int, taller: int) -> None:
        canvas, region = self.canvas, self._selected()
        step, growth = self._step(canvas, fine=region.shape != "line"), np.zeros(3)
        if region.shape == "line":
            self._put(placing.turned(region, wider * step[0], taller * TURN_DEG, canvas.grid, canvas.address.view))
        else:  # a large region grows in larger steps
            voxels = np.ptp(region.ends(canvas.grid), axis=1)[canvas.axes] / step
            growth[canvas.axes] = step * (1 + voxels // 20) * (wider, taller)
            self._put(placing.resized(region, growth, canvas.grid))

    def add(self, shape: Shape) -> str:
        canvas, self._shape = self.canvas, shape
        name, zoom = self.placing.free_name(), self.model.options.window.zoom
        self._put(placing.new_region(name, shape, self.cursor(canvas), canvas.grid, canvas.address.view, zoom))
        sizing = "[ ] set its length, { } turn it" if shape == "line" else "[ ] { } size it"
        return f"Arrows move {name}, {sizing}, n names it, tab leaves it."

    def select(self, step: int) -> None:
        names = [None, *(region.name for region in self.placing.regions(self.canvas.scan))]
        place = names.index(self.placing.selected) if self.placing.selected in names else 0
        self.placing.selected = names[(place + step) % len(names)]

    def delete(self) -> str | None:
        """It asks first if other scans would lose the region too."""
        scan, region = self.canvas.scan, self._selected()
        later = [each for each in self.placing.later(scan) if region.name in {own.name for own in each.regions}]
        scopes = ["this scan", f"this scan and {len(later)} later"]

        def remove(values: dict[str, str]) -> str:
            self.placing.put(scan, region.name, None)
            self.placing.save(onwards=values.get("scope") != scopes[0])
            return f"Removed {region.name}, which was at {edges_text(region)}."

        if not (later and self.placing.is_carried(scan)):
            return remove({})
        self.placing.save()
        self.open(Form(f"Remove {region.name}", {"scope": Field("From", choices=scopes)}, remove, "remove"))
        return None

    def rename(self) -> None:
        canvas, region = self.canvas, self._selected()
        fields = {
            "name": Field("Name", region.name),
            "edges": Field("Edges in mm", edges_text(region), advice="x0, x1, y0, y1, z0, z1"),
        }

        def submit(values: dict[str, str]) -> None:
            typed = Region.parse(f"{values['name']}={values['edges']}", region.shape)
            typed.check_fits(canvas.grid, "this scan")
            if typed.name != region.name:
                self.placing.rename(canvas.scan, region.name, typed.name)
            if values["edges"] != fields["edges"].value:
                self._put(typed)

        self.open(Form(f"The {region.shape}", fields, submit, "keep"))

    def press_at(self, point: tuple[float, float]) -> None:
        """Select the region under the pointer, or else put the cursor there."""
        canvas = self.canvas
        self.placing.cursor = self.cursor(canvas).copy()
        self.placing.cursor[canvas.axes] = np.multiply(point, MM)
        cursor, reach = self.cursor(canvas), self._step(canvas, fine=False)

        def holds(region: Region) -> bool:
            low, high = np.sort(region.ends(canvas.grid))[canvas.axes].T
            return bool(((low - reach <= cursor[canvas.axes]) & (cursor[canvas.axes] <= high + reach)).all())

        under = [region for region in self.placing.regions(canvas.scan) if holds(region)]
        region = min(under, key=lambda each: np.ptp(each.ends(canvas.grid), axis=1).sum(), default=None)
        self.placing.selected, self._drag = region.name if region else None, (cursor.copy(), region)

    def drag_to(self, point: tuple[float, float]) -> None:
        """Move the region that the drag began in, or draw a new one."""
        if self._drag is None:
            return
        canvas, (start, moved) = self.canvas, self._drag
        end = start.copy()
        end[canvas.axes] = np.multiply(point, MM)
        end = placing.snapped(end, canvas.grid)
        if moved:
            self._put(placing.with_ends(moved, moved.ends(canvas.grid) + (end - start)[:, None], canvas.grid))
        elif (end != start).any():
            ends = np.c_[start, end]
            if self._shape != "line":  # as deep as its shorter side
                ends[canvas.depth_axis] += np.abs(end - start)[canvas.axes].min() * np.array([-0.5, 0.5])
            drawn = Region(self.placing.selected or self.placing.free_name(), (0,) * 6, self._shape)
            self._put(placing.with_ends(drawn, ends, canvas.grid))

    def release(self) -> None:
        self._drag = None

    def _selected(self) -> Region:
        if (region := self.placing.region(self.canvas.scan)) is None:
            raise UnavailableError("No region is selected. b, e and p place one, and tab selects one.")
        return region

    def _put(self, region: Region) -> None:
        self.placing.put(self.canvas.scan, region.name, region)

    def _step(self, canvas: Canvas, fine: bool) -> np.ndarray:
        """In mm along the view's columns and rows: a whole number of voxels."""
        voxel = canvas.grid.steps[canvas.axes] * MM
        width = max(map(np.ptp, canvas.grid.view_axes(canvas.address.view))) * MM / self.model.options.window.zoom
        return voxel if fine else voxel * np.rint(width / STEPS_ACROSS / voxel).clip(1)


def edges_text(region: Region) -> str:
    return ", ".join(f"{edge:.6g}" for edge in region.edges_mm)
