"""PAT-ADN's three encoders, two decoders and two discriminators."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pa_tui.methods.pat_adn.layers import LEAK, Border, NormedConv, Residual, Up, instance_norm, pad
from pa_tui.methods.pat_adn.settings import RESIDUAL_BLOCKS


class Pyramid(nn.Module):
    """Features at full, half and quarter size. On its own, this is the artifact encoder."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [NormedConv(channels, width, 7), NormedConv(width, 2 * width, 4, 2), NormedConv(2 * width, 4 * width, 4, 2)]
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        scales = []
        for block in self.down:
            x = F.relu(block(x))
            scales.append(x)
        return scales


class ContentEncoder(nn.Module):
    def __init__(self, width: int, channels: int, blocks: int = RESIDUAL_BLOCKS) -> None:
        super().__init__()
        self.pyramid = Pyramid(width, channels)
        self.residual = nn.Sequential(*(Residual(4 * width, 0.0) for _ in range(blocks)))

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(self.pyramid(x)[-1])


class Decoder(nn.Module):
    """Turns a content code into an artifact-free image in -1..1."""

    def __init__(self, width: int, channels: int, border: Border = "replicate", blocks: int = RESIDUAL_BLOCKS) -> None:
        super().__init__()
        self.residual = nn.Sequential(*(Residual(4 * width, LEAK) for _ in range(blocks)))
        self.up = nn.ModuleList([Up(4 * width, border), Up(2 * width, border)])
        self.final = nn.Conv2d(width, channels, 7)
        assert self.final.bias is not None
        nn.init.constant_(self.final.bias, -1.0)  # most of an image is dark

    def to_image(self, x: Tensor) -> Tensor:
        return torch.tanh(self.final(pad(x, 3)).float())

    def forward(self, code: Tensor) -> Tensor:
        return self.to_image(self.up[1](self.up[0](self.residual(code))))


class ArtifactDecoder(nn.Module):
    """A decoder that merges the artifact pyramid in at each of its three scales."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.decoder = Decoder(width, 1)
        self.merge = nn.ModuleList(nn.Conv2d(2 * scale * width, scale * width, 1) for scale in (4, 2, 1))

    def forward(self, code: Tensor, artifact: list[Tensor]) -> Tensor:
        x = code
        for stage, merge, features in zip(
            [self.decoder.residual, *self.decoder.up], self.merge, artifact[::-1], strict=True
        ):
            x = merge(torch.cat([stage(x), features], 1))
        return self.decoder.to_image(x)


class Remover(nn.Module):
    """The half that inference needs: the sparse-view content encoder and the clean decoder."""

    def __init__(
        self, width: int, channels: int = 1, border: Border = "replicate", blocks: int = RESIDUAL_BLOCKS
    ) -> None:
        super().__init__()
        self.encoder, self.decoder = ContentEncoder(width, channels, blocks), Decoder(width, channels, border, blocks)
        self.channels = channels

    def forward(self, images: Tensor) -> Tensor:
        """Clean grey images, (batch, 1, y, x) in -1..1, whose sides are multiples of four."""
        repeated = images.expand(-1, self.channels, -1, -1)
        return self.decoder(self.encoder(repeated)).mean(1, keepdim=True)


class Generator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.remover = Remover(width)
        self.full_encoder = ContentEncoder(width, 1)
        self.artifact_encoder = Pyramid(width, 1)
        self.artifact_decoder = ArtifactDecoder(width)


class Discriminator(nn.Module):
    """A PatchGAN with two down-sampling stages: one score of realism for each 34-pixel patch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, width, 4, 2, 1)
        self.middle = nn.ModuleList(
            [nn.Conv2d(width, 2 * width, 4, 2, 1, bias=False), nn.Conv2d(2 * width, 4 * width, 4, 1, 1, bias=False)]
        )
        self.final = nn.Conv2d(4 * width, 1, 4, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        x = F.leaky_relu(self.first(images), LEAK)
        for conv in self.middle:
            x = F.leaky_relu(instance_norm(conv(x)), LEAK)
        return self.final(x).float()


class Discriminators(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.full, self.sparse = Discriminator(width), Discriminator(width)
