"""`python -m benchmarks.screenshot` saves `pa-tui demo` as docs/screenshot.png. Needs tmux and DejaVu Sans Mono."""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from rich.console import Console
from rich.style import Style
from rich.text import Text

from pa_tui.ui.render.palette import QUADRANTS
from tests.support.tmux import Tmux

WIDTH, HEIGHT = 10, 20  # of a cell
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]
SHADES = {"░": 0.25, "▒": 0.5, "▓": 0.75, "█": 1.0}


def picture(capture: str) -> Image.Image:
    """Blocks and braille are drawn as shapes, as most terminals draw them."""
    console = Console()
    fonts = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", 16.6) for weight in ("", "-Bold")]
    lines = Text.from_ansi(capture.rstrip("\n")).split()
    image = Image.new("RGB", (WIDTH * max(line.cell_len for line in lines), HEIGHT * len(lines)))
    pen = ImageDraw.Draw(image)
    for row, line in enumerate(lines):
        cells = ((char, segment.style or Style()) for segment in line.render(console) for char in segment.text)
        for column, (char, style) in enumerate(cells):
            _draw_cell(pen, column * WIDTH, row * HEIGHT, char, style, fonts[bool(style.bold)])
    return image


def _draw_cell(pen: ImageDraw.ImageDraw, x: int, y: int, char: str, style: Style, font: ImageFont.FreeTypeFont) -> None:
    ink = style.color.get_truecolor() if style.color and not style.color.is_default else (218, 218, 218)
    paper = style.bgcolor.get_truecolor() if style.bgcolor and not style.bgcolor.is_default else (0, 0, 0)
    ink, paper = (paper, ink) if style.reverse else (ink, paper)
    fill = tuple(round(b + (a - b) * SHADES.get(char, 0)) for a, b in zip(ink, paper, strict=True))
    pen.rectangle((x, y, x + WIDTH - 1, y + HEIGHT - 1), fill)
    if char in QUADRANTS:
        for bit in range(4):
            if QUADRANTS.index(char) >> bit & 1:
                left, top = x + bit % 2 * WIDTH // 2, y + bit // 2 * HEIGHT // 2
                pen.rectangle((left, top, left + WIDTH // 2 - 1, top + HEIGHT // 2 - 1), ink)
    elif "\u2800" <= char <= "\u28ff":
        for bit, (i, j) in enumerate(BRAILLE_DOTS):
            if ord(char) >> bit & 1:
                pen.circle((x + (i + 0.5) * WIDTH / 2, y + (j + 0.5) * HEIGHT / 4), 1.4, ink)
    elif char not in SHADES:
        pen.text((x, y), char, ink, font)


def main() -> None:
    with Tmux([sys.executable, "-m", "pa_tui", "demo"], 160, 48) as terminal:
        terminal.wait_for("done 4", seconds=600)
        terminal.press("Down")
        terminal.wait_for("Runs of vessels_bowl", "Self-check", "consistency", seconds=600)
        capture = terminal.screen(styled=True)
        terminal.press("q")
    picture(capture).save(Path(__file__).parents[1] / "docs" / "screenshot.png", optimize=True)


if __name__ == "__main__":
    main()
