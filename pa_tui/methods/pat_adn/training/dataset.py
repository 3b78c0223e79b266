"""The sparse-view and full-view images that PAT-ADN learns from, unpaired, and those held out to score it."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pa_tui.acquisition import find_scans, open_scan
from pa_tui.acquisition.coordinates import read_positions
from pa_tui.acquisition.detectors import parametric
from pa_tui.acquisition.pictures import MAX_PIXELS, SMALLEST_SIDE, find_images, read_images
from pa_tui.config import Settings, settings_for_scan
from pa_tui.errors import ScanError, SettingsError
from pa_tui.geometry.grid import VIEWS
from pa_tui.methods.pat_adn.card import Purpose
from pa_tui.methods.pat_adn.inference import to_unit
from pa_tui.pipeline.assumptions import completed
from pa_tui.pipeline.batches import load_frame
from pa_tui.progress import Tick
from pa_tui.recon.backproject import backproject

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 64  # images
MAX_FRAMES = 200  # of one scan, evenly spread
FAINT = 0.05  # of a volume's peak: scaled to its own maximum, a fainter slice would be all artifact
T = TypeVar("T")


@dataclass
class Dataset:
    """Lists of (y, x) images on the CPU. Those for training are in 0..1; those held out keep their scale and sign."""

    purpose: Purpose
    sparse: list[Tensor] = field(default_factory=list)
    full: list[Tensor] = field(default_factory=list)
    held_sparse: list[Tensor] = field(default_factory=list)
    held_full: list[Tensor] = field(default_factory=list)
    paired: bool = True  # the held-out lists show the same objects
    one_scale: bool = True  # and on one amplitude scale
    view: str = "xz"  # says which way is up; image files have their top row first, as this view has
    pixels: int = 0
    origins: list[tuple[str, tuple[int, ...]]] = field(default_factory=list)

    def add(self, side: list[Tensor], images: Tensor, source: Path) -> None:
        self.pixels += images.numel()
        self.origins.append((source.name, tuple(images.shape[1:])))
        if self.pixels > MAX_PIXELS:
            raise ScanError(f"{source} takes the images past the limit of {MAX_PIXELS:,} pixels. Train on fewer.")
        images = images[images.amax((1, 2)) > 0]
        side += to_unit(images).half() if side is self.sparse or side is self.full else images

    def finish(self, source: str) -> "Dataset":
        if not (self.sparse and self.full and self.held_sparse and self.held_full):
            raise ScanError(f"{source}: too few images that are not empty to train on and to hold out. Add more.")
        self.held_sparse, self.held_full = (_spread(side, MAX_HELD_OUT) for side in (self.held_sparse, self.held_full))
        return self

    def digest(self) -> str:
        """A hash of the files' names and shapes. Pixels are left out: they differ a little between devices."""
        return hashlib.sha256(repr((self.origins, self.purpose, self.paired)).encode()).hexdigest()

    def crop_shape(self, largest: int) -> tuple[int, int]:
        rows, columns = np.min([image.shape for image in self.sparse + self.full], axis=0).clip(max=largest) // 4 * 4
        return int(rows), int(columns)


def from_scans(folder: Path, views: int, settings: Settings, device: torch.device, tick: Tick) -> Dataset:
    """Each scan gives sparse images, full images or validation pairs, so that no object is seen both ways."""
    if not folder.is_dir():
        raise SettingsError(f"{folder} is not a folder. Give a folder of full-view scans.")
    scans = list(find_scans(folder, settings))
    if len(scans) < 3:
        raise SettingsError(
            f"{folder} holds {len(scans)} scans. Training needs 3 or more: one for each side, and one to hold out."
        )
    held = min(max(1, round(HELD_OUT_SHARE * len(scans))), MAX_HELD_OUT)
    data, first = Dataset(Purpose()), None
    for rank, index in enumerate(np.random.default_rng(settings.seed).permutation(len(scans))):
        scan = scans[index]
        for purpose, view, sparse, full in _reconstruct(scan, views, settings_for_scan(settings, scan), device):
            if first is None:
                data.purpose, data.view, first = purpose, view, scan
            elif differences := data.purpose.differences(purpose):
                raise ScanError(
                    f"{scan} differs from {first}, which sets the training for {' and '.join(differences)}. "
                    "Train on scans from one array, with one filter and pixel size."
                )
            if rank < held:
                data.add(data.held_sparse, sparse, scan)
                data.add(data.held_full, full, scan)
            else:
                data.add(*((data.sparse, sparse) if rank % 2 else (data.full, full)), scan)
        tick((rank + 1) / len(scans))
    return data.finish(str(folder))


def from_images(folders: Sequence[Path], purpose: Purpose, paired: bool, variable: str | None, tick: Tick) -> Dataset:
    """From the sparse folder and the full one. The last tenth of each is held out, in whole files where it can be."""
    data = Dataset(purpose, paired=paired, one_scale=False)
    listings = [find_images(folder) for folder in folders]
    done, total = 0, sum(map(len, listings))
    for files, side, held in zip(listings, (data.sparse, data.full), (data.held_sparse, data.held_full), strict=True):
        for rank, path in enumerate(files):
            images = torch.tensor(read_images(path, variable))
            kept = _kept(len(images)) if len(files) == 1 else len(images) * (rank < _kept(len(files)))
            data.add(side, images[:kept], path)
            data.add(held, images[kept:], path)
            done += 1
            tick(done / total)
    names = [
        [path.relative_to(folder).with_suffix("") for path in files]
        for folder, files in zip(folders, listings, strict=True)
    ]
    same_shapes = [image.shape for image in data.held_sparse] == [image.shape for image in data.held_full]
    if paired and not (same_shapes and (names[0] == names[1] or total == 2)):
        raise SettingsError(
            f"--paired needs the same file names and image sizes in {folders[0]} and {folders[1]}. "
            "Match them, or leave the option out."
        )
    return data.finish(" and ".join(map(str, folders)))


def stated_purpose(views: int | None, settings: Settings) -> Purpose:
    """Images do not say how they were made, so the settings are taken to describe the sparse array."""
    array, rest = settings.array, (settings.signal.filter, settings.grid.spacing_mm)
    if views and array.shape:
        return Purpose.of_array(parametric(array, views, None), *rest)
    if array.positions and len(positions := read_positions(array.positions, array)) == views:
        return Purpose.of_array(positions, *rest)
    return Purpose(views=views, filter=rest[0], pixel_mm=rest[1])


def _reconstruct(
    scan: Path, views: int, settings: Settings, device: torch.device
) -> Iterator[tuple[Purpose, str, Tensor, Tensor]]:
    """For each frame, the view and its slices from `views` evenly spaced channels and from all of them."""
    acquisition = completed(open_scan(scan, settings), settings, device)
    whole = acquisition.layout
    if whole.detectors < 2 * views:
        raise ScanError(
            f"{scan} has {whole.detectors} detectors, too few to be the full view of {views}. "
            f"Give scans with {2 * views} or more, or lower --views."
        )
    wanted = whole.select(np.arange(views) * whole.detectors // views)
    purpose = Purpose.of(wanted, acquisition.filter)
    axis = 1 + VIEWS[whole.grid.main_view]
    if min(np.delete(whole.grid.shape, axis - 1)) < SMALLEST_SIDE:
        raise ScanError(f"{scan} gives images under {SMALLEST_SIDE} pixels a side. Set grid.fov_mm or grid.spacing_mm.")
    for frame in _spread(range(acquisition.frames), MAX_FRAMES):
        traces, layout = load_frame(acquisition, frame, device)
        if layout.detectors < views:
            continue
        # A dead channel's place is taken by its nearest neighbour.
        chosen = np.linalg.norm(wanted.positions[:, None] - layout.positions, axis=2).argmin(1)
        sparse = backproject(traces[:, chosen], layout.select(chosen)).movedim(axis, 1)
        full = backproject(traces, layout).movedim(axis, 1)
        peaks = full.amax((2, 3))
        bright = (peaks > FAINT * peaks.amax(1, keepdim=True)) & (sparse.amax((2, 3)) > 0)
        yield purpose, whole.grid.main_view, sparse[bright].cpu(), full[bright].cpu()


def _kept(count: int) -> int:
    return count - max(1, round(HELD_OUT_SHARE * count))


def _spread(items: Sequence[T], most: int) -> list[T]:
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
