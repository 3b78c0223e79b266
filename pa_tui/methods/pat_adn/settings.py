"""Settings of PAT-ADN."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from pa_tui.section import Section

MAX_WIDTH = 256
RESIDUAL_BLOCKS = 4  # in each encoder and decoder, as in the authors' code


class TrainingSettings(Section):
    """Used by `train-adn` alone. The defaults are the paper's."""

    width: int = Field(64, ge=2, le=MAX_WIDTH, description="Channels of the first layer. 8 to 16 train on a CPU.")
    batch: int = Field(5, ge=1, le=256, description="Images a side in each step.")
    epochs: int = Field(50, ge=1, le=100_000, description="Passes over the larger side's images.")
    steps: int | None = Field(
        None, ge=1, le=10_000_000, examples=[5000], description="Training steps. Unset: as many as the epochs take."
    )
    learning_rate: float = Field(5e-5, gt=0, le=1, description="Adam's rate. It falls to zero over the second half.")
    adversarial_weight: float = Field(1.0, ge=0, description="Weight of the two adversarial losses.")
    reconstruction_weight: float = Field(15.0, ge=0, description="Weight of the reconstruction loss.")
    consistency_weight: float = Field(15.0, ge=0, description="Weight of the artifact-consistency loss.")
    crop: int = Field(256, ge=16, description="Larger images are cropped at random to this many pixels a side.")
    validate_every: int = Field(100, ge=1, description="Steps between scores on the held-out images.")
    compile: bool = Field(True, description="On a GPU, compile the step first. It needs a C compiler.")


class PatAdnSettings(Section):
    checkpoint: str | None = Field(
        None, examples=["ring16-demo"], description='A name in the checkpoint folder, "ring16-demo", or a path.'
    )
    folder: Path | None = Field(
        None,
        examples=["/data/checkpoints"],
        description="The checkpoint folder. Unset: pa-tui/checkpoints in the user's data directory.",
    )
    authors_scaling: Literal["signed", "floored"] = Field(
        "signed",
        description='The pictures that trained a checkpoint from the authors\' code: "signed" if zero pressure '
        'was grey, as in theirs, or "floored" if it was black.',
    )
    authors_size: int = Field(
        256, ge=0, le=4096, description="Pixels a side to which its loader resized them; 0 if it did not resize."
    )
    training: TrainingSettings = TrainingSettings()
