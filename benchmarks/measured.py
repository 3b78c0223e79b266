"""A measured mouse under fewer and fewer detectors, beside the best plain smoothing, and the README's picture of it.

    PA_TUI_DATA=/folder python -m benchmarks.measured docs/mouse.png

The scan is `test_data.hdf5` from PATATO (github.com/BohndiekLab/patato, MIT), expected in `/folder/mouse_patato/`.
"""

import os
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

import pa_tui

SCAN = "mouse_patato/test_data.hdf5"
SETTINGS = {"grid.fov_mm": [-12.5, 12.5, -12.5, 12.5, 0, 0], "grid.spacing_mm": 0.1, "signal.band_mhz": [0.05, 7]}
DETECTORS, WAVELENGTH = 256, 1  # 730 nm
KEPT, PICTURED = (32, 64, 128), 64
BLURS, BLENDS = (0, 0.5, 0.75, 1, 1.5, 2, 3, 4, 8), (0.25, 0.5, 0.75, 1)
CREDIT = "A live mouse at 730 nm, 25 mm across. Data: PATATO (github.com/BohndiekLab/patato), MIT licence."
ZOOM, GAP, LINE = 2, 8, 36  # in the picture's pixels


def run(device: str, picture: Path | None = None) -> None:
    if "PA_TUI_DATA" not in os.environ:
        print(f"Skipped: set PA_TUI_DATA to the folder that holds {SCAN}.")
        return

    def load(kept: int) -> pa_tui.Scan:
        thinned = {"device": device, "input.keep_every": DETECTORS // kept}
        return pa_tui.load(Path(os.environ["PA_TUI_DATA"], SCAN), SETTINGS | thinned)

    full = pa_tui.reconstruct(load(DETECTORS), wavelength=WAVELENGTH).ubp[0]
    print(f"dB nearer to the image from all {DETECTORS} detectors (and the share of its fine detail that is kept)")
    for kept in KEPT:
        default = pa_tui.clean(load(kept), wavelength=WAVELENGTH)
        direct, zs_a2a = default.ubp[0], pa_tui.clean(load(kept), "zs-a2a", wavelength=WAVELENGTH).clean[0]
        images = {"best smoothing": best_smoothing(direct, full), "zs-a2a": zs_a2a, "default": default.clean[0]}
        gains = {name: 10 * np.log10(error(direct, full) / error(image, full)) for name, image in images.items()}
        cells = (f"{name} {gains[name]:.1f} ({detail(image, full):.0%})" for name, image in images.items())
        print(f"  {kept:>3} detectors: {', '.join(cells)}", flush=True)
        if picture and kept == PICTURED:
            panels = {
                f"Direct image, {kept} detectors": direct,
                f"Best plain smoothing: {gains['best smoothing']:+.1f} dB": images["best smoothing"],
                f"pa-tui's default: {gains['default']:+.1f} dB": images["default"],
                f"All {DETECTORS} detectors": full,
            }
            draw(panels, np.quantile(full, [0.002, 0.9995])).save(picture, optimize=True)


def error(image: np.ndarray, reference: np.ndarray) -> float:
    return float(np.square(image - reference).mean())


def best_smoothing(direct: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """A blend of two Gaussian blurs, chosen with the reference in hand, which favours smoothing."""
    pairs = combinations([gaussian_filter(direct, width) for width in BLURS], 2)
    blends = (wide + share * (narrow - wide) for narrow, wide in pairs for share in BLENDS)
    return min(blends, key=lambda blend: error(blend, reference))


def detail(image: np.ndarray, reference: np.ndarray) -> float:
    """What a blur of 1.5 pixels removes, as a share of the reference's, in its brightest two fifths."""
    energy = gaussian_filter(reference**2, 6)
    fine, true = ((each - gaussian_filter(each, 1.5))[energy > np.quantile(energy, 0.6)] for each in (image, reference))
    return float(fine @ true / (true @ true))


def draw(panels: dict[str, np.ndarray], limits: np.ndarray) -> Image.Image:
    """All on one grey scale, with y upwards."""
    side = ZOOM * len(next(iter(panels.values())))
    page = Image.new("L", (len(panels) * (side + GAP) - GAP, side + 2 * LINE))
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(24)
    for number, (title, image) in enumerate(panels.items()):
        grey = Image.fromarray(np.interp(image[::-1], limits, (0, 255)).astype(np.uint8))
        page.paste(grey.resize((side, side), Image.Resampling.BICUBIC), (number * (side + GAP), LINE))
        pen.text((number * (side + GAP) + side / 2, LINE / 2), title, 255, font, anchor="mm")
    pen.text((GAP, side + 1.5 * LINE), CREDIT, 190, font.font_variant(size=20), anchor="lm")
    return page


if __name__ == "__main__":
    run("auto", Path(sys.argv[1]) if sys.argv[1:] else None)
