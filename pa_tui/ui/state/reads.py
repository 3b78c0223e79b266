"""Reads from the results folder, which may be on a share that hangs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pa_tui.errors import ResultError
from pa_tui.shares import Share

T = TypeVar("T")
PATIENCE_S = 0.3  # the longest that a key waits for one file


class SlowReadError(ResultError):
    """The read goes on in the background. Ask again once `Reads.have_ended` says so."""


class Reads:
    """A slow file's answer is kept for the next time that it is asked for, and a hung file holds up no other."""

    def __init__(self) -> None:
        self._slow: dict[Path, Share] = {}
        self._answers: dict[Path, tuple[object, Any]] = {}  # each file's latest, with the question

    def read(self, path: Path, work: Callable[..., T], *arguments: Any) -> T:
        """The result of `work(*arguments)`, which reads that file or folder."""
        question = work, arguments

        def answer() -> None:
            self._answers[path] = question, work(*arguments)

        if self._answers.get(path, (None,))[0] != question:
            share = self._slow.get(path) or Share(PATIENCE_S)
            try:
                share.call(answer)
            except TimeoutError:
                self._slow[path] = share
                raise SlowReadError(
                    f"Waiting for {path}: it is large, or its disk or share does not answer yet."
                ) from None
        return self._answers.pop(path)[1]

    def have_ended(self) -> bool:
        """Whether a slow read has ended since the last call."""
        before, self._slow = self._slow, {path: share for path, share in self._slow.items() if share.hangs}
        return len(self._slow) < len(before)
