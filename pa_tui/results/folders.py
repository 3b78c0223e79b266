"""Where a scan's runs live, and how files get there whole."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

RUN_NAME = re.compile(r"run-(\d+)-[a-z0-9-]+\.h5")
UNFINISHED_NAME = re.compile(r"\.[0-9a-f]{16}\.(partial|writing)")
LOCK_SECONDS = 30


def scan_folder(out: Path, source: Path) -> Path:
    """The hash of the scan's whole path keeps equal names in different folders apart."""
    source = source.resolve()
    name = re.sub(r"[^\w.-]+", "_", source.stem).lstrip(".-")[:48] or "scan"
    return out / f"{name}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:10]}"


def run_number(name: str) -> int:
    """0 for a file that is not a run."""
    match = RUN_NAME.fullmatch(name)
    return int(match[1]) if match else 0


def run_files(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((path for path in folder.glob("run-*.h5") if run_number(path.name)), key=lambda p: run_number(p.name))


def folder_lock(folder: Path) -> FileLock:
    """Held briefly, to number a run or to edit the notes."""
    return FileLock(folder / ".lock", timeout=LOCK_SECONDS)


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


def remove_leftovers(out: Path) -> None:
    """Delete the unfinished files of writers that were killed."""
    for stem in {path.with_suffix("") for path in out.glob(".*") if UNFINISHED_NAME.fullmatch(path.name)}:
        lock = stem.with_suffix(".writing")
        with suppress(OSError), FileLock(lock, blocking=False):  # a lock that is held raises an OSError too
            stem.with_suffix(".partial").unlink(missing_ok=True)
            lock.unlink()
