"""Finding checkpoints and reading what they were trained for, without torch."""

from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from pa_tui.config import Settings
from pa_tui.errors import MethodError, SettingsError
from pa_tui.methods.pat_adn.card import METADATA_KEY, Card
from pa_tui.terminal.text import printable

SHIPPED = Path(__file__).parent / "checkpoints"
SUFFIX = ".safetensors"
SUFFIXES = (SUFFIX, ".pt", ".pth", ".ckpt")
REMEDY = "Choose a checkpoint made by `pa-tui train-adn` or by the PAT-ADN authors' code."


@dataclass(frozen=True)
class CheckpointInfo:
    name: str  # selects this file as `pat_adn.checkpoint`
    path: Path
    trained_for: str  # one printable line
    error: str | None = None  # why it cannot be used


def checkpoint_folder(settings: Settings) -> Path:
    return (settings.pat_adn.folder or user_data_path("pa-tui") / "checkpoints").expanduser()


def list_checkpoints(settings: Settings) -> list[CheckpointInfo]:
    """Those in the checkpoint folder, by name, and then the shipped ones."""
    return [_inspect(name, path) for name, path in _by_name(settings).items()]


def find_checkpoint(settings: Settings) -> Path:
    """The file that `pat_adn.checkpoint` names."""
    wanted, known = settings.pat_adn.checkpoint, _by_name(settings)
    choices = f"Set pat_adn.checkpoint to a file's path or to one of: {', '.join(known)}."
    if not wanted:
        raise SettingsError(f"The method pat-adn needs a checkpoint. {choices}")
    if wanted in known:
        return known[wanted]
    for path in (Path(wanted).expanduser(), checkpoint_folder(settings) / wanted):
        if path.is_file():
            return path.absolute()
    raise SettingsError(f"There is no checkpoint {wanted}, as a file or in {checkpoint_folder(settings)}. {choices}")


def is_ours(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def read_card(path: Path) -> Card:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        if METADATA_KEY not in metadata:
            raise MethodError(f"{path} holds the weights of some other network. {REMEDY}")
        return Card.model_validate_json(metadata[METADATA_KEY])
    except (SafetensorError, OSError) as error:
        raise MethodError(f"{path} cannot be read as a safetensors file ({error}). {REMEDY}") from None
    except ValidationError:
        raise MethodError(f"{path} describes a network that this version does not know. Upgrade pa-tui.") from None


def _by_name(settings: Settings) -> dict[str, Path]:
    """Each checkpoint by its file's stem, or by its full path if a shipped or an earlier one has that stem."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob(f"*{SUFFIX}"))}
    named: dict[str, Path] = {}
    for path in sorted(checkpoint_folder(settings).absolute().glob("[!.]*"), key=lambda p: (p.stem, not is_ours(p))):
        if path.suffix.lower() in SUFFIXES and path.is_file():
            named[str(path) if path.stem in named or path.stem in shipped else path.stem] = path
    return named | shipped


def _inspect(name: str, path: Path) -> CheckpointInfo:
    if not is_ours(path):
        return CheckpointInfo(name, path, "PyTorch file: does not record what it was trained for")
    try:
        return CheckpointInfo(name, path, printable(read_card(path)))
    except MethodError as error:
        return CheckpointInfo(name, path, "unreadable", printable(error))
