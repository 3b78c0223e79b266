"""Work that is too long for a key to wait for, done in a thread and remembered."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")
MOST_ANSWERS = 256  # beyond those that the screen shows now


class Background:
    """Each redraw calls `begin`, and then `get` for all that it shows. What it no longer asks for is never started.

    A question is a function and its arguments. Its `slot` is the place on screen, whose last answer stands in until
    the new one is there, so that a curve does not blink while its region moves.
    """

    def __init__(self) -> None:
        self._answers: OrderedDict[Hashable, Any] = OrderedDict()
        self._standing: dict[Hashable, Any] = {}
        self._before: dict[Hashable, Any] = {}
        self._waiting: dict[tuple[Any, ...], None] = {}
        self._lock, self._running, self._has_news = threading.Lock(), False, False

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def begin(self) -> None:
        with self._lock:
            while len(self._answers) > len(self._standing) + MOST_ANSWERS:
                self._answers.popitem(last=False)
            self._waiting, self._before, self._standing = {}, self._standing, {}

    def get(self, slot: Hashable, work: Callable[..., T], *arguments: Hashable) -> T | Exception | None:
        """The answer, or what the work raised; or None if the slot has had no answer yet."""
        question = work, *arguments
        with self._lock:
            if question in self._answers:
                self._answers.move_to_end(question)
                self._standing[slot] = self._answers[question]
            else:
                self._standing[slot], self._waiting[question] = self._before.get(slot), None
                if not self._running:
                    self._running = True
                    threading.Thread(target=self._work, daemon=True).start()  # a hung share must not hold up the exit
        return self._standing[slot]

    def has_news(self) -> bool:
        """Whether an answer has come since the last call."""
        with self._lock:
            news, self._has_news = self._has_news, False
        return news

    def _work(self) -> None:
        while True:
            with self._lock:
                if (question := next(iter(self._waiting), None)) is None:
                    self._running = False
                    return
            try:
                answer = question[0](*question[1:])
            except Exception as error:
                answer = error.with_traceback(None)
            with self._lock:
                self._answers[question], self._has_news = answer, True
                self._waiting.pop(question, None)
