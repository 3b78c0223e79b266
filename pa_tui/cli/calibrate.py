"""`calibrate`: the settings that focus a scanner, from one of its scans."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pa_tui.cli.options import ConfigOption, JsonOption, SetOption, overrides_from, settings_from
from pa_tui.errors import PaTuiError, SettingsError
from pa_tui.imports import loading_libraries
from pa_tui.terminal.text import printable

if TYPE_CHECKING:
    from pa_tui.pipeline.calibration import Calibration

DESCRIBING_A_SCANNER = ("input", "array", "signal", "grid")


def calibrate(
    path: Annotated[Path, typer.Argument(metavar="SCAN", help="A scan of something with fine detail.")],
    hold: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Leave as it is: radius, delay, speed, ovality, filter or body. Repeatable."),
    ] = None,
    water_celsius: Annotated[
        float | None, typer.Option(metavar="DEGREES", help="The water's temperature, which gives the speed of sound.")
    ] = None,
    body: Annotated[bool, typer.Option("--body", help="Also find the body's own speed and outline.")] = False,
    frame: Annotated[int | None, typer.Option(help="Counted from 0. Default: the middle one.")] = None,
    wavelength: Annotated[int, typer.Option(help="Counted from 0.")] = 0,
    write: Annotated[
        bool, typer.Option("--write", help="If confident, save the best candidate and any --set in the configuration.")
    ] = False,
    pick: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="With --write, save candidate N, confident or not.")
    ] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the radius, delay, speed, ovality, polarity and filter that make a scan sharp."""
    with loading_libraries():
        from pa_tui import api
        from pa_tui.acquisition import open_scan
        from pa_tui.acquisition.discovery import scan_path
        from pa_tui.config import find_config, settings_for_scan
        from pa_tui.config.edit import write_for_scans_like
        from pa_tui.config.load import run_overrides

    if pick and not write:
        raise SettingsError("--pick chooses what --write saves. Add --write.")
    configured, given = settings_from(config, assignments), overrides_from(assignments)
    settings = settings_for_scan(configured, source := scan_path(path, configured))
    scan = api.Scan(open_scan(source, settings), settings)
    found = api.calibrate(
        scan, frame, wavelength, hold=hold or (), water_celsius=water_celsius, body=body, pictures=not as_json
    )
    if as_json:
        candidates = [{"agreement": each.agreement, "settings": each.settings} for each in found.candidates]
        typer.echo(json.dumps({"confident": found.confident, "candidates": candidates}))
    else:
        _show(found)
    for note in found.notes:
        typer.echo(note, err=as_json)

    if not write:
        if not as_json and any(each.settings for each in found.candidates):
            how = "Confident of the first. Save it with --write." if found.confident else None
            typer.echo(how or "Save the one that shows the object as it is with --write --pick N.")
        return
    if not (found.confident or pick):
        raise PaTuiError("Nothing was written. Look at the pictures, and choose one with --write --pick N.")
    if (pick or 1) > len(found.candidates):
        raise SettingsError(f"--pick {pick}: the candidates go up to {len(found.candidates)}.")
    # The answer holds only with what was set for the search, so that is saved too.
    stated = {k: v for k, v in run_overrides(settings, given).items() if k.split(".")[0] in DESCRIBING_A_SCANNER}
    values = stated | found.candidates[(pick or 1) - 1].settings
    place = write_for_scans_like(source, find_config(config) or Path("config.toml"), values)
    typer.echo(printable(f"{'' if pick else 'Confident of the first. '}Saved in {place}."), err=as_json)


def _show(found: "Calibration") -> None:
    from pa_tui.ui.printing import print_pictures

    print_pictures([(each.picture, each.grid) for each in found.candidates if each.picture is not None and each.grid])
    for number, candidate in enumerate(found.candidates, 1):
        typer.echo(f"{number}  agreement {candidate.agreement:.2f}")
        for key, value in candidate.settings.items():
            typer.echo(f"     {key} = {json.dumps(value)}")
    typer.echo()
