"""Calls on a network share that may hang and never fail."""

import errno
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE_S = 3.0  # the longest that the engine's loop waits for a share; `Status.responding` allows 10


class Share:
    """Makes each call in a thread, and gives up waiting for it. While one hangs, the others fail at once."""

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._last: Future[Any] | None = None

    @property
    def hangs(self) -> bool:
        return self._last is not None and not self._last.done()

    def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Raises TimeoutError, which is an OSError. The work may then still be done later."""
        if not self.hangs:
            future: Future[T] = Future()
            self._last = future
            # Not an executor, whose threads are waited for when the process ends.
            threading.Thread(target=_complete, args=[future, work, arguments], daemon=True).start()
            if wait([future], self._patience_s).done:
                return future.result()
        raise TimeoutError(errno.ETIMEDOUT, "it does not answer")


def _complete(future: Future[T], work: Callable[..., T], arguments: tuple[Any, ...]) -> None:
    try:
        future.set_result(work(*arguments))
    except BaseException as error:
        future.set_exception(error)
