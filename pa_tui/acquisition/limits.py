"""How large a scan may be, and which values are believable."""

from math import prod

from pa_tui.errors import ScanError

LIMITS = {
    "detectors": 2_000_000,
    "samples": 1_000_000,
    "wavelengths": 1_000,
    "frames": 1_000_000,
    "values in a frame": 2**31,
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
    for what, count in dict(detectors=detectors, samples=samples, wavelengths=wavelengths, frames=frames).items():
        check_limit(what, count, remedy)
    check_limit("values in a frame", prod((wavelengths, detectors, samples)), remedy)
    if samples < 8:
        raise ScanError(f"{samples} samples are too few for a trace. Check input.axes.")


def check_plausible(what: str, value: float, remedy: str) -> None:
    low, high, unit = PLAUSIBLE[what]
    if not low <= value <= high:
        raise ScanError(f"the {what}, {value:g} {unit}, is implausible (expected {low:g} to {high:g}). {remedy}.")
