"""The results folder, which is the record: a folder for each scan, with its runs and its notes."""

from pa_tui.results.folders import run_files, scan_folder
from pa_tui.results.history import Result, edit_notes, read_notes
from pa_tui.results.notes import Notes
from pa_tui.results.settings import resolve_settings, settings_digest

__all__ = [
    "Notes",
    "Result",
    "edit_notes",
    "read_notes",
    "resolve_settings",
    "run_files",
    "scan_folder",
    "settings_digest",
]
