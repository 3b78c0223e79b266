"""Locks that name their owner, and that the kernel clears when the owner dies."""

import fcntl
import os
import re
import socket
import time
from contextlib import suppress
from pathlib import Path

from pa_tui.errors import EngineError

OWNER = re.compile(r"pid \d+ of .*? on (?P<host>\S+), which watches")
RENEWED_WITHIN_S = 90  # NFS may show a file's date a minute late


class OtherHostError(EngineError):
    """The engine runs on another machine."""


class LockedError(EngineError):
    """Another engine has the lock."""


class Lock:
    def __init__(self, path: Path, folder: Path) -> None:
        self.path = path
        self._folder = folder
        self._descriptor: int | None = None

    def hold(self, wait: float = 0.0) -> None:
        """Take the lock, or take it again if its file was deleted. `wait` outlasts a look by `owner`."""
        if self._descriptor is not None and self._is_intact(self._descriptor):
            return
        self.release()
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            deadline = time.monotonic() + wait
            while not _try_lock(descriptor, fcntl.LOCK_EX):
                if time.monotonic() >= deadline:
                    raise LockedError(
                        f"{self.path.parent} is in use by another engine: {owner(self.path)}. Stop that one first."
                    )
                time.sleep(0.02)
            user = os.environ.get("USER") or f"user {os.getuid()}"
            name = f"pid {os.getpid()} of {user} on {socket.gethostname()}, which watches {self._folder}"
            os.ftruncate(descriptor, 0)
            os.write(descriptor, os.fsencode(name))
        except BaseException:
            os.close(descriptor)
            raise
        self._descriptor = descriptor

    def renew(self) -> None:
        """Show other hosts that it is held, since a share may keep each host's locks apart."""
        if self._descriptor is not None:
            os.utime(self._descriptor)

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.ftruncate(descriptor, 0)
            os.close(descriptor)

    def _is_intact(self, descriptor: int) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), self.path.stat())
        except OSError:
            return False


def owner(path: Path) -> str | None:
    """Who holds the lock, in words; None if nobody does."""
    try:
        with path.open("rb") as file:
            return None if _try_lock(file.fileno(), fcntl.LOCK_SH) else os.fsdecode(file.read())
    except FileNotFoundError:
        return None


def refuse_second_host(path: Path) -> None:
    """SQLite corrupts a store that two hosts open, as a home folder on NFS would let them."""
    with suppress(FileNotFoundError):
        held = OWNER.match(os.fsdecode(path.read_bytes()))
        renewed = abs(time.time() - path.stat().st_mtime) < RENEWED_WITHIN_S
        if held and held["host"] != socket.gethostname() and (renewed or owner(path)):
            raise OtherHostError(
                f"The engine for this folder runs on {held['host']}. Connect to it: ssh -t {held['host']}"
            )


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
