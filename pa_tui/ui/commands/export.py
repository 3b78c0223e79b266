"""Export commands. An export loads a whole volume, so it runs as `pa-tui export` in a separate process."""

import asyncio
import json
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, Popen
from tempfile import TemporaryFile

from PIL.PngImagePlugin import PngInfo

from pa_tui.analysis.regions import Region
from pa_tui.errors import PaTuiError
from pa_tui.results.folders import safe_name
from pa_tui.results.picture import INVENTION_WARNING, may_invent
from pa_tui.shares import Share
from pa_tui.terminal.text import printable
from pa_tui.ui import labels
from pa_tui.ui.base_screen import BaseScreen
from pa_tui.ui.dialogs.base import Field, Form
from pa_tui.ui.panels import status
from pa_tui.ui.panels.image_panel import ImagePanel, describe_frame
from pa_tui.ui.render.cells import Drawing
from pa_tui.ui.render.figure import DPI, figure
from pa_tui.ui.state.readings import Source
from pa_tui.ui.state.view_model import UnavailableError, ViewModel

FORMATS = {"all": "png,nifti,tiff,mat", "PNG": "png", "NIfTI": "nifti", "TIFF": "tiff", "MAT": "mat"}
THIS, MARKED, TABLE = "this run", "marked scans", "CSV of all runs"
FIGURE_PATIENCE_S, TABLES_PATIENCE_S = 20, 120
KEEPERS = "Each gives its keeper, else its latest run; never a superseded one."


def export(screen: BaseScreen) -> None:
    model = screen.model
    results = model.results
    scan, run = model.scans.selected, model.run
    result = run.result if run else None
    headings = {MARKED: f"Export {labels.scan_names(model.scans.marked_names)}"} if model.scans.marked else {}
    if scan and run and result:
        headings[THIS] = f"Export {labels.run_name(run)} of {scan.name}"
    headings[TABLE] = "Export the table of all runs"
    fields = {
        "scope": Field("What", choices=list(headings), advice={MARKED: KEEPERS}),
        "format": Field("Format", choices=list(FORMATS), advice="NIfTI opens in 3D Slicer, and TIFF stacks in Fiji."),
        "folder": Field("Into", printable(results / "exports"), advice="Nothing there is overwritten."),
    }

    def submit(values: dict[str, str]) -> str:
        scope = values["scope"]
        paths, left_out = (
            _keepers(model) if scope == MARKED else ([result if scope == THIS and result else results], [])
        )
        formats = "csv" if scope == TABLE else FORMATS[values["format"]]
        typed = values["folder"] not in ("", fields["folder"].value)
        folder = Path(values["folder"]).expanduser().absolute() if typed else results / "exports"
        resolved = model.reads.read(folder, folder.resolve)
        if resolved.is_relative_to(model.client.folder) and not resolved.is_relative_to(results):
            raise UnavailableError("That is inside the scanner's folder, where an export would be taken for a scan.")
        if left_out:
            names, title = printable(labels.scan_names(left_out)), "Not exported: no finished run of the current data"
            screen.notify(names, title=title, severity="warning", markup=False, timeout=20)
        screen.run_worker(_export(screen, paths, formats, folder))
        return "Exporting…"

    screen.open(Form(headings, fields, submit, "export"))


def report(screen: BaseScreen) -> None:
    day = time.strftime("%Y-%m-%d", time.localtime(screen.model.require_scan().arrived))
    scopes = {day: ["--day", day], "the keepers": ["--keepers"], "all scans": []}
    field = Field("Scans", choices=list(scopes), advice="One HTML page, with each scan's keeper or its latest run.")

    def submit(values: dict[str, str]) -> str:
        screen.run_worker(_report(screen, *scopes[values["scope"]]))
        return "Writing the report…"

    screen.open(Form("Report", {"scope": field}, submit, "write"))


def save_figure(screen: BaseScreen) -> str:
    """The images as they are on screen, at print size."""
    model, scan = screen.model, screen.model.require_scan()
    images = [panel.image for panel in screen.query(ImagePanel) if panel.region.area and panel.has_bars]
    panels = [(it.title, it.content, str(it.subtitle)) for it in images if isinstance(it.content, Drawing)]
    if not panels or (run := model.run) is None:
        raise UnavailableError("There is no image yet.")
    heading = f"{printable(scan.name)}, {labels.run_name(run)}"
    if (shown := model.shown) and (address := shown.address(model.options)):
        heading += f"  {describe_frame(shown, address)}"
    warnings = [f"The cleaned image {INVENTION_WARNING}"] * may_invent(run.flags) + status.warnings(scan, run)
    warnings = [*map(printable, warnings)]
    wanted = model.results / "exports" / f"{safe_name(scan.name)}_figure"

    def write() -> Path:
        from pa_tui.export.names import claim

        page, about = figure(heading, panels, warnings), PngInfo()
        about.add_itxt("Description", "\n".join([heading, *(title for title, *_ in panels), *warnings]))
        path = claim(wanted, lambda path: path.touch(exist_ok=False), ".png")
        page.save(path, dpi=(DPI, DPI), pnginfo=about)
        return path

    async def save() -> None:
        try:
            path = await asyncio.to_thread(Share(FIGURE_PATIENCE_S).call, write)
        except OSError as error:
            screen.show_error(f"{wanted}.png cannot be written ({error.strerror}).", "No figure")
        else:
            screen.notify(printable(path), title="Saved the figure", markup=False, timeout=10)

    screen.run_worker(save())
    return "Saving the figure…"


async def save_measurements(screen: BaseScreen, source: Source, kept: dict[Path, list[Region]], frame: int) -> None:
    """The means of those results' regions, and this one's motion and its profiles in that frame."""
    wanted = screen.model.results / "exports" / safe_name(screen.model.require_scan().name)

    def write() -> list[Path]:
        from pa_tui.export.measurements import Question, save_tables

        question = Question(kept=kept, kind=source.kind, still=source.still, unmixing=source.unmixing)
        return save_tables(source.path, question, frame, wanted)

    try:
        paths = await asyncio.to_thread(Share(TABLES_PATIENCE_S).call, write)
    except (PaTuiError, OSError) as error:
        screen.show_error(str(error), "No tables")
    else:
        screen.notify("\n".join(map(printable, paths)), title="Saved the measurements", markup=False, timeout=10)


def copy_path(screen: BaseScreen) -> None:
    """Copy with the OSC 52 escape, which works through SSH. Also show the path, for terminals that lack it."""
    path = printable(screen.model.require_result().result)
    screen.app.copy_to_clipboard(path)
    screen.notify(path, title="Copied", markup=False)


def _keepers(model: ViewModel) -> tuple[list[Path], list[str]]:
    """The result file to export for each marked scan, and the names of the scans that have none."""
    paths, left_out = [], []
    for scan_id in sorted(model.scans.marked):
        if (run := model.standing_run(scan_id)) and run.result:
            paths.append(run.result)
        else:
            left_out.append(model.scans.by_id[scan_id].name)
    if not paths:
        raise UnavailableError("No marked scan has a finished run of its current data.")
    return paths, left_out


async def _run(*arguments: object) -> tuple[int, str, str]:
    """Run a pa-tui command. Gives its exit status, its output and its errors."""
    command = [sys.executable, "-P", "-m", "pa_tui", *map(str, arguments)]
    with TemporaryFile() as output, TemporaryFile() as errors:  # not pipes, so that it outlives the viewer
        process = Popen(command, stdin=DEVNULL, stdout=output, stderr=errors, start_new_session=True)
        while process.poll() is None:
            await asyncio.sleep(0.1)
        output.seek(0)
        errors.seek(0)
        return process.returncode, output.read().decode(errors="replace"), errors.read().decode(errors="replace")


async def _report(screen: BaseScreen, *options: str) -> None:
    unmixing = screen.model.unmixing.model_dump(mode="json").items()
    chosen = [f"--set=unmixing.{key}={'' if value is None else json.dumps(value)}" for key, value in unmixing]
    failed, path, errors = await _run("report", *options, *chosen, "--", screen.model.results)
    if failed:
        screen.show_error(errors[-600:], "No report")
    else:
        screen.notify(printable(path.strip()), title="Wrote the report", markup=False, timeout=10)


async def _export(screen: BaseScreen, paths: list[Path], formats: str, folder: Path) -> None:
    failed, output, stderr = await _run("export", "--json", "--format", formats, "--out", folder, "--", *paths)
    reports = [json.loads(line) for line in output.splitlines()]
    if failed:
        cause = next((report["error"] for report in reports if report["error"]), stderr)
        screen.show_error(cause[-600:], "Export failed")
    else:
        count = sum(len(report["files"]) for report in reports)
        where = reports[0]["folder"] if len(reports) == 1 else folder
        screen.notify(printable(where), title=f"Exported {count} file{'s' * (count != 1)}", markup=False, timeout=10)
