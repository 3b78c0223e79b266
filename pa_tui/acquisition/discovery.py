"""Which files and folders are scans, by their names alone."""

import os
import re
import stat
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Self

from pa_tui.config import Settings, settings_for_scan

TEXT_SUFFIXES = {".txt", ".csv", ".tsv", ".asc"}
SUFFIXES = {".hdf5", ".h5", ".hdf", ".mat", ".npy", ".npz", ".dat", ".bin", ".raw", ".nii", *TEXT_SUFFIXES}
PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")
PICTURES_ADVICE = "A scan is raw traces, one for each detector. `pa-tui clean-pictures` cleans reconstructed pictures"
TEMPORARY = re.compile(r"^[.~]|~$|\.(tmp|temp|part|partial|filepart|crdownload|swp)$|\.tmp\.\w+$", re.IGNORECASE)
NOT_DATA = re.compile(r"(readme|licen[cs]e|notes?|log)\.txt", re.IGNORECASE)
OUR_FILE = re.compile(r"run-\d{3,}-[a-z0-9-]+\.h5|runs(-\d+)?\.csv")
EXPORT_FOLDER = re.compile(r".+_run-\d{3,}-[a-z0-9-]+")
TIMED = re.compile(r"\D*\d\d?_\d\d?_\d\d?_\d{1,3}_(\d+)")  # data_23_59_59_900_17: name order would break at midnight
SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "@eadir"}


def is_temporary(name: str) -> bool:
    """Whether a name is hidden, or is one that copying tools use until they rename the finished file."""
    return bool(TEMPORARY.search(name))


class Stamp(NamedTuple):
    """Enough of a scan's `stat` to tell that it changed. No inode, since shares renumber theirs."""

    files: int  # in a scan that is a folder; -1 for a single file
    size: int
    modified: int
    touched: int  # ctime: it shows a replacement that kept the size and date, but a chmod moves it too

    @classmethod
    def of(cls, path: str | Path) -> Self:
        found = os.stat(path)  # noqa: PTH116 - making a Path costs more than the call
        if not stat.S_ISDIR(found.st_mode):
            return cls(-1, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        with os.scandir(path) as entries:
            files = [entry.stat() for entry in entries if entry.is_file() and not is_temporary(entry.name)]
        modified = max((file.st_mtime_ns for file in files), default=0)
        touched = max((file.st_ctime_ns for file in files), default=0)
        return cls(len(files), sum(file.st_size for file in files), modified, touched)

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split()))

    def __str__(self) -> str:
        return "{} {} {} {}".format(*self)

    @property
    def is_folder(self) -> bool:
        return self.files >= 0

    @property
    def written(self) -> float:
        """Unix time. Never in the future, or a scanner's fast clock would put old scans ahead of new ones."""
        return min(self.modified / 1e9, time.time())

    @property
    def size_and_date(self) -> str:
        """The part of the stamp that a rename or a chmod leaves unchanged."""
        return "{}_{}_{}".format(*self[:3])

    def is_rewritten(self, before: Self) -> bool:
        return self.size_and_date != before.size_and_date


def is_scan(path: Path, settings: Settings) -> bool:
    """Whether the path is a data file, or a folder that is one scan."""
    if passed_over(path, settings):
        return False
    return _is_scan_folder(path, _entries(path), settings) if path.is_dir() else True


def passed_over(path: Path, settings: Settings) -> str | None:
    """Why that file is no scan, or that folder is not searched, with the remedy where there is one."""
    if is_temporary(path.name):
        return "its name is hidden or temporary. Rename it"
    if path.is_dir():
        return _skipped_folder(path)
    if path.is_file():
        return _skipped_file(path, settings, _named_tables(settings))
    return "it is a link that leads nowhere" if path.is_symlink() and not path.exists() else "it is not a regular file"


def scan_path(path: Path, settings: Settings) -> Path:
    """The scan that a path belongs to: the folder for a file of an iThera scan, and otherwise the path itself."""
    in_ithera = path.suffix.lower() in (".msot", ".bin") and is_ithera(path.parent, settings)
    return path.absolute().parent if in_ithera else path


def find_scans(path: Path, settings: Settings) -> Iterator[Path]:
    """The file itself, whatever its name, or every scan under a folder, in natural order."""
    if not path.is_dir():
        yield scan_path(path, settings)
        return
    results = settings.output.folder and settings.output.folder.resolve()
    tables, seen, pending, root = _named_tables(settings), set(), [path], path.resolve()
    while pending:
        folder = pending.pop()
        real = folder.resolve()
        if real in seen or (real == results and folder != path):
            continue
        seen.add(real)  # links can form a loop
        entries = _entries(folder)
        if _is_scan_folder(folder, entries, settings):
            yield folder
            continue
        entries = [entry for entry in entries if not (entry.is_symlink() and is_second_name(Path(entry), root))]
        files = (Path(entry) for entry in entries if _is_file(entry))
        yield from (file for file in files if not _skipped_file(file, settings, tables))
        pending += [Path(entry) for entry in reversed(entries) if _is_folder(entry)]


def why_no_scans(folder: Path) -> str:
    """The message for a folder in which `find_scans` found nothing."""
    if any(Path(entry).suffix.lower() in PICTURE_SUFFIXES for entry in _entries(folder)):
        return f"{folder} holds no scans, only pictures. {PICTURES_ADVICE}."
    return f"{folder} holds no scans. Name the files, or add their ending to input.extensions."


def natural_key(name: str) -> str:
    """Sorts `a2` before `A10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name.lower())


def is_second_name(link: Path, root: Path) -> bool:
    """Whether a link under `root`, such as `latest`, leads to something that is found there anyway, or to a loop."""
    target = Path(os.path.realpath(link))
    hidden = target.is_relative_to(root) and any(map(is_temporary, target.relative_to(root).parts))  # as in git-annex
    return root.is_relative_to(target) or (target.is_relative_to(root) and not hidden)


def is_ithera(folder: Path, settings: Settings, entries: list[os.DirEntry[str]] | None = None) -> bool:
    """Whether a folder is an iThera scan, even one whose .bin has arrived and whose .msot has not."""
    suffixes = {entry.name[entry.name.rfind(".") :].lower() for entry in entries or _entries(folder)}
    if {".msot", ".bin"} <= suffixes:
        return True
    if not re.fullmatch(r"scan_\d+", folder.name, re.IGNORECASE):
        return False
    return bool({".msot", ".irf"} & suffixes) or (
        (samples := folder / f"{folder.name}.bin").exists() and not settings_for_scan(settings, samples).input.dtype
    )


def position_files(folder: Path, settings: Settings) -> list[Path]:
    """The data files directly in a folder, in natural order, or by the counter that follows a time of day."""
    tables = _named_tables(settings)
    files = (Path(entry) for entry in _entries(folder) if _is_file(entry))
    found = [file for file in files if not _skipped_file(file, settings, tables)]
    found = [file for file in found if ".nii" not in file.suffixes] or found  # beside other files, they are images
    counters = {int(match[1]): file for file in found if (match := TIMED.fullmatch(file.stem))}
    return [counters[counter] for counter in sorted(counters)] if len(counters) == len(found) else found


def _is_scan_folder(folder: Path, entries: list[os.DirEntry[str]], settings: Settings) -> bool:
    if is_ithera(folder, settings, entries):
        return True
    own = settings_for_scan(settings, folder)
    return own.input.folder_as_scan and not any(map(_is_folder, entries)) and bool(position_files(folder, own))


def _skipped_file(path: Path, settings: Settings, tables: set[Path]) -> str | None:
    if OUR_FILE.fullmatch(path.name):
        return "it is named like a result or a table of pa-tui's"
    if NOT_DATA.fullmatch(path.name):
        return "it is named like a text for people"
    if any(path.name == file.name and path.resolve() == file for file in tables):
        return "it is the coordinates file, or a spectrum"
    if any(fnmatchcase(path.name.lower(), pattern.lower()) for pattern in settings.input.ignore):
        return "its name fits input.ignore"
    suffix = path.suffix.lower()
    if (
        suffix in SUFFIXES
        or (suffix == ".gz" and path.name.lower().endswith(".nii.gz"))
        or any(
            suffix.lstrip(".") == extension.lower().lstrip("*.")
            for extension in settings_for_scan(settings, path).input.extensions
        )
    ):
        return None
    if suffix in PICTURE_SUFFIXES:
        return f"it is a picture. {PICTURES_ADVICE}"
    return "its ending is not a scan's. input.extensions adds others"


def _skipped_folder(folder: Path) -> str | None:
    if folder.name.lower() in SYSTEM_FOLDERS:
        return "it is a system folder"
    if EXPORT_FOLDER.fullmatch(folder.name):
        return "it is named like an export of pa-tui's"
    # iThera's software keeps its images inside a scan's folder, or beside the scans of a study.
    if folder.name == "RECONs" or (folder.name.lower() == "recons" and any(folder.parent.glob("*.msot"))):
        return "it holds iThera's own images"
    return None


def _named_tables(settings: Settings) -> set[Path]:
    named = [
        settings.array.positions,
        *settings.unmixing.spectra,
        *(table.get("array", {}).get("positions") for table in settings.profiles.values()),
    ]
    return {Path(name).resolve() for name in named if name}


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries in natural order; none if it is unreadable or has just gone."""
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not is_temporary(entry.name)]
    except OSError:
        return []
    return sorted(entries, key=lambda entry: natural_key(entry.name))


def _is_file(entry: os.DirEntry[str]) -> bool:
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()  # noqa: PTH113 (a looping link is neither)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return not _is_file(entry) and os.path.isdir(entry) and not _skipped_folder(Path(entry))  # noqa: PTH112
