"""Streams and CUDA graphs. Work always runs at once and in order, so a stream is only a name."""

import itertools
import weakref
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from .card import ILLEGAL_ADDRESS, tensors_in

POOLED_STREAMS = 32  # torch hands out this many on each GPU, and then the same ones again
_handed_out = itertools.count()
_captured = weakref.WeakSet()


class Stream:
    gpu = None  # set in a subclass

    def __init__(self, device=None, *, default=False):
        gpu = self.gpu
        self.device = torch.device("cuda", gpu.index(device))
        self.cuda_stream = 0 if default else 1 + next(_handed_out) % POOLED_STREAMS
        self.synchronize = lambda: gpu.wait(self.device.index, "synchronize")
        gpu.touch(self.device.index)

    def wait_stream(self, other):
        pass


class Graph:
    """A list of operations on fixed tensors."""

    gpu = None  # set in a subclass

    def __init__(self):
        self.stream = None
        self.workspace_freed = False
        self._steps, self._overwritten = [], []

    @contextmanager
    def capture(self, stream, **options):
        """Operations must run to give their shapes, but a real capture runs nothing: their effects are undone."""
        self.gpu.wait(stream.device.index, "capture")
        self.stream, self.gpu.thread.capture = (stream.device.index, stream.cuda_stream), self
        try:
            yield
        finally:
            self.gpu.thread.capture = None
            with unobserved():
                for tensor, before in reversed(self._overwritten):
                    tensor.data.copy_(before)
                for tensor in tensors_in([created for *_, created in self._steps]):
                    if tensor.is_floating_point():
                        tensor.data.fill_(torch.nan)
            self._overwritten.clear()
        _captured.add(self)
        weakref.finalize(self, _free_workspace, self.gpu, self.stream)

    def remember(self, written):
        self._overwritten += [(tensor.detach(), tensor.clone()) for tensor in written]

    def record(self, run, args, kwargs, created):
        self._steps.append((run, *tree_map_only(Tensor, Tensor.detach, (args, kwargs, created))))

    def replay(self):
        if self.workspace_freed:
            self.gpu.poison = ILLEGAL_ADDRESS
        self.gpu.launch(self.stream[0], "graph")
        with unobserved():
            for run, args, kwargs, created in self._steps:
                for fixed, fresh in zip(created, tensors_in(run(*args, **kwargs)), strict=False):
                    fixed.data.copy_(fresh)


def _free_workspace(gpu, stream):
    """A graph that is destroyed frees its stream's cuBLAS workspace, even if another uses it (pytorch#193402)."""
    if gpu.thread.capture:
        gpu.hazard("a graph was destroyed during a capture, which spoils the capture")
    for graph in _captured:
        graph.workspace_freed |= graph.gpu is gpu and graph.stream == stream


@contextmanager
def unobserved():
    """Plain CPU torch, for the pretend GPU's own work."""
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield
