"""NIfTI, ImageJ TIFF and MAT: the float32 values as stored, with their place in space, a frame at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path

import nibabel
import numpy as np
import scipy.io
import tifffile

from pa_tui.errors import ResultError
from pa_tui.export.names import description, image_name
from pa_tui.export.spacing import even_positions, resample
from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.results import Result
from pa_tui.results.appearance import upright

MM = 1e3
NIFTI1_LONGEST = 32_767
TIFF_BYTES = 2**32 - 2**26  # past this an ImageJ stack has one directory, and its planes follow each other
MAT_PART_BYTES = 1 << 26  # a MAT variable is written in one piece, so long series are split
MAT_BYTES = 2**31 - 1024  # MATLAB's limit for a variable


def write_nifti(result: Result, folder: Path) -> None:
    """(x, y, z[, frame]), a file for each wavelength, with both of NIfTI's transforms.

    The sform, which nibabel reads, gives the array's own x, y and z. 3D Slicer reads the qform, as long as the sform is
    not marked "scanner". Its slices have R and A to the left (A up in an axial one) and S up, so the qform makes half a
    turn, which mirrors nothing, to lay the image as it is on screen.
    """
    grid, interval = _even_grid(result), _frame_interval(result)
    half_turn = np.diag([1, -1, -1, 1] if grid.main_view == "yz" else [-1, 1, -1, 1])
    shape = grid.shape[::-1] + ((result.frames,) if result.frames > 1 else ())
    affine = nibabel.affines.from_matvec(np.diag(grid.steps * MM), [axis[0] * MM for axis in grid.axes])
    for kind, wavelength in product(result.volume_kinds, range(len(result.wavelengths_nm))):
        header = nibabel.Nifti1Header() if max(shape) <= NIFTI1_LONGEST else nibabel.Nifti2Header()
        header.set_data_dtype(np.float32)
        header.set_data_shape(shape)
        header.set_qform(half_turn @ affine, "scanner")
        header.set_sform(affine, "aligned")
        header.set_xyzt_units("mm", "sec" if interval else None)
        if interval:
            header["pixdim"][4] = interval
        header["descrip"] = description(result, kind)
        with (folder / f"{image_name(result, kind, wavelength)}.nii").open("wb") as file:
            header.write_to(file)
            for frame in range(result.frames):  # NIfTI's x varies fastest, as ours does
                file.write(_even_volume(result, grid, kind, frame, wavelength).data)


def write_tiff(result: Result, folder: Path) -> None:
    """An ImageJ hyperstack: frames, slices and a channel for each wavelength. It lies as on screen."""
    grid, channels = _even_grid(result), len(result.wavelengths_nm)
    view = grid.main_view
    order = ["xyz".index(name) for name in view] + [2 - VIEWS[view]]  # of the columns, rows and slices
    (columns, rows, slices), steps = (grid.axes[axis] for axis in order), grid.steps[order]
    shape = (result.frames, len(slices), channels, len(rows), len(columns))
    firsts = columns[0], -rows[-1] if view[1] == "y" else rows[0], slices[0]  # ImageJ's y can only grow downwards
    calibration = {
        f"{name}origin": float(-first / step) for name, first, step in zip("xyz", firsts, steps, strict=True)
    }
    info = f"Wavelengths in nm: {list(result.wavelengths_nm)}"
    if result.frame_times_s and result.frames > 1:
        info += f"\nFrame times in s: {list(result.frame_times_s)}"
    if interval := _frame_interval(result):
        calibration["finterval"] = interval

    def planes(kind: str) -> Iterator[np.ndarray]:
        for frame in range(result.frames):
            volumes = [_even_volume(result, grid, kind, frame, wavelength) for wavelength in range(channels)]
            for index, volume in product(range(len(slices)), volumes):
                yield upright(volume.take(index, VIEWS[view]), view)

    for kind in result.volume_kinds:
        tifffile.imwrite(
            folder / f"{image_name(result, kind)}.tif",
            planes(kind),
            shape=shape,
            dtype=np.float32,
            imagej=True,
            truncate=4 * prod(shape) > TIFF_BYTES,
            resolution=tuple(1 / (steps[:2] * MM)),
            metadata={
                "axes": "TZCYX",
                "unit": "mm",
                "spacing": float(steps[2] * MM),
                **calibration,
                "min": 0.0,
                "max": float(result.projection("ubp", grid.main_view).max()),
                "Info": f"{description(result, kind)}\n{info}",
            },
        )


def write_mat(result: Result, folder: Path) -> None:
    """Version 5, which MATLAB, Octave and SciPy all read: (x, y, z, frame), a file for each wavelength.

    MATLAB draws a first axis downwards, so `upright` adds the main view as (row, column, frame), lying as on screen.
    """
    grid, view = result.grid, result.grid.main_view
    times = np.array(result.frame_times_s or [np.nan] * result.frames)
    if 4 * grid.size > MAT_BYTES:
        raise ResultError(
            f"{result.path}: a MAT file holds no volume over 2 GiB. Open the result with MATLAB's h5read."
        )
    most = max(1, MAT_PART_BYTES // (4 * grid.size))
    parts = [range(first, min(first + most, result.frames)) for first in range(0, result.frames, most)]
    for kind, (wavelength, nm), frames in product(result.volume_kinds, enumerate(result.wavelengths_nm), parts):
        images = np.empty((len(frames), *grid.shape), np.float32)
        for place, frame in enumerate(frames):
            images[place] = result.volume(kind, frame, wavelength)
        shown = upright(np.moveaxis(images.max(1 + VIEWS[view]), 0, -1), view)
        variables = {
            kind: images.T if result.frames > 1 else images[0].T,
            "upright": shown if result.frames > 1 else shown[..., 0],
            **{f"{name}_mm": axis * MM for name, axis in zip("xyz", grid.axes, strict=True)},
            "frames": np.array(frames, float) + 1,
            "times_s": times[frames],
            "wavelength_nm": nm or np.nan,
            "description": description(result, kind),
        }
        digits = len(str(result.frames))
        span = f"_frames{frames.start + 1:0{digits}d}-{frames.stop:0{digits}d}" if len(parts) > 1 else ""
        scipy.io.savemat(folder / f"{image_name(result, kind, wavelength)}{span}.mat", variables)


def _frame_interval(result: Result) -> float | None:
    """In seconds, if the frames came at even steps."""
    times = np.array(result.frame_times_s or [])
    if len(times) < 2 or np.diff(times).min() <= 0 or even_positions(times) is not times:
        return None
    return float(np.diff(times).mean())


def _even_grid(result: Result) -> Grid:
    return replace(result.grid, z=even_positions(result.grid.z))


def _even_volume(result: Result, grid: Grid, kind: str, frame: int, wavelength: int) -> np.ndarray:
    return resample(result.volume(kind, frame, wavelength), 0, result.grid.z, grid.z)
