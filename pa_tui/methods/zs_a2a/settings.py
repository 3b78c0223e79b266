"""Settings of ZS-A2A."""

import re
from typing import Literal

from pydantic import Field, field_validator

from pa_tui.errors import SettingsError
from pa_tui.section import Section


class ZsA2aSettings(Section):
    subset: int | float = Field(
        0.78,
        gt=0,
        description="Detectors in each subset: a count, or a fraction below 1. Fewer clean harder and erase more.",
    )
    recipe: Literal["fast", "published"] = Field(
        "fast", description='"fast" trains one network for the scan; "published" one for every slice, as in the paper.'
    )
    target: Literal["volume", "projections"] = Field(
        "volume", description='"projections" cleans a volume\'s three projections alone, and stores no cleaned volume.'
    )
    steps: int | None = Field(
        None, ge=1, le=100_000, examples=[400], description="Training steps. Unset: the recipe's own."
    )
    learning_rate: float | None = Field(
        None, gt=0, le=1e30, examples=[0.01], description="Adam's rate. Unset: the recipe's own."
    )

    @field_validator("subset", mode="before")
    @classmethod
    def _percentages(cls, subset: object) -> object:
        if isinstance(subset, str) and subset.rstrip().endswith("%") and len(sizes := parse_subsets(subset)) == 1:
            return sizes[0]
        return subset

    @field_validator("subset")
    @classmethod
    def _whole_counts(cls, subset: float) -> float:
        if subset >= 1 and (subset != int(subset) or subset < 2):
            raise ValueError("give a whole count of 2 or more detectors, or a fraction below 1")
        return subset if subset < 1 else int(subset)

    def subset_size(self, detectors: int) -> int:
        """The subset as a count. A fraction always leaves at least one detector out."""
        if self.subset >= 1:
            return int(self.subset)
        return max(1, min(round(self.subset * detectors), detectors - 1))


def parse_subsets(text: str) -> list[float]:
    """Subset sizes as an operator types them: counts, fractions or percentages, between commas or spaces."""
    sizes = []
    for word in re.sub(r"\s+%", "%", text).replace(",", " ").replace(";", " ").split() or [""]:
        try:
            size = float(word[:-1]) / 100 if word.endswith("%") else float(word)
        except ValueError:
            size = 0
        if not (0 < size < 1 or (size >= 2 and size.is_integer() and not word.endswith("%"))):
            raise SettingsError(f"{word!r} is not a subset size. Give a count (400), a fraction (0.78) or 78%.")
        sizes.append(size if size < 1 else int(size))
    return list(dict.fromkeys(sizes))
