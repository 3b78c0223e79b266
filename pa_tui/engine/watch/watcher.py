"""The thread that says when a scan appears, holds still or goes. A share that hangs stops it, and nothing else."""

import heapq
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pa_tui.acquisition.discovery import Stamp
from pa_tui.config import Settings
from pa_tui.engine.paths import Paths, mount_point
from pa_tui.engine.watch.file_events import FileEvents
from pa_tui.engine.watch.tree import Tree

# Each poll covers all of a small folder. In a large one it covers what is recent, and a share of the rest.
RECENT_SCANS = 50
RECENT_FOLDERS = 20
SHARE_OF_A_CORE = 0.003
STEP_S = 0.05
HUNG_AFTER_S = 10


@dataclass(frozen=True)
class Listing:
    """Everything, at the start and after an outage. Hand what is news to `Watcher.await_settling`."""

    scans: dict[str, Stamp]
    mount: str


@dataclass(frozen=True)
class Arriving:
    name: str
    stamp: Stamp
    remark: str = ""


@dataclass(frozen=True)
class Settled:
    name: str
    stamp: Stamp


@dataclass(frozen=True)
class Gone:
    name: str


FolderEvent = Listing | Arriving | Settled | Gone


@dataclass
class _Unsettled:
    changed: float
    polled: bool  # a share may answer from a cache, so it is given longer
    open: bool = False


class Watcher(threading.Thread):
    def __init__(
        self,
        paths: Paths,
        settings: Settings,
        post: Callable[["Watcher", FolderEvent], None],
        mount: str,
        on_poll: Callable[[], None] = lambda: None,
    ) -> None:
        """`mount` is where the folder's disk or share was mounted when it was last listed."""
        super().__init__(daemon=True)
        self.settings = settings
        self._paths = paths
        self._post, self._on_poll = post, on_poll
        self._problem: str | None = None
        self._wake = threading.Event()
        self._closed = False
        self._asked: deque[str] = deque()
        self._tree: Tree | None = None
        self._listing = False
        self._events: FileEvents | None = None
        self._root: os.stat_result | None = None
        self._mount = mount
        self._had_scans = False
        self._active = time.monotonic()
        self._unsettled: dict[str, _Unsettled] = {}
        self._recent_scans: deque[str] = deque(maxlen=RECENT_SCANS)
        self._recent_folders: deque[str] = deque(maxlen=RECENT_FOLDERS)
        self._laps: list[Iterator[None]] = []

    @property
    def problem(self) -> str | None:
        active = max(self._active, tree.active if (tree := self._tree) else 0)
        return f"{self._paths.folder} does not answer." if time.monotonic() - active > HUNG_AFTER_S else self._problem

    @property
    def unreadable(self) -> dict[str, str]:
        """The files and subfolders that cannot be looked at, each with the cause."""
        return dict(tree.unreadable) if (tree := self._tree) else {}

    @property
    def passed_over(self) -> dict[str, str]:
        """Everything in the hot folder that is not taken for a scan or searched for scans, each with the reason."""
        unreadable = {name: f"it cannot be read: {cause}" for name, cause in self.unreadable.items()}
        return unreadable | (dict(tree.passed_over) if (tree := self._tree) else {})

    def await_settling(self, names: Iterable[str]) -> None:
        """Have each reported as `Settled` or `Gone`, even if it has not changed."""
        self._asked.extend(names)
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def run(self) -> None:
        next_poll = 0.0
        while not self._closed:
            self._wake.clear()
            try:
                if time.monotonic() >= next_poll:
                    next_poll = time.monotonic() + self.settings.watch.poll_s
                    self._on_poll()
                    self._poll()
                if self._tree:
                    self._follow_up(self._tree)
            except OSError as error:
                self._lose(f"{self._paths.folder} cannot be read: {error.strerror or error}.")
            self._active = time.monotonic()
            time.sleep(STEP_S)  # gathers a burst of events
            if not self._unsettled:
                self._wake.wait(min(next_poll - time.monotonic(), 1))
        self._lose(None)

    def _lose(self, problem: str | None) -> None:
        if self._tree:
            self._had_scans |= bool(self._tree.scans)
        self._problem, self._tree = problem, None
        self._unsettled.clear()
        if self._events:
            self._events.close()
            self._events = None

    def _poll(self) -> None:
        root = self._paths.folder.stat()
        if self._root is None or not os.path.samestat(root, self._root):
            # What an unmounted share leaves behind is an empty folder. That is an outage, not 20,000 deletions.
            self._lose(self._problem)
            vanished = self._had_scans or not os.path.ismount(self._mount)
            if vanished and not any(self._paths.folder.iterdir()):
                self._lose(f"{self._paths.folder} is now another, empty folder. Is its share mounted?")
                return
        self._root = root
        if (tree := self._tree) is None:
            self._list_everything()
            return
        self._had_scans = bool(tree.scans)  # if the folder goes during this poll, its scans seem deleted one by one
        for name in {"", *self._recent_folders}:
            folder = tree.folders.get(name)
            if folder and (time.monotonic() - folder.listed) * SHARE_OF_A_CORE > folder.listing_s:
                tree.list_folder(name)
            else:
                tree.list_if_changed(name)
        for name in {*self._recent_scans}:
            tree.look(name)
        for index, lap in enumerate((self._folder_dates, Tree.lap)):
            if self._advance(self._laps[index]):
                self._laps[index] = lap(tree)

    def _list_everything(self) -> None:
        skip = {self._paths.results, self._paths.state}
        tree = self._tree = Tree(self._paths.folder, self.settings, skip, self._changed)
        self._listing = True
        try:
            tree.list_folder("")
        finally:
            self._listing = False
        self._recent_scans.extend(heapq.nlargest(RECENT_SCANS, tree.scans, key=lambda name: tree.scans[name].modified))
        dates = {name: folder.modified for name, folder in tree.folders.items()}
        self._recent_folders.extend(heapq.nlargest(RECENT_FOLDERS, dates, key=dates.__getitem__))
        self._laps = [self._folder_dates(tree), tree.lap()]
        self._problem, self._mount = None, mount_point(self._paths.folder)
        if self.settings.watch.events:
            self._events = FileEvents(self._paths.folder, self._wake)
        self._post(self, Listing(dict(tree.scans), self._mount))

    def _folder_dates(self, tree: Tree) -> Iterator[None]:
        for name in list(tree.folders):
            if tree.list_if_changed(name):
                _remember(self._recent_folders, name)
            yield

    def _advance(self, lap: Iterator[None]) -> bool:
        """Go on for one poll's share of time, and say whether the lap is over."""
        period = self.settings.watch.poll_s
        cpu_limit, limit = time.thread_time() + SHARE_OF_A_CORE * period, time.monotonic() + min(period, 1) / 4
        return not any(time.thread_time() > cpu_limit or time.monotonic() > limit for _ in lap)

    def _changed(self, name: str, stamp: Stamp | None) -> None:
        if self._listing:
            return
        if stamp is None:
            self._unsettled.pop(name, None)
            self._post(self, Gone(name))
        elif name in self._unsettled:
            self._unsettled[name].changed = time.monotonic()
        else:
            self._unsettled[name] = _Unsettled(time.monotonic(), polled=True)
            _remember(self._recent_scans, name)
            _remember(self._recent_folders, name.rpartition("/")[0])
            self._post(self, Arriving(name, stamp))

    def _follow_up(self, tree: Tree) -> None:
        for name in self._events.take() if self._events else ():
            tree.visit(name)
            if scan := self._unsettled.get(name) or self._unsettled.get(name.rpartition("/")[0]):
                scan.polled = False
        while self._asked:
            if (name := self._asked.popleft()) in tree.scans:
                self._unsettled.setdefault(name, _Unsettled(time.monotonic(), polled=not self._events))
            else:
                self._post(self, Gone(name))
        for name, scan in list(self._unsettled.items()):
            if name in self._recent_scans or self._is_due(tree, name, scan):
                tree.look(name)
            if self._is_due(tree, name, scan) and not self._is_open(tree, name, scan) and tree.confirm(name):
                del self._unsettled[name]
                self._post(self, Settled(name, tree.scans[name]))

    def _is_due(self, tree: Tree, name: str, scan: _Unsettled) -> bool:
        if (stamp := tree.scans.get(name)) is None:
            return False
        watch = self.settings.watch
        needed = watch.folder_settle_s if stamp.is_folder else watch.settle_s + watch.poll_s * scan.polled
        return time.monotonic() - scan.changed >= needed

    def _is_open(self, tree: Tree, name: str, scan: _Unsettled) -> bool:
        patient = time.monotonic() - scan.changed < self.settings.watch.patience_s
        is_open = bool(patient and self._events and self._events.is_being_written(name))
        if is_open and not scan.open:
            scan.open = True
            self._post(self, Arriving(name, tree.scans[name], "still open for writing"))
        return is_open


def _remember(recent: deque[str], name: str) -> None:
    if name not in recent:
        recent.append(name)
