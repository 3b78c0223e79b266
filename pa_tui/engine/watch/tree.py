"""What is in the hot folder, kept up to date a little at a time. Names are relative to it, and "" is its root."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pa_tui.acquisition import is_scan
from pa_tui.acquisition.discovery import Stamp, is_second_name, passed_over
from pa_tui.config import Settings


@dataclass
class _Folder:
    real: Path
    entries: set[str] = field(default_factory=set)
    modified: int = 0
    listing_s: float = 0.0  # what listing it costs
    listed: float = 0.0


class Tree:
    """`changed` hears of each scan that appears, changes, or goes (with no stamp)."""

    def __init__(self, root: Path, settings: Settings, skip: set[Path], changed: Callable[[str, Stamp | None], None]):
        self.root = root
        self.scans: dict[str, Stamp] = {}
        self.folders = {"": _Folder(root)}
        self.passed_over: dict[str, str] = {}  # each with the reason
        self.unreadable: dict[str, str] = {}
        self.active = time.monotonic()  # stands still while a share hangs
        self._prefix = os.path.join(root, "")  # noqa: PTH118
        self._settings = settings
        self._skip = skip
        self._changed = changed

    def list_folder(self, name: str) -> None:
        """Take in the folder's new and lost entries. Raises OSError only for the root."""
        if (folder := self.folders.get(name)) is None:
            return
        began = self.active = time.monotonic()
        cpu = time.thread_time()
        try:
            modified = os.stat(self._prefix + name).st_mtime_ns  # noqa: PTH116
            entries = set(os.listdir(self._prefix + name))  # noqa: PTH208
        except OSError as error:
            if not name:
                raise
            self._unreadable(name, error)
            return
        self.unreadable.pop(name, None)
        lost, new = (folder.entries - entries, entries - folder.entries) if entries != folder.entries else ((), ())
        folder.modified, folder.listed, folder.listing_s = modified, began, time.thread_time() - cpu
        for entry in lost:
            self._forget(_join(name, entry))
        if (lost or new) and not self._became_a_scan(name):
            for entry in new:
                self._discover(_join(name, entry))

    def list_if_changed(self, name: str) -> bool:
        """List it only if its date moved, and say whether it did."""
        try:
            moved = name in self.folders and os.stat(self._prefix + name).st_mtime_ns != self.folders[name].modified  # noqa: PTH116
        except OSError:
            moved = True
        if moved:
            self.list_folder(name)
        return moved

    def look(self, name: str) -> None:
        if name not in self.scans:
            return
        self.active = time.monotonic()
        try:
            stamp = Stamp.of(self._prefix + name)
        except OSError:
            self._forget(name)
            return
        if stamp != self.scans[name]:
            self.scans[name] = stamp
            self._changed(name, stamp)

    def visit(self, name: str) -> None:
        """Something happened at that name, which may be new, gone, or deep inside a scan."""
        parent = name.rpartition("/")[0]
        while parent not in self.folders:
            name, parent = parent, parent.rpartition("/")[0]
        if name in self.scans:
            self.look(name)
        elif name in self.folders:
            self.list_if_changed(name)
        elif name.rpartition("/")[2] not in self.folders[parent].entries and not self._became_a_scan(parent):
            self._discover(name)

    def confirm(self, name: str) -> bool:
        """Whether it is a scan still: a folder stops being one if it is emptied, or gains subfolders."""
        if is_scan(self.root / name, self._settings):
            return True
        self._forget(name)
        return False

    def lap(self) -> Iterator[None]:
        """Look at everything once, trusting no folder's date, and yield between steps."""
        for name in list(self.folders):
            self.list_folder(name)
            yield
            for entry in list(self.folders[name].entries) if name in self.folders else ():
                # A hiccup may have made a scan look like any other file.
                if (
                    (child := _join(name, entry)) not in self.scans
                    and child not in self.folders
                    and name in self.folders
                ):
                    self._discover(child)
                yield
        for name in list(self.scans):
            self.look(name)
            yield

    def _became_a_scan(self, name: str) -> bool:
        if not name or not is_scan(self.root / name, self._settings):
            return False
        self._forget(name)
        self._discover(name)
        return True

    def _discover(self, name: str) -> None:
        """An entry that cannot be examined is left out of its folder, so that the next listing tries it again."""
        parent, _, entry = name.rpartition("/")
        self.active = time.monotonic()
        try:
            reason = self._classify(name, self.folders[parent].real, entry)
        except OSError as error:
            self._unreadable(name, error)
            return
        if name not in self.folders:
            self.unreadable.pop(name, None)
        self.folders[parent].entries.add(entry)
        if reason:
            self.passed_over[name] = reason
        else:
            self.passed_over.pop(name, None)

    def _classify(self, name: str, parent: Path, entry: str) -> str | None:
        """Take it in as a scan or a folder, or say why not."""
        path = self.root / name
        found = path.lstat()
        if reason := passed_over(path, self._settings):
            return reason
        real = path.resolve() if stat.S_ISLNK(found.st_mode) else parent / entry
        if stat.S_ISLNK(found.st_mode) and (is_second_name(path, self.root) or self._is_reached_already(real)):
            return "it is a link to something that is watched already"
        if real in self._skip:
            return "it is pa-tui's own folder"
        if not path.is_dir() or is_scan(path, self._settings):
            self.scans[name] = Stamp.of(path)
            self._changed(name, self.scans[name])
        else:
            self.folders[name] = _Folder(real)
            self.list_folder(name)
        return None

    def _is_reached_already(self, target: Path) -> bool:
        return target.is_dir() and any(folder.real == target for folder in self.folders.values())

    def _unreadable(self, name: str, error: OSError) -> None:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            self._forget(name)
        else:
            self.unreadable[name] = error.strerror or str(error)

    def _forget(self, name: str) -> None:
        parent, _, entry = name.rpartition("/")
        if folder := self.folders.get(name):
            for child in list(folder.entries):
                self._forget(_join(name, child))
            del self.folders[name]
        self.folders[parent].entries.discard(entry)
        self.passed_over.pop(name, None)
        for each in [each for each in self.unreadable if f"{each}/".startswith(f"{name}/")]:
            del self.unreadable[each]
        if self.scans.pop(name, None):
            self._changed(name, None)


def _join(parent: str, entry: str) -> str:
    return f"{parent}/{entry}" if parent else entry
