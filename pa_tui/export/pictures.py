"""PNG: every projection at one pixel a voxel."""

from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from pa_tui.export.names import description, image_name
from pa_tui.export.spacing import even_positions, resample
from pa_tui.results import Result
from pa_tui.results.appearance import DepthView, black_of, resolve, shown_plane, to_grey, upright
from pa_tui.results.picture import may_invent, projections_picture, with_warning
from pa_tui.terminal.text import printable

INCH = 0.0254


def write_pngs(result: Result, folder: Path) -> None:
    """All on one scale, from the direct image's floor to its peak, so that any two can be compared."""
    grid = result.grid
    depth_view = resolve(DepthView(), result)

    def shown(kind: str, view: str, frame: int = 0, wavelength: int = 0) -> np.ndarray:
        return shown_plane(result.projection(kind, view, frame, wavelength), result, view, depth_view)

    first = {kind: {view: shown(kind, view) for view in grid.views} for kind in result.kinds}
    overview = projections_picture(first, grid, result.method, printable(result.source.name), result.flags)
    overview.save(folder / "overview.png")

    remark = "; envelope" if depth_view.envelope else ""
    places = list(product(range(result.frames), range(len(result.wavelengths_nm))))
    peak = max(float(shown("ubp", grid.main_view, *place).max()) for place in places)
    black = min(black_of(shown("ubp", grid.main_view, *place), grid) for place in places)
    (folder / "png").mkdir()
    for kind, view, (frame, wavelength) in product(result.kinds, grid.views, places):
        image = shown(kind, view, frame, wavelength)
        for axis, positions in zip((1, 0), grid.view_axes(view), strict=True):
            image = resample(image, axis, positions, even_positions(positions, grid.spacing))  # square pixels
        grey = to_grey(image, black, peak)
        text = PngImagePlugin.PngInfo()
        text.add_text(
            "Description", f"{description(result, kind)}{remark}; black is {black:.6g} and white is {peak:.6g}"
        )
        number = f"_frame{frame + 1:0{len(str(result.frames))}d}" if result.frames > 1 else ""
        path = folder / "png" / f"{image_name(result, kind, wavelength)}_{view}{number}.png"
        picture = Image.fromarray(upright(grey, view))
        if kind == "clean" and may_invent(result.flags):
            picture = with_warning(picture)
        picture.save(path, pnginfo=text, dpi=(INCH / grid.spacing,) * 2, compress_level=3)
