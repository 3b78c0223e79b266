"""Settings of PAT-ADN."""

from pydantic import Field

from pa_tui.config.base import Section


class PatAdnSettings(Section):
    checkpoint: str | None = Field(None, description="A checkpoint's name or path.")
