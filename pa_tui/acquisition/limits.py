"""How large a scan may be, and which values are believable."""

import os

from pa_tui.errors import ScanError

LIMITS = {
    "detectors": 2_000_000,
    "samples": 1_000_000,
    "wavelengths": 1_000,
    "frames": 1_000_000,
    "values in a frame": 2**32,
    "voxels": 2**30,
    "voxels along an axis": 2**15,
    "bytes to read at once": 2**32,
    "bytes of text": 2**29,
}
PLAUSIBLE = {
    "sampling rate": (1e5, 2e10, "Hz"),
    "speed of sound": (300.0, 7000.0, "m/s"),
    "delay": (-1e-2, 1e-2, "s"),
    "array's size": (1e-4, 2.0, "m"),
}


def check_limit(what: str, count: float, remedy: str = "Split the scan, or check the file") -> None:
    if count > LIMITS[what]:
        raise ScanError(f"{count:,.0f} {what} is past the limit of {LIMITS[what]:,}. {remedy}.")


def check_size(frames: int, wavelengths: int, detectors: int, samples: int) -> None:
    remedy = "Check input.axes, or split the scan"
    counts = {"detectors": detectors, "samples": samples, "wavelengths": wavelengths, "frames": frames}
    for what, count in counts.items():
        check_limit(what, count, remedy)
    values = wavelengths * detectors * samples
    check_limit("values in a frame", values, remedy)
    if 4 * values > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise ScanError(f"one frame takes {4 * values / 1e9:.1f} GB, more than this machine's memory. {remedy}.")
    if samples < 8:
        raise ScanError(f"{samples} samples are too few for a trace. Check input.axes.")


def check_plausible(what: str, value: float, remedy: str) -> None:
    low, high, unit = PLAUSIBLE[what]
    if not low <= value <= high:
        raise ScanError(f"the {what}, {value:g} {unit}, is implausible (expected {low:g} to {high:g}). {remedy}.")
