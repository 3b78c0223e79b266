"""Writing a file so that it appears whole."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

UNFINISHED_NAME = re.compile(r"\.[0-9a-f]{16}\.(partial|writing)")


@contextmanager
def partial_file(out: Path) -> Iterator[Path]:
    """A temporary name in `out`, removed unless it is published. Its lock keeps `remove_leftovers` away."""
    out.mkdir(parents=True, exist_ok=True)
    path = out / f".{secrets.token_hex(8)}.partial"
    lock = path.with_suffix(".writing")
    try:
        with FileLock(lock):
            yield path
    finally:
        path.unlink(missing_ok=True)
        lock.unlink(missing_ok=True)


def publish(partial: Path, path: Path) -> None:
    """Rename only once the bytes are on the disk, so that a power cut leaves no hollow file."""
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def write_whole(path: Path, text: str) -> None:
    with partial_file(path.parent) as partial:
        partial.write_text(text, "utf-8")
        publish(partial, path)


def remove_leftovers(out: Path) -> None:
    """Delete the unfinished files of writers that were killed."""
    for stem in {path.with_suffix("") for path in out.glob(".*") if UNFINISHED_NAME.fullmatch(path.name)}:
        lock = stem.with_suffix(".writing")
        with suppress(OSError), FileLock(lock, blocking=False):  # a lock that is held raises an OSError too
            stem.with_suffix(".partial").unlink(missing_ok=True)
            lock.unlink()
