"""A checkpoint's model card: its architecture, what it was trained for, and whether that fits a scan."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from pa_tui.geometry.layout import Layout
from pa_tui.methods.pat_adn.settings import MAX_WIDTH, RESIDUAL_BLOCKS

METADATA_KEY = "pa_tui.pat_adn"
ARRAY_TOLERANCE = 0.03  # of the array's radius
PIXEL_TOLERANCE = 0.1


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Architecture(Frozen):
    width: int = Field(ge=1, le=MAX_WIDTH)
    channels: int = Field(1, ge=1, le=4)
    border: Literal["reflect", "replicate"] = "replicate"  # of the up-sampling layers
    blocks: int = Field(RESIDUAL_BLOCKS, ge=0, le=64)


class Purpose(Frozen):
    """The images that a network was trained for. None stands for not known."""

    views: int | None = None
    positions_mm: list[tuple[float, float, float]] | None = Field(None, min_length=1)  # about their own mean
    array: str | None = None
    filter: str | None = None
    pixel_mm: float | None = Field(None, gt=0)

    @classmethod
    def of(cls, layout: Layout, filter: str) -> Self:
        return cls.of_array(layout.positions, filter, float(f"{layout.grid.spacing * 1e3:.4g}"))

    @classmethod
    def of_array(cls, metres: np.ndarray, filter: str | None, pixel_mm: float | None) -> Self:
        positions = (metres - metres.mean(0)) * 1e3
        return cls(
            views=len(positions),
            positions_mm=(positions.round(2) + 0.0).tolist(),
            array=_describe_array(positions),
            filter=filter,
            pixel_mm=pixel_mm,
        )

    def __str__(self) -> str:
        parts = (
            f"{self.views} views" if self.views else "views not recorded",
            self.array,
            self.filter and f"{self.filter} filter",
            self.pixel_mm and f"{self.pixel_mm:g} mm pixels",
        )
        return ", ".join(part for part in parts if part)

    def differences(self, scan: "Purpose") -> list[str]:
        """Each way in which a scan is known to differ, worded to follow "trained for"."""
        found = []
        same_views = self.views in (None, scan.views)
        if not same_views:
            found.append(f"{self.views} views, not {scan.views}")
        elif self.positions_mm and scan.positions_mm and not _same_array(self.positions_mm, scan.positions_mm):
            found.append(f"another array ({self.array})")
        if self.filter not in (None, scan.filter):
            found.append(f"the {self.filter} filter, not {scan.filter}")
        if self.pixel_mm and scan.pixel_mm and abs(scan.pixel_mm / self.pixel_mm - 1) > PIXEL_TOLERANCE:
            found.append(f"{self.pixel_mm:g} mm pixels, not {scan.pixel_mm:g}")
        return found


class ValidationScores(Frozen):
    """Means over the held-out images: PSNR and SSIM where they come in pairs, and otherwise the unpaired error."""

    step: int
    images: int
    psnr: float | None = None
    ssim: float | None = None
    direct_psnr: float | None = None
    direct_ssim: float | None = None
    unpaired_error: float | None = None

    @property
    def merit(self) -> float:
        return self.psnr if self.psnr is not None else -(self.unpaired_error or 0.0)

    @property
    def harms(self) -> bool:
        return self.psnr is not None and self.direct_psnr is not None and self.psnr < self.direct_psnr

    def __str__(self) -> str:
        if self.psnr is None or self.ssim is None or self.direct_psnr is None or self.direct_ssim is None:
            return f"unpaired error {-self.merit:.4f}"
        return f"PSNR {self.direct_psnr:.1f} to {self.psnr:.1f} dB, SSIM {self.direct_ssim:.2f} to {self.ssim:.3f}"


class Card(Frozen):
    version: Literal[1] = 1
    architecture: Architecture
    # Each image is floored at zero and scaled by its maximum to -1..1; the output is fitted back by least squares.
    scaling: Literal["own-maximum"] = "own-maximum"
    trained_for: Purpose = Purpose()
    note: str = ""
    validation: ValidationScores | None = None
    command: str = ""
    training: dict[str, float | int | bool | None] = {}

    def __str__(self) -> str:
        return "; ".join(str(part) for part in (self.note, self.trained_for, self.validation) if part)


def _describe_array(positions: np.ndarray) -> str:
    radii = np.linalg.norm(positions, axis=1)
    if np.ptp(radii) > ARRAY_TOLERANCE * radii.mean():
        return f"array {np.ptp(positions, axis=0).max():.0f} mm across"
    flat = np.linalg.matrix_rank(positions, tol=ARRAY_TOLERANCE * np.linalg.norm(positions)) < 3
    return f"{'ring' if flat else 'sphere'} of {radii.mean():.3g} mm"


def _same_array(first: list[tuple[float, float, float]], second: list[tuple[float, float, float]]) -> bool:
    """Whether each element of one has a counterpart in the other, in whatever order they are wired."""
    from scipy.spatial import KDTree  # the viewer reads cards and never compares them

    gap = max(np.max(KDTree(a).query(b)[0]) for a, b in ((first, second), (second, first)))
    return bool(gap <= ARRAY_TOLERANCE * np.linalg.norm(first, axis=1).max())
