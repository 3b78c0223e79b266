"""Line plots as Rich text. Only this module calls plotext, which aborts the process on a NaN or a far-off point."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from rich.text import Text

from pa_tui.terminal.text import printable

COLOURS = (45, 214, 77, 213, 203, 250)  # of the 256-colour palette, the usual one over SSH
ASCII_MARKERS = "*o+x#@"
ASCII_FRAME = str.maketrans("─│┌┐└┘┤├┬┴┼", "-|+++++++++")
LARGEST = 1e150  # keeps the span of any two values finite

Series = ArrayLike | tuple[ArrayLike, ArrayLike]
"""Values by step, counted from 1; or a tuple of x and y, with x ascending."""


def plot(
    series: Mapping[str, Series],
    width: int,
    height: int,
    *,
    log: bool = False,
    ascii_only: bool = False,
    legend: bool = True,
    least_span: float = 0,
    x_ticks: Mapping[float, str] | None = None,
) -> Text:
    """Braille curves in at most `width` x `height` cells, over a legend that gives each one's last value.

    Any numbers are safe: those that cannot be drawn are left out, and with none left the text is empty.
    Call it from one thread only, since plotext keeps one figure for the process.
    """
    curves = {name: _drawable(values, log) for name, values in series.items()}
    drawn = [(index, x, y) for index, (x, y) in enumerate(curves.values()) if len(x)]
    if not drawn or width < 12 or height < 3:
        return Text()
    import plotext  # takes 0.2 s, which a screen without a plot need not wait for

    left, right = span(np.concatenate([x for _, x, _ in drawn]))
    bottom, top = span(np.concatenate([y for _, _, y in drawn]), least_span)
    key = _legend(curves, width, log, ascii_only)[: max(0, height - 3)] if legend else []
    rows = height - len(key)

    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(width, rows)
    figure.theme("colorless")
    figure.axes(False)
    figure.axes(True, axis="y", side="left")
    figure.axes(rows > 9, axis="x", side="lower")
    for index, x, y in drawn:
        x, y = thin(x, y, width)
        symbol = ASCII_MARKERS[index % len(ASCII_MARKERS)] if ascii_only else "braille"
        marker = plotext.marker(symbol, plotext.pixel(foreground=COLOURS[index % len(COLOURS)]))
        across, up = (x - left) / (right - left), (y - bottom) / (top - bottom)
        figure.draw(figure.signal(across.tolist(), up.tolist(), marker=marker).lines())

    if x_ticks is None:
        x_ticks = {x: number(x) for x in round_ticks(left, right, width // 14)}
    x_ticks = {x: printable(label) for x, label in x_ticks.items() if left <= x <= right}
    levels = np.linspace(0, 1, 3 if rows > 6 else 2)
    values = bottom + levels * (top - bottom)
    figure.ruler("x").lim(0, 1).ticks([(x - left) / (right - left) for x in x_ticks], list(x_ticks.values()))
    figure.ruler("y").lim(0, 1).ticks(levels.tolist(), tick_labels(10**values if log else values))
    canvas = figure.build().string().rstrip("\n")
    body = Text.from_ansi(canvas.translate(ASCII_FRAME) if ascii_only else canvas)
    return Text("\n", no_wrap=True, overflow="crop").join([body, *key])


def number(value: float) -> str:
    """Three significant figures, in few cells."""
    if 100 <= abs(value) < 1e6:
        return f"{value:.0f}"
    if 0 < abs(value) < 1e-3 or abs(value) >= 1e6:
        return f"{value:.1e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return f"{value:.3g}"


def tick_labels(values: np.ndarray) -> list[str]:
    """Tick labels, with as many figures as it takes to tell them apart."""
    tries = ([number(y) if digits == 3 else f"{y:.{digits}g}" for y in values] for digits in range(3, 13))
    return next((labels for labels in tries if len(set(labels)) == len(labels)), [number(y) for y in values])


def _drawable(values: Series, log: bool) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(values, tuple):
        x, y = (np.asarray(axis, dtype=np.float64) for axis in values)
    else:
        y = np.asarray(values, dtype=np.float64)
        x = np.arange(1.0, len(y) + 1)
    keep = (np.abs(x) < LARGEST) & (np.abs(y) < LARGEST) & (y > 0 if log else True)
    return x[keep], np.log10(y[keep]) if log else y[keep]


def span(values: np.ndarray, least: float = 0) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if high - low < least:
        return (low + high - least) / 2, (low + high + least) / 2
    if high - low > max(abs(high) * 1e-9, 1 / LARGEST):
        return low, high
    margin = min(max(abs(high) * 0.1, 0.5), max(abs(high) * 1e-6, 1))
    return low - margin, high + margin


def thin(x: np.ndarray, y: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's extremes, so that spikes survive."""
    if len(x) <= 2 * columns:
        return x, y
    edges = np.linspace(0, len(x), columns + 1).astype(int)
    picks = [0, len(x) - 1]
    for start, stop in pairwise(edges):
        picks += [start + y[start:stop].argmin(), start + y[start:stop].argmax()]
    kept = np.unique(picks)
    return x[kept], y[kept]


def round_ticks(low: float, high: float, count: int) -> Sequence[float]:
    rough = (high - low) / max(count, 2)
    unit = 10 ** np.floor(np.log10(rough))
    step = unit * next(factor for factor in (1, 2, 5, 10, 20) if factor * unit >= rough)
    return (np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step).tolist()


def _legend(curves: Mapping[str, tuple[np.ndarray, np.ndarray]], width: int, log: bool, ascii_only: bool) -> list[Text]:
    """Outside the plot, since plotext's own box covers the start of a loss curve."""
    lines = [Text()]
    for index, (name, (_, y)) in enumerate(curves.items()):
        if not len(y):
            continue
        symbol = ASCII_MARKERS[index % len(ASCII_MARKERS)] if ascii_only else "━"
        label = f"{symbol} {printable(name).replace('_', ' ')} {number(10 ** y[-1] if log else y[-1])}"
        if lines[-1] and lines[-1].cell_len + len(label) > width:
            lines.append(Text())
        lines[-1].append(label + "  ", f"color({COLOURS[index % len(COLOURS)]})")
    for line in lines:
        line.truncate(width)
    return lines
