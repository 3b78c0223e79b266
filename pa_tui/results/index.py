"""Which scans' folders know which data, so that finding a renamed scan does not open every result.

The index is a folder of empty files named `KEY.FOLDER`. It may be deleted at any time, and is then built again.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pa_tui.results.folders import SCAN_FOLDER_NAME

INDEX = ".pa-tui-index"


def add(folder: Path, key: str | None) -> None:
    """Does nothing until the first search has made the index."""
    with suppress(OSError):
        (folder.parent / INDEX / f"{key}.{folder.name}").touch()


def folders_with(out: Path, keys: Collection[str]) -> list[tuple[str, Path]]:
    """Each of those keys that is indexed, with its folder."""
    return sorted((key, out / name) for key, name in _entries(out) if key in keys)


def unindexed(out: Path) -> list[Path]:
    """The scans' folders that the index lacks. The index is made if there are any."""
    names = {name for name in _names(out) if SCAN_FOLDER_NAME.fullmatch(name)} - {name for _, name in _entries(out)}
    if names:
        with suppress(OSError):
            (out / INDEX).mkdir(exist_ok=True)
    return [out / name for name in names]


def _entries(out: Path) -> list[list[str]]:
    return [name.split(".", 1) for name in _names(out / INDEX) if name.find(".") > 0]


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (making 20,000 paths costs more than the listing)
    except OSError:
        return []
