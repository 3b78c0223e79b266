"""Settings of unmixing. They apply to finished results, so changing one needs no new run."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat

from pa_tui.config.scan import Listed
from pa_tui.section import Section


def _one_or_more(paths: Any) -> Any:
    """A lone path is not split at its commas, as other lists are."""
    return [paths] if isinstance(paths, str | Path) else paths


class UnmixingSettings(Section):
    spectra: Annotated[tuple[Path, ...], BeforeValidator(_one_or_more)] = Field(
        (),
        description='CSV files of spectra to unmix beside Hb and HbO2, such as ["icg.csv"]: a column of wavelengths '
        "in nm, and a named column for each absorber.",
    )
    wavelengths_nm: Annotated[tuple[PositiveFloat, ...], Listed] | None = Field(
        None, min_length=1, description="The wavelengths to unmix. Unset: all of the scan's.", examples=[[700, 850]]
    )
    threshold: float = Field(
        0.2, ge=0, le=1, description="sO2 is masked where total haemoglobin is under this share of its peak."
    )
