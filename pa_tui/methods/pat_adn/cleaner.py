"""PAT-ADN as a cleaning method."""

from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from pa_tui.acquisition import Stamp
from pa_tui.config import Settings
from pa_tui.flags import MAY_INVENT, Flag
from pa_tui.geometry.grid import VIEWS
from pa_tui.methods.base import Batch, Cleaned, Cleaner
from pa_tui.methods.pat_adn.card import Card, Purpose
from pa_tui.methods.pat_adn.catalog import find_checkpoint, is_ours, read_card
from pa_tui.methods.pat_adn.checkpoint import load_checkpoint
from pa_tui.methods.pat_adn.inference import Runner, clean_images
from pa_tui.methods.pat_adn.trace_check import check_against_traces
from pa_tui.progress import Tick, part_of
from pa_tui.recon.memory import piece

# Pixels times width in one pass. The CPU is fastest when a layer fits its cache; a GPU needs about 2 GB for this.
PASS_VALUES = {"cpu": 2**20, "cuda": 2**27}
NETWORK_SHARE = 0.7  # of the progress
MOST_CONTRADICTED = 0.02  # the shipped checkpoint gives under 0.005 on its own discs, and 0.01 to 0.3 on measured scans
RISK = "it may invent or erase anatomy"


class PatAdn(Cleaner):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.path = find_checkpoint(settings)

    def clean(self, batch: Batch, tick: Tick) -> Cleaned:
        drawn, guard = self.apply_network(batch, part_of(tick, 0, NETWORK_SHARE)), self.guard(batch)
        assert drawn.volumes is not None
        checked, corrected = check_against_traces(drawn.volumes, batch, guard, part_of(tick, NETWORK_SHARE, 1))
        flags = drawn.flags
        if corrected > MOST_CONTRADICTED:
            flags += (Flag(MAY_INVENT, f"the traces contradict {self.path.stem}, and its image was corrected"),)
        return Cleaned(checked, metrics=drawn.metrics | {"contradicted": corrected}, flags=flags)

    def apply_network(self, batch: Batch, tick: Tick) -> Cleaned:
        """The checkpoint's own images, a slice at a time, before any check."""
        card = _load(self.path, Stamp.of(self.path), batch.direct.device)[1]
        axis = 1 + VIEWS[batch.layout.grid.main_view]
        planes = batch.direct.movedim(axis, 1)
        cleaned = self.clean_slices(planes.flatten(0, 1), tick)
        return Cleaned(
            cleaned.unflatten(0, planes.shape[:2]).movedim(1, axis).contiguous(),
            metrics={"checkpoint": self.path.stem, "checkpoint_path": str(self.path), "trained_for": str(card)},
            flags=self._doubts(card, Purpose.of(batch.layout, batch.filter)),
        )

    def clean_slices(self, slices: Tensor, tick: Tick) -> Tensor:
        """(slices, rows, columns). The authors' checkpoints do not record their pictures, so settings describe them."""
        runner, card = _load(self.path, Stamp.of(self.path), slices.device)
        given, theirs = self.settings.pat_adn, not is_ours(self.path)
        signed, size = theirs and given.authors_scaling == "signed", given.authors_size * theirs
        cleaned = torch.empty_like(slices)
        count = piece(PASS_VALUES[slices.device.type] // (card.architecture.width * max(slices[0].numel(), size**2)))
        for first in range(0, len(slices), count):
            cleaned[first : first + count] = clean_images(runner, slices[first : first + count], signed, size)
            tick(min(1.0, (first + count) / len(slices)))
        return cleaned

    def self_check_obstacle(self, views: int) -> str | None:
        trained = read_card(self.path).trained_for.views if is_ours(self.path) else None
        if trained is None:
            return "the checkpoint does not record its views"
        return None if trained == views else f"the checkpoint is for {trained} views, and the check has {views}"

    def _doubts(self, card: Card, scan: Purpose) -> tuple[Flag, ...]:
        name = self.path.stem
        flags = []
        if differences := card.trained_for.differences(scan):
            flags.append(f"{name} was trained for {' and '.join(differences)}: {RISK}")
        elif card.trained_for.views is None:
            flags.append(f"{name} does not record the views it was trained for: {RISK}")
        if card.validation and card.validation.harms:
            flags.append(f"{name} scored below the direct image in its own validation")
        return tuple(Flag(MAY_INVENT, text) for text in flags)


@lru_cache(maxsize=2)
def _load(path: Path, stamp: Stamp, device: torch.device) -> tuple[Runner, Card]:
    """A worker keeps its network until the file changes."""
    remover, card = load_checkpoint(path)
    return Runner(remover, device), card
