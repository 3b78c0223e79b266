"""Settings of the hot folder and its engine."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from pa_tui.section import Section


class WatchSettings(Section):
    folder: Path | None = Field(None, description="Where scans arrive.", examples=["/data/scanner"])
    backlog: int = Field(
        20,
        ge=0,
        description="The first time a folder is watched, process this many of its newest scans; list the rest.",
    )
    events: bool = Field(True, description="Use file events to notice scans sooner. Polling finds them all regardless.")
    poll_s: float = Field(1.0, ge=0.05, le=3600, description="Time between looks at the folder.")
    settle_s: float = Field(0.5, ge=0.05, le=3600, description="A file is read once it has held still this long.")
    folder_settle_s: float = Field(3.0, ge=0.05, le=3600, description="The same, for a scan that is a folder of files.")
    patience_s: float = Field(
        30.0, ge=0, le=86400, description="The wait for a scan that is cut short, ends in zeros or is open for writing."
    )


class OutputSettings(Section):
    folder: Path | None = Field(
        None,
        description="Where results go. Unset: <hot folder>-results beside it, or ./results for `process`.",
        examples=["/data/results"],
    )
    min_free_gb: float = Field(
        1.0, ge=0, description="The engine holds its queue while the results disk has less free."
    )


class EngineSettings(Section):
    devices: tuple[Annotated[str, Field(pattern=r"^(cpu|cuda:\d+)$")], ...] = Field(
        (), description='One worker for each, such as ["cuda:0", "cuda:1"]. Empty: one worker, on `device`.'
    )
    after_scan: tuple[str, ...] = Field(
        (),
        description="A program and its arguments, run without a shell after each run. "
        "{source}, {result} and {status} are filled in.",
    )
    after_scan_timeout_s: float = Field(600.0, gt=0, description="That program is ended after this long.")
    hung_after_s: float = Field(
        120.0, gt=0, description="A worker that is silent this long is replaced. The limit doubles with each try."
    )
    tries: int = Field(3, ge=1, le=20, description="A scan fails once it has crashed or hung the worker this often.")
    store_folder: Path | None = Field(
        None,
        description="A local folder through which the accounts that can write to it share one engine. "
        "Unset: private, in the user's state directory.",
        examples=["/var/lib/pa-tui"],
    )
