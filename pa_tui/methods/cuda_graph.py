"""Small networks spend their GPU time launching kernels; a CUDA graph launches them all at once."""

from collections.abc import Callable

import torch
from torch import Tensor


class Repeated:
    """Calls `work`, which must read and write the same tensors each time and never wait for the GPU.

    On a GPU the first calls run as they are, so that libraries and optimisers set themselves up outside the capture.
    Later calls replay a graph, and overwrite the tensor that the one before returned.
    """

    def __init__(self, work: Callable[[], Tensor], device: torch.device, warm_up: int = 3) -> None:
        self._work, self._warm_up = work, warm_up
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._captured: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self) -> Tensor:
        if self._stream is None:
            return self._work()
        with torch.cuda.device(self._stream.device):
            if self._warm_up:
                self._warm_up -= 1
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    output = self._work()
                torch.cuda.current_stream().wait_stream(self._stream)
                return output
            if self._captured is None:
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                    self._captured = graph, self._work()
            self._captured[0].replay()
            return self._captured[1]
