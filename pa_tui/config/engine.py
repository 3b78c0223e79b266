"""Settings of the hot folder and its engine."""

from pathlib import Path

from pydantic import Field

from pa_tui.config.base import Section


class WatchSettings(Section):
    folder: Path | None = Field(None, description="Where scans arrive.")


class OutputSettings(Section):
    folder: Path | None = Field(
        None, description="Where results go. Unset: <hot folder>-results beside it, or ./results for `process`."
    )


class EngineSettings(Section):
    pass
