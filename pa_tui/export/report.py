"""One HTML page about many scans. It holds its pictures, runs no script and asks the network for nothing."""

import json
from collections.abc import Iterable
from datetime import date, datetime
from itertools import groupby
from pathlib import Path

import numpy as np

from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.errors import ResultError
from pa_tui.export.markup import paragraphs, text
from pa_tui.export.report_measurements import Measured, measure_scan, over_the_scans
from pa_tui.export.report_pictures import pictures
from pa_tui.export.runs import standing_run
from pa_tui.files import write_whole
from pa_tui.results import Result
from pa_tui.results.settings import image_settings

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
table { border-collapse: collapse; margin: .3em 0; font-size: .85em } th, td { padding: 0 1.2em 0 0; text-align: left }
.ramp { display: inline-block; width: 9em; height: .8em; print-color-adjust: exact }
.better { color: #061 } .worse, .flag { color: #a10 } .note { white-space: pre-wrap }
</style>"""
CAUTION = "Take amplitudes from the direct image: cleaning dims faint structure most. A scan's images share one scale."


def write_report(
    runs: Iterable[Path],
    out: Path,
    keepers: bool = False,
    day: date | None = None,
    unmixing: UnmixingSettings | None = None,
) -> int:
    """Report each scan's keeper, else its latest run of the current data. Returns how many scans there were.

    `day` keeps to the scans that were first processed then. An earlier report at `out` is replaced, and no other file.
    """
    if out.exists():
        with out.open("rb") as earlier:
            if earlier.read(len(HEAD)) != HEAD.encode():
                raise ResultError(f"{out} exists, and is not a pa-tui report. Give --out another name.")
    sections, measured = [], []
    for _, paths in groupby(runs, lambda path: path.parent):
        results, errors = _open(paths)
        if results and (day is None or date.fromtimestamp(results[0].created) == day):
            chosen = standing_run(results)
            if chosen.starred or not keepers:
                html, found = _section(chosen, errors, unmixing)
                sections.append((results[0].created, html))
                measured += [found] if found and not chosen.rejected else []
        elif not results:
            sections.append((np.inf, f"<section>{paragraphs(errors, 'flag')}</section>"))
    title = f"{'Keepers' if keepers else 'Scans'}{f' of {day}' if day else ''}"
    if not sections:
        raise ResultError(f"There are no {title.lower()} to report. In the viewer, * stars a keeper.")
    top = f'<title>{title}</title><h1>{title} ({len(sections)})</h1><p class="small">{CAUTION}</p>'
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(
        out,
        "\n".join([HEAD + STYLE, top, over_the_scans(measured), *(html for _, html in sorted(sections)), "</html>\n"]),
    )
    return len(sections)


def _open(paths: Iterable[Path]) -> tuple[list[Result], list[str]]:
    results, errors = [], []
    for path in paths:
        try:
            results.append(Result(path))
        except ResultError as error:
            errors.append(str(error))
    return results, errors


def _section(run: Result, errors: list[str], unmixing: UnmixingSettings | None) -> tuple[str, Measured | None]:
    measured = None
    try:
        layers = run.layers("ubp", unmixing)
        measured = measure_scan(run, layers)
        metrics, figures = run.metrics, pictures(run, layers) + measured.html
        if layers.refusal and len(run.wavelengths_nm) > 1:
            errors = [*errors, f"Not unmixed: {layers.refusal}"]
    except ResultError as error:
        metrics, figures, errors = run.stored_metrics, "", [*errors, str(error)]
    marks = {"keeper": run.starred, "rejected": run.rejected, "superseded": run.superseded}
    facts = [run.path.stem, f"{datetime.fromtimestamp(run.created):%Y-%m-%d %H:%M}", *filter(marks.get, marks)]
    verdict = ""
    if word := metrics.get("verdict"):
        reason = text(metrics.get("verdict_reason", ""))
        verdict = f'<p>Verdict: <b class="{text(word)}">{text(word)}</b>. {reason}</p>'
    settings = [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in image_settings(run.settings).items()
        if value not in (None, [])
    ]
    return (
        f"<section><h2>{text(run.source.name)}</h2>{paragraphs([' · '.join(facts)], 'small')}{verdict}"
        f"{paragraphs([f'Note: {run.note}'] * bool(run.note), 'note')}{paragraphs([*run.flags, *errors], 'flag')}"
        f"{figures}{paragraphs(['; '.join(settings)], 'settings')}</section>"
    ), measured
