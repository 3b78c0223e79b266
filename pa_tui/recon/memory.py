"""How much work is taken on at once. After running out of GPU memory, a run is tried again in smaller pieces."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_divisor = ContextVar("divisor", default=1)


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
