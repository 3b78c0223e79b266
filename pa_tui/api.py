"""pa-tui for notebooks and scripts. These names are also importable from `pa_tui` itself."""

import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from pa_tui.acquisition import Acquisition, open_array, open_scan
from pa_tui.acquisition.discovery import scan_path
from pa_tui.acquisition.pictures import as_stack, read_stack
from pa_tui.acquisition.summary import facts
from pa_tui.config import Settings, load_settings, override, settings_for_scan
from pa_tui.config.keys import flatten
from pa_tui.errors import ScanError, SettingsError
from pa_tui.flags import Flag
from pa_tui.geometry.grid import Grid
from pa_tui.metrics import Metrics
from pa_tui.metrics.contrast import choose_boxes, contrast_scores
from pa_tui.pipeline import calibration, pictures, run
from pa_tui.pipeline.assumptions import completed
from pa_tui.pipeline.batches import Shots, read_shot
from pa_tui.pipeline.calibration import Calibration
from pa_tui.pipeline.device import Device, choose_device, run_on_device
from pa_tui.pipeline.imaging import Imager
from pa_tui.pipeline.pictures import Pictures
from pa_tui.pipeline.reporter import Reporter
from pa_tui.pipeline.scoring import similarity_scores
from pa_tui.pipeline.verdict import Evidence
from pa_tui.progress import Report, ignore
from pa_tui.recon.projections import first_projections
from pa_tui.results import Result
from pa_tui.results.needs import Needs

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Scan:
    """A scan's header, as its settings explain it. Frames are read when they are reconstructed."""

    acquisition: Acquisition
    settings: Settings

    def __repr__(self) -> str:
        return f"<Scan {self.acquisition.source.name}: {'; '.join(fact.text for fact in facts(self.acquisition))}>"


@dataclass(frozen=True, eq=False)
class Image:
    """One frame at one wavelength. Arrays are float32 (z, y, x); take amplitudes from `ubp`, not from `clean`."""

    ubp: np.ndarray = field(repr=False)
    clean: np.ndarray | None = field(repr=False)
    grid: Grid
    projections: dict[str, dict[str, np.ndarray]] = field(repr=False)  # by "ubp" or "clean", then by view
    flags: tuple[Flag, ...] = ()
    evidence: Evidence | None = field(default=None, repr=False)

    @property
    def verdict(self) -> str | None:
        """Whether `clean` is "better", the "same" or "worse" than `ubp`. `score` gives the reason."""
        return score(self).get("verdict")


def load(
    path: PathLike | ArrayLike,
    settings: Mapping[str, Any] | None = None,
    *,
    config: PathLike | None = None,
    positions: ArrayLike | None = None,
) -> Scan:
    """Open a scan's file, or take an array of traces as if it were a bare file.

    `settings` are dotted keys, as for `--set`; no configuration file is read unless it is named. `positions` are the
    detectors' (N, 3) coordinates in metres, in place of `array.shape`.
    """
    given = _settings(settings, config)
    listed = None if positions is None else _as_array(positions, "positions")
    if not isinstance(path, str | os.PathLike):
        return Scan(open_array(_as_array(path, "traces"), given, listed), given)
    chosen = settings_for_scan(given, source := scan_path(Path(path), given))
    return Scan(open_scan(source, chosen, positions=listed), chosen)


def reconstruct(scan: Scan, frame: int = 0, wavelength: int = 0) -> Image:
    """The direct image, by universal back-projection."""
    return clean(scan, "ubp", frame, wavelength)


def clean(
    scan: Scan, method: str | None = None, frame: int = 0, wavelength: int = 0, *, report: Report = ignore
) -> Image:
    """The direct and the cleaned image, by that method or the scan's own. Nothing is written."""
    shot, acquisition, reporter = _read_shot(scan, frame, wavelength), scan.acquisition, Reporter(report)
    settings = override(scan.settings, {"method": method}) if method else scan.settings

    def attempt(device: Device) -> Image:
        reporter.losses.clear()
        imager = Imager(
            completed(acquisition, settings, device.torch, settings.output.folder), settings, device.torch, reporter
        )
        images = imager.images(shot)
        volumes = {kind: each.volumes[0].cpu().numpy() for kind, each in images.items() if each.volumes is not None}
        projections = {kind: first_projections(each.projections) for kind, each in images.items()}
        flags = (*imager.flags, *device.flags)
        return Image(volumes["ubp"], volumes.get("clean"), acquisition.layout.grid, projections, flags, imager.evidence)

    _warn_if_gpu_is_unused(settings)
    with Needs.of(acquisition, settings).explaining_lack_of_memory():
        return run_on_device(settings.device, attempt)


def clean_pictures(
    full: PathLike | ArrayLike,
    *subsets: PathLike | ArrayLike,
    settings: Mapping[str, Any] | None = None,
    config: PathLike | None = None,
    report: Report = ignore,
) -> Pictures:
    """Clean reconstructed pictures: folders, files or arrays of (pictures, rows, columns).

    ZS-A2A also needs the same pictures from two subsets of the detectors. With `{"method": "pat-adn"}` none are needed.
    """
    given = _settings(settings, config)
    _warn_if_gpu_is_unused(given)
    stack, *others = (
        read_stack(Path(each))[0] if isinstance(each, str | os.PathLike) else as_stack(_as_array(each, "pictures"))
        for each in (full, *subsets)
    )
    return pictures.clean_pictures(stack, others, given, report)


def calibrate(
    scan: Scan,
    frame: int | None = None,
    wavelength: int = 0,
    *,
    hold: Iterable[str] = (),
    water_celsius: float | None = None,
    body: bool = False,
    pictures: bool = True,
) -> Calibration:
    """The settings that focus the scan, from its middle frame unless one is given. Nothing is written.

    `hold` names what is known: "radius", "delay", "speed", "ovality", "filter" or "body". `body` asks for a
    candidate in which the body has a speed of its own.
    """
    shot = _read_shot(scan, frame, wavelength)
    _warn_if_gpu_is_unused(scan.settings)
    find = partial(calibration.calibrate, hold=hold, water_celsius=water_celsius, body=body, pictures=pictures)
    return run_on_device(scan.settings.device, lambda device: find(scan.acquisition, scan.settings, shot, device.torch))


def score(image: Image, reference: Image | np.ndarray | None = None) -> Metrics:
    """The verdict and CNR; with a dense scan's image or a (z, y, x) array as the reference, PSNR and SSIM too."""
    if not isinstance(image, Image) or not isinstance(reference, Image | np.ndarray | None):
        raise TypeError("Give images from pa_tui.reconstruct or pa_tui.clean. A Result has its scores in .metrics.")
    regions = choose_boxes(image.projections["ubp"][image.grid.main_view], image.grid)
    scores = contrast_scores(image.projections, regions, image.grid)
    if image.evidence:  # judged afresh, so that `dataclasses.replace(image, clean=own)` judges one's own image
        cleaned = None if image.clean is None else torch.tensor(image.clean[None], dtype=torch.float32)
        scores |= image.evidence.judge(torch.tensor(image.ubp[None], dtype=torch.float32), cleaned)
    if reference is None:
        return scores
    truth = reference.ubp if isinstance(reference, Image) else reference
    if truth.shape != image.ubp.shape:
        raise SettingsError(f"The reference is {truth.shape} and the image {image.ubp.shape}. Put them on one grid.")
    volumes = {
        kind: torch.from_numpy(each) for kind, each in (("ubp", image.ubp), ("clean", image.clean)) if each is not None
    }
    return scores | similarity_scores(volumes, torch.tensor(truth, dtype=torch.float32), "given")


def process(
    path: PathLike,
    out: PathLike = "results",
    settings: Mapping[str, Any] | None = None,
    *,
    config: PathLike | None = None,
    report: Report = ignore,
) -> Result:
    """Every frame and wavelength of a scan into a result file, as the hot folder would make it."""
    if not isinstance(path, str | os.PathLike):
        raise ScanError(
            "A result refers to its scan's file, so process takes a path. For an array, use load and clean."
        )
    given = _settings(settings, config)
    _warn_if_gpu_is_unused(given)
    return run.process(scan_path(Path(path), given), given, Path(out), report, overrides=settings)


def _read_shot(scan: Scan, frame: int | None, wavelength: int) -> Shots:
    if not isinstance(scan, Scan):
        raise TypeError(f"Give a Scan from pa_tui.load, not a {type(scan).__name__}. Pictures go to clean_pictures.")
    acquisition = scan.acquisition
    frame = acquisition.frames // 2 if frame is None else frame
    for name, index, count in (
        ("frame", frame, acquisition.frames),
        ("wavelength", wavelength, len(acquisition.wavelengths_nm)),
    ):
        if not 0 <= index < count:
            raise SettingsError(f"{acquisition.source.name} has no {name} {index}. Give one from 0 to {count - 1}.")
    return read_shot(acquisition, frame, wavelength)


def _warn_if_gpu_is_unused(settings: Settings) -> None:
    if notice := choose_device(settings.device).notice:
        warnings.warn(notice, RuntimeWarning, stacklevel=3)


def _as_array(given: object, what: str) -> np.ndarray:
    with suppress(ValueError):  # rows of different lengths
        values = given.numpy(force=True) if isinstance(given, torch.Tensor) else np.asarray(given)
        if values.dtype.kind in "iuf" and values.ndim and values.size:
            return values
    raise ScanError(f"The {what} must be an array of real numbers, which this {type(given).__name__} is not.")


def _settings(settings: Mapping[str, Any] | None, config: PathLike | None) -> Settings:
    """Arrays and NumPy's scalars count as lists and numbers."""
    settings = {
        key: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for key, value in flatten(settings or {})
    }
    if isinstance(settings.get("array.positions"), list):
        raise SettingsError("array.positions names a file. Give coordinates in metres as load(..., positions=array).")
    return load_settings(None if config is None else Path(config), settings)
