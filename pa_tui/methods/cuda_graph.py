"""Small networks spend their time on a GPU launching kernels; a CUDA graph launches them all at once."""

import gc
from collections.abc import Callable
from weakref import WeakValueDictionary

import torch
from torch import Tensor

POOLED_STREAMS = 32  # torch hands out this many on each GPU, and then the same ones again
_stream_owners: WeakValueDictionary[tuple[torch.device, int], "Repeated"] = WeakValueDictionary()


def has_bfloat16(device: torch.device) -> bool:
    """Below sm_80 (T4, RTX 20xx) torch emulates it, and convolves one image at a time."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


class Repeated:
    """Calls `work`, which must read and write the same tensors each time and never wait for the GPU.

    On a GPU the first calls run as they are, so that libraries and optimisers set themselves up outside the capture.
    Later calls replay a graph, and overwrite the tensor that the one before returned.
    """

    def __init__(self, work: Callable[[], Tensor], device: torch.device, warm_up: int = 3) -> None:
        self._work, self._warm_up = work, warm_up
        self._stream = self._claim_stream(device) if device.type == "cuda" else None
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
            graph, output = self._captured = self._captured or self._capture(self._stream)
            graph.replay()
            return output

    def _claim_stream(self, device: torch.device) -> torch.cuda.Stream | None:
        """A stream that no other graph has; with none free, the work runs as it is.

        A graph that is destroyed frees its stream's cuBLAS workspace, even if another still uses it (pytorch#193402).
        """
        for _ in range(POOLED_STREAMS):
            stream = torch.cuda.Stream(device)
            if _stream_owners.setdefault((stream.device, stream.cuda_stream), self) is self:
                return stream
        return None

    def _capture(self, stream: torch.cuda.Stream) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # collecting an old graph in the middle of a capture would spoil it
        try:
            # The outer context restores the stream when a capture fails, which torch's own does not.
            with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                return graph, self._work()
        finally:
            if collecting:
                gc.enable()
