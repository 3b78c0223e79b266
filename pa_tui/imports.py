"""Loading large libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_libraries() -> Iterator[None]:
    """Keep the garbage collector off all that exists so far: walking torch's objects costs a command a second.

    It is for a process's start, and not for code that runs inside a user's own program.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
