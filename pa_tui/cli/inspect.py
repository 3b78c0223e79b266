"""`inspect` and `init`: how a scan is understood, and a configuration to match."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pa_tui.cli.options import (
    ConfigOption,
    JsonOption,
    MethodOption,
    OutOption,
    SetOption,
    overrides_from,
    settings_from,
)
from pa_tui.errors import ScanError, SettingsError, TooLargeError
from pa_tui.flags import Flag
from pa_tui.terminal.text import printable

if TYPE_CHECKING:
    from pa_tui.config import Settings

ORIGINS = {"file": "from the file", "setting": "from a setting", "assumed": "assumed"}
LABELS = {"delay": "time zero"}
CHECKED_VALUES = 2**24  # a larger frame would keep the operator waiting


def inspect(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A scan, or a folder of scans.")],
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how a scan is understood, and where each value came from."""
    from pa_tui.acquisition import find_scans
    from pa_tui.acquisition.discovery import why_no_scans

    settings = settings_from(config, assignments)
    sources, failed = list(find_scans(path, settings)), False
    if not sources:
        raise ScanError(why_no_scans(path))
    for source in sources:
        try:
            record, lines = _understand(source, settings)
            typer.echo(json.dumps(record) if as_json else "\n".join(map(printable, [*lines, ""])))
        except ScanError as error:
            failed = True
            typer.echo(printable(f"Error: {error}"), err=True)
            if as_json:
                typer.echo(json.dumps({"source": str(source.absolute()), "error": str(error)}))
    if failed:
        raise typer.Exit(1)


def _understand(source: Path, settings: "Settings") -> tuple[dict[str, Any], list[str]]:
    from pa_tui.acquisition import checks, open_scan
    from pa_tui.acquisition.summary import facts, plot_array
    from pa_tui.config import profile_for, settings_for_scan
    from pa_tui.results.needs import Needs, size_text

    profile, settings = profile_for(settings, source), settings_for_scan(settings, source)
    scan = open_scan(source, settings, weigh=False)
    flags, known, needs = list(scan.flags), facts(scan), Needs.of(scan, settings)
    try:
        needs.check_can_ever_fit(settings.output.folder or Path("results"))
    except TooLargeError as error:
        flags.append(Flag("too_large", str(error)))
    if len(scan.wavelengths_nm) * scan.layout.detectors * scan.samples <= CHECKED_VALUES and scan.frames == 1:
        flags += checks.describe([checks.check_frame(scan.read_frame(0), scan.layout, last=True)], scan.channels)
    record: dict[str, Any] = {"source": str(source.absolute()), "error": None, "profile": profile, "flags": flags}
    record |= {fact.key: {"value": fact.value, "origin": fact.origin} for fact in known}
    record["needs"] = {"disk_bytes": needs.disk, "memory_bytes": needs.memory}
    room = f"  {'needs':<32}{size_text(needs.disk)} of disk, at least {size_text(needs.memory)} of memory"
    rows = (
        f"  {LABELS.get(fact.key, fact.key.replace('_', ' ')):<16}{ORIGINS[fact.origin]:<16}{fact.text}"
        for fact in known
    )
    title = f"{source}" + (f"  (profile {profile})" if profile else "")
    return record, [
        title,
        *rows,
        room,
        *(f"  ! {flag}" for flag in flags),
        "",
        *(f"  {line}" for line in plot_array(scan)),
    ]


def init(
    sample: Annotated[Path | None, typer.Argument(metavar="SCAN", help="A scan to shape the settings by.")] = None,
    config: Annotated[Path, typer.Option("--config", metavar="FILE", help="The file to write.")] = Path("config.toml"),
    assignments: SetOption = None,
    out: OutOption = None,
    method: MethodOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a commented config.toml. Settings given with --set take effect in it."""
    from pa_tui.config import load_settings
    from pa_tui.config.keys import flatten
    from pa_tui.config.template import render_config

    if config.exists() and not force:
        raise SettingsError(f"{config} exists. Pass --force to replace it, or --config to write another file.")
    settings = load_settings(None, overrides_from(assignments, out, method))
    if settings.profiles:
        raise SettingsError("init does not write profiles. Add them to the file afterwards; it ends with an example.")
    chosen = dict(flatten(settings.model_dump(mode="json", exclude_unset=True)))
    remarks, preface = _remarks(sample, settings) if sample else ({}, "")
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(render_config(chosen, remarks, preface), "utf-8")
    typer.echo(printable(f"Wrote {config}. {preface}".strip()))
    if general := [key for key in chosen if key.startswith(("input.", "array.", "signal.", "grid."))]:
        advice = "If other kinds of scan share the folder, move them into a profile, as the file's end shows."
        typer.echo(f"These override what every scan says about itself: {', '.join(general)}. {advice}")


def _remarks(sample: Path, settings: "Settings") -> tuple[dict[str, tuple[Any, str]], str]:
    """What the sample supplies and lacks, by setting; and a sentence on whether it can be read."""
    from pa_tui.acquisition import Origin, find_scans, open_scan
    from pa_tui.acquisition.containers.stored import reading
    from pa_tui.acquisition.formats import read_header
    from pa_tui.acquisition.summary import supplied_settings

    source = next(find_scans(sample, settings), None)
    if source is None or not source.exists():
        raise ScanError(f"{sample}: no scan there. Check the path.")
    remarks: dict[str, tuple[Any, str]] = {"watch.folder": (source.absolute().parent, "where the sample lies")}
    try:
        with reading(source):
            recording = read_header(source, settings)
        remarks |= {
            "signal.sampling_rate_mhz": (None, "NEEDED: the sample does not say"),
            "signal.speed_of_sound": (None, "assumed: the sample does not say"),
        }
        remarks |= {key: (value, "the sample supplies this") for key, value in supplied_settings(recording).items()}
        geometry = "NEEDED, or `positions`" if recording.positions is None else "the sample supplies its geometry"
        remarks["array.shape"] = (None, geometry)
        scan = open_scan(source, settings, weigh=False)
    except ScanError as error:
        return remarks, f"The sample cannot be read yet. {error}"
    axes = [name for name, _ in scan.axes if name]
    remarks["input.axes"] = (axes, "assumed" if scan.origins["axes"] == Origin.ASSUMED else "as in the sample")
    remarks["signal.filter"] = (scan.filter, "the format's default" if scan.filter_named else "chosen from the scan")
    return remarks, f"Shaped by {source.name} ({scan.format}), which these settings can read."
