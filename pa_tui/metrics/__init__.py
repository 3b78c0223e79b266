"""Image quality. Contrast needs no reference image, and similarity does."""

from typing import Any, TypedDict


class Scores(TypedDict, total=False):
    """One measure of the direct and the cleaned image. None where it is undefined."""

    ubp: float | None
    clean: float | None


class Metrics(TypedDict, total=False):
    """A run's figures, as its result file stores them and as `--json` prints them."""

    verdict: str  # the cleaned image is "better", the "same" or "worse" than the direct one
    cnr: Scores
    regions: dict[str, Any]  # the `contrast.Regions` that CNR was measured in
    psnr: Scores
    ssim: Scores
    reference: str  # what PSNR and SSIM were measured against, or why there are none
    subset: int  # detectors in each of ZS-A2A's subsets
    detectors: int  # usable ones
    explained: float  # the share of the held-out signal that peel's model predicts
    checkpoint: str
    checkpoint_path: str
    trained_for: str
