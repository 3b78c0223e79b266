"""Fit a picture to a block of cells, at its true aspect and without losing a thin vessel."""

from dataclasses import dataclass

import numpy as np

Extent = tuple[float, float, float, float]
"""Left, right, bottom and top, in a picture's own coordinates."""


@dataclass(frozen=True, eq=False)
class Picture:
    """Columns run to the right. Rows run upwards, except that z is depth and runs down."""

    values: np.ndarray  # (rows, columns)
    columns: np.ndarray  # pixel centres, ascending
    rows: np.ndarray
    view: str | None  # "xy" and so on, in metres; None where the axes have no common unit, so that it fills its panel
    is_projection: bool = True  # shrinking then keeps the brightest value; a plane is averaged
    saturation: np.ndarray | None = None  # sO2, to be drawn over the values; NaN where there is none

    @property
    def downward(self) -> bool:
        return self.view in ("xz", "yz")

    @property
    def extent(self) -> Extent:
        (left, *_, right), (bottom, *_, top) = self.edges()
        return left, right, bottom, top

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        return _edges(self.columns, self.rows), _edges(self.rows, self.columns)


@dataclass(frozen=True)
class Window:
    """The visible part of a picture: its zoom and pan."""

    zoom: float = 1.0
    centre: tuple[float, float] = (0.5, 0.5)  # as fractions of the picture's width and height, from its bottom left


@dataclass(frozen=True, eq=False)
class Raster:
    pixels: np.ndarray  # top row first, two rows to a cell
    extent: Extent  # the bottom exceeds the top where rows run down
    across: int = 1  # pixels to a cell's width
    saturation: np.ndarray | None = None

    @property
    def pixel_width(self) -> float:
        return (self.extent[1] - self.extent[0]) / self.pixels.shape[1]

    def pixel_at(self, x: float, y: float) -> tuple[int, int]:
        """The column and row of a point; it may lie outside."""
        left, _, bottom, top = self.extent
        return int((x - left) // self.pixel_width), int((top - y) / (top - bottom) * len(self.pixels) // 1)

    def point_at(self, column: float, row: float) -> tuple[float, float]:
        """The point at that distance, in pixels, from the top left corner."""
        left, _, bottom, top = self.extent
        return left + column * self.pixel_width, top - row / len(self.pixels) * (top - bottom)

    def cell_at(self, x: float, y: float) -> tuple[int, int]:
        column, row = self.pixel_at(x, y)
        return column // self.across, row // 2


def rasterise(
    picture: Picture, width: int, height: int, window: Window, across: int = 1, smooth: bool = False
) -> Raster:
    """At most `width` x `height` cells, each twice as tall as wide. `smooth` interpolates where it magnifies."""
    left, right, bottom, top = picture.extent
    pixel_x, pixel_y = (right - left) / width / window.zoom, (top - bottom) / (2 * height) / window.zoom
    if picture.view:
        pixel_x = pixel_y = max(pixel_x, pixel_y)
    along = _pixel_edges(left, right, pixel_x / across, width, across, window.centre[0])
    up = _pixel_edges(bottom, top, pixel_y, height, 2, abs(picture.downward - window.centre[1]))
    column_edges, row_edges = picture.edges()

    def pool(values: np.ndarray, brightest: bool) -> np.ndarray:
        rows = _pool(values, row_edges, up, brightest, smooth)
        return _pool(rows.T, column_edges, along, brightest, smooth).T[:: 1 if picture.downward else -1]

    pixels = pool(np.nan_to_num(picture.values, posinf=1e30, neginf=-1e30), picture.is_projection)
    saturation = None
    if picture.saturation is not None:
        known = pool((~np.isnan(picture.saturation)).astype(np.float32), False)
        mean = pool(np.nan_to_num(picture.saturation), False) / known.clip(1e-6)
        shown = known > (0 if picture.is_projection and not smooth else 0.4)  # a thin vessel keeps its colour
        saturation = np.where(shown, mean.clip(0, 1), np.nan)
    bottom, top = (up[-1], up[0]) if picture.downward else (up[0], up[-1])
    return Raster(pixels, (along[0], along[-1], bottom, top), across, saturation)


def _edges(centres: np.ndarray, other: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        half = abs(other[1] - other[0]) / 2 if len(other) > 1 else 5e-5
        return centres[0] + np.array([-half, half])
    middles = (centres[:-1] + centres[1:]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def _pixel_edges(low: float, high: float, pixel: float, cells: int, per_cell: int, centre: float) -> np.ndarray:
    count = per_cell * int(np.clip(round((high - low) / pixel / per_cell), 1, cells))
    shown = high - low if count < per_cell * cells else min(count * pixel, high - low)
    start = np.clip(low + centre * (high - low) - shown / 2, low, max(low, high - shown))
    return np.linspace(start, start + shown, count + 1)


def _pool(values: np.ndarray, edges: np.ndarray, pixel_edges: np.ndarray, brightest: bool, smooth: bool) -> np.ndarray:
    """Along the first axis: the largest or mean value centred in each pixel. Where there is none, the one under it."""
    centres, middles = (edges[:-1] + edges[1:]) / 2, (pixel_edges[:-1] + pixel_edges[1:]) / 2
    bounds = np.searchsorted(centres, pixel_edges)
    counts = np.diff(bounds)
    if smooth and counts.max() <= 1:
        place = np.interp(middles, centres, np.arange(len(centres)))
        share = (place % 1).astype(np.float32)[:, None]
        return values[place.astype(int)] * (1 - share) + values[np.ceil(place).astype(int)] * share
    pooled = values[(np.searchsorted(edges, middles) - 1).clip(0, len(values) - 1)]
    if (covering := counts > 0).any():
        inside, starts = values[: bounds[-1]], bounds[:-1][covering]
        pooled[covering] = (
            np.maximum.reduceat(inside, starts)
            if brightest
            else np.add.reduceat(inside, starts, dtype=float) / counts[covering, None]
        )
    return pooled
