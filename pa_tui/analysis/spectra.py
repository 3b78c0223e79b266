"""Absorption spectra: haemoglobin's, and those that users bring as tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pa_tui.acquisition.containers.table import Table, parse_table, read_text, summary_rows
from pa_tui.errors import AnalysisError, ScanError

HAEMOGLOBIN = Path(__file__).with_name("haemoglobin.csv")
HB, HBO2, THB, SO2 = "Hb", "HbO2", "THb", "sO2"
RESERVED = (THB, SO2, "ubp", "clean", "envelope")  # the names of other layers
WAVELENGTH_WORD = r"wave|wellen|lambda|λ|wl\b"
WAVELENGTH = re.compile(rf"\W*({WAVELENGTH_WORD}|nm\b)", re.IGNORECASE)
NUMBERS = re.compile(r'\d[\s,;|"]+[-+.\d]')  # two in a row
INDEX = re.compile(r"\W*(index|id|no|nr|row|unnamed: \d+)?\W*", re.IGNORECASE)
WIDEST_GAP_NM = 50  # a dye's peak is about that wide, so a straight line across more could miss it whole
SAME_NM = 0.5  # wavelengths this close are one
LAYOUT = "A spectrum is a column of wavelengths in nm, and a named column for each absorber."


@dataclass(frozen=True, eq=False)
class Spectrum:
    name: str
    wavelengths_nm: np.ndarray  # ascending
    values: np.ndarray
    path: Path

    def at(self, wavelengths_nm: Sequence[float]) -> np.ndarray:
        known = self.wavelengths_nm
        for nm in wavelengths_nm:
            above = int(np.searchsorted(known, nm))
            between = 0 < above < len(known)
            if np.abs(known - nm).min() <= SAME_NM or (between and known[above] - known[above - 1] <= WIDEST_GAP_NM):
                continue
            held = (
                f"has nothing between {known[above - 1]:g} and {known[above]:g} nm"
                if between
                else f"runs from {known[0]:g} to {known[-1]:g} nm"
            )
            where, remedy = (
                ("", f"Give a spectrum named {self.name} that reaches it")
                if self.path == HAEMOGLOBIN
                else (f" in {self.path}", "Add a row for it, in nm")
            )
            raise AnalysisError(
                f"the spectrum of {self.name}{where} misses {nm:g} nm: it {held}. "
                f"{remedy}, or leave that wavelength out of unmixing.wavelengths_nm."
            )
        return np.interp(wavelengths_nm, known, self.values)


def load_spectra(paths: Sequence[Path] = ()) -> list[Spectrum]:
    """Hb, HbO2, and those in the files. One that is named Hb or HbO2 takes the place of the built-in one."""
    spectra = {spectrum.name.casefold(): spectrum for spectrum in _haemoglobin()}
    for spectrum in (spectrum for path in dict.fromkeys(paths) for spectrum in read_spectra(path)):
        key = spectrum.name.casefold()
        earlier = spectra.get(key)
        if key in map(str.casefold, RESERVED) or (earlier and earlier.path != HAEMOGLOBIN):
            raise AnalysisError(f'{spectrum.path}: another layer is named "{spectrum.name}". Rename that column.')
        spectra[key] = Spectrum((earlier or spectrum).name, spectrum.wavelengths_nm, spectrum.values, spectrum.path)
    return list(spectra.values())


@cache
def _haemoglobin() -> list[Spectrum]:
    return read_spectra(HAEMOGLOBIN)


def read_spectra(path: Path) -> list[Spectrum]:
    """Each column's spectrum. A lone column with no name takes the file's."""
    try:
        names, columns = _columns(parse_table(_from_header(read_text(path))))
    except OSError as error:
        raise AnalysisError(f"{path} cannot be read ({error.strerror}). Check the path of that spectrum.") from None
    except ScanError as error:  # its last sentence may be about scans
        raise AnalysisError(f"{path}: {re.split(r'[.] (?=[A-Z])', str(error))[0]}. {LAYOUT}") from None
    named = [index for index, name in enumerate(names) if WAVELENGTH.match(name)]
    if len(named) > 1:
        raise AnalysisError(f"{path} has {len(named)} columns of wavelengths. Give each spectrum a file of its own.")
    at = named[0] if named else 0
    others = [index for index, name in enumerate(names) if index > at or (index < at and not INDEX.fullmatch(name))]
    if not others or (len(others) > 1 and not all(names[index] for index in others)):
        raise AnalysisError(f"{path} has {'columns without names' if others else 'only one column'}. {LAYOUT}")
    rows = np.unique(np.array([columns[index] for index in (at, *others)]).T, axis=0)
    if not np.isfinite(rows).all():
        raise AnalysisError(f"{path} holds values that are not numbers, such as NaN. Delete those rows.")
    if len(repeated := rows[1:, 0][np.diff(rows[:, 0]) == 0]):
        raise AnalysisError(f"{path} gives {repeated[0]:g} nm twice, with different values. Keep one of the rows.")
    return [
        Spectrum(names[index] or path.stem, rows[:, 0], values, path)
        for index, values in zip(others, rows.T[1:], strict=True)
    ]


def _from_header(text: str) -> str:
    """Without the titles above the header, which may have as many cells as it has. A row of units may follow it."""
    lines = text.splitlines()
    last_number = max((row for row, line in enumerate(lines) if NUMBERS.search(line)), default=0)
    for word in (WAVELENGTH_WORD, "nm\\b"):
        heading = re.compile(rf"(^|[,;|\t])\W*({word})", re.IGNORECASE)
        if rows := [row for row, line in enumerate(lines[:last_number]) if heading.search(line)]:
            return "\n" * rows[-1] + "\n".join(lines[rows[-1] :])  # errors still give the file's own line numbers
    return "\n".join("" if line.startswith("#") else line for line in lines)


def _columns(table: Table) -> tuple[list[str], np.ndarray]:
    """The names and the values. A table whose first row is labelled as wavelengths lies on its side."""
    rows = table.values[: len(table.values) - summary_rows(table.labels)]
    if table.labels and WAVELENGTH.match(table.labels[1]):
        names, columns = table.labels[1:], table.values
    else:
        names, columns = table.header or [""] * rows.shape[1], rows.T
    return [" ".join(name.strip(' "').split()) for name in names[: len(columns)]], columns
