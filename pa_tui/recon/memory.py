"""Memory on the device. After a GPU runs out of it, the work is tried again in smaller pieces."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch

_divisor = ContextVar("divisor", default=1)


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """The array on that device, without waiting for the work that a GPU still has queued."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def piece(usual: int) -> int:
    """The size of a piece of work that is usually that large."""
    return max(1, usual // _divisor.get())


@contextmanager
def pieces_divided_by(divisor: int) -> Iterator[None]:
    token = _divisor.set(divisor)
    try:
        yield
    finally:
        _divisor.reset(token)
