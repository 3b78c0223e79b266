"""`pa-tui train-adn`."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pa_tui.cli.options import ConfigOption, JsonOption, SetOption, settings_from
from pa_tui.errors import MethodError, SettingsError
from pa_tui.gpu import describe_error
from pa_tui.terminal.text import printable

if TYPE_CHECKING:
    import torch
    from rich.console import Console

    from pa_tui.config import Settings
    from pa_tui.methods.pat_adn.training.dataset import Dataset
    from pa_tui.methods.pat_adn.training.run import Training


def train_adn(
    folder: Annotated[Path, typer.Argument(help="Full-view raw scans; or, with FULL, sparse-view images.")],
    full: Annotated[Path | None, typer.Argument(help="Full-view images, which need not match the sparse ones.")] = None,
    views: Annotated[int | None, typer.Option(min=2, help="Detectors in the sparse array.")] = None,
    name: Annotated[
        str | None, typer.Option(help="The checkpoint's name. Default: FOLDER's name and the views.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the checkpoint folder.")] = None,
    note: Annotated[str, typer.Option(help="What the images show. It is displayed with the checkpoint.")] = "",
    width: Annotated[int | None, typer.Option(help="Channels of the first layer. Default 64.")] = None,
    batch: Annotated[int | None, typer.Option(help="Images a side in each step. Default 5.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Default 50.")] = None,
    steps: Annotated[int | None, typer.Option(help="In place of --epochs.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Default 5e-5.")] = None,
    paired: Annotated[
        bool, typer.Option("--paired", help="Images of one name show one object: score by PSNR.")
    ] = False,
    variable: Annotated[str | None, typer.Option(help="The array to read from MAT, HDF5 and NPZ files.")] = None,
    start_from: Annotated[str | None, typer.Option(metavar="NAME", help="Begin with an earlier run's weights.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start over, and replace the checkpoint.")] = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a PAT-ADN checkpoint. After an interruption, the same command resumes."""
    from pa_tui.config import override
    from pa_tui.methods.pat_adn.catalog import SUFFIX, checkpoint_folder, find_checkpoint

    given = {"width": width, "batch": batch, "epochs": epochs, "steps": steps, "learning_rate": learning_rate}
    overrides = {f"pat_adn.training.{key}": value for key, value in given.items() if value is not None}
    settings = override(settings_from(config, assignments, writes_to=("pat_adn.folder",)), overrides)
    if full is None and views is None:
        raise SettingsError("Give --views with a folder of full-view scans, or give two folders of images.")
    name = (name or f"{folder.resolve().name.lstrip('.')}-{views or 'adn'}").removesuffix(SUFFIX)
    if Path(name).name != name or name[:1] in ("", "."):
        raise SettingsError(f"--name {name} must be a plain file name. Choose the folder with --out.")
    if out and out.suffix == SUFFIX:
        path = out.absolute()
    else:
        path = (out or checkpoint_folder(settings)).absolute() / f"{name}{SUFFIX}"

    from filelock import FileLock, Timeout
    from rich.console import Console

    from pa_tui.cli.train_display import train_visibly
    from pa_tui.methods.pat_adn.training.run import Output, Training
    from pa_tui.pipeline.device import choose_device

    earlier = find_checkpoint(override(settings, {"pat_adn.checkpoint": start_from})) if start_from else None
    output = Output(path, note, shlex.join(["pa-tui", *sys.argv[1:]]), overwrite, earlier)
    output.check()
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    device = choose_device(settings.device)
    if device.notice:
        console.print(printable(device.notice))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.with_name(f".{path.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise SettingsError(f"Another train-adn is writing {path}. Wait for it, or choose another --name.") from None
    with lock, _gpu_errors_explained(device.torch):
        data = _read(folder, full, views, paired, variable, settings, device.torch, console)
        training = Training(data, settings, device.torch, output)
        _introduce(training, device.label, console)
        stopped_by = train_visibly(training, console)
    if stopped_by:
        again = "The same command, without --overwrite," if overwrite else "The same command"
        console.print(f"Stopped at step {training.step} of {training.steps}. {again} resumes.")
        raise typer.Exit(128 + stopped_by)
    _conclude(training, settings, as_json, console)


@contextmanager
def _gpu_errors_explained(device: "torch.device") -> Iterator[None]:
    """A training is not finished on the CPU, as a scan is: that could take days."""
    try:
        yield
    except RuntimeError as error:
        if device.type == "cpu":
            raise
        remedy = "The same command, without --overwrite, resumes from the last save. Check the GPU with pa-tui doctor."
        raise MethodError(f"The GPU failed: {describe_error(error)} {remedy}") from None


def _read(
    folder: Path,
    full: Path | None,
    views: int | None,
    paired: bool,
    variable: str | None,
    settings: "Settings",
    device: "torch.device",
    console: "Console",
) -> "Dataset":
    from rich.progress import Progress

    from pa_tui.methods.pat_adn.training import dataset

    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=1)

        def tick(fraction: float, losses: object = None, preview: object = None) -> None:
            bar.update(task, completed=fraction)

        if full is None:
            assert views
            return dataset.from_scans(folder, views, settings, device, tick)
        return dataset.from_images((folder, full), dataset.stated_purpose(views, settings), paired, variable, tick)


def _introduce(training: "Training", device: str, console: "Console") -> None:
    data, (rows, columns) = training.data, training.shape
    console.print(f"{len(data.sparse)} sparse and {len(data.full)} full images, {len(data.held_sparse)} held out.")
    console.print(f"Training for {data.purpose}: width {training.options.width}, {columns} x {rows}, on {device}.")
    if training.trainer.device.type == "cpu" and training.options.width > 16:
        console.print("This width can take days on a CPU. Consider --width 16 --batch 1 --learning-rate 1e-3.")
    if training.step >= training.steps:
        console.print(f"It has already had {training.step} steps. Raise --steps to go on, or add --overwrite.")
    elif training.step:
        console.print(f"Resuming from step {training.step} of {training.steps}.")


def _conclude(training: "Training", settings: "Settings", as_json: bool, console: "Console") -> None:
    from pa_tui.methods.pat_adn.catalog import list_checkpoints

    path, best = training.output.path, training.best
    assert best
    name = next((each.name for each in list_checkpoints(settings) if each.path == path), str(path))
    console.print(printable(f"Kept step {best.step} ({best}) in {path}"))
    if best.harms:
        console.print("It scores below the direct image. Train for longer, or on more scans, before you rely on it.")
    console.print(printable(f"Use it with: --method pat-adn --set {shlex.quote(f'pat_adn.checkpoint={name}')}"))
    if as_json:
        typer.echo(json.dumps({"checkpoint": str(path), "steps": training.step, "validation": best.model_dump()}))
