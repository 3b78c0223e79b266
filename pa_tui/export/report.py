"""One HTML page about many scans. It holds its pictures, runs no script and asks the network for nothing."""

import base64
import io
import json
from collections.abc import Iterable
from datetime import date, datetime
from html import escape
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

from pa_tui.errors import ResultError
from pa_tui.export.spacing import even_positions, resample
from pa_tui.files import write_whole
from pa_tui.geometry.grid import scale_bar_length
from pa_tui.results import Result
from pa_tui.results.appearance import DepthView, black_of, resolve, shown_plane, to_grey, upright, white_of
from pa_tui.results.picture import may_invent, with_warning
from pa_tui.results.settings import image_settings
from pa_tui.terminal.text import printable

SIDE, QUALITY = 320, 75  # of the JPEGs: about 60 kB for a noisy scan, so that 200 scans can be mailed
HEAD = """<!doctype html>
<!-- pa-tui report -->
"""
STYLE = """<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.4 sans-serif; max-width: 62em; margin: 1.5em auto; padding: 0 1em; overflow-wrap: anywhere }
section { border-top: 1px solid #999; padding: .4em 0; break-inside: avoid }
h2 { font-size: 1.15em; margin: .3em 0 } p { margin: .3em 0 }
figure { display: inline-block; margin: .3em 1em .3em 0; vertical-align: top } img { display: block }
figcaption, .small { color: #444; font-size: .85em } .settings { color: #444; font-size: .72em }
.bar { border-top: 4px solid; margin-top: 4px; white-space: nowrap }
.better { color: #061 } .worse, .flag { color: #a10 } .note { white-space: pre-wrap }
</style>"""
CAUTION = "Take amplitudes from the direct image: cleaning dims faint structure most. A scan's images share one scale."


def write_report(runs: Iterable[Path], out: Path, keepers: bool = False, day: date | None = None) -> int:
    """Report each scan's keeper, else its latest run of the current data. Returns how many scans there were.

    `day` keeps to the scans that were first processed then. An earlier report at `out` is replaced, and no other file.
    """
    if out.exists():
        with out.open("rb") as earlier:
            if earlier.read(len(HEAD)) != HEAD.encode():
                raise ResultError(f"{out} exists, and is not a pa-tui report. Give --out another name.")
    sections = []
    for _, paths in groupby(runs, lambda path: path.parent):
        results, errors = _open(paths)
        if results and (day is None or date.fromtimestamp(results[0].created) == day):
            chosen = max(results, key=lambda run: (not run.superseded, run.starred, run.created))
            if chosen.starred or not keepers:
                sections.append((results[0].created, _section(chosen, errors)))
        elif not results:
            sections.append((np.inf, f"<section>{_paragraphs(errors, 'flag')}</section>"))
    title = f"{'Keepers' if keepers else 'Scans'}{f' of {day}' if day else ''}"
    if not sections:
        raise ResultError(f"There are no {title.lower()} to report. In the viewer, * stars a keeper.")
    top = f'<title>{title}</title><h1>{title} ({len(sections)})</h1><p class="small">{CAUTION}</p>'
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, "\n".join([HEAD + STYLE, top, *(html for _, html in sorted(sections)), "</html>\n"]))
    return len(sections)


def _open(paths: Iterable[Path]) -> tuple[list[Result], list[str]]:
    results, errors = [], []
    for path in paths:
        try:
            results.append(Result(path))
        except ResultError as error:
            errors.append(str(error))
    return results, errors


def _section(run: Result, errors: list[str]) -> str:
    try:
        metrics, figures = run.metrics, _figures(run)
    except ResultError as error:
        metrics, figures, errors = run.stored_metrics, "", [*errors, str(error)]
    marks = {"keeper": run.starred, "rejected": run.rejected, "superseded": run.superseded}
    facts = [run.path.stem, f"{datetime.fromtimestamp(run.created):%Y-%m-%d %H:%M}", *filter(marks.get, marks)]
    verdict = ""
    if word := metrics.get("verdict"):
        reason = _text(metrics.get("verdict_reason", ""))
        verdict = f'<p>Verdict: <b class="{_text(word)}">{_text(word)}</b>. {reason}</p>'
    settings = [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in image_settings(run.settings).items()
        if value not in (None, [])
    ]
    return (
        f"<section><h2>{_text(run.source.name)}</h2>{_paragraphs([' · '.join(facts)], 'small')}{verdict}"
        f"{_paragraphs([f'Note: {run.note}'] * bool(run.note), 'note')}{_paragraphs([*run.flags, *errors], 'flag')}"
        f"{figures}{_paragraphs(['; '.join(settings)], 'settings')}</section>"
    )


def _figures(run: Result) -> str:
    """The first frame and wavelength, in the main view."""
    grid, view, depth_view = run.grid, run.grid.main_view, resolve(DepthView(), run)
    planes = {kind: shown_plane(run.projection(kind, view), run, view, depth_view) for kind in run.kinds}
    black, white, nm = black_of(planes["ubp"], grid), white_of(planes["ubp"]), run.wavelengths_nm[0]
    about = [view if grid.is_plane else f"{view} MAP", *["envelope"] * bool(depth_view.envelope)]
    about += [f"{nm:g} nm"] if nm else []
    about += [f"frame 1 of {run.frames}"] * (run.frames > 1)
    html = ""
    for kind, plane in planes.items():
        for axis, positions in zip((1, 0), grid.view_axes(view), strict=True):
            plane = resample(plane, axis, positions, even_positions(positions, grid.spacing))
        pixel = grid.spacing * max(plane.shape) / SIDE
        grey = to_grey(upright(plane, view), black, white)
        rows, columns = (max(1, round(count * SIDE / max(plane.shape))) for count in plane.shape)
        picture = Image.fromarray(grey).resize((columns, rows), Image.Resampling.LANCZOS)
        packed, length = io.BytesIO(), scale_bar_length(pixel * SIDE / 3)
        warned = kind == "clean" and may_invent(run.flags)
        (with_warning(picture) if warned else picture).save(packed, "JPEG", quality=QUALITY, optimize=True)
        name = _text("Direct" if kind == "ubp" else f"Cleaned by {run.method}, not quantitative")
        html += (
            f'<figure><img alt="{name}" src="data:image/jpeg;base64,{base64.b64encode(packed.getvalue()).decode()}">'
            f'<figcaption><div class="bar" style="width:{length / pixel:.0f}px">{length * 1e3:g} mm</div>'
            f"{name}<br>{', '.join(about)}; black {black:.3g}, white {white:.3g}</figcaption></figure>"
        )
    return html


def _paragraphs(texts: Iterable[str], style: str) -> str:
    return "".join(f'<p class="{style}">{_text(text)}</p>' for text in texts)


def _text(text: str) -> str:
    return escape(printable(text))
