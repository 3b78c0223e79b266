"""The state of the pretend GPUs of one process."""

import itertools
import math
import sys
import threading
import weakref
from collections import Counter

import torch

ILLEGAL_ADDRESS = "CUDA error: an illegal memory access was encountered"
BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
CUDNN = "cuDNN error: CUDNN_STATUS_NOT_SUPPORTED"


class ThreadState(threading.local):
    current = 0  # the GPU that "cuda" means
    creating_on = None  # where a tensor that is made from nothing goes
    moving = False  # a copy goes to `creating_on`, wherever its source is
    capture = None  # the graph being recorded


class PretendGpu:
    """`capability` is 75 for a T4 and 90 for an H100. `memory` is in bytes."""

    def __init__(self, capability=90, count=1, memory=math.inf):
        self.capability, self.count, self.memory = capability, count, memory
        self.thread = ThreadState()
        self.contexts = set()  # the GPUs that this process has opened
        self.used = self.peak = 0
        self.launches = Counter()  # by operation, Triton kernel, or "graph" for a replay
        self.waits = Counter()  # of the host for the GPU, by "file:line why"
        self.hazards = set()  # what a real card does without complaint, but slowly, wrongly or differently each time
        self.poison = None  # the message with which every call now fails
        self.on_launch = lambda name: None

    def fail(self, name, *, after=0, error=None, times=1):
        """Fail a launch of `name` once `after` of them have passed. Without an `error`, the process is poisoned."""
        seen = itertools.count()

        def strike(launched):
            if launched == name and after <= next(seen) < after + times:
                self.poison = None if error else ILLEGAL_ADDRESS
                raise error or torch.AcceleratorError(ILLEGAL_ADDRESS)

        self.on_launch = strike

    def reset_counts(self):
        self.launches.clear()
        self.waits.clear()
        self.peak = self.used

    def index(self, device):
        """The GPU that a device argument of torch means; None for the CPU."""
        if device is None or isinstance(device, int):
            return self.thread.current if device is None else device
        device = torch.device(device)
        return self.index(device.index) if device.type == "cuda" else None

    def touch(self, index):
        if index >= self.count:
            raise torch.AcceleratorError("CUDA error: invalid device ordinal")
        self.contexts.add(index)
        if self.poison:
            raise torch.AcceleratorError(self.poison)

    def launch(self, index, name):
        self.touch(index)
        self.launches[name] += 1
        self.on_launch(name)

    def wait(self, index, why):
        self.touch(index)
        self.refuse_in_capture(why)
        self.waits[f"{call_site()} {why}"] += 1

    def refuse_in_capture(self, why):
        if self.thread.capture:
            raise torch.AcceleratorError(f"CUDA error: operation not permitted when stream is capturing ({why})")

    def hazard(self, what):
        self.hazards.add(f"{call_site()} {what}")

    def place(self, tensor, index):
        """Mark a new tensor as being on that GPU, and charge its memory until it is freed."""
        storage = _storage(tensor)
        if index is not None and not hasattr(storage, "gpu"):
            self.touch(index)
            if self.used + storage.nbytes() > self.memory:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            storage.gpu = index
            self._charge(storage.nbytes())
            weakref.finalize(storage, self._charge, -storage.nbytes())
        return tensor

    def _charge(self, size):
        self.used += size
        self.peak = max(self.peak, self.used)


def gpu_of(tensor):
    """The index of the GPU that a tensor is on; None for the CPU."""
    return getattr(_storage(tensor), "gpu", None)


def tensors_in(*values):
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple | dict):
            found += tensors_in(*(value.values() if isinstance(value, dict) else value))
    return found


def call_site():
    """The innermost line of pa_tui that is running."""
    frame = sys._getframe()
    while frame and "/pa_tui/" not in frame.f_code.co_filename:
        frame = frame.f_back
    return f"{frame.f_code.co_filename.rpartition('/pa_tui/')[2]}:{frame.f_lineno}" if frame else "test"


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()
