"""ZS-A2A on planes, volumes and projections."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor

from pa_tui.config import Settings
from pa_tui.errors import MethodError
from pa_tui.flags import Flag
from pa_tui.geometry.grid import VIEWS
from pa_tui.methods.base import Batch, Cleaned, Cleaner
from pa_tui.methods.guard import Guard
from pa_tui.methods.zs_a2a.fast import FAST, FastNetwork
from pa_tui.methods.zs_a2a.published import PUBLISHED, clean_each_slice
from pa_tui.methods.zs_a2a.training import Recipe
from pa_tui.progress import Tick, part_of

TRAINING_SHARE = 0.8  # of the progress of the batch that trains
# Multiples of the alias limit. The subsets' own streaks count in full below the first and by half up to the second,
# where uneven channels still leave some. With only a fine cutoff, a measured cylinder gained 0.5 dB less.
SUBSET_CUTOFFS = 0.7, 2.5
ONE_DETECTOR = Flag("not_cleaned", "not cleaned where only one channel worked")


def chosen_recipe(settings: Settings) -> Recipe:
    changes = settings.zs_a2a.model_dump(include={"steps", "learning_rate"}, exclude_none=True)
    return replace(PUBLISHED if settings.zs_a2a.recipe == "published" else FAST, **changes)


class ZsA2a(Cleaner):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._published = settings.zs_a2a.recipe == "published"
        self.guarded = not self._published
        self._recipe = chosen_recipe(settings)
        self._networks: dict[str | None, FastNetwork] = {}  # one for each projection, or one for whole images
        self._subsets = np.zeros((2, 0), bool)

    def subsets(self, detectors: int) -> np.ndarray | None:
        if self._networks or detectors < 2:
            return None
        size = self.settings.zs_a2a.subset_size(detectors)
        if size >= detectors:
            raise MethodError(
                f"A subset of {size} leaves none of the {detectors} usable detectors out, so ZS-A2A has nothing to "
                "learn from. Set zs_a2a.subset to a smaller count, or to a fraction such as 0.78."
            )
        rng = np.random.default_rng(self.settings.seed)
        masks = np.zeros((2, detectors), bool)
        while np.array_equal(*masks):
            masks = np.stack([rng.permutation(detectors) < size for _ in range(2)])
        self._subsets = masks
        return masks

    def clean(self, batch: Batch, tick: Tick) -> Cleaned:
        grid = batch.layout.grid
        if self.settings.zs_a2a.target == "volume" or grid.is_plane:
            cleaned = Cleaned(self._clean(batch, None, tick))
        else:
            ticks = {view: part_of(tick, axis / 3, (axis + 1) / 3) for view, axis in VIEWS.items()}
            cleaned = Cleaned(
                None, {view: self._clean(batch, view, ticks[view]).squeeze(1 + VIEWS[view]) for view in VIEWS}
            )
        if batch.layout.detectors < 2:
            return replace(cleaned, flags=(ONE_DETECTOR,))
        masks = self._subsets
        return replace(
            cleaned, metrics={"subset": int(masks[0].sum()), "detectors": masks.shape[1]}, arrays={"subsets": masks}
        )

    def _clean(self, batch: Batch, view: str | None, tick: Tick) -> Tensor:
        """The cleaned (images, z, y, x), or their projections in that view, which keep an axis of length one."""
        direct, pair = batch.direct, batch.pair
        if view:
            direct = direct.amax(VIEWS[view] - 3, keepdim=True)
            pair = None if pair is None else pair.amax(VIEWS[view] - 3, keepdim=True)
        if batch.layout.detectors < 2:
            return direct
        # The network works on slices across the thinnest axis.
        thinnest = int(np.argmin(direct.shape[1:])) - 3
        slices = direct.movedim(thinnest, -3)
        if self._published:
            assert pair is not None
            cleaned = clean_each_slice(slices, pair.movedim(thinnest, -3), self._recipe, self.settings.seed, tick)
            return cleaned.movedim(-3, thinnest)

        if view not in self._networks:
            if pair is None or not direct.flatten(1).std(1, correction=0).any():
                return direct
            network, guard = FastNetwork(self._recipe, self.settings.seed, direct.device), self.guard(batch)
            training = part_of(tick, 0, TRAINING_SHARE)
            if not view:
                training = _with_previews(training, network, slices, thinnest, batch.layout.grid.views)
            network.train(
                slices, _subset_images(direct, pair, guard.of_view(view) if view else guard, thinnest), training
            )
            self._networks[view], tick = network, part_of(tick, TRAINING_SHARE, 1)
        return self._networks[view].clean(slices, tick).movedim(-3, thinnest)


def _subset_images(direct: Tensor, pair: Tensor, guard: Guard, thinnest: int) -> Callable[[int], Tensor]:
    """Random subsets have streaks even in wavelengths where the whole array has none. Those are taken out."""
    return lambda number: guard.highpass(pair[number] - direct, SUBSET_CUTOFFS).add_(direct).movedim(thinnest, -3)


def _with_previews(tick: Tick, network: FastNetwork, slices: Tensor, thinnest: int, views: tuple[str, ...]) -> Tick:
    moved = [thinnest + 3, *(axis for axis in range(3) if axis != thinnest + 3)]
    previewer = network.previewer(slices, [moved.index(VIEWS[view]) for view in views])

    def preview() -> Mapping[str, np.ndarray]:
        shown = zip(views, previewer(), strict=True)
        return {view: image.movedim(0, thinnest).squeeze(VIEWS[view]).cpu().numpy() for view, image in shown}

    return lambda fraction, losses=None, _=None: tick(fraction, losses, preview if losses else None)
