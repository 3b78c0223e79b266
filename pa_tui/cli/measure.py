"""`pa-tui measure`."""

import sys
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

import typer

from pa_tui.cli.options import ConfigOption, SetOption, SpectraOption, unmixing_from
from pa_tui.errors import SettingsError
from pa_tui.terminal.text import printable

EDGES = "NAME=x0,x1,y0,y1[,z0,z1]"


def _regions(name: str, description: str) -> Any:
    return typer.Option(name, metavar=EDGES, help=f"{description} Repeatable.")


def measure(
    paths: Annotated[list[Path], typer.Argument(metavar="RESULT", help="Result files, or results folders.")],
    boxes: Annotated[list[str] | None, _regions("--region", "A box, in mm.")] = None,
    ellipses: Annotated[list[str] | None, _regions("--ellipse", "The ellipse that fills that box.")] = None,
    lines: Annotated[list[str] | None, _regions("--line", "A line from (x0, y0, z0) to (x1, y1, z1).")] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="means, profiles or motion. Default: profiles for --line.")
    ] = None,
    frame: Annotated[int | None, typer.Option(metavar="N", min=0, help="Only that frame, from 0.")] = None,
    still: Annotated[
        bool, typer.Option("--still", help="Measure the average of the frames that did not move.")
    ] = False,
    cleaned: Annotated[bool, typer.Option("--cleaned", help="Measure the cleaned image, not the direct one.")] = False,
    spectra: SpectraOption = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the regions with those scans.")] = False,
    carried: Annotated[bool, typer.Option("--carry", help="Keep them, and give them to the scans to come.")] = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Print a CSV of regions' means by wavelength, absorber and time; or of line profiles, or of motion.

    With no region given, it takes those that are kept with each scan.
    """
    from pa_tui.analysis.regions import Region, Shape
    from pa_tui.export.measurements import Question, rows, write_csv
    from pa_tui.export.runs import chosen_runs

    typed: dict[Shape, list[str] | None] = {"box": boxes, "ellipse": ellipses, "line": lines}
    regions = [Region.parse(text, shape) for shape, texts in typed.items() for text in texts or ()]
    if table is None and lines and (boxes or ellipses):
        raise SettingsError("Lines and other regions give different tables. Choose --table profiles or --table means.")
    if (keep or carried) and not regions:
        raise SettingsError("--keep and --carry need a --region, --ellipse or --line.")
    table = (table or ("profiles" if lines else "means")).lower()
    unmixing = unmixing_from(config, assignments, spectra)
    question = Question(table, regions, kind="clean" if cleaned else "ubp", frame=frame, still=still, unmixing=unmixing)
    results = chosen_runs(paths)
    found = rows(results, question, cache(lambda remark: typer.echo(printable(remark), err=True)))
    first = list(islice(found, 1))  # so that a refusal leaves no header behind
    write_csv(sys.stdout, table, chain(first, found))
    for result in sorted(results, key=lambda result: result.timing.written) if keep or carried else ():
        if all(region.fits(result.grid) for region in regions):
            result.keep_regions(regions, carried)
