"""Lays real pixels over the image panels after Textual has drawn its text, and takes them away again."""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PIL import Image
from textual.app import App
from textual.geometry import Region
from textual.widget import Widget

from pa_tui.terminal import protocols
from pa_tui.terminal.graphics import Graphics, Pane, cell_size, through_tmux, tmux_pane
from pa_tui.ui.link import Link
from pa_tui.ui.panels.image_panel import ImagePanel

BYTES_PER_SECOND = 200_000  # for pictures that change by themselves; with the text, under 300 kB/s
PANE_POLL_S = 0.5
SIXEL_COLOURS, KITTY_COLOURS = 40, 70  # each level more costs bytes, and these look smooth


class Overlay:
    """While the link is busy it sends nothing, and afterwards only each panel's latest picture."""

    def __init__(self, app: App[Any], graphics: Graphics, link: Link) -> None:
        self._app, self._link = app, link
        self.graphics = replace(
            graphics, colours=min(graphics.colours, KITTY_COLOURS if graphics.protocol == "kitty" else SIXEL_COLOURS)
        )
        self._pane = tmux_pane() if graphics.in_tmux else Pane()
        self._term = self._pane.term  # another kind of terminal, attached later, gets cells
        self._shown: dict[ImagePanel, tuple[Region, Image.Image | None]] = {}  # None: partly written over
        self._budget_until = 0.0
        self._closed = False

    def update(self) -> None:
        """Panels that a dialog or a notification covers go back to cells, which Textual can draw over."""
        app = self._app
        if self._closed or not app.screen_stack:
            return
        # Walking is several times as quick as a query, and this runs after every frame.
        front = app.screen
        widgets = {screen: screen.walk_children(Widget) for screen in app.screen_stack}
        toasts = [widget.region for widget in widgets[front] if type(widget).__name__ == "Toast"]
        wanted = {}
        for panel in (each for walked in widgets.values() for each in walked if isinstance(each, ImagePanel)):
            clear = panel.screen is front and not any(map(panel.region.overlaps, toasts))
            panel.use_graphics(self.graphics if clear and self._pane.term == self._term else None)
            if panel.pixels and panel.region.area and self._pane.visible:
                wanted[panel] = panel.picture_region, panel.pixels
        for panel in self._shown.keys() - wanted.keys():
            self._remove(panel)
        stale = [panel for panel, (region, image) in wanted.items() if not self._shows(panel, region, image)]
        blank = any(panel not in self._shown or self._shown[panel][1] is None for panel in stale)
        if stale and not self._link.busy and (blank or time.monotonic() >= self._budget_until):
            sent = sum(self._send(panel, *wanted[panel]) for panel in stale)
            self._budget_until = time.monotonic() + sent / BYTES_PER_SECOND

    def text_written(self, text: str) -> None:
        """Text erases the sixels under it. Kitty's pictures float above it."""
        for written in protocols.written_spans(text) if self.graphics.protocol == "sixel" else ():
            span = Region(*written, 1)
            self._shown |= {panel: (at, None) for panel, (at, _) in self._shown.items() if at.overlaps(span)}

    def key_pressed(self) -> None:
        self._budget_until = 0

    def resized(self) -> None:
        """The font may have changed too."""
        self.clear()
        self.graphics = replace(self.graphics, cell=cell_size() or self.graphics.cell)

    def close(self) -> None:
        self._closed = True
        self.clear()

    def clear(self) -> None:
        for panel in list(self._shown):
            self._remove(panel)

    async def follow_tmux(self) -> None:
        while self.graphics.in_tmux:
            await asyncio.sleep(PANE_POLL_S)
            if (pane := await asyncio.to_thread(tmux_pane)) != self._pane:
                if self.graphics.protocol == "kitty" and not pane.visible and pane.terminal:
                    self._delete_on(pane.terminal)
                self.clear()
                self._pane = pane

    def _delete_on(self, terminal: str) -> None:
        """tmux passes nothing on from a hidden pane, and kitty would keep the pictures over the next window."""
        with suppress(OSError), os.fdopen(os.open(terminal, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "w") as device:
            device.write("".join(protocols.kitty_delete(panel.number) for panel in self._shown))

    def _shows(self, panel: ImagePanel, region: Region, image: Image.Image) -> bool:
        return panel in self._shown and self._shown[panel][0] == region and self._shown[panel][1] is image

    def _send(self, panel: ImagePanel, region: Region, image: Image.Image) -> int:
        is_kitty = self.graphics.protocol == "kitty"
        picture = protocols.kitty(image, panel.number, *region.size) if is_kitty else protocols.sixel(image)
        self._emit(f"\x1b7\x1b[{self._pane.top + region.y + 1};{self._pane.left + region.x + 1}H{picture}\x1b8")
        self._shown[panel] = region, image
        return len(picture)

    def _remove(self, panel: ImagePanel) -> None:
        del self._shown[panel]
        if self.graphics.protocol == "kitty":
            self._emit(protocols.kitty_delete(panel.number))
        else:
            panel.refresh()

    def _emit(self, sequence: str) -> None:
        self._link.write(through_tmux(sequence) if self.graphics.in_tmux else sequence)
