"""Leaving cleanly when the terminal goes away. Left to itself, Textual can then hang for ever."""

import asyncio
import io
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class _ForgivingFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


@contextmanager
def forgiving_output() -> Iterator[None]:
    """One failed write ends Textual's output thread, and the app then blocks on that thread's queue."""
    system: Any = sys
    original = system.__stderr__
    raw = _ForgivingFile(original.fileno(), "w", closefd=False)
    system.__stderr__ = io.TextIOWrapper(io.BufferedWriter(raw), original.encoding, "backslashreplace")
    try:
        yield
    finally:
        system.__stderr__ = original


def leave_on_signals(leave: Callable[[], None]) -> None:
    """Call it once the app runs."""
    for ending in (signal.SIGHUP, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(ending, leave)
    # A hang-up also sends SIGCONT, on which Textual would start a second set of threads that nothing stops.
    for pausing in (signal.SIGTSTP, signal.SIGCONT):
        signal.signal(pausing, signal.SIG_DFL)
