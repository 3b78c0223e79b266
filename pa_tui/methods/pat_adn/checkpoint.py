"""Saving our checkpoints, and loading the inference half of ours or of the authors'."""

import pickle
import re
import struct
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from pa_tui.errors import MethodError
from pa_tui.methods.pat_adn.card import METADATA_KEY, Architecture, Card
from pa_tui.methods.pat_adn.catalog import REMEDY, is_ours, read_card
from pa_tui.methods.pat_adn.networks import Remover

AUTHORS_NAMES = {  # ours, and theirs for the same tensor
    r"encoder\.pyramid\.down\.(\d)": r"encoder_low.conv\1",
    r"encoder\.residual\.(\d+)\.layers": r"encoder_low.res\1.model",
    r"decoder\.residual\.(\d+)\.layers": r"decoder.res\1.model",
    r"decoder\.up\.(\d)\.conv": r"decoder.conv\1.1.conv",
    r"decoder\.up\.(\d)\.(gamma|beta)": r"decoder.conv\1.1.norm.\2",
    r"decoder\.final": "decoder.conv2.conv",
}
# Tensors that inference would need. A bias before an instance norm has no effect, so ours has none.
INFERENCE_HALF = re.compile(r"(encoder\.|encoder_low\.|decoder\.(?!fuse))(?!.*\.bias$)")
# What torch's restricted unpickler raises, by the place where a foreign file stops making sense.
UNREADABLE = (
    pickle.UnpicklingError,
    RuntimeError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    AssertionError,
    struct.error,
    OSError,
)


def checkpoint_bytes(remover: Remover, card: Card) -> bytes:
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in remover.state_dict().items()}
    return save(weights, {METADATA_KEY: card.model_dump_json()})


def load_checkpoint(path: Path) -> tuple[Remover, Card]:
    """The network, on the CPU, and what is known of it."""
    card, weights = _read_ours(path) if is_ours(path) else _read_authors(path)
    remover = Remover(**card.architecture.model_dump())
    targets = {name if is_ours(path) else _authors_name(name): each for name, each in remover.state_dict().items()}
    for key, target in targets.items():
        found = weights.get(key)
        if not isinstance(found, Tensor) or found.shape != target.shape:
            raise MethodError(f"{path} is not a PAT-ADN network: it has no {key} of {tuple(target.shape)}. {REMEDY}")
        if not target.copy_(found).isfinite().all():
            raise MethodError(f"{path} has NaN or infinite weights in {key}: its training diverged. Choose another.")
    if unused := next((key for key in weights if INFERENCE_HALF.match(key) and key not in targets), None):
        raise MethodError(f"{path} has layers that PAT-ADN lacks, such as {unused}, so it cannot be run. {REMEDY}")
    return remover.eval().requires_grad_(False), card


def load_tensors(path: Path, remedy: str) -> Mapping[str, Any]:
    """A `torch.save` dictionary. Nothing in the file is executed, and tensors are read only when they are used."""
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except UNREADABLE:
        content = None
    if not isinstance(content, Mapping):
        raise MethodError(
            f"{path} is not a plain dictionary of tensors, or is damaged. Nothing in it was run. {remedy}"
        )
    return content


def _read_ours(path: Path) -> tuple[Card, Mapping[str, Any]]:
    card = read_card(path)
    with safe_open(path, "pt") as file:
        return card, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def _read_authors(path: Path) -> tuple[Card, Mapping[str, Any]]:
    content = load_tensors(path, REMEDY)
    state = content.get("model_g", content)
    weights = (
        {str(key).removeprefix("module."): value for key, value in state.items()} if isinstance(state, Mapping) else {}
    )
    try:
        width, channels = weights["encoder_low.conv0.conv.weight"].shape[:2]
        blocks = len({key.split(".")[1] for key in weights if key.startswith("encoder_low.res")})
        return Card(architecture=Architecture(width=width, channels=channels, border="reflect", blocks=blocks)), weights
    except (KeyError, AttributeError, ValueError):
        raise MethodError(f"{path} holds no PAT-ADN generator under `model_g`. {REMEDY}") from None


def _authors_name(name: str) -> str:
    for ours, theirs in AUTHORS_NAMES.items():
        name = re.sub(ours, theirs, name)
    return name
