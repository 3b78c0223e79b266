"""What each image panel shows, and under which title."""

from dataclasses import replace

import numpy as np
from rich.text import Text

from pa_tui.engine.model import RunSummary, ScanSummary, State
from pa_tui.errors import ResultError
from pa_tui.geometry.grid import VIEWS
from pa_tui.methods.registry import METHODS
from pa_tui.ui import words
from pa_tui.ui.panels.image import Exhibit
from pa_tui.ui.panels.status import checkpoint_flags
from pa_tui.ui.render.cells import Drawing
from pa_tui.ui.render.raster import Picture, Window
from pa_tui.ui.state.desk import Desk
from pa_tui.ui.state.diagnostic import Diagnostic
from pa_tui.ui.state.images import RunImages, white_of
from pa_tui.ui.state.viewing import Cut, Layer, Viewing
from pa_tui.ui.theme import BAD, MUTED

WAITING_FOR = {
    State.OLD: "This scan was here before the folder was watched.\n\nr processes it, and O all the old scans.",
    State.ARRIVING: "The scanner is still writing this scan.",
    State.WAITING: "This scan looks unfinished. It is tried again by itself.",
    State.QUEUED: "Queued. ! moves it to the front.",
    State.CANCELLED: "Cancelled. T tries again.",
}


def direct(desk: Desk, turn: int = 0) -> Exhibit:
    shown, run = desk.shown, desk.run
    if shown is None or (cut := shown.cut(desk.viewing, turn)) is None:
        return _absent(desk, "Direct")
    borrowed = f" of {words.run_name(shown.run)}" if run and shown.run.id != run.id else ""
    title = f"Direct UBP{borrowed} · {describe_cut(shown, cut)}"
    return exhibit(title, shown, "ubp", cut, desk.viewing, remark=describe_frame(shown, cut))


def second(desk: Desk, turn: int = 0) -> Exhibit:
    """The cleaned image, or the layer that the operator put in its place."""
    layer, scan, run = desk.viewing.layer, desk.scans.selected, desk.run
    if scan and layer in desk.diagnostics and turn == 0:
        return _diagnostic_image(desk, scan, layer)
    if run is None:
        return Exhibit("Cleaned", "")
    images = desk.images(run)
    cut = images.cut(desk.viewing, turn)
    if cut is None or run.method == "ubp" or run.state in (State.FAILED, State.CANCELLED):
        return _absent(desk, "Cleaned") if desk.shown and desk.shown.grid else Exhibit("Cleaned", "")
    if layer is Layer.REMOVED:
        title = f"Removed by {method_name(run)} · {describe_cut(images, cut)}"
        return exhibit(title, images, "removed", cut, desk.viewing, remark="direct − cleaned, on its own scale")
    title = f"Cleaned {method_name(run)} · {describe_cut(images, cut)}"
    shown = exhibit(title, images, "clean", cut, desk.viewing, caution(run))
    return shown if shown.content else _absent(desk, title)


def has_second(desk: Desk) -> bool:
    """Whether there is more than the direct image to show, where only one fits."""
    run = desk.run
    if desk.viewing.layer in desk.diagnostics or (run and run.state is State.FAILED and desk.shown and desk.shown.grid):
        return True
    return isinstance(second(desk).content, Drawing)


def exhibit(title: str, images: RunImages, kind: str, cut: Cut, viewing: Viewing, remark: Text | str) -> Exhibit:
    """Direct and cleaned images share the direct image's scale."""
    try:
        picture = images.picture(kind, cut)
        white = images.white("removed" if kind == "removed" else "ubp", cut.frame, cut.wavelength)
    except ResultError as error:
        return Exhibit(title, words.paragraphs(str(error)), style=BAD)
    return Exhibit(title, drawing(picture, white, viewing) if picture else "", remark)


def caution(run: RunSummary) -> Text:
    """Goes under every cleaned image."""
    if checkpoint_flags(run):
        return Text("! doubtful checkpoint: may invent", f"bold {BAD}")
    return Text("not for amplitudes" if run.result else "preview · not for amplitudes")


def drawing(picture: Picture, white: float, viewing: Viewing) -> Drawing:
    return Drawing(picture, white / viewing.contrast, viewing.palette, viewing.gamma, viewing.window)


def method_name(run: RunSummary) -> str:
    subset, detectors = words.run_subset(run), run.metrics.get("detectors")
    name = METHODS[run.method].title if run.method in METHODS else run.method
    return f"{name} {subset}/{detectors}" if subset and detectors else f"{name} {subset}".strip()


def describe_cut(images: RunImages, cut: Cut) -> str:
    grid = images.grid
    if grid is None or grid.is_plane:
        return cut.view
    if cut.index is None:
        return f"MAP {cut.view}"
    axis = "zyx"[VIEWS[cut.view]]
    positions = getattr(grid, axis)
    return f"{axis} {positions[cut.index] * 1e3:+.2f} mm ({cut.index + 1}/{len(positions)})"


def describe_frame(images: RunImages, cut: Cut) -> str:
    wavelength, count = images.wavelengths_nm[cut.wavelength], len(images.wavelengths_nm)
    parts = [f"frame {cut.frame + 1}/{images.frames}"] if images.frames > 1 else []
    if count > 1:
        parts.append(f"{f'{wavelength:.0f} nm' if wavelength else 'wavelength'} ({cut.wavelength + 1}/{count})")
    elif wavelength:
        parts.append(f"{wavelength:.0f} nm")
    return " · ".join(parts)


def _absent(desk: Desk, title: str) -> Exhibit:
    scan, run = desk.scans.selected, desk.run
    if scan is None:
        folder = "the watched folder" if desk.client.demo else desk.client.folder
        waiting = f"Waiting for the first scan in {folder}\n\nPress ? for the keys."
        return Exhibit(title, "" if desk.scans.by_id else words.paragraphs(waiting))
    state = run.state if run else scan.state
    detail = (run and (run.error or desk.images(run).error)) or scan.detail
    if state is State.FAILED or (run and run.result and desk.images(run).error):
        remedy = _after_failure(desk) if state is State.FAILED else ""
        return Exhibit("Failed", f"{words.paragraphs(detail)}\n\n{remedy}", style=BAD)
    if run and state is State.RUNNING:
        return Exhibit(title, f"{words.STAGES.get(run.stage, 'starting').capitalize()}…")
    if state is State.DONE:
        return Exhibit(title, "This run cleaned nothing. m picks a method.")
    return Exhibit(title, f"{WAITING_FOR.get(state, '')}\n\n{words.paragraphs(detail)}".strip())


def _after_failure(desk: Desk) -> str:
    keys = "T tries again, and R with other settings. i shows the log."
    return f"{keys}\n{words.paragraphs(f'Settings: {desk.status.config}')}" if desk.status.config else keys


def _diagnostic_image(desk: Desk, scan: ScanSummary, layer: Layer) -> Exhibit:
    shown, diagnostic = desk.shown, desk.diagnostics[layer]
    cut = (shown and shown.cut(desk.viewing)) or Cut("")
    arguments: dict[str, object] = {"frame": cut.frame, "wavelength": cut.wavelength}
    if cut.index is not None and (layer is Layer.VARIATION or cut.view == "xy"):  # a sweep's xy slices are its frames
        arguments |= {"view": cut.view, "index": cut.index}
    diagnostic.ask(scan.id, arguments, desk.run.overrides if desk.run else {})
    title = "Raw sinogram" if layer is Layer.SINOGRAM else "Variation"
    if diagnostic.answer is None or diagnostic.picture is None:
        return unanswered(title, diagnostic, desk)
    if layer is Layer.VARIATION:
        content = replace(
            drawing(diagnostic.picture, 100, desk.viewing), white=100, gamma=2 * desk.viewing.gamma, ends=("100%", "0%")
        )
        axis = "zyx"[VIEWS[str(diagnostic.answer["view"])]]
        where = (
            ""
            if shown and shown.grid and shown.grid.is_plane
            else f" · {axis} {diagnostic.answer['position'] * 1e3:+.2f} mm"
        )
        return Exhibit(
            f"Variation of {diagnostic.answer['subsets']} subsets{where}", content, "bright: steady · dark: artifact"
        )
    bad, times = diagnostic.answer["bad"], diagnostic.picture.columns
    content = replace(
        drawing(diagnostic.picture, white_of(diagnostic.picture.values, 0.995), desk.viewing),
        window=Window(),
        flagged_rows=tuple(np.flatnonzero(bad).tolist()),
        caption=f"{times[0]:.0f} → {times[-1]:.0f} µs, {diagnostic.answer['detectors']} detectors ↑",
    )
    return Exhibit(title, content, "magnitude · " + ("▶ marks bad channels" if bad.any() else "no bad channels"))


def unanswered(title: str, diagnostic: Diagnostic, desk: Desk) -> Exhibit:
    if diagnostic.error:
        return Exhibit(title, words.paragraphs(diagnostic.error), style=BAD)
    return Exhibit(title, "Reading the scan…" if desk.status.alive else "This needs the engine.", style=MUTED)
