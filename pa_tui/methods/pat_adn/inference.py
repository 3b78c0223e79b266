"""Cleaning images of any size and amplitude with a trained network."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pa_tui.methods.cuda_graph import Repeated, has_bfloat16
from pa_tui.methods.pat_adn.networks import Remover

SMALLEST_SIDE = 8  # the quarter-size maps need two pixels to be reflected
LARGEST_REPLAYED = 512**2  # pixels: a graph holds on to its memory
LEAST_CONTRAST = 0.25  # of black to white: a flatter output is not stretched to the direct image's peak
Network = Callable[[Tensor], Tensor]


def to_unit(images: Tensor) -> Tensor:
    """Each (..., y, x) image floored at zero and divided by its own maximum. An empty one stays zero."""
    floored = images.clamp_min(0)
    return floored / floored.amax((-2, -1), keepdim=True).clamp_min(torch.finfo(images.dtype).tiny)


def clean_images(network: Network, direct: Tensor, signed: bool = False, size: int = 0) -> Tensor:
    """Clean (images, y, x). Each output is put on the amplitude scale of its direct image.

    A `signed` network takes pictures stretched from their minimum to their maximum, in which zero pressure is grey.
    With a `size`, it sees them resized to that many pixels along their longer side.
    """
    pictures = to_unit(direct - direct.amin((1, 2), keepdim=True) if signed else direct)[:, None] * 2 - 1
    if size:
        pictures = _resized(pictures, [max(1, round(side * size / max(direct.shape[1:]))) for side in direct.shape[1:]])
    rows, columns = pictures.shape[2:]
    extra_rows, extra_columns = (max(-side % 4, SMALLEST_SIDE - side) for side in (rows, columns))
    output = network(F.pad(pictures, (0, extra_columns, 0, extra_rows), "replicate"))[..., :rows, :columns]
    shape = (_resized(output, list(direct.shape[1:]))[:, 0] + 1) / 2
    if signed:
        # The output is stretched too, with a grey of its own: its median and maximum stand for the direct image's.
        level, grey = (each.flatten(1).median(1).values[:, None, None] for each in (direct, shape))
        height, contrast = direct.amax((1, 2), keepdim=True) - level, shape.amax((1, 2), keepdim=True) - grey
        return level + (shape - grey) * height / contrast.clamp_min(LEAST_CONTRAST)
    # Least squares. Where nothing is positive the product is not either, so an empty image stays empty.
    overlap = (shape * direct).sum((1, 2), keepdim=True).clamp_min(0)
    return shape * (overlap / shape.square().sum((1, 2), keepdim=True).clamp_min(1e-12))


def _resized(pictures: Tensor, sides: list[int]) -> Tensor:
    if list(pictures.shape[2:]) == sides:
        return pictures
    return F.interpolate(pictures, sides, mode="bilinear", antialias=True)


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device), cache_enabled=False)


class Runner:
    """A network on its device. On a GPU a single image replays a CUDA graph: launching takes longer than the work."""

    def __init__(self, remover: Remover, device: torch.device) -> None:
        self.remover, self.device = remover.to(device, memory_format=torch.channels_last), device  # type: ignore[call-overload]
        self._lone: tuple[Tensor, Repeated] | None = None  # the graph's input, and the graph

    def __call__(self, images: Tensor) -> Tensor:
        if len(images) > 1 or images.numel() > LARGEST_REPLAYED:
            return self.forward(images)
        if self._lone is None or self._lone[0].shape != images.shape:
            fixed = torch.empty_like(images)
            self._lone = fixed, Repeated(lambda: self.forward(fixed), self.device, warm_up=1)
        given, run = self._lone
        given.copy_(images)
        return run().clone()

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        with mixed_precision(self.device):
            return self.remover(images)
