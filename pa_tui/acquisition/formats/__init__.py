"""One reader for each format, chosen by content. Each returns a `Recording` from the file's header."""

from pathlib import Path

from pa_tui.acquisition.axes import Expected, name_axes
from pa_tui.acquisition.containers import container
from pa_tui.acquisition.containers.stored import Stored, joined, reading
from pa_tui.acquisition.discovery import PICTURE_SUFFIXES, PICTURES_ADVICE, is_ithera, position_files
from pa_tui.acquisition.formats import plain
from pa_tui.acquisition.frames import ORDER, ordered
from pa_tui.acquisition.limits import check_size
from pa_tui.acquisition.model import Recording
from pa_tui.config import Settings
from pa_tui.errors import IncompleteScanError, ScanError
from pa_tui.flags import Flag


def read_header(path: Path, settings: Settings) -> Recording:
    """Describe a scan with the reader for its format. Readers are imported when needed, for a quick start."""
    if path.is_dir():
        if not is_ithera(path, settings):
            return _read_position_folder(path, settings)
        from pa_tui.acquisition.formats import ithera

        return ithera.read(path)
    kind = container(path)
    if kind is None and path.suffix.lower() in PICTURE_SUFFIXES and not settings.input.dtype:
        raise ScanError(f"it is a picture. {PICTURES_ADVICE}.")
    if kind is None or (kind == "NIfTI" and settings.input.dtype and settings.input.header_bytes):
        return plain.read_headerless(path, settings)
    if kind == "HDF5":
        from pa_tui.acquisition.containers.hdf5 import open_hdf5
        from pa_tui.acquisition.formats import ipasc, kwave, patato, simpa

        with open_hdf5(path) as file:
            if "ubp" in file and "format_version" in file.attrs:
                raise ScanError("it is a pa-tui result, not a scan. `pa-tui export` and `pa_tui.Result` open it.")
            for reader in (ipasc, patato, kwave, simpa):
                if reader.recognises(file):
                    return reader.read(path, file)
    return plain.read_variable(path, kind, settings.input.variable)


def _read_position_folder(folder: Path, settings: Settings) -> Recording:
    """Read a folder with one file for each scan position, joining the files along the detector axis."""
    files = position_files(folder, settings)
    if not settings.input.folder_as_scan or not files:
        raise ScanError("it is a folder, not one scan. If each file in it is a position, set input.folder_as_scan.")
    parts: list[Stored] = []
    per_file = settings.array.elements and settings.array.elements // len(files)
    for path in files:
        with reading(path):
            recording = read_header(path, settings)
            # Only the first file is judged by its samples, so that all are read alike.
            count = parts[0].shape[2] if parts else settings.array.columns or per_file
            axes = name_axes(recording, settings.input.axes, Expected(count))
            parts.append(ordered(recording.data, axes.names))
        if len(parts) == 1:
            origin = axes.origin
            doubts = [Flag("axes_assumed", f"{axes.doubt}; input.axes confirms it")] if axes.doubt else []
        if parts[-1].shape != parts[0].shape:
            raise (IncompleteScanError if path == files[-1] else ScanError)(
                f"{path.name} holds {recording.data.listed_shape} values, unlike {files[0].name}. "
                "Wait for it, or move the odd file out of the folder."
            )
    frames, wavelengths, columns, samples = parts[0].shape
    check_size(frames, wavelengths, columns * len(parts), samples)
    return Recording(
        f"folder of {len(files)} {recording.format} files",
        joined(parts, ORDER.index("detector")),
        ORDER,
        axes_origin=origin,
        sampling_rate=recording.sampling_rate,
        speed_of_sound=recording.speed_of_sound,
        delay=recording.delay,
        wavelengths_nm=recording.wavelengths_nm,
        columns=columns,
        flags=[*doubts, *recording.flags],
    )
