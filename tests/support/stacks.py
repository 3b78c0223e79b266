"""Images in memory, as the analysis takes them."""

from contextlib import nullcontext

import numpy as np

from pa_tui.analysis.layers import Layers
from pa_tui.analysis.stack import Stack
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.geometry.grid import Grid

# Hb and HbO2 as Prahl tabulates them, typed here so that a slip in the package's own table would show.
PRAHL = {700: (1794.28, 290), 730: (1102.2, 390), 760: (1548.52, 586), 800: (761.72, 816), 850: (691.32, 1058)}


def blood(so2, wavelengths):
    return np.array([(1 - so2) * PRAHL[nm][0] + so2 * PRAHL[nm][1] for nm in wavelengths])


def stack_of(images, wavelengths=None, spacing=1e-4):
    """Of (frames, wavelengths, z, y, x), centred on the origin."""
    images = np.asarray(images, np.float32)
    grid = Grid(*((np.arange(count) - (count - 1) / 2) * spacing for count in images.shape[:1:-1]))
    wavelengths = tuple(wavelengths or [None] * images.shape[1])
    return Stack("the scan", "ubp", grid, len(images), wavelengths, lambda: nullcontext(images))


def layers_of(images, wavelengths=None, **settings):
    return Layers(stack_of(images, wavelengths), UnmixingSettings(**settings))
