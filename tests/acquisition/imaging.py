"""Direct images through the product's own filter and kernel."""

import torch

from pa_tui.pipeline.batches import load_frame
from pa_tui.recon.backproject import backproject


def direct_image(scan, frame=0):
    """(wavelength, z, y, x)"""
    return backproject(*load_frame(scan, frame, torch.device("cpu"))).numpy()
