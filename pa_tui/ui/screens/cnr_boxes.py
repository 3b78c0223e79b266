"""The screen that shows and moves the two boxes that CNR is measured in."""

from dataclasses import replace
from typing import Any

import numpy as np
from rich.text import Text
from textual.app import ComposeResult

from pa_tui.engine.model import ScanSummary
from pa_tui.errors import ResultError
from pa_tui.metrics.contrast import choose_boxes, cnr
from pa_tui.results import read_notes
from pa_tui.results.history import NOTES
from pa_tui.ui import labels
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.commands import display
from pa_tui.ui.keymap import Action, Key, bindings
from pa_tui.ui.panels import image_panel
from pa_tui.ui.panels.base import Panel, Row
from pa_tui.ui.panels.image_panel import ImagePanel
from pa_tui.ui.render.cells import Outline
from pa_tui.ui.state.display import ImageAddress
from pa_tui.ui.state.images import RunImages
from pa_tui.ui.state.view_model import UnavailableError, ViewModel
from pa_tui.ui.theme import BUSY, GOOD, MUTED

COLOURS = {"signal": GOOD, "background": BUSY}
STEPS_ACROSS = 48


class CnrBoxEditor(BaseScreen):
    def __init__(self, model: ViewModel, scan: ScanSummary, images: RunImages) -> None:
        super().__init__(model)
        direct = images.picture("ubp", ImageAddress(images.grid.main_view), stored=True) if images.grid else None
        if images.result is None or images.grid is None or direct is None:
            raise images.error or ResultError("This run has no image.")
        self.scan, self.images, self.grid, self.direct = scan, images, images.grid, direct
        self.address = ImageAddress(self.grid.main_view)
        folder = images.result.path.parent
        saved = model.reads.read(folder / NOTES, read_notes, folder).regions
        self.regions = saved if saved and saved.view == self.address.view else choose_boxes(direct.values, self.grid)
        self.active = "signal"
        self.panels = {kind: ImagePanel() for kind in ("ubp", "clean") if images.picture(kind, self.address)}

    def switch(self) -> None:
        self.active = "background" if self.active == "signal" else "signal"

    def move(self, right: int, up: int) -> None:
        rows = -up if self.direct.downward else up
        self._change((right, right, rows, rows))

    def resize(self, wider: int, taller: int) -> None:
        self._change((0, wider, 0, taller))

    def automatic(self) -> None:
        self.regions = choose_boxes(self.direct.values, self.grid)

    def save(self) -> None:
        if self.contrast("ubp") is None:
            raise UnavailableError("These boxes give no CNR. Put the signal on a vessel, and the background on noise.")
        self.model.client.set_cnr_boxes(self.scan.id, self.regions, self.scan.fingerprint)
        self.close("Every run of this scan now uses these boxes.")

    ACTIONS = (
        Action("The other box", switch, Key("tab"), hint="other box"),
        Action(
            "Move",
            move,
            *(Key("left h", "left", -1, 0), Key("right l", "right", 1, 0)),
            *(Key("down j", "down", 0, -1), Key("up k", "up", 0, 1)),
            hint="move",
            label="arrows",
        ),
        Action("Width", resize, Key("[ shift+left", "less", -1, 0), Key("] shift+right", "more", 1, 0), hint="width"),
        Action("Height", resize, Key("{ shift+down", "less", 0, -1), Key("} shift+up", "more", 0, 1), hint="height"),
        Action("Choose both automatically", automatic, Key("a"), hint="automatic"),
        *display.FIXED_IMAGE_ACTIONS,
        Action("Save for this scan", save, Key("enter"), hint="save"),
        Action("Back, changing nothing", BaseScreen.close, Key("escape q b"), hint="back"),
    )
    BINDINGS = bindings(ACTIONS)

    def compose_body(self) -> ComposeResult:
        yield Row(*self.panels.values(), classes="tool")
        yield Panel(self._readout, id="readout")

    def contrast(self, kind: str) -> float | None:
        picture = self.images.picture(kind, self.address, stored=True)
        return cnr(picture.values, self.direct.values, self.regions, self.grid) if picture else None

    def prepare(self) -> None:
        outlines = tuple(
            Outline(getattr(self.regions, name), name, COLOURS[name], heavy=name == self.active)
            for name in sorted(COLOURS, key=lambda name: name == self.active)
        )
        for kind, panel in self.panels.items():
            title = f"{'Direct' if kind == 'ubp' else 'Cleaned'} · CNR {labels.score_text('cnr', self.contrast(kind))}"
            subtitle = image_panel.caution(self.images.run) if kind == "clean" else ""
            shown = image_panel.run_image(title, self.images, kind, self.address, self.model.options, subtitle)
            if not isinstance(shown.content, str):
                shown = replace(shown, content=replace(shown.content, outlines=outlines))
            panel.show(shown)

    def _change(self, steps: tuple[int, int, int, int]) -> None:
        """Move the active box's four edges. It stays inside the image, and at least two pixels wide."""
        left, right, bottom, top = self.direct.extent
        pixel = self.grid.spacing
        step = pixel * max(
            1, round(max(right - left, top - bottom) / STEPS_ACROSS / pixel / self.model.options.window.zoom)
        )
        before = np.reshape(getattr(self.regions, self.active), (2, 2))
        limits = np.array([[left, right], [bottom, top]])
        after = before + np.reshape(steps, (2, 2)) * step
        sides = np.clip(after[:, 1] - after[:, 0], 2 * pixel, np.ptp(limits, axis=1))
        starts = np.clip(after[:, 0], limits[:, 0], limits[:, 1] - sides)
        box: Any = tuple(np.column_stack([starts, starts + sides]).ravel().tolist())
        self.regions = replace(self.regions, **{self.active: box})

    def _readout(self, width: int, height: int) -> list[Text]:
        left, right, bottom, top = (edge * 1e3 for edge in getattr(self.regions, self.active))
        advice = "Put it on a vessel." if self.active == "signal" else "Put it where there is no vessel."
        return [
            Text.assemble(
                (f" Moving the {self.active} box", f"bold {COLOURS[self.active]}"),
                f" ({right - left:.1f} × {top - bottom:.1f} mm). {advice}",
            ),
            Text(" CNR = (signal − background mean) / background deviation, on the first frame.", MUTED),
        ]
