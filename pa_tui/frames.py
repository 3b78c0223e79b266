"""A scan's frames, read a few at a time and made ready to back-project."""

import torch
from torch import Tensor

from pa_tui.acquisition.checks import check_frame
from pa_tui.acquisition.model import Acquisition
from pa_tui.device import Device
from pa_tui.recon.filters import filter_traces
from pa_tui.recon.layout import Layout


def load_frame(acquisition: Acquisition, frame: int, device: torch.device | Device) -> tuple[Tensor, Layout]:
    raw = acquisition.read_frame(frame)
    usable = check_frame(raw).usable
    layout = acquisition.layout.select(usable)
    traces = torch.from_numpy(raw[:, usable]).to(getattr(device, "torch", device))
    return filter_traces(traces, layout, acquisition.filter, acquisition.band), layout
