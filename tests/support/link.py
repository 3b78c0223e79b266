"""The viewer on a pseudo-terminal, behind a link of any speed. The far end counts bytes, and draws nothing."""

import os
import pty
import select
import subprocess
import termios
import time
from collections import deque
from math import inf
from pathlib import Path

PICTURE_BYTES = 8000  # more than any repaint of progress alone
QUIET_S = 0.03
# Device attributes with sixel, and the cursor's position.
ANSWERS = {b"\x1b[c": b"\x1b[?62;4c", b"\x1b[6n": b"\x1b[1;1R"}


class RemoteTerminal:
    """Like SSH, it takes at once all that the viewer writes, and passes on `rate` bytes a second."""

    def __init__(self, command, lines, columns, rate=inf):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (lines, columns))
        environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        for name in ("TMUX", "NO_COLOR"):
            environment.pop(name, None)
        self.viewer = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment)
        self._slave, self.rate, self.output = slave, rate, bytearray()
        self._through_at, self._answers = 0.0, deque()  # when the link has passed all on; answers and their times

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.viewer.kill()
        self.viewer.wait()
        os.close(self._master)
        os.close(self._slave)

    @property
    def backlog_s(self):
        """How long the link needs for what the viewer has written."""
        return max(0, self._through_at - time.monotonic())

    def clear_backlog(self):
        """As if the link had carried it all."""
        self._through_at, self._answers = 0.0, deque((0.0, answer) for _, answer in self._answers)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def repaint(self, key=""):
        """Seconds from a key to the last byte of the pictures that it changes."""
        began = last = time.perf_counter()
        self.press(key)
        received = 0
        while chunk := self.read(30 if received < PICTURE_BYTES else QUIET_S):
            received += chunk
            last = time.perf_counter() if chunk > PICTURE_BYTES / 8 else last
        return last - began

    def watch(self, seconds, keys=""):
        """The share of a core, bytes a second, and the longest backlog."""
        self.press(keys)
        cpu, end, received, backlog = self.cpu_seconds(), time.monotonic() + seconds, 0, 0
        while (left := end - time.monotonic()) > 0:
            received += self.read(left)
            backlog = max(backlog, self.backlog_s)
        return (self.cpu_seconds() - cpu) / seconds, received / seconds, backlog

    def read(self, timeout):
        """How many bytes came. Questions are answered once the link has carried them."""
        end = time.monotonic() + timeout
        while (now := time.monotonic()) < end:
            if self._answers and self._answers[0][0] <= now:
                os.write(self._master, self._answers.popleft()[1])
            elif select.select([self._master], [], [], min([end, *(due for due, _ in self._answers)]) - now)[0]:
                return self._take(os.read(self._master, 1 << 20))
        return 0

    def left_for_the_shell(self):
        """What the viewer's successor on this terminal would read."""
        while self._answers:
            self.read(0.05)
        settings = termios.tcgetattr(self._slave)
        settings[3] &= ~termios.ICANON
        termios.tcsetattr(self._slave, termios.TCSANOW, settings)
        return os.read(self._slave, 1024) if select.select([self._slave], [], [], 0.1)[0] else b""

    def cpu_seconds(self):
        threads = Path(f"/proc/{self.viewer.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def peak_megabytes(self):
        return int(Path(f"/proc/{self.viewer.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def _take(self, chunk):
        self._through_at = max(self._through_at, time.monotonic()) + len(chunk) / self.rate
        self.output += chunk
        for question, answer in ANSWERS.items():  # one may begin in the chunk before
            asked = self.output.count(question, max(0, len(self.output) - len(chunk) - len(question) + 1))
            self._answers += [(self._through_at, answer)] * asked
        return len(chunk)
