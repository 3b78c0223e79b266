"""The losses of PAT-ADN, for a batch of sparse-view images and an unrelated batch of full-view ones.

Zhong et al., Photoacoustics, 2024, doi:10.1016/j.pacs.2024.100613.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pa_tui.methods.pat_adn.networks import Discriminators, Generator


class Translations(NamedTuple):
    cleaned: Tensor  # the sparse image without its artifacts
    sparse_again: Tensor  # the sparse image, from its own content and artifacts
    corrupted: Tensor  # the full image with the sparse one's artifacts
    full_again: Tensor  # the full image, from its own content
    full_cycled: Tensor  # the corrupted image, cleaned


def translate(generator: Generator, sparse: Tensor, full: Tensor) -> Translations:
    content = torch.cat([generator.remover.encoder(sparse), generator.full_encoder(full)])
    artifact = [torch.cat([scale, scale]) for scale in generator.artifact_encoder(sparse)]
    cleaned, full_again = generator.remover.decoder(content).chunk(2)
    sparse_again, corrupted = generator.artifact_decoder(content, artifact).chunk(2)
    return Translations(cleaned, sparse_again, corrupted, full_again, generator.remover(corrupted))


def generator_losses(
    made: Translations, discriminators: Discriminators, sparse: Tensor, full: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The adversarial, reconstruction and artifact-consistency losses, unweighted."""
    scores = discriminators.full(made.cleaned), discriminators.sparse(made.corrupted)
    adversarial = (scores[0] - 1).square().mean() + (scores[1] - 1).square().mean()
    reconstruction = (
        F.l1_loss(made.sparse_again, sparse) + F.l1_loss(made.full_cycled, full) + F.l1_loss(made.full_again, full)
    )
    return adversarial, reconstruction, F.l1_loss(sparse - made.cleaned, made.corrupted - full)


def discriminator_loss(
    discriminators: Discriminators, sparse: Tensor, full: Tensor, cleaned: Tensor, corrupted: Tensor
) -> Tensor:
    """The least-squares loss of both discriminators: real images should score 1 and made ones 0."""
    terms = []
    for judge, real, made in ((discriminators.full, full, cleaned), (discriminators.sparse, sparse, corrupted)):
        real_score, made_score = judge(torch.cat([real, made])).chunk(2)
        terms.append(((real_score - 1).square().mean() + made_score.square().mean()) / 2)
    return terms[0] + terms[1]
