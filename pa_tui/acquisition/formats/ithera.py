"""iThera MSOT scan folders: an XML description beside headerless samples."""

from base64 import b64decode
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree

from pa_tui.acquisition.containers.stored import raw_array
from pa_tui.acquisition.corrections import is_valid
from pa_tui.acquisition.frames import ORDER
from pa_tui.acquisition.limits import LIMITS, check_limit
from pa_tui.acquisition.model import MSOT_BAND, Recording, in_seconds
from pa_tui.acquisition.water import COLDEST, HOTTEST, speed_in_water
from pa_tui.errors import IncompleteScanError, ScanError
from pa_tui.flags import Flag

SAMPLE = np.dtype("<u2")


def read(folder: Path) -> Recording:
    description = _only_file(folder, ".msot", folder.name)
    samples_file = _only_file(folder, ".bin", description.stem)
    check_limit("bytes of text", description.stat().st_size)
    root = ElementTree.parse(description).getroot()
    projections = _all(root, "HARDWARE-DESC/FRAME-DESC/PROJECTION")
    positions = np.array([_numbers(projection, "VALUE") for projection in projections])
    wavelengths = _numbers(root, "MEASUREMENT-DESC/WAVELENGTHS/WAVELENGTH")
    samples = _number(root, "MEASUREMENT-DESC/RECORDED-LENGTH")
    if not (len(positions) and len(wavelengths) and samples and samples >= 1):
        raise ScanError(f"{description.name} lacks its detectors, wavelengths or record length. Copy it again.")

    pulses = _all(root, "ScanNode/ScanFrames/DataModelScanFrame/Frame")
    shape = (len(wavelengths), len(positions), int(samples))
    stored = samples_file.stat().st_size / (shape[1] * shape[2] * SAMPLE.itemsize)
    frames = int(min(len(pulses), stored)) // len(wavelengths)
    if not frames:
        raise IncompleteScanError(f"truncated: {samples_file.name} holds no whole frame. Wait, or copy it again.")
    interrupted = max(len(pulses), stored) > frames * len(wavelengths)

    def each_pulse(name: str) -> np.ndarray:
        values = [_number(pulse, name) for pulse in pulses[: frames * len(wavelengths)]]
        return np.array(values, float).reshape(frames, -1)

    power, factor = each_pulse("POWER"), each_pulse("OverallCorrectionFactor")
    rate = _number(root, "HARDWARE-DESC/SAMPLING-FREQUENCY")
    stamps = [pulse.get("timestamp", "") for pulse in pulses[: frames * len(wavelengths)]]
    return Recording(
        "iThera",
        raw_array(samples_file, 0, (frames, *shape), SAMPLE),
        ORDER,
        positions,
        sampling_rate=rate and rate * 1e6,
        speed_of_sound=_speed_of_sound(root, float(np.median(each_pulse("TEMPERATURE")))),
        wavelengths_nm=wavelengths,
        energy=power if is_valid(power).any() else factor,  # as PATATO chooses
        z=each_pulse("Z-POS")[:, 0] * 1e-3,
        times=in_seconds(np.array(stamps, float)) if all(map(str.isdecimal, stamps)) else None,
        impulse_response=_impulse_response(folder, description.stem, root),
        concave=True,
        filter="hilbert",
        band=MSOT_BAND,
        flags=[Flag("interrupted", f"interrupted sweep: kept {frames} whole frame{'s' * (frames > 1)}")]
        if interrupted
        else [],
        fingerprinted={"energy": factor if np.isfinite(factor).all() else power},
    )


def _files(folder: Path, suffix: str, stem: str) -> list[Path]:
    """The files with that ending; only those of that name, if there are any."""
    files = [
        path for path in folder.iterdir() if path.suffix.lower() == suffix and path.name[0] != "." and path.is_file()
    ]
    return [path for path in files if path.stem.lower() == stem.lower()] or sorted(files)


def _only_file(folder: Path, suffix: str, stem: str) -> Path:
    files = _files(folder, suffix, stem)
    if not files:
        raise IncompleteScanError(f"its {suffix} file is missing. Wait for it, or copy the whole folder again.")
    if len(files) > 1:
        raise ScanError(f"it holds {len(files)} {suffix} files. Give each scan a folder of its own.")
    return files[0]


def _impulse_response(folder: Path, stem: str, root: Element) -> np.ndarray | None:
    """Read the .irf file, or else the XML, in which some versions embed the response and others write "true"."""
    if files := _files(folder, ".irf", stem):
        response = np.fromfile(files[0], "<f8", LIMITS["samples"])
        if response.size < _numbers(root, "MEASUREMENT-DESC/RECORDED-LENGTH")[0]:
            response[:] = np.nan  # cut short, so its middle is not time zero: it will be flagged as invalid
    else:
        texts = (element.text or "" for element in root.iterfind(".//{*}ImpulseResponse"))
        response = np.frombuffer(b64decode(next((text for text in texts if len(text) > 64), "")), "<f8").copy()
    if not response.size:
        return None
    response[0] -= 1000 * (response[0] > 999)  # some files are marked by adding 1000 to the first value
    return response


def _speed_of_sound(root: Element, temperature: float) -> float | None:
    """The speed in water at that temperature, plus the two offsets that the scanner stores."""
    base, trim = _number(root, "HARDWARE-DESC/SPEED-OF-SOUND-BASE"), _number(root, "ScanNode/TrimSpeedOfSound")
    if not COLDEST < temperature < HOTTEST:
        return None
    return round(speed_in_water(temperature) + (base or 0) + (trim or 0), 1)


def _all(parent: Element, path: str) -> list[Element]:
    return parent.findall("/".join(f"{{*}}{name}" for name in path.split("/")))


def _numbers(parent: Element, path: str) -> np.ndarray:
    return np.array([float(element.text) for element in _all(parent, path) if element.text])


def _number(parent: Element, path: str) -> float | None:
    return next(map(float, _numbers(parent, path)), None)
