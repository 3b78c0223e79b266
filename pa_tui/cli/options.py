"""The options that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pa_tui.errors import SettingsError

if TYPE_CHECKING:
    from pa_tui.config import Settings
    from pa_tui.config.unmixing import UnmixingSettings

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Configuration. Default: ./config.toml, else the user's own."),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override one setting. Repeatable.")
]
OutOption = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Where results go.")]
MethodOption = Annotated[
    str | None,
    typer.Option("--method", metavar="NAME", help="How artifacts are removed; config.toml lists the methods."),
]
SpectraOption = Annotated[
    list[Path] | None,
    typer.Option("--spectra", metavar="FILE.csv", help="Spectra to unmix beside Hb and HbO2. Repeatable."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON on standard output.")]


def overrides_from(assignments: list[str] | None, out: Path | None = None, method: str | None = None) -> dict[str, Any]:
    from pa_tui.config import parse_assignments

    named = {"output.folder": out and str(out.absolute()), "method": method}
    return parse_assignments(assignments or []) | {key: value for key, value in named.items() if value}


def settings_from(
    config: Path | None,
    assignments: list[str] | None,
    out: Path | None = None,
    method: str | None = None,
    writes_to: tuple[str, ...] = (),
) -> "Settings":
    """`writes_to` lists the settings that say where the command writes."""
    from pa_tui.config import find_config, load_settings

    return load_settings(find_config(config), overrides_from(assignments, out, method), () if config else writes_to)


def unmixing_from(config: Path | None, assignments: list[str] | None, spectra: list[Path] | None) -> "UnmixingSettings":
    """For the commands that read finished results, to which no other settings apply."""
    from pa_tui.config import override
    from pa_tui.config.keys import known_key

    if other := next((key for key in overrides_from(assignments) if not known_key(key).startswith("unmixing.")), None):
        raise SettingsError(f"{other} does not change a finished result. Reprocess the scan with it.")
    return override(settings_from(config, assignments), {"unmixing.spectra": spectra} if spectra else {}).unmixing
