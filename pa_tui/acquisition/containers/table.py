"""A table of numbers in a text file, as programs and spreadsheets in any locale save it."""

import csv
import json
import re
from collections import Counter
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pa_tui.acquisition.limits import check_limit
from pa_tui.errors import IncompleteScanError, ScanError

WORDS = re.compile(r"^\s*[^\W\d]")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
SUMMARY = re.compile(r"\W*(grand )?(totals?|summe?|gesamt|mean|average|avg|min|max|std)\W*", re.IGNORECASE)
CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
QUANTITY = re.compile(r"\s*([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*[^\d\s.,:/_-]{1,3}\s*")  # such as 1.5 mV
PLAIN = str.maketrans({"\u2212": "-", "\u00a0": " ", "\ufeff": None, "\x1a": None})


class Row(NamedTuple):
    line: int
    text: str
    values: np.ndarray | None  # None unless every cell after the label is a number
    labelled: bool  # its first cell is text or empty


class Table(NamedTuple):
    values: np.ndarray
    header: list[str]  # the names of its columns, if it has any
    labels: list[str]  # if the rows have labels: the name of that column, then each row's


def read_text(path: Path) -> str:
    check_limit("bytes of text", path.stat().st_size, "Save it as .npy or .mat")
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), "replace").translate(PLAIN)
    if len(CONTROL.findall(text[:4096].rstrip("\0"))) > 8:
        raise ScanError(
            "it is binary, in no format that pa-tui knows. If it holds bare samples, set input.dtype, input.axes and "
            "input.shape; if it is no scan, add it to input.ignore."
        )
    return "\n".join(text.splitlines())


def parse_table(text: str) -> Table:
    """Find the table of numbers in a text, skipping titles, comments and remarks."""
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;|"')]
    separator = _separator([line for _, line in lines])
    rows = [_parse(number, line, separator) for number, line in lines]
    kinds = Counter((len(row.values), row.labelled) for row in rows if row.values is not None)
    if not kinds:
        raise _no_numbers(rows, separator)
    width, labelled = max(kinds, key=lambda kind: (kinds[kind] * kind[0], not kind[1]))
    body = [row for row in rows if row.values is not None and (len(row.values), row.labelled) == (width, labelled)]
    members, headers = {row.line for row in body}, []
    for row in rows:
        if row.line not in members:
            cells = _cells(re.sub(r"^[#%/]+ *", "", row.text) if _is_comment(row.text) else row.text, separator)
            _check_not_data(row, cells, width + labelled, body)
            if row.line < body[0].line:
                headers.append(cells)
    fitting = [names for names in headers if len(names) == width + labelled]
    header = next(iter(fitting or [names for names in headers[-1:] if separator and len(names) > width + labelled]), [])
    _check_commas(body, separator)
    labels = [(header or [""])[0], *(_cells(row.text, separator)[0] for row in body)] if labelled else []
    _check_labels(labels[1:], body)
    return Table(np.array([row.values for row in body]), header[labelled:], labels)


def summary_rows(labels: list[str]) -> int:
    """How many of the last rows are a spreadsheet's totals or averages."""
    return len(list(takewhile(SUMMARY.fullmatch, reversed(labels[2:]))))


def _no_numbers(rows: list[Row], separator: str | None) -> ScanError:
    """The error for a text with no row of numbers. It quotes the last row, since the first is often a header."""
    cells = _cells(rows[-1].text, separator) if len(rows) > 1 else []
    word = next((cell.strip() for cell in [*cells[1:], *cells[:1]] if _numbers([cell]) is None), None)
    cause = (
        "it holds no numbers"
        if word is None
        else f"no row is all plain numbers: line {rows[-1].line} has {word[:20]!a}"
    )
    remedy = "If it is binary, set input.dtype and input.axes; if it is no scan, add it to input.ignore"
    return ScanError(f"{cause}. Save it again with plain numbers. {remedy}.")


def _separator(lines: list[str]) -> str | None:
    """The separator of the last few lines, where a line counts by its numbers. None means spaces."""
    votes: Counter[str | None] = Counter()
    for line in (line[:999] for line in lines[-64:]):
        votes[_separator_of(line)] += len(re.findall(r'\d[\s,;|"]+[-+.\d]', line))
    return max(votes, key=votes.__getitem__, default=None)


def _separator_of(line: str) -> str | None:
    if found := next((mark for mark in ";|" if mark in line), None):
        return found
    if "," in line and not re.search(r'[\d"]\s+[-+\d"]', line):
        return ","
    return "\t" if "\t" in line.strip() and not re.search(r"\d +[-+\d]", line) else None


def _cells(line: str, separator: str | None) -> list[str]:
    if '"' in line:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator or " ", skipinitialspace=True))
    else:
        cells = line.split(separator)
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _numbers(cells: list[str]) -> np.ndarray | None:
    try:
        return np.array([float(cell.replace(",", ".")) for cell in cells]) if cells else None
    except ValueError:
        return None


def _parse(number: int, line: str, separator: str | None) -> Row:
    cells = [] if _is_comment(line) else _cells(line, separator)
    while cells and WORDS.search(cells[-1]) and _numbers(cells[-1:]) is None:  # a column of remarks
        cells.pop()
    values = _numbers(cells)
    return Row(number, line, _numbers(cells[1:]) if values is None else values, values is None)


def _is_comment(line: str) -> bool:
    return bool(re.match(r"\s*(%|//|#(?![A-Z/0]+[!?,;\t]))", line))  # but #N/A and #DIV/0! are a spreadsheet's cells


def _check_not_data(row: Row, cells: list[str], width: int, body: list[Row]) -> None:
    """Refuse a skipped row that looks like a damaged row of the table, and not like a title, header or note."""
    words = [cell.strip() for cell in cells if _numbers([cell]) is None]
    above, below = row.line < body[0].line, row.line > body[-1].line
    if _is_comment(row.text) or (len(words) == len(cells) and (above or below)):
        return
    if above and words and (len(cells) != width or 2 * len(words) > width or rises_evenly(row.values, 3)):
        return
    if words and not (below and len(cells) < width and _numbers(cells[:-1]) is not None):
        word = words[-1] if body[0].labelled else words[0]
        cause = f'"{word[:20]}" is not a plain number' if word else "a cell is empty"
        raise ScanError(f"line {row.line}: {cause}. Correct it, or start the line with #.")
    cause = f"line {row.line} has {len(cells)} values where the others have {width}"
    if below:
        raise IncompleteScanError(f"truncated: {cause}. Wait for it, or copy it again.")
    raise ScanError(f"{cause}. Correct it, or start the line with #.")


def _check_labels(labels: list[str], body: list[Row]) -> None:
    """Numbers with a unit are labels if they change evenly, as times and angles do. Others would be lost data."""
    quantities = [QUANTITY.fullmatch(label) for label in labels]
    if len(labels) > 1 and all(quantities):
        values = np.array([float(match[1].replace(",", ".")) for match in quantities if match])
        if not (rises_evenly(values, 2) or rises_evenly(-values, 2)):
            raise ScanError(
                f'line {body[0].line}: the first column holds numbers with text, such as "{labels[0].strip()[:20]}". '
                "Remove the text, or the column."
            )


def _check_commas(body: list[Row], separator: str | None) -> None:
    """Commas inside numbers were read as decimal marks. Refuse where they may group thousands."""
    cells = (
        (row.line, cell.strip())
        for row in body
        if "," in row.text and (separator != "," or '"' in row.text)
        for cell in _cells(row.text, separator)[row.labelled :]
        if "," in cell
    )
    line, example = next(cells, (0, ""))
    grouped = THOUSANDS.fullmatch(example) and all(THOUSANDS.fullmatch(cell) for _, cell in cells)
    if grouped and separator != ";":
        raise ScanError(f'line {line}: "{example}" could be a decimal or thousands. Save it with plain numbers.')


def rises_evenly(values: np.ndarray | None, shortest: int = 5) -> bool:
    """Whether the values rise in even steps, as row numbers, angles and times do and signals do not."""
    if values is None or len(values) < shortest or not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    return bool(steps.min() > 0 and steps.max() < 2.1 * steps.min())  # times are often rounded
