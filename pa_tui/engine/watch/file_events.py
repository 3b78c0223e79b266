"""File events. They only bring a look forward: shares send none, and a local disk loses some."""

import logging
import os
import threading
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

log = logging.getLogger(__name__)

WANTED = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]


class FileEvents(events.FileSystemEventHandler):
    def __init__(self, root: Path, wake: threading.Event) -> None:
        self._prefix = len(os.path.join(root, ""))  # noqa: PTH118
        self._wake = wake
        self._mutex = threading.Lock()
        self._names: set[str] = set()
        self._open: set[str] = set()  # written to, and not closed since
        self._observer = Observer()
        try:
            self._observer.schedule(self, str(root), recursive=True, event_filter=WANTED)
            self._observer.start()
        except OSError as error:
            log.warning("No file events from %s (%s); polling alone finds its scans", root, error)

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        source, target = (os.fsdecode(path)[self._prefix :] for path in (event.src_path, event.dest_path))
        with self._mutex:
            self._names.update(name for name in (source, target) if name)
            was_open = source in self._open
            self._open.discard(source)
            if isinstance(event, events.FileModifiedEvent) or (target and was_open):
                self._open.add(target or source)
        self._wake.set()

    def take(self) -> set[str]:
        with self._mutex:
            names, self._names = self._names, set()
        return names

    def is_being_written(self, name: str) -> bool:
        """A program on this machine has the scan, or a file directly in it, open."""
        with self._mutex:
            return name in self._open or any(file.rpartition("/")[0] == name for file in self._open)

    def close(self) -> None:
        if self._observer.is_alive():
            self._observer.stop()
