"""What exported files are called, and what they say about themselves."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

from pa_tui.results import Result
from pa_tui.results.picture import INVENTION_WARNING, may_invent


def claim(wanted: Path, create: Callable[[Path], None], suffix: str = "") -> Path:
    """Create the first of `name`, `name-2`, `name-3`... that is free. `create` must fail on an existing path."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    path, numbers = wanted.with_name(wanted.name + suffix), count(2)
    while True:
        try:
            create(path)
        except FileExistsError:
            path = wanted.with_name(f"{wanted.name}-{next(numbers)}{suffix}")
        else:
            return path


def image_name(result: Result, kind: str, wavelength: int | None = None) -> str:
    """The warning is in the file's name, because other programs show that and a copy keeps it."""
    name = "ubp" if kind == "ubp" else "clean-not-quantitative"
    if wavelength is None or len(result.wavelengths_nm) == 1:
        return name
    # The number keeps a repeated wavelength apart.
    nm = result.wavelengths_nm[wavelength]
    return f"{name}_w{wavelength + 1}" + (f"-{nm:g}nm" if nm else "")


def description(result: Result, kind: str) -> str:
    """Short enough for NIfTI's 80 characters."""
    if kind == "ubp":
        return "pa-tui direct image (universal back-projection)"
    warning = f"; {INVENTION_WARNING}" if may_invent(result.flags) else ""
    return f"pa-tui image cleaned by {result.method}: not quantitative{warning}"
