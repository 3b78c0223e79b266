"""Settings of peeling."""

from pydantic import Field

from pa_tui.section import Section


class PeelSettings(Section):
    rounds: int = Field(
        8, ge=1, le=100, description="Rounds of learning where the sources are. The first half are tested."
    )
