"""A training run: it validates, keeps the best weights, and resumes where it stopped."""

import io
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._dynamo.exc import TorchDynamoException

from pa_tui.config import Settings
from pa_tui.errors import MethodError, SettingsError
from pa_tui.files import partial_file, publish
from pa_tui.methods.pat_adn.card import Architecture, Card, ValidationScores
from pa_tui.methods.pat_adn.catalog import read_card
from pa_tui.methods.pat_adn.checkpoint import checkpoint_bytes, load_tensors
from pa_tui.methods.pat_adn.training.dataset import Dataset
from pa_tui.methods.pat_adn.training.trainer import LOSSES, Trainer
from pa_tui.methods.pat_adn.training.validation import validate

SAVE_SECONDS = 60
MAY_CHANGE = {"epochs", "steps", "validate_every", "compile"}  # when a run resumes
START_OVER = "Choose another --name, or replace it with --overwrite."


@dataclass(frozen=True)
class Output:
    """The checkpoint that a training writes, and what it starts from."""

    path: Path  # of the checkpoint
    note: str = ""
    command: str = ""
    overwrite: bool = False
    start_from: Path | None = None  # another checkpoint, with its state beside it

    def check(self) -> None:
        """Refuse what can be refused before any image is read."""
        if self.path.exists() and not self.overwrite and not state_path(self.path).exists():
            raise SettingsError(f"{self.path} exists, and has no state to resume from. {START_OVER}")
        if self.start_from and not state_path(self.start_from).exists():
            raise SettingsError(f"--start-from needs {state_path(self.start_from)}, which train-adn leaves behind.")


def state_path(checkpoint: Path) -> Path:
    return checkpoint.with_suffix(".resume")


class Training:
    """Iterate over it to train. Stop between any two steps, and `save` lets the same command go on from there."""

    def __init__(self, data: Dataset, settings: Settings, device: torch.device, output: Output) -> None:
        output.check()
        self.data, self.output, self.seed = data, output, settings.seed
        self.options = options = settings.pat_adn.training
        self.steps = options.steps or options.epochs * math.ceil(max(len(data.sparse), len(data.full)) / options.batch)
        self.shape = data.crop_shape(options.crop)
        self.trainer = Trainer(options, device, self.seed)
        self.losses: list[list[float]] = []  # the `LOSSES` of each step
        self.scores: list[ValidationScores] = []
        self.best: ValidationScores | None = None
        self._identity = options.model_dump(exclude=MAY_CHANGE) | {"seed": self.seed, "images": data.digest()}
        self._saved_at = -math.inf
        if state_path(output.path).exists() and not output.overwrite:
            self._resume()
        elif output.start_from:
            self._warm_start(state_path(output.start_from))

    @property
    def step(self) -> int:
        return self.trainer.step

    def __iter__(self) -> Iterator[int]:
        while self.step < self.steps:
            sparse, full = (self._batch(images, side) for side, images in enumerate((self.data.sparse, self.data.full)))
            try:
                losses = self.trainer.train_step(sparse, full, self.steps).tolist()
            except torch.OutOfMemoryError:
                raise MethodError(
                    "The GPU ran out of memory. Lower --batch, --width or pat_adn.training.crop."
                ) from None
            except TorchDynamoException as error:
                cause = str(error).strip().partition("\n")[0]
                raise MethodError(f"Compiling failed ({cause}). Add --set pat_adn.training.compile=false.") from None
            if not math.isfinite(sum(losses)):
                raise MethodError(f"Training diverged at step {self.step}. Lower --learning-rate, and add --overwrite.")
            self.losses.append(losses)
            if self.step % self.options.validate_every == 0 or self.step == self.steps:
                self._validate()
                if self.step == self.steps or time.monotonic() - self._saved_at > SAVE_SECONDS:
                    self.save()
            yield self.step

    def curves(self) -> dict[str, np.ndarray]:
        return dict(zip(LOSSES, np.reshape(self.losses, (-1, len(LOSSES))).T, strict=True))

    def save(self) -> None:
        state = self.trainer.state() | {
            "identity": self._identity,
            "losses": torch.tensor(self.losses),
            "scores": [scores.model_dump() for scores in self.scores],
        }
        torch.save(state, buffer := io.BytesIO())  # torch would report a full disk as an obscure RuntimeError
        _write(state_path(self.output.path), buffer.getvalue())
        self._saved_at = time.monotonic()

    def _batch(self, images: list[Tensor], side: int) -> Tensor:
        """The batch depends only on the seed and the step, so a resumed run sees what an unbroken one would."""
        (rows, columns), crops = self.shape, []
        for drawn in range(self.step * self.options.batch, (self.step + 1) * self.options.batch):
            epoch, place = divmod(drawn, len(images))
            image = images[np.random.default_rng([self.seed, side, 0, epoch]).permutation(len(images))[place]]
            top, left = np.random.default_rng([self.seed, side, 1, drawn]).integers(
                np.subtract(image.shape, self.shape) + 1
            )
            crops.append(image[top : top + rows, left : left + columns])
        return torch.stack(crops)[:, None].to(self.trainer.device).float() * 2 - 1

    def _validate(self) -> None:
        scores = validate(self.trainer.average.forward, self.data, self.step, self.trainer.device)
        self.scores.append(scores)
        if self.best and scores.merit <= self.best.merit:
            return
        card = Card(
            architecture=Architecture(width=self.options.width),
            trained_for=self.data.purpose,
            note=self.output.note,
            validation=scores,
            command=self.output.command,
            training=self.options.model_dump() | {"steps": self.steps, "seed": self.seed},
        )
        _write(self.output.path, checkpoint_bytes(self.trainer.average.remover, card))
        self.best = scores

    def _resume(self) -> None:
        path = state_path(self.output.path)
        state = _read_state(path)
        if changed := [name for name, value in self._identity.items() if state["identity"].get(name) != value]:
            raise SettingsError(f"{path} is from a run that differs in: {', '.join(changed)}. {START_OVER}")
        self.trainer.restore(state)
        self.losses, self.scores = state["losses"].tolist(), [ValidationScores(**scores) for scores in state["scores"]]
        if self.scores and self.output.path.exists():  # after a crash, the checkpoint may be newer than the state
            self.best = read_card(self.output.path).validation
        elif self.step >= self.steps:
            self._validate()

    def _warm_start(self, path: Path) -> None:
        state = _read_state(path)
        if (width := state["identity"]["width"]) != self.options.width:
            raise SettingsError(f"{path} has a width of {width}. Add --width {width} to start from it.")
        self.trainer.networks.load_state_dict(state["networks"])


def _read_state(path: Path) -> dict[str, Any]:
    state = dict(load_tensors(path, START_OVER))
    if set(state) != {"step", "networks", "optimizer", "identity", "losses", "scores"}:
        raise MethodError(f"{path} is not the state of a train-adn run. {START_OVER}")
    return state


def _write(path: Path, content: bytes) -> None:
    with partial_file(path.parent) as partial:
        partial.write_bytes(content)
        publish(partial, path)
