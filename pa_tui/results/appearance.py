"""How a result's values are prepared for the eye, on screen and in pictures. The stored values never change."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from pa_tui.geometry.grid import Grid
from pa_tui.results.reader import ResultFile

WHITE_QUANTILE = 0.9995  # a few hot pixels must not dim the rest
BLACK_QUANTILE = 0.01
MOST_SAMPLED = 24  # frames read to set a scan's scale, so that a long series opens at once
# An image's negative part against its positive one, by their norms, above which the probe lost the low frequencies.
# Simulated rods and balls give 0.4 to 0.78 with all frequencies, and 0.87 to 1.07 from 3 to 8 MHz.
BIPOLAR = 0.8

Projections = Mapping[str, Mapping[str, np.ndarray]]  # by kind, then by view


@dataclass(frozen=True)
class DepthView:
    """What an ultrasound machine does to a linear probe's image. It applies to planes."""

    envelope: bool | None = None  # None: where the probe is linear and its image swings both ways
    gain_db_per_cm: float = 0.0
    period: int = 1  # pixels in one swing of the image along its depth; `resolve` measures it


def shown_plane(values: np.ndarray, result: ResultFile, view: str, depth_view: DepthView) -> np.ndarray:
    """A plane with the envelope and gain applied. Pass a `depth_view` that `resolve` has completed."""
    return _shown(values, result.grid, result.depth_direction, view, depth_view)


def shown_by_default(projections: Projections, grid: Grid, direction: str | None) -> Projections:
    """As the viewer first shows them, for a run that has no file yet. The first kind decides for all."""
    depth_view = _resolve(DepthView(), lambda: next(iter(projections.values()))[grid.main_view], grid, direction)
    return {
        kind: {view: _shown(values, grid, direction, view, depth_view) for view, values in views.items()}
        for kind, views in projections.items()
    }


def resolve(depth_view: DepthView, result: ResultFile) -> DepthView:
    """Completed from the first direct image, so that all of a run's images are treated alike."""
    grid = result.grid
    return _resolve(depth_view, lambda: result.projection("ubp", grid.main_view), grid, result.depth_direction)


def _shown(values: np.ndarray, grid: Grid, direction: str | None, view: str, depth_view: DepthView) -> np.ndarray:
    direction = direction or f"+{view[1]}"
    if direction[1] not in view:
        return values
    axis = 1 - view.index(direction[1])
    if depth_view.envelope:
        values = without_fringes(envelope(values, axis), axis, depth_view.period)
    if depth_view.gain_db_per_cm:
        along = getattr(grid, direction[1]) * (1 if direction[0] == "+" else -1)
        gain = 10 ** (depth_view.gain_db_per_cm * (along - along.min()) * 100 / 20).clip(max=6)
        values = values * np.expand_dims(gain, 1 - axis).astype(np.float32)
    return values


def _resolve(wanted: DepthView, read_direct: Callable[[], np.ndarray], grid: Grid, direction: str | None) -> DepthView:
    if not grid.is_plane:
        return DepthView(envelope=False)
    if direction and direction[1] in grid.main_view and wanted.envelope is not False:
        direct = read_direct().astype(float)
        if np.linalg.norm(direct.clip(max=0)) > BIPOLAR * np.linalg.norm(direct.clip(0)):
            return replace(wanted, envelope=True, period=_period(direct, 1 - grid.main_view.index(direction[1])))
    return replace(wanted, envelope=bool(wanted.envelope))


def _period(values: np.ndarray, axis: int) -> int:
    """In pixels along that axis: one over the root-mean-square frequency."""
    power = np.square(np.abs(np.fft.rfft(values, axis=axis))).sum(1 - axis)
    mean_square = np.average(np.fft.rfftfreq(values.shape[axis]) ** 2, weights=power)
    return min(ceil(max(mean_square, 1e-12) ** -0.5), values.shape[axis])


def envelope(values: np.ndarray, axis: int) -> np.ndarray:
    """|v + i H(v)|, with the Hilbert transform H along that axis. Padding keeps the two ends apart."""
    count = values.shape[axis]
    spectrum = np.fft.rfft(np.moveaxis(values, axis, -1), 2 * count)
    spectrum[..., 1:-1] *= 2
    return np.moveaxis(np.abs(np.fft.ifft(spectrum, 2 * count)[..., :count]), -1, axis).astype(np.float32)


def without_fringes(values: np.ndarray, axis: int, period: int) -> np.ndarray:
    """An envelope with its dips along that axis filled, up to where they are one `period` wide: a grey closing.

    A probe that lacks the low frequencies hears only a vessel's near and far wall. Where those are about a wavelength
    apart, their echoes cancel in a dark fringe across the vessel. Unlike smoothing, a closing leaves a lone peak as
    narrow as it was, and walls that lie further apart stay apart.
    """
    from scipy.ndimage import grey_closing  # slow to import, and only linear probes need it

    return grey_closing(values, size=(1, period) if axis else (period, 1))


def scan_scale(result: ResultFile, depth_view: DepthView, removed: bool = False) -> tuple[float, float]:
    """The black and white of one colour scale for all frames and wavelengths: it spans the direct images' own.

    It comes from the main projection, so that an empty slice looks empty. `removed` gives that of direct - cleaned.
    """
    view, wavelengths = result.grid.main_view, len(result.wavelengths_nm)
    frames = np.linspace(0, result.frames - 1, min(result.frames, max(3, MOST_SAMPLED // wavelengths))).round()

    def image(kind: str, frame: int, wavelength: int) -> np.ndarray:
        return shown_plane(result.projection(kind, view, frame, wavelength), result, view, depth_view)

    shots = [(int(frame), wavelength) for frame in frames for wavelength in range(wavelengths)]
    images = (abs(image("ubp", *shot) - image("clean", *shot)) if removed else image("ubp", *shot) for shot in shots)
    blacks, whites = zip(*((black_of(each, result.grid), white_of(each, otherwise=0)) for each in images), strict=True)
    return min(blacks), max(whites) or 1.0


def black_of(direct: np.ndarray, grid: Grid) -> float:
    """Zero, unless low frequencies lift a whole plane. A projection's floor is its noise, which must stay visible."""
    floor = float(np.quantile(np.nan_to_num(direct), BLACK_QUANTILE)) if grid.is_plane else 0.0
    return floor if 0 < floor < white_of(direct) else 0.0


def white_of(values: np.ndarray, quantile: float = WHITE_QUANTILE, otherwise: float = 1.0) -> float:
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    return next((float(top) for top in (np.quantile(finite, quantile), finite.max()) if top > 0), otherwise)


def to_grey(image: np.ndarray, black: float, white: float) -> np.ndarray:
    share = (np.nan_to_num(image) - black) / (white - black) if white > black else np.zeros_like(image)
    return np.rint(share.clip(0, 1) * 255).astype(np.uint8)


def upright(image: np.ndarray, view: str) -> np.ndarray:
    """Top row first: y points up, and z down, as depth under a probe."""
    return image[::-1] if view[1] == "y" else image
