"""The file under HDF5 while a result is written."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Sink(io.FileIO):
    """Keeps a failed write from HDF5, which does not recover from one and later crashes the process."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        with self._remembering():
            while left and not self.failure:
                left = left[super().write(left) :]
        return size

    def truncate(self, size: int | None = None, /) -> int:
        with self._remembering():
            super().truncate(size)
        return size or 0

    def check(self) -> None:
        """Raise the first failure, if there was one."""
        if self.failure:
            raise self.failure

    @contextmanager
    def _remembering(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or OSError(error.errno, error.strerror, str(self.name))
