"""Whether results can be written."""

import errno
import logging
import os
import shutil
import time
from contextlib import suppress

from pa_tui.engine.lock import Lock, LockedError
from pa_tui.engine.paths import Paths, mount_point
from pa_tui.engine.store.transitions import Store
from pa_tui.errors import EngineError
from pa_tui.shares import PATIENCE_S, Share

log = logging.getLogger(__name__)

LOCK = ".pa-tui.lock"
LONGEST_BACKOFF_S = 30
FULL_BYTES = 2**20
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)


class ResultsDisk:
    def __init__(self, paths: Paths, store: Store) -> None:
        self.free: int | None = None
        self.reachable = False  # what it lists is the truth, though it may be full
        self.problem: str | None = None
        self.share = Share(PATIENCE_S)  # every call on the results folder goes through this
        self._folder = paths.results
        self._store = store
        self._mount_key = f"mount of {paths.results.as_uri()}"
        self._lock = Lock(paths.results / LOCK, paths.folder)
        self._reconciled = False
        self._refusal = 0.0, 0.0, ""  # until when, for how long, and why

    def open(self, required: bool, at_start: bool) -> None:
        """Without a store to go by, the folder is `required`. Else a failure only holds the queue."""
        try:
            self._reach(wait=1)
        except LockedError:
            if required or at_start:
                raise
        except OSError as error:
            if required:
                cause = f"Cannot write to {self._folder}: {error.strerror or error}."
                raise EngineError(f"{cause} Name another results folder with --out or output.folder.") from None

    def check(self, min_free_gb: float) -> bool:
        """Says whether the store should be compared with the folder: at the start, and after any absence."""
        before = self.problem
        try:
            self._reach()
            self.problem = self._lack_of_room(min_free_gb)
        except (OSError, LockedError) as error:
            self.reachable = self._reconciled = False
            self.problem = f"Cannot write to {self._folder}: {getattr(error, 'strerror', None) or error}"
        if (self.problem is None) != (before is None):
            log.warning("%s", f"Holding the queue. {self.problem}" if self.problem else "Results can be written again")
        due = self.reachable and not self._reconciled
        self._reconciled = self.reachable
        return due

    def refused(self, cause: str) -> None:
        """A write failed although the disk looked fine, as under a quota. Try again, less and less often."""
        until, wait, _ = self._refusal
        wait = min(2 * wait, LONGEST_BACKOFF_S) if time.monotonic() < until + 10 * LONGEST_BACKOFF_S else 0
        self.problem = f"Cannot write to {self._folder}: {cause}"
        self._refusal = time.monotonic() + max(wait, 2), max(wait, 2), self.problem

    def is_there(self) -> bool:
        return self.share.call((self._folder / LOCK).exists)

    def close(self) -> None:
        with suppress(TimeoutError):
            self.share.call(self._lock.release)

    def _reach(self, wait: float = 0) -> None:
        if not self.is_there():
            self._reconciled = False
            self.share.call(self._make, self._store.get(self._mount_key))
        self.share.call(self._lock.hold, wait)
        self.free = self.share.call(shutil.disk_usage, self._folder).free
        if not self.reachable:
            self._store.set(self._mount_key, self.share.call(mount_point, self._folder))
        self.reachable = True

    def _make(self, mount: str | None) -> None:
        # Files written to a bare mount point would vanish under the disk when it returns.
        if mount and not os.path.ismount(mount):
            raise OSError(f"{mount} is no longer mounted")
        self._folder.mkdir(parents=True, exist_ok=True)

    def _lack_of_room(self, min_free_gb: float) -> str | None:
        if time.monotonic() < self._refusal[0]:
            return self._refusal[2]
        if not self.share.call(os.access, self._folder, os.W_OK):
            return f"{self._folder} is read-only."
        if self.free is not None and self.free < min_free_gb * 1e9:
            return f"Only {self.free / 1e9:.1f} GB is free in {self._folder}, below output.min_free_gb. Make room."
        if self.free is not None and self.free < FULL_BYTES:
            return f"{os.strerror(errno.ENOSPC)} in {self._folder}. Make room."
        return None


def lack_of_room_in(text: str) -> str | None:
    """By the text, because HDF5 often gives the system's error in no other way."""
    return next((cause for cause in map(os.strerror, NO_ROOM) if cause in text), None)
