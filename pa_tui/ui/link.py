"""Keeps the viewer from writing faster than its terminal reads, so that a slow link drops frames and never queues them.

SSH takes megabytes before it blocks a writer. So after a large frame the viewer asks for a receipt, a cursor report,
and paints nothing until that comes. Keys go on working meanwhile, and the next frame shows their sum.
"""

import asyncio
import select
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from textual.app import App
from textual.drivers.linux_driver import LinuxDriver

from pa_tui.progress import ignore

ASK_FOR_RECEIPT = "\x1b[6n"
LARGE_CHARACTERS = 8000  # what a list or a progress bar needs is less, so they do not each cost a round trip
RECEIPT_S, SLOWEST_RATE = 5, 20_000  # a receipt counts as lost that long after a link of so many bytes/s would give it
DRAIN_POLL_S = 0.01


class Link:
    def __init__(self, app: App[Any], on_text: Callable[[str], None], on_free: Callable[[], None]) -> None:
        """`on_text` is given all that Textual writes. `on_free` is called when painting may go on."""
        self.output: Callable[[str], None] = ignore  # to the terminal, once there is one
        self.busy = False
        self._app, self._on_text, self._on_free = app, on_text, on_free
        self._unconfirmed = 0  # characters since the last receipt was asked for
        self._answers = self._missed_a_frame = False  # a terminal that has never answered is not waited for
        self._received = asyncio.Event()
        self._received.set()
        self._leave: Callable[[], None] | None = None

    def driver_class(self) -> type[LinuxDriver]:
        link = self

        class Driver(LinuxDriver):
            def write(self, data: str) -> None:
                link.output = super().write
                link.write(data)
                link._on_text(data)

        return Driver

    def write(self, sequence: str) -> None:
        self._unconfirmed += len(sequence)
        self.output(sequence)

    def frame_drawn(self) -> None:
        """Textual lays out and draws a new or resized screen even while it may not paint, and then discards that."""
        self._missed_a_frame |= self.busy

    def confirm(self) -> None:
        """Call it when a frame and its pictures have been written."""
        if self._unconfirmed >= LARGE_CHARACTERS and not (self.busy or self._leave):
            patience = RECEIPT_S + self._unconfirmed / SLOWEST_RATE if self._answers else DRAIN_POLL_S
            self.busy, self._unconfirmed = True, 0
            if self._answers or self._received.is_set():
                self._received.clear()
                self.output(ASK_FOR_RECEIPT)
            pause = ExitStack()
            pause.enter_context(self._app.batch_update())  # now, since a frame may come before the worker starts
            self._app.run_worker(self._hold(pause, patience))

    def receipt(self) -> None:
        self._answers = True
        self._received.set()

    def close(self, leave: Callable[[], None]) -> None:
        """Leave once no receipt is on its way. A later one would be typed into the shell."""
        self._leave = leave
        if not self.busy:
            leave()

    async def _hold(self, pause: ExitStack, patience: float) -> None:
        with pause:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._received.wait(), patience)
            while not (self._leave or self._app.is_headless or _takes_output()):
                await asyncio.sleep(DRAIN_POLL_S)
        if self._leave:
            self._leave()
            return
        self.busy = False
        if self._missed_a_frame:
            self._missed_a_frame = False
            self._app.screen.refresh()
        self._app.screen.check_idle()
        self._on_free()


def _takes_output() -> bool:
    """Textual writes to standard error. This is all that can be known of a terminal that sends no receipts."""
    return bool(select.select([], [2], [], 0)[1])
