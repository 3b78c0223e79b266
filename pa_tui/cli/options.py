"""The options that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from pa_tui.config import Settings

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
