"""Maximum amplitude projections."""

import numpy as np
from torch import Tensor

from pa_tui.geometry.grid import VIEWS, Grid


def project_maxima(images: Tensor, grid: Grid) -> dict[str, Tensor]:
    """(..., z, y, x) images as (..., rows, columns) in each of the grid's views. A plane is its own projection."""
    return {view: images.amax(VIEWS[view] - 3) for view in grid.views}


def first_projections(projections: dict[str, Tensor]) -> dict[str, np.ndarray]:
    """Those of a batch's first image, as a preview takes them."""
    return {view: images[0].cpu().numpy() for view, images in projections.items()}
