"""Gives the app one key at a time, so that keys which arrive together do what they would do if typed slowly.

Textual passes a key from widget to widget through their message queues, and starts on the next key meanwhile. After
a stall on an SSH link, Enter then overtakes the text before it, and text goes to a dialog that is not yet open.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from textual import events
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.message import Message
from textual.message_pump import MessagePump

QUEUED = (events.Key, events.Paste)
MOST_ROUNDS = 100  # a key needs up to about ten; the limit is for a widget that never falls quiet
LONE_ESCAPE, SPELLED_OUT = re.compile(r"\x1b(?=[^\[O])"), "\x1b[27u"
WORD_KEYS = ("\x1bb", "\x1bf", "\x1b\x7f")  # Alt with b, f or Backspace, for editing text


class KeyParser(XTermParser):
    """Reads Escape as Escape when another key follows at once. Textual takes the pair for Alt, or types a "^"."""

    _held = ""  # an Escape that ended the last read, while Textual waits for what follows it

    def feed(self, data: str) -> Iterable[Message]:
        held, self._held = self._held, "\x1b" * data.endswith("\x1b")
        return super().feed(data if data in WORD_KEYS else LONE_ESCAPE.sub(SPELLED_OUT, held + data)[len(held) :])

    def tick(self) -> Iterable[Message]:
        for message in super().tick():
            self._held = ""
            yield message


class InputQueue:
    def __init__(
        self, app: App[Any], handle: Callable[[events.Event], Awaitable[None]], passive: tuple[type, ...]
    ) -> None:
        """Widgets of the `passive` types take no keys, so they are not waited for."""
        self._app, self._handle, self._passive = app, handle, passive
        self.closed = False  # keys are then dropped
        self._events: asyncio.Queue[events.Event] = asyncio.Queue()

    def put(self, event: events.Event) -> None:
        self._events.put_nowait(event)

    async def drained(self) -> None:
        await self._events.join()

    async def run(self) -> None:
        while True:
            event = await self._events.get()
            try:
                if not self.closed:
                    await self._handle(event)
                    await self._settle()
            finally:
                self._events.task_done()

    async def _settle(self) -> None:
        """Wait until the app, its front screen and that screen's widgets have had nothing to do twice in a row."""
        quiet = 0
        for _ in range(MOST_ROUNDS):
            pumps = self._pumps()
            await _caught_up(pumps)
            busy = pumps != self._pumps() or any(pump.message_queue_size for pump in pumps)
            quiet = 0 if busy else quiet + 1
            if quiet == 2:
                return

    def _pumps(self) -> list[MessagePump]:
        screens = self._app.screen_stack
        widgets = (widget for screen in screens[-1:] for widget in screen.walk_children())
        return [self._app, *screens, *(widget for widget in widgets if not isinstance(widget, self._passive))]


async def _caught_up(pumps: list[MessagePump]) -> None:
    """Wait until each has handled the messages that it holds now, or has been removed."""
    waiting: set[MessagePump] = set()
    done = asyncio.get_running_loop().create_future()

    def reached(pump: MessagePump) -> None:  # not `set_result` itself: Textual is slow to inspect a built-in
        waiting.remove(pump)
        if not waiting:
            done.set_result(None)

    waiting.update(pump for pump in pumps if pump.call_later(reached, pump))
    while waiting and not (await asyncio.wait([done], timeout=0.02))[0] and any(pump.is_running for pump in waiting):
        pass
