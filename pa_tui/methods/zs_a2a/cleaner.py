"""ZS-A2A on planes, volumes and projections."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pa_tui.config import Settings
from pa_tui.errors import MethodError
from pa_tui.methods.base import Batch, Cleaner, Tick
from pa_tui.methods.zs_a2a.network import Predictor, pad, slices_at_once
from pa_tui.methods.zs_a2a.training import RECIPES, Patches, train
from pa_tui.recon.grid import VIEWS

STRENGTH = 0.85
TRAINING_SHARE = 0.7  # of the first batch's progress


class ZsA2a(Cleaner):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        chosen = settings.zs_a2a.model_dump(include={"steps", "learning_rate"}, exclude_none=True)
        self.recipe = replace(RECIPES[settings.zs_a2a.recipe], **chosen)
        self._networks: dict[str, Predictor] = {}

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
        self.details |= {"subset": size, "detectors": detectors}
        self.arrays["subsets"] = masks
        return masks

    def clean(self, batch: Batch, tick: Tick) -> Tensor:
        axis = VIEWS[batch.layout.grid.main_view] - 3
        direct = batch.direct.movedim(axis, -3)
        pair = None if batch.pair is None else batch.pair.movedim(axis, -3)
        return self._clean("", direct, pair, tick).movedim(-3, axis)

    def _clean(self, name, direct, pair, tick):
        scale = direct.flatten(1).std(1).clamp_min(1e-30)[:, None, None, None]
        if name not in self._networks:
            network = Predictor(self.recipe.channels, self.settings.seed).to(direct.device)
            draw = Patches((pair / scale).flatten(1, 2), self.recipe.steps, np.random.default_rng(self.settings.seed))
            for step, losses in enumerate(train(network, draw, self.recipe)):
                tick(TRAINING_SHARE * step / self.recipe.steps, losses)
            self._networks[name] = network
        slices = (direct / scale).flatten(0, 1).unsqueeze(1)
        with torch.no_grad():
            for chunk in slices.split(slices_at_once(slices)):
                chunk.lerp_(self._networks[name](pad(chunk)), STRENGTH)
        return slices.view(direct.shape) * scale
