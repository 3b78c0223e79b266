"""What the measuring screen shows at one moment: its image, the rows of its table, and its charts."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from rich.text import Text

from pa_tui.analysis.motion import FEWEST_FRAMES, Motion
from pa_tui.analysis.profiles import Profile
from pa_tui.analysis.regions import MM, Region
from pa_tui.analysis.spectra import SO2
from pa_tui.analysis.timeline import Timing
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.panels import charts, image_panel, status
from pa_tui.ui.panels.charts import Chart, Shown
from pa_tui.ui.panels.image_panel import PanelImage
from pa_tui.ui.render.cells import Drawing, Outline
from pa_tui.ui.state.display import DisplayOptions
from pa_tui.ui.state.placing import Canvas, Placing
from pa_tui.ui.state.readings import Reading, Readings, Source
from pa_tui.ui.theme import CURSOR, MUTED, TEXT, WARNING

CURSOR_NAME, NAME_WIDTH = "cursor", 12


class Measurements:
    def __init__(
        self, canvas: Canvas, source: Source, cursor: np.ndarray, placing: Placing, readings: Readings
    ) -> None:
        self._canvas, self._source, self._cursor, self._readings = canvas, source, cursor, readings
        images, address = canvas.images, canvas.address
        self._regions, self._selected = placing.regions(canvas.scan), placing.region(canvas.scan)
        self._areas = [region for region in self._regions if region.shape != "line"]
        self._lines = [region for region in self._regions if region.shape == "line"]
        self._inks = {each.name: charts.colour(index) for index, each in enumerate([*self._areas, *self._lines])}
        self._shown = Shown(
            address.frame, address.wavelength, images.wavelengths_nm[address.wavelength], address.absorber
        )
        self._spectral = images.layers(source.kind).spectral
        self._is_average = bool(images.result and images.result.averaged)
        self.selected_row = 1 + self._regions.index(self._selected) if self._selected else 0

    def rows(self) -> list[Text]:
        rows = [(CURSOR_NAME, TEXT, self._cursor_text())]
        rows += [(region.name, self._inks[region.name], self._region_text(region)) for region in self._regions]
        width = min(NAME_WIDTH, max(len(name) for name, *_ in rows))
        return [
            Text.assemble(
                (
                    f"{'▸' if row == self.selected_row else ' '}{labels.shorten(name, width):{width}} ",
                    f"bold {ink}",
                ),
                text,
                style=CURSOR if row == self.selected_row else "",
            )
            for row, (name, ink, text) in enumerate(rows)
        ] + [
            Text(f" ! {printable(flag)}", WARNING)
            for flag in status.warnings(self._canvas.scan, self._canvas.images.run)
        ]

    def charts(self, over_scans: bool, carried: bool) -> list[Chart]:
        """The most wanted first. With no box or ellipse, they are of the voxel at the cursor."""
        plotted = self._areas or [Region(CURSOR_NAME, tuple(self._cursor.repeat(2)))]
        found = []
        if line := self._profiled:
            found.append(charts.profile_chart(line, self._profile(line), self._shown, self._spectral, [*self._inks]))
        has_frames = self._canvas.images.frames > 1 or self._is_average
        if has_frames and not (over_scans and self._areas):
            whole = replace(self._source, still=False)
            readings = {each.name: self._readings.reading(whole, each) for each in plotted}
            kept = ~self._motion[0].moved if self._is_average and isinstance(self._motion, tuple) else None
            found.append(charts.frames_chart(readings, self._shown, kept))
        elif course := self._over_the_scans(carried):
            found.append(course)
        if len(self._canvas.images.wavelengths_nm) > 1:
            spectra = {each.name: self._readings.reading(self._source, each) for each in plotted}
            found.append(charts.spectrum_chart(spectra, self._shown))
        if self._has_motion:
            found.append(charts.motion_chart(self._motion))
        if not (has_frames or self._areas):
            found.append(Chart("Time course", message="b or e places a region, and c carries it to the next scans."))
        return found

    def image(self, options: DisplayOptions) -> PanelImage:
        images, address, kind = self._canvas.images, self._canvas.address, self._source.kind
        name = "Direct" if kind == "ubp" else f"Cleaned {image_panel.method_name(images.run)}"
        moved = not self._is_average and isinstance(self._motion, tuple) and bool(self._motion[0].moved[address.frame])
        subtitle = Text.assemble(
            ("moved · " * moved, f"bold {WARNING}"), (image_panel.describe_frame(images, address), MUTED)
        )
        title = f"{name} · {image_panel.describe_position(images, address)}"
        image = image_panel.run_image(title, images, kind, address, options, subtitle)
        if not isinstance(image.content, Drawing):
            return image
        x, y = self._cursor[self._canvas.axes] / MM
        outlines = [Outline((x, x, y, y), "", TEXT, self._selected is None, "cursor")]
        outlines += filter(None, map(self._outline, self._regions))
        return replace(image, content=replace(image.content, outlines=tuple(sorted(outlines, key=lambda it: it.heavy))))

    @property
    def _profiled(self) -> Region | None:
        """The selected line. Where there are only lines, the first stands in."""
        if self._selected in self._lines:
            return self._selected
        return self._lines[0] if self._lines and not self._areas else None

    @property
    def _has_motion(self) -> bool:
        return self._is_average or self._canvas.images.frames >= FEWEST_FRAMES

    @cached_property
    def _motion(self) -> tuple[Motion, Timing] | Exception | None:
        return self._readings.motion(self._source) if self._has_motion else None

    def _profile(self, line: Region) -> Profile | Exception | None:
        return self._readings.profile(self._source, line, self._shown.frame)

    def _over_the_scans(self, carried: bool) -> Chart | None:
        series = {each.name: self._readings.series(self._canvas.scan, self._source, each.name) for each in self._areas}
        readings = {name: [self._readings.reading(*each) for each in members] for name, members in series.items()}
        return charts.scans_chart(readings, self._shown, carried) if readings else None

    def _cursor_text(self) -> Text:
        canvas, cursor = self._canvas, self._cursor
        picture = canvas.images.picture(self._source.kind, canvas.address)
        assert picture is not None
        across, up = cursor[canvas.axes] / MM
        values = picture.values if picture.saturation is None else picture.saturation
        value = values[np.abs(picture.rows - up).argmin(), np.abs(picture.columns - across).argmin()]
        place = " ".join(
            f"{'xyz'[axis]}{cursor[axis]:+.2f}" for axis in (canvas.axes if canvas.grid.is_plane else range(3))
        )
        return Text(f"{self._shown.text(value)} {place} mm")

    def _region_text(self, region: Region) -> Text:
        shown = self._shown
        answer = self._profile(region) if region.shape == "line" else self._readings.reading(self._source, region)
        if isinstance(answer, Profile):
            length = f"  on {answer.distance_mm[-1]:.3g} mm"
            return Text.assemble(charts.width_text(answer, shown, self._spectral), (length, MUTED))
        if not isinstance(answer, Reading):
            return Text(printable(charts.why_none([answer])), WARNING if answer else MUTED)
        course = answer.course
        mean, std, voxels = (
            shown.pick(each, self._spectral, (shown.frame,)) for each in (course.mean, course.std, course.voxels)
        )
        text = Text(f"{shown.name} {shown.text(float(mean))}" + f" ± {shown.text(float(std))}" * bool(voxels))
        if shown.absorber != SO2 and SO2 in course.mean:
            text.append(f"  {SO2} {replace(shown, absorber=SO2).text(course.mean[SO2][shown.frame])}")
        return text.append(f"  {voxels} voxel{'s' * bool(voxels != 1)}", MUTED)

    def _outline(self, region: Region) -> Outline | None:
        """None where the slice on screen misses the region, unless that is selected."""
        canvas, selected = self._canvas, region is self._selected
        grid, address, depth = canvas.grid, canvas.address, canvas.depth_axis
        low, high = np.sort(region.ends(grid))[depth] / MM + grid.steps[depth] * np.array([-0.5, 0.5])
        if address.index is not None and not selected and not low <= grid.axes[depth][address.index] <= high:
            return None
        extent = region.seen_in(address.view, grid)
        if region.shape != "line":  # around the voxels on its edges
            halves = np.outer(grid.steps[canvas.axes], [-0.5, 0.5])
            (left, right), (bottom, top) = np.sort(np.reshape(extent, (2, 2))) + halves
            extent = left, right, bottom, top
        return Outline(extent, printable(region.name), self._inks[region.name], selected, region.shape)
