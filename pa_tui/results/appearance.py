"""How a result's values are prepared for the eye, on screen and in pictures. The stored values never change."""

from dataclasses import dataclass

import numpy as np

from pa_tui.geometry.grid import Grid
from pa_tui.results.reader import ResultFile

WHITE_QUANTILE = 0.9995  # a few hot pixels must not dim the rest
BLACK_QUANTILE = 0.01
MOST_SAMPLED = 24  # frames read to set a scan's scale, so that a long series opens at once
BIPOLAR = 0.5  # a trough this deep against the peak means that the probe lost the low frequencies


@dataclass(frozen=True)
class DepthView:
    """What an ultrasound machine does to a linear probe's image. It applies to planes."""

    envelope: bool | None = None  # None: where the probe is linear and its image swings both ways
    gain_db_per_cm: float = 0.0


def shown_plane(values: np.ndarray, result: ResultFile, view: str, depth_view: DepthView) -> np.ndarray:
    """A plane with the envelope and gain applied. Pass a `depth_view` that `resolve` has completed."""
    direction = result.depth_direction or f"+{view[1]}"
    if direction[1] not in view:
        return values
    axis = 1 - view.index(direction[1])
    if depth_view.envelope:
        values = envelope(values, axis)
    if depth_view.gain_db_per_cm:
        along = getattr(result.grid, direction[1]) * (1 if direction[0] == "+" else -1)
        gain = 10 ** (depth_view.gain_db_per_cm * (along - along.min()) * 100 / 20).clip(max=6)
        values = values * np.expand_dims(gain, 1 - axis).astype(np.float32)
    return values


def resolve(depth_view: DepthView, result: ResultFile) -> DepthView:
    if not result.grid.is_plane:
        return DepthView(envelope=False)
    if depth_view.envelope is not None:
        return depth_view
    direct = result.projection("ubp", result.grid.main_view) if result.depth_direction else np.zeros(1)
    return DepthView(bool(-direct.min() > BIPOLAR * direct.max()), depth_view.gain_db_per_cm)


def envelope(values: np.ndarray, axis: int) -> np.ndarray:
    """|v + i H(v)|, with the Hilbert transform H along that axis. Padding keeps the two ends apart."""
    count = values.shape[axis]
    spectrum = np.fft.rfft(np.moveaxis(values, axis, -1), 2 * count)
    spectrum[..., 1:-1] *= 2
    return np.moveaxis(np.abs(np.fft.ifft(spectrum, 2 * count)[..., :count]), -1, axis).astype(np.float32)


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
