"""Values as the cells of a CSV."""

from pa_tui.terminal.text import printable

FORMULA_STARTS = "=+-@＝＋－＠"


def cell(value: object) -> object:
    """Numbers stay numbers. Text gets an apostrophe wherever a spreadsheet could start a formula.

    That includes the text after a semicolon, which many locales split on whatever the quotes say.
    """
    if not isinstance(value, str):
        return float(f"{value:.6g}") if isinstance(value, float) else value
    pieces = printable(value).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(tuple(FORMULA_STARTS)) else piece for piece in pieces)
