"""`pa-tui simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from pa_tui.errors import SettingsError
from pa_tui.terminal.text import printable

REFERENCE_DETECTORS = {"ring": 512, "sphere": 2048, "bowl": 2048}


def simulate(
    out: Annotated[Path, typer.Argument(help="A file ending in .hdf5 or .h5, or a folder for one or more scans.")],
    phantom: Annotated[str, typer.Option(help="vessels, discs, or pair: two straight vessels.")] = "vessels",
    array: Annotated[str, typer.Option(help="ring (a plane), sphere or bowl (a volume).")] = "sphere",
    detectors: int = 128,
    size: Annotated[int, typer.Option(help="Voxels along each edge of the field of view.")] = 64,
    spacing_mm: Annotated[float, typer.Option(help="Voxel size, which is also the finest detail.")] = 0.1,
    radius_mm: Annotated[float | None, typer.Option(help="Default: 40 for a ring, else 60.")] = None,
    noise: Annotated[float, typer.Option(help="Noise, as a share of the signal's standard deviation.")] = 0.0,
    frames: int = 1,
    frame_interval_s: float = 1.0,
    wavelengths_nm: Annotated[
        str, typer.Option("--wavelengths-nm", "--wavelengths", metavar="NM,NM", help="Fill the object with blood.")
    ] = "",
    vein_so2: Annotated[float, typer.Option(help="Of the blood at x < 0, from 0 to 1.")] = 0.6,
    artery_so2: Annotated[float, typer.Option(help="Of the rest.")] = 0.95,
    challenge_s: Annotated[float | None, typer.Option(help="When the vein steps to --challenge-so2.")] = None,
    challenge_so2: float = 0.8,
    breathing_mm: Annotated[float, typer.Option(help="How far a breath shifts two frames in eight.")] = 0.0,
    speed_of_sound: Annotated[float, typer.Option(help="In m/s.")] = 1500.0,
    seed: Annotated[int, typer.Option(help="Chooses the object; further scans count up from it.")] = 0,
    count: Annotated[int, typer.Option(min=1, help="Scans to make, each of another object.")] = 1,
    reference: Annotated[
        bool, typer.Option("--reference", help="Also write a dense, noiseless scan, named *-reference.")
    ] = False,
) -> None:
    """Make IPASC scans of vessels or discs, and series with known oxygenation and breathing."""
    from pydantic import ValidationError

    from pa_tui.simulate import Scene, write_scan

    wanted = {name: value for name, value in locals().items() if name in Scene.model_fields}
    try:
        scene = Scene(**wanted | {"wavelengths_nm": wavelengths_nm.replace(",", " ").split()})
    except ValidationError as error:
        problem = error.errors()[0]
        option = "".join(f"--{name}: ".replace("_", "-") for name in problem["loc"][:1])
        raise SettingsError(option + problem["msg"].removeprefix("Value error, ")) from None
    single = out.suffix.lower() in (".hdf5", ".h5")
    if single and count > 1:
        raise SettingsError(f"{out} is one file, but --count is {count}. Give a folder instead.")

    scenes = {}
    for number in range(seed, seed + count):
        path = out if single else out / f"{phantom}-{array}-{number:04d}.hdf5"
        scenes[path] = scene.model_copy(update={"seed": number})
        if reference:
            dense = {"detectors": max(REFERENCE_DETECTORS[array], 4 * detectors), "noise": 0.0, "frames": 1}
            scenes[path.with_stem(f"{path.stem}-reference")] = scenes[path].model_copy(update=dense)
    if taken := next((path for path in scenes if path.exists()), None):
        raise SettingsError(f"{taken} already exists. Remove it, or choose another name or --seed.")
    for path, each in scenes.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_scan(path, each)
        typer.echo(printable(path))
