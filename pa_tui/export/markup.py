"""Paragraphs, tables and charts in HTML. All text is escaped here."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import cycle

import numpy as np

from pa_tui.terminal.plots import round_ticks, span, thin, tick_labels
from pa_tui.terminal.text import printable

Curve = tuple[np.ndarray, np.ndarray]
INKS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555")  # Okabe and Ito's, for colour-blind readers
DASHES = ("none", "5 2", "2 2", "7 2 2 2")  # for a printer without colour
HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 160, 54, 12, 8, 32
WIDTH, MOST_DOTS = 270, 40


def text(words: str) -> str:
    return escape(printable(words))


def paragraphs(texts: Iterable[str], style: str) -> str:
    return "".join(f'<p class="{style}">{text(each)}</p>' for each in texts)


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["".join(f"<th>{text(cell)}" for cell in heading)]
    lines += ["".join(f"<td>{text(cell)}" for cell in row) for row in rows]
    return f"<table>{''.join(f'<tr>{line}' for line in lines)}</table>"


def chart(title: str, unit: str, curves: Mapping[str, Curve], width: int = WIDTH, least_span: float = 0) -> str:
    """A figure with an SVG line for each (x, y). NaN is left out, and with nothing left there is no figure."""
    drawn = {
        name: thin(x[known], y[known], width // 2) for name, (x, y) in curves.items() if (known := np.isfinite(y)).any()
    }
    if not drawn:
        return ""
    across, up = (np.concatenate(each) for each in zip(*drawn.values(), strict=True))
    (left, right), (bottom, top) = span(across), span(up, least_span)

    def place(x: np.ndarray, y: np.ndarray) -> list[tuple[float, float]]:
        across = np.interp(x, (left, right), (LEFT + 4, width - RIGHT))
        return list(zip(across, np.interp(y, (bottom, top), (HEIGHT - BOTTOM - 4, TOP)), strict=True))

    shapes, legend = [f'<path d="M{LEFT} {TOP}V{HEIGHT - BOTTOM}H{width - RIGHT}" fill="none" stroke="#999"/>'], ""
    xs, ys = np.array(round_ticks(left, right, 5)), np.linspace(bottom, top, 3)
    for label, (x, _) in zip(tick_labels(xs), place(xs, xs), strict=True):
        shapes.append(f'<text x="{x:.0f}" y="{HEIGHT - 17}" text-anchor="middle">{label}</text>')
    shapes.append(f'<text x="{width - RIGHT}" y="{HEIGHT - 4}" text-anchor="end">{text(unit)}</text>')
    for label, (_, y) in zip(tick_labels(ys), place(ys, ys), strict=True):
        shapes.append(f'<text x="{LEFT - 4}" y="{y + 4:.0f}" text-anchor="end">{label}</text>')
    for (name, curve), ink, dashes in zip(drawn.items(), cycle(INKS), cycle(DASHES)):
        points, pen = place(*curve), f'fill="none" stroke="{ink}" stroke-width="1.5" stroke-dasharray="{dashes}"'
        shapes.append(f'<polyline {pen} points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}"/>')
        if len(points) <= MOST_DOTS:
            shapes += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="1.8" fill="{ink}"/>' for x, y in points]
        legend += f' <svg width="22" height="8"><path d="M0 4H22" {pen}/></svg>&nbsp;{text(name)}'
    return (
        f'<figure style="width:{width}px"><svg width="{width}" height="{HEIGHT}" font-size="11">{"".join(shapes)}</svg>'
        f"<figcaption>{text(title)}<br>{legend}</figcaption></figure>"
    )
