"""A scan is its data, not its path: its runs and annotations follow it when it is renamed or moved.

A copy, made while the original is still in place, is a scan of its own.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pa_tui.acquisition import Stamp
from pa_tui.errors import ResultError
from pa_tui.results import index
from pa_tui.results.folders import LOCK, folder_lock, run_files, run_name, run_number, scan_folder
from pa_tui.results.history import NOTES, Result, edit_notes, read_fingerprint, read_notes, read_runs, save_notes
from pa_tui.results.notes import Annotations, Notes, unverified

SAMPLED_SCANS = 20  # tried, to tell whether a results folder is that of a renamed hot folder


def identify(out: Path, source: Path, stamp: Stamp, fingerprint: str) -> Notes:
    """Record that the file holds those data, and bring over what they had under an earlier name.

    Nothing is written for a scan that has no history.
    """
    folder, source = scan_folder(out, source), source.resolve()
    notes = read_notes(folder)
    if (notes.stamp, notes.fingerprint) == (str(stamp), fingerprint):
        return notes
    cut_short = (notes.stamp, notes.fingerprint) == (str(unverified(stamp)), fingerprint)
    if cut_short or all(run.fingerprint != fingerprint for run in read_runs(folder)):
        for _ in index_folders(out):
            pass
        for key, earlier in index.folders_with(out, (fingerprint, stamp.size_and_date)):
            with suppress(ResultError):  # another scan's damaged notes do not fail this one
                if earlier != folder and _has_left(earlier, key):
                    _move(earlier, key, folder, source, stamp, fingerprint)
    if not folder.exists():
        return Notes()
    with edit_notes(folder) as notes:
        notes.source = str(source)
        notes.record_fingerprint(stamp, fingerprint)
    return notes


def index_folders(out: Path) -> Iterator[None]:
    """Add the folders that the index lacks, yielding after each."""
    for folder in index.unindexed(out):
        with suppress(ResultError, OSError):
            notes = read_notes(folder)
            for key in {notes.key, *notes.earlier, *(run.fingerprint for run in read_runs(folder))}:
                index.add(folder, key)
        yield


def follow_renamed_folder(scans: Path, out: Path) -> None:
    """If the folder `scans` was renamed from NAME, rename NAME-results beside it to `out`."""
    for earlier in sorted(scans.parent.glob("*-results")):
        before = earlier.with_name(earlier.name.removesuffix("-results"))
        if not before.exists() and any(
            (source := Result(run.path).source).is_relative_to(before)
            and read_fingerprint(scans / source.relative_to(before), run) == run.fingerprint
            for folder in islice(earlier.iterdir(), SAMPLED_SCANS)
            for run in islice(read_runs(folder), 1)
        ):
            earlier.rename(out)
            return


def _has_left(folder: Path, key: str) -> bool:
    """Whether that folder has something about those data, and its scan's file no longer holds them."""
    notes, run = read_notes(folder), next((run for run in read_runs(folder) if run.fingerprint == key), None)
    if not notes.source or not (run or notes.annotations_for(key).non_default):
        return False
    try:
        stamp = Stamp.of(notes.source)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    if run is None or (notes.fingerprint and notes.stamp == str(stamp)):
        return notes.key != key or notes.is_rewritten(stamp)
    return read_fingerprint(Path(notes.source), run) != key


def _move(earlier: Path, key: str, folder: Path, source: Path, stamp: Stamp, fingerprint: str) -> None:
    """The notes are copied, the runs moved, and only then the old notes cleared. After a kill, it is done again."""
    folder.mkdir(exist_ok=True)
    with folder_lock(min(earlier, folder)), folder_lock(max(earlier, folder)):
        old, new = read_notes(earlier), read_notes(folder)
        annotations = Annotations(**old.annotations_for(key).non_default)
        keeper, annotations.keeper = annotations.keeper, None
        number, names = max((run_number(path.name) for path in run_files(folder)), default=0), {}
        for run in reversed([run for run in read_runs(earlier) if run.fingerprint == key]):
            number = max(number + 1, run_number(run.path.name))
            names[run.path.name] = run_name(number, run.method)
        new.source = str(source)
        new.record_fingerprint(unverified(stamp), fingerprint)  # `identify` records the stamp once all is moved
        new.merge(annotations)
        new.keeper = new.keeper or names.get(keeper or "")
        new.self_checks |= {names[name]: old.self_checks.pop(name) for name in names.keys() & old.self_checks.keys()}
        save_notes(folder, new)
        for name, new_name in names.items():
            with suppress(FileNotFoundError):
                (earlier / name).with_suffix(".png").replace((folder / new_name).with_suffix(".png"))
            (earlier / name).replace(folder / new_name)
        old.annotations_for(key).clear()
        old.earlier.pop(key, None)
        save_notes(earlier, old)
        if not (old.non_default or old.earlier or run_files(earlier) or Path(old.source or "").exists()):
            with suppress(OSError):  # it may hold files of the user's own
                for name in (NOTES, LOCK):
                    (earlier / name).unlink(missing_ok=True)
                earlier.rmdir()
