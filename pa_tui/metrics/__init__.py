"""Image quality. The verdict and contrast need no reference image, and similarity does."""

from typing import Any, TypedDict


class Scores(TypedDict, total=False):
    """One measure of the direct and the cleaned image. None where it is undefined."""

    ubp: float | None
    clean: float | None


class VerdictFigures(TypedDict):
    """The numbers behind a verdict. All but the gain and the coherence are shares."""

    streaks: float  # of the direct image's energy
    visibility: float  # the streaks' energy over the structure's, at the median voxel
    gain_db: float  # the estimated fall in the error against a dense array's image
    explained: float  # of the traces above the alias frequency, as far as the cleaned image accounts for them
    faint: float  # of the amplitude of faint vessels under a volume's streaks; 1 where none is found
    beyond_smoothing: float  # of the streaks, replaced in a way that no blur could
    invented: float  # energy added beyond what the array can have missed, over that of the streaks
    altered: float  # the change in what the array sampled properly
    coherence: float  # how far the image stands out from one of traces with random signs; 1 for noise


class Metrics(TypedDict, total=False):
    """A run's figures, as its result file stores them and as `--json` prints them."""

    verdict: str  # the cleaned image is "better", the "same" or "worse" than the direct one
    verdict_reason: str  # one line for the operator
    verdict_figures: VerdictFigures
    cnr: Scores
    regions: dict[str, Any]  # the `contrast.CnrBoxes` that CNR was measured in
    psnr: Scores
    ssim: Scores
    reference: str  # what PSNR and SSIM were measured against, or why there are none
    subset: int  # detectors in each of ZS-A2A's subsets
    detectors: int  # usable ones
    explained: float  # the share of the held-out signal that peel's model predicts
    strength: float  # the share of the method's change that the alias guard lets through: near 0 for a dense array
    cleaned_by: str  # the method whose image an `auto` run holds
    contradicted: float  # the share of a PAT-ADN image's fine structure that the traces contradict
    checkpoint: str
    checkpoint_path: str
    trained_for: str


SELF_CHECK = "self-check: "  # how `reference` starts when PSNR and SSIM are of a thinned array's images


def is_self_check(metrics: Metrics) -> bool:
    return metrics.get("reference", "").startswith(SELF_CHECK)
