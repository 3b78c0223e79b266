"""A scan's pictures in a report: its first frame, direct, cleaned and as sO2, with its regions drawn in."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw

from pa_tui.analysis.colours import SO2_COLOURS, over_anatomy
from pa_tui.analysis.layers import Layers
from pa_tui.analysis.spectra import SO2, THB
from pa_tui.analysis.unmixing import CAUTION
from pa_tui.export.markup import text
from pa_tui.export.spacing import even_positions, resample
from pa_tui.geometry.grid import scale_bar_length
from pa_tui.results import Result
from pa_tui.results.appearance import DepthView, black_of, resolve, shown_plane, to_grey, upright, white_of
from pa_tui.results.picture import may_invent, with_warning

SIDE, QUALITY = 270, 75  # of the JPEGs: three fit across a page, and 200 scans can be mailed
OUTLINE = "#30e070"


def pictures(run: Result, layers: Layers) -> str:
    grid, view, depth_view = run.grid, run.grid.main_view, resolve(DepthView(), run)
    planes = {kind: shown_plane(run.projection(kind, view), run, view, depth_view) for kind in run.kinds}
    black, white, nm = black_of(planes["ubp"], grid), white_of(planes["ubp"]), run.wavelengths_nm[0]
    place = [view if grid.is_plane else f"{view} MAP", *[f"frame 1 of {run.frames}"] * (run.frames > 1)]
    about = ", ".join([*place, *["envelope"] * bool(depth_view.envelope), *([f"{nm:g} nm"] if nm else [])])
    html = ""
    for kind, plane in planes.items():
        picture = _picture(to_grey(_even(plane, run), black, white))
        picture = with_warning(picture) if kind == "clean" and may_invent(run.flags) else picture
        name = "Direct" if kind == "ubp" else f"Cleaned by {run.method}, not quantitative"
        html += _figure(run, picture, name, f"{about}; black {black:.3g}, white {white:.3g}", kind == "ubp")
    if layers.unmixer:
        unmixed = layers.projections(0)[view]
        stops = ",".join(f"rgb{colour}" for colour in SO2_COLOURS)
        ramp = f'<span class="ramp" style="background:linear-gradient(90deg,{stops})"></span>'
        picture = _picture(_overlaid(run, unmixed[THB], unmixed[SO2]))
        html += _figure(run, picture, f"sO2 over THb; {CAUTION}", f"{', '.join(place)}<br>0 {ramp} 100 %", False)
    return html


def _overlaid(run: Result, total: np.ndarray, saturation: np.ndarray) -> np.ndarray:
    grey = to_grey(_even(total, run), black_of(total, run.grid), white_of(total))
    known = _even((~np.isnan(saturation)).astype(np.float32), run)
    share = _even(np.nan_to_num(saturation), run) / known.clip(1e-6)
    return over_anatomy(grey / 255, np.where(known >= 0.5, share.clip(0, 1), np.nan))


def _even(plane: np.ndarray, run: Result) -> np.ndarray:
    """With square pixels, and the top row first."""
    grid = run.grid
    for axis, positions in zip((1, 0), grid.view_axes(grid.main_view), strict=True):
        plane = resample(plane, axis, positions, even_positions(positions, grid.spacing))
    return upright(plane, grid.main_view)


def _picture(pixels: np.ndarray) -> Image.Image:
    rows, columns = (max(1, round(count * SIDE / max(pixels.shape[:2]))) for count in pixels.shape[:2])
    return Image.fromarray(pixels).resize((columns, rows), Image.Resampling.LANCZOS)


def _figure(run: Result, picture: Image.Image, name: str, about: str, outlined: bool) -> str:
    """`about` is markup."""
    grid, view = run.grid, run.grid.main_view
    pixel = (max(map(np.ptp, grid.view_axes(view))) + grid.spacing) / SIDE
    if outlined and run.regions:
        picture = picture.convert("RGB")
        pen, (across, down) = ImageDraw.Draw(picture), ((axis[0] + axis[-1]) / 2 for axis in grid.view_axes(view))
        for region in run.regions.values():
            x0, x1, y0, y1 = region.seen_in(view, grid)
            xs = [picture.width / 2 + (x - across) / pixel for x in (x0, x1)]
            ys = [picture.height / 2 + (y - down) / pixel * (-1 if view[1] == "y" else 1) for y in (y0, y1)]
            if region.shape == "line":
                pen.line(list(zip(xs, ys, strict=True)), OUTLINE)
            else:
                draw = pen.rectangle if region.shape == "box" else pen.ellipse
                draw((min(xs), min(ys), max(xs), max(ys)), outline=OUTLINE)
            pen.text(
                (min(xs), max(0, min(ys) - 12)),
                " ".join(region.name.split()),
                OUTLINE,
                stroke_width=2,
                stroke_fill="black",
            )
    packed, length = io.BytesIO(), scale_bar_length(pixel * SIDE / 3)
    picture.save(packed, "JPEG", quality=QUALITY, optimize=True, subsampling=0)
    return (
        f'<figure style="width:{SIDE}px"><img alt="{text(name)}" '
        f'src="data:image/jpeg;base64,{base64.b64encode(packed.getvalue()).decode()}">'
        f'<figcaption><div class="bar" style="width:{length / pixel:.0f}px">{length * 1e3:g} mm</div>'
        f"{text(name)}<br>{about}</figcaption></figure>"
    )
