"""Photoacoustic reconstruction and artifact removal. See docs/python.md for the functions here."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pa_tui.analysis.regions import Region
    from pa_tui.api import Image, Pictures, Scan, calibrate, clean, clean_pictures, load, process, reconstruct, score
    from pa_tui.errors import Cancelled, PaTuiError
    from pa_tui.export.measurements import measure
    from pa_tui.results import Result

# OpenMP's idle threads spin for about a millisecond by default. On a busy machine they spend their turn waiting for a
# thread that is not running: `benchmarks load` measures it. This must be set before torch or Numba is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")

__all__ = [
    "Cancelled",
    "Image",
    "PaTuiError",
    "Pictures",
    "Region",
    "Result",
    "Scan",
    "calibrate",
    "clean",
    "clean_pictures",
    "load",
    "measure",
    "process",
    "reconstruct",
    "score",
]
_WITHOUT_TORCH = {
    "Cancelled": "errors",
    "PaTuiError": "errors",
    "Region": "analysis.regions",
    "Result": "results",
    "measure": "export.measurements",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the viewer and the light commands never load torch."""
    if name == "__version__":
        return import_module("importlib.metadata").version("pa-tui")
    if name not in __all__:
        raise AttributeError(f"module 'pa_tui' has no attribute {name!r}")
    return getattr(import_module(f"pa_tui.{_WITHOUT_TORCH.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
