"""Stacks of reconstructed pictures, for those who have no raw traces."""

from pathlib import Path

from pa_tui.acquisition.discovery import is_temporary

PICTURE_SUFFIXES = {".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg"}
PICTURES_ADVICE = "A scan is raw traces, one for each detector. `pa-tui clean-pictures` cleans reconstructed pictures."


def picture_files(folder: Path) -> list[Path]:
    return [
        path for path in folder.glob("*") if path.suffix.lower() in PICTURE_SUFFIXES and not is_temporary(path.name)
    ]
