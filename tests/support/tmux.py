"""A real terminal to drive, on a private tmux socket."""

import os
import shlex
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Self

TRUECOLOR = {"COLORTERM": "truecolor"}


class Tmux:
    def __init__(self, command: Sequence[object], width: int, height: int, env: Mapping[str, str] = TRUECOLOR) -> None:
        self._socket = f"pa-tui-{uuid.uuid4().hex[:8]}"
        settings = [f"{name}={value}" for name, value in {"TERM": "tmux-256color", **env}.items()]
        line = shlex.join(["exec", "env", "-u", "COLORTERM", "-u", "NO_COLOR", *settings, *map(str, command)])
        self._run("new-session", "-d", "-x", str(width), "-y", str(height), line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Hangs up, as a dropped link does."""
        self._run("kill-server", check=False)

    @property
    def pid(self) -> int:
        return int(self._run("display-message", "-p", "#{pane_pid}"))

    def press(self, *keys: str) -> None:
        self._run("send-keys", "--", *keys)

    def resize(self, width: int, height: int) -> None:
        self._run("resize-window", "-x", str(width), "-y", str(height))

    def screen(self, styled: bool = False) -> str:
        return self._run("capture-pane", "-p", "-N", *["-e"] * styled)

    def wait_for(self, *texts: str, seconds: float = 90) -> str:
        deadline = time.monotonic() + seconds
        while True:
            screen = self.screen()
            if all(text in screen for text in texts):
                return screen
            if time.monotonic() > deadline:
                raise TimeoutError(f"{texts} did not appear in {seconds} s:\n{screen}")
            time.sleep(0.05)

    def _run(self, *arguments: str, check: bool = True) -> str:
        command = ["tmux", "-L", self._socket, "-f", os.devnull, "-u", *arguments]
        return subprocess.run(command, check=check, capture_output=True, encoding="utf-8").stdout
