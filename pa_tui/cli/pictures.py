"""`clean-pictures`: artifact removal for those who have reconstructed pictures and no traces."""

from pathlib import Path
from typing import Annotated

import typer

from pa_tui.cli.options import ConfigOption, MethodOption, SetOption, settings_from
from pa_tui.errors import SettingsError
from pa_tui.terminal.text import printable


def clean_pictures(
    full: Annotated[Path, typer.Argument(metavar="FULL", help="A folder of pictures, or a file that holds a stack.")],
    subsets: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[SUBSET1 SUBSET2]", help="For zs-a2a: the same, from two subsets of the detectors."),
    ] = None,
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where cleaned pictures go.")] = Path("cleaned"),
    method: MethodOption = None,
    variable: Annotated[str | None, typer.Option(metavar="NAME", help="The array in MAT, HDF5 and .npz files.")] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace cleaned pictures that exist.")] = False,
) -> None:
    """Clean reconstructed pictures with zs-a2a or pat-adn. Raw traces and `process` give better images."""
    from pa_tui.acquisition.pictures import read_stack, write_pictures
    from pa_tui.pipeline import pictures
    from pa_tui.progress import ignore

    settings = settings_from(config, assignments, None, method)
    if any(out.resolve().is_relative_to(given.resolve()) for given in (full, *(subsets or ()))):
        raise SettingsError(f"{out} lies among the pictures to clean. Choose another --out.")
    stack, counts = read_stack(full, variable)
    names = {path: path.relative_to(full if full.is_dir() else full.parent) for path in counts}
    targets = [out / (name if name.suffix.lower() in (".png", ".tif") else f"{name}.tif") for name in names.values()]
    if any(target.resolve() == path.resolve() for target, path in zip(targets, counts, strict=True)):
        raise SettingsError(f"{full} would be replaced. Choose another --out.")
    if not force and (taken := next((target for target in targets if target.exists()), None)):
        raise SettingsError(f"{taken} exists. Pass --force to replace it, or choose another --out.")
    cleaned = pictures.clean_pictures(
        stack, [read_stack(path, variable)[0] for path in subsets or ()], settings, ignore
    )
    done = 0
    for target, count in zip(targets, counts.values(), strict=True):
        write_pictures(target, cleaned.clean[done : done + count], deep=stack.max() > 255)
        done += count
    typer.echo(printable(f"Wrote {done} cleaned picture{'s' * (done > 1)} to {out}."))
    for flag in cleaned.flags:
        typer.echo(printable(f"  ! {flag}"))
