"""ZS-A2A on planes, volumes and projections."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pa_tui.config import Settings
from pa_tui.errors import MethodError
from pa_tui.geometry.grid import VIEWS, Grid
from pa_tui.methods.base import Batch, Cleaned, Cleaner
from pa_tui.methods.zs_a2a.network import Predictor, pad, slices_at_once
from pa_tui.methods.zs_a2a.patches import Patches, clean_brightest
from pa_tui.methods.zs_a2a.strength import moderate, restore_clear_structure
from pa_tui.methods.zs_a2a.training import RECIPES, train
from pa_tui.progress import Tick, part_of
from pa_tui.recon.projections import project_maxima

SCALE = 6  # standard deviations of an image that the network sees as 1
TRAINING_SHARE = 0.8  # of the progress of the batch that trains


class ZsA2a(Cleaner):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        chosen = settings.zs_a2a.model_dump(include={"steps", "learning_rate"}, exclude_none=True)
        self._recipe = replace(RECIPES[settings.zs_a2a.recipe], **chosen)
        self.guarded = settings.zs_a2a.recipe != "published"
        self._networks: dict[str, Predictor] = {}  # for "slices", or for each projection
        self._subsets = np.zeros((2, 0), bool)

    def subsets(self, detectors: int) -> np.ndarray | None:
        if self._networks:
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
        if self.settings.zs_a2a.target == "volume" or batch.layout.grid.is_plane:
            cleaned = Cleaned(self._clean_volumes(batch, tick))
        else:
            cleaned = Cleaned(None, self._clean_projections(batch, tick))
        masks = self._subsets
        return replace(
            cleaned, metrics={"subset": int(masks[0].sum()), "detectors": masks.shape[1]}, arrays={"subsets": masks}
        )

    def _clean_volumes(self, batch: Batch, tick: Tick) -> Tensor:
        grid = batch.layout.grid
        thinnest = int(np.argmin(grid.shape)) - 3
        pair = None if batch.pair is None else batch.pair.movedim(thinnest, -3)
        preview = partial(_preview, grid, thinnest)
        return self._clean("slices", batch.direct.movedim(thinnest, -3), pair, tick, preview).movedim(-3, thinnest)

    def _clean_projections(self, batch: Batch, tick: Tick) -> dict[str, Tensor]:
        grid = batch.layout.grid
        direct = project_maxima(batch.direct, grid)
        pairs = {} if batch.pair is None else project_maxima(batch.pair, grid)
        cleaned = {}
        for done, view in enumerate(direct):
            pair = pairs[view].unsqueeze(-3) if pairs else None
            share = part_of(tick, done / len(direct), (done + 1) / len(direct))
            cleaned[view] = self._clean(view, direct[view].unsqueeze(-3), pair, share).squeeze(-3)
        return cleaned

    def _clean(
        self, name: str, direct: Tensor, pair: Tensor | None, tick: Tick, preview: Callable | None = None
    ) -> Tensor:
        """`direct` is (images, slices, rows, columns), and `pair` two of those."""
        slices = direct.flatten(0, 1)
        if self.settings.zs_a2a.recipe == "published":
            assert pair is not None
            return self._clean_each_slice(slices, pair.flatten(1, 2), tick).view(direct.shape)

        # One scale for each image: its slices stay comparable, and one network serves every frame and wavelength.
        scales = (SCALE * direct.flatten(1).std(1, correction=0)).repeat_interleave(direct.shape[1])
        if name not in self._networks:
            if pair is None or not scales.any():
                return direct
            network = Predictor(self._recipe.channels, self.settings.seed).to(direct.device)
            patches = Patches(pair.flatten(1, 2), slices, scales, self._recipe.steps, self.settings.seed)
            shown = partial(preview, network, direct[0], scales[0]) if preview and scales[0] else None
            for step, losses in enumerate(train(network, patches, self._recipe), 1):
                tick(TRAINING_SHARE * step / self._recipe.steps, losses, shown)
            self._networks[name], tick = network, part_of(tick, TRAINING_SHARE, 1)

        cleaned, count = slices.new_empty(slices.shape), slices_at_once(slices)
        with torch.no_grad():
            for first in range(0, len(slices), count):
                part, scale = slices[first : first + count, None], scales[first : first + count, None, None, None]
                cleaned[first : first + count, None] = self._networks[name](pad(part / scale.clamp_min(1e-30))) * scale
                tick(first / len(slices))
        subset = self.settings.zs_a2a.subset
        for image, original in zip(cleaned.view(direct.shape), direct, strict=True):
            moderate(image, original, subset if subset < 1 else subset / self._subsets.shape[1])
        return cleaned.view(direct.shape)

    def _clean_each_slice(self, slices: Tensor, pairs: Tensor, tick: Tick) -> Tensor:
        """The published recipe: a new network for every slice, floored at zero and scaled to its own peak."""
        cleaned, steps = slices.new_zeros(slices.shape), self._recipe.steps
        for index in slices.amax((1, 2)).gt(0).nonzero().flatten().tolist():
            images = torch.cat([slices[index, None], pairs[:, index]]).clamp_min(0).unsqueeze(1)
            peaks = images.amax((2, 3), keepdim=True).clamp_min(1e-30)
            images = pad(images / peaks)
            network = Predictor(self._recipe.channels, self.settings.seed).to(slices.device)
            for step, losses in enumerate(train(network, images[1:].clone, self._recipe), index * steps + 1):
                # However many slices there are, the curves get one slice's worth of points.
                tick(step / (steps * len(slices)), None if step % len(slices) else losses)
            with torch.no_grad():
                cleaned[index] = (network(images[:1]).clamp(0, 1) * peaks[0])[0, 0]
        return cleaned


def _preview(grid: Grid, thinnest: int, network: Predictor, slices: Tensor, scale: Tensor) -> dict[str, np.ndarray]:
    moved = [thinnest + 3, *(axis for axis in range(3) if axis != thinnest + 3)]
    deviation, mean = torch.std_mean(slices, correction=0)
    views = {}
    for view in grid.views:
        direct, cleaned = clean_brightest(network, slices, moved.index(VIEWS[view]), scale)
        restore_clear_structure(cleaned, direct, deviation, mean)
        views[view] = cleaned.movedim(0, thinnest).squeeze(VIEWS[view]).cpu().numpy()
    return views
