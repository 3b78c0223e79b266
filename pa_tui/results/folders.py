"""The names of a scan's results folder and of its runs."""

import hashlib
import os
import re
from pathlib import Path

from filelock import FileLock

RUN_NAME = re.compile(r"run-(\d+)-[a-z0-9-]+\.h5")
SCAN_FOLDER_NAME = re.compile(r".+-[0-9a-f]{10}")
LOCK, LOCK_SECONDS = ".lock", 30


def scan_folder(out: Path, source: Path) -> Path:
    return out / folder_name(source.resolve())


def folder_name(source: Path) -> str:
    """The hash of the scan's whole path keeps equal names in different folders apart."""
    return f"{safe_name(source.stem)}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:10]}"


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).lstrip(".-")[:48] or "scan"


def run_name(number: int, method: str) -> str:
    return f"run-{number:03d}-{method}.h5"


def run_number(name: str) -> int:
    """0 for a file that is not a run."""
    match = RUN_NAME.fullmatch(name)
    return int(match[1]) if match else 0


def run_files(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((path for path in folder.glob("run-*.h5") if run_number(path.name)), key=lambda p: run_number(p.name))


def folder_lock(folder: Path) -> FileLock:
    """Held briefly, to number a run or to edit the notes."""
    return FileLock(folder / LOCK, timeout=LOCK_SECONDS)
