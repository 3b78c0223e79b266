"""The artifact predictor."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pa_tui.methods.cuda_graph import has_bfloat16

REACH = 2  # pixels that the two 3x3 layers see on each side


class Predictor(nn.Module):
    """(images, rows, columns, inputs) to (images, rows, columns) without artifacts, `REACH` smaller on each side.

    The first input is the image. The 3x3, 3x3 and 1x1 layers are views of one vector, so that a step of the optimiser
    is a handful of operations. The paper's last layer gives the artifacts. A `gated` one gives three numbers, for
    artifacts of (offset + share x image) x sigmoid(gate): that makes it easy to leave a vessel exactly as it is.
    """

    def __init__(self, channels: int, seed: int, *, inputs: int = 1, gated: bool = False) -> None:
        super().__init__()
        self._channels, self._gated, outputs = channels, gated, 3 if gated else 1
        self._sizes = [9 * inputs * channels, channels, 9 * channels**2, channels, channels * outputs, outputs]
        # The usual 1 / sqrt(inputs), but a last layer of zeros: it starts by predicting no artifacts.
        bounds = torch.tensor([(9 * inputs) ** -0.5] * 2 + [(9 * channels) ** -0.5] * 2 + [0, 0])
        uniform = 2 * torch.rand(sum(self._sizes), generator=torch.Generator().manual_seed(seed)) - 1
        self.weights = nn.Parameter(uniform * bounds.repeat_interleave(torch.tensor(self._sizes)))

    def forward(self, inputs: Tensor) -> Tensor:
        return crop(inputs) - self.artifacts(inputs)

    def artifacts(self, inputs: Tensor) -> Tensor:
        precision = torch.bfloat16 if has_bfloat16(inputs.device) else torch.float32
        first, first_bias, second, second_bias, last, last_bias = self.weights.to(precision).split(self._sizes)
        hidden = inputs.to(precision).permute(0, 3, 1, 2)
        for kernel, bias in ((first, first_bias), (second, second_bias)):
            channels_last = kernel.view(self._channels, 3, 3, -1).permute(0, 3, 1, 2)
            hidden = functional.leaky_relu_(functional.conv2d(hidden, channels_last, bias), 0.2)
        outputs = functional.linear(hidden.permute(0, 2, 3, 1), last.view(-1, self._channels), last_bias).float()
        if not self._gated:
            return outputs[..., 0]
        offset, share, gate = outputs.unbind(-1)
        return offset.addcmul(share, crop(inputs)) * gate.sigmoid()


def crop(inputs: Tensor) -> Tensor:
    """The image in (..., rows, columns, inputs), where the network has an output."""
    return inputs[..., REACH:-REACH, REACH:-REACH, 0]


def pad(inputs: Tensor) -> Tensor:
    """(images, rows, columns, inputs) with its edges repeated, so that the output is of the same size."""
    return functional.pad(inputs.permute(0, 3, 1, 2), (REACH,) * 4, "replicate").permute(0, 2, 3, 1)
