"""Which kind of pictures this terminal can show, and how to reach it through tmux."""

import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time
import tty
from dataclasses import dataclass

from pa_tui.errors import SettingsError

ANSWER_S = 2  # every terminal answers the last question, so this is only waited out on a stalled link
# Kitty graphics? A cell's size? How many sixel colours? Last, the device attributes, in which 4 means sixel.
KITTY_QUESTION = "\x1b_Gi=31,s=1,v=1,a=q,t=d,f=24;AAAA\x1b\\"
QUESTIONS = "\x1b[16t\x1b[?1;1;0S\x1b[c"
ATTRIBUTES = re.compile(r"\x1b\[\?([\d;]*)c")
TMUX_FIELDS = (
    *("allow-passthrough", "client_termname", "client_termfeatures", "client_tty", "client_created"),
    *("client_cell_width", "client_cell_height", "pane_left", "pane_top", "status", "status-position"),
    *("window_active", "session_attached", "pane_in_mode", "window_zoomed_flag", "pane_active"),
)


@dataclass(frozen=True)
class Graphics:
    protocol: str  # "kitty" or "sixel"
    cell: tuple[int, int] = (10, 20)  # pixels; the default is the VT340's, which Windows Terminal keeps
    colours: int = 256
    in_tmux: bool = False

    def picture_size(self, columns: int, lines: int) -> tuple[int, int]:
        """In pixels. A sixel is cut to whole bands, which keeps it inside its cells, and to xterm's usual limit."""
        width, height = columns * self.cell[0], lines * self.cell[1]
        return (min(width, 1000), max(6, min(height, 1000) // 6 * 6)) if self.protocol == "sixel" else (width, height)


@dataclass(frozen=True)
class Pane:
    """Where this tmux pane is on the terminal. When any of it changes, tmux has redrawn the pane without pictures."""

    left: int = 0
    top: int = 0
    visible: bool = True
    terminal: str = ""  # the device of the attached client
    attached_at: str = ""
    term: str = ""  # that client's TERM


def detect(choice: str) -> Graphics | None:
    """`choice` is "auto", "kitty", "sixel" or "cells". None means cells. Call it before the app takes the terminal."""
    if choice == "cells":
        return None
    if "TMUX" in os.environ:
        return from_tmux(choice, _ask_tmux())
    # Under screen, or a tmux at the other end of SSH, answers describe the multiplexer and not the terminal.
    if choice == "auto" and os.environ.get("TERM", "").startswith(("screen", "tmux", "linux", "dumb")):
        return None
    return from_answers(choice, _ask(KITTY_QUESTION + QUESTIONS), cell_size())


def from_answers(choice: str, answers: str, cell: tuple[int, int] | None) -> Graphics | None:
    if size := re.search(r"\x1b\[6;([1-9]\d*);([1-9]\d*)t", answers):
        cell = int(size[2]), int(size[1])
    if choice == "auto":
        attributes = ATTRIBUTES.search(answers)
        has_sixel = attributes and "4" in attributes[1].split(";")[1:]
        choice = "kitty" if "_Gi=31;OK" in answers else "sixel" if has_sixel and cell else ""
    registers = re.search(r"\x1b\[\?1;0;(\d+)S", answers)
    colours = max(16, min(int(registers[1]), 256)) if registers and choice == "sixel" else 256
    return Graphics(choice, cell or Graphics.cell, colours) if choice else None


def from_tmux(choice: str, fields: dict[str, str]) -> Graphics | None:
    if fields.get("allow-passthrough", "0") in ("0", "off"):  # before 3.3 it is empty, and always allowed
        if choice == "auto":
            return None
        raise SettingsError(f"tmux blocks --graphics {choice}. Allow it with: tmux set -g allow-passthrough on")
    width, height = (int(fields[f"client_cell_{side}"] or 0) for side in ("width", "height"))
    if choice == "auto":
        has_sixel = "sixel" in fields["client_termfeatures"].split(",") and width
        choice = "kitty" if re.search("kitty|ghostty", fields["client_termname"]) else "sixel" if has_sixel else ""
    return Graphics(choice, (width, height) if width and height else Graphics.cell, in_tmux=True) if choice else None


def cell_size() -> tuple[int, int] | None:
    """In pixels, where the terminal tells its device. SSH passes that on."""
    lines, columns, width, height = struct.unpack("4H", fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))
    return (width // columns, height // lines) if 0 < columns <= width and 0 < lines <= height else None


def tmux_pane() -> Pane:
    if not (fields := _ask_tmux()):
        return Pane(visible=False)
    status = {"on": 1, "off": 0}.get(fields["status"], fields["status"]) if fields["status-position"] == "top" else 0
    hidden = fields["pane_in_mode"] != "0" or (fields["window_zoomed_flag"], fields["pane_active"]) == ("1", "0")
    visible = fields["window_active"] == "1" and fields["session_attached"] != "0" and not hidden
    left, top = int(fields["pane_left"]), int(fields["pane_top"]) + int(status)
    return Pane(left, top, visible, fields["client_tty"], fields["client_created"], fields["client_termname"])


def through_tmux(sequence: str) -> str:
    return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"


def _ask_tmux() -> dict[str, str]:
    layout = "|".join(f"#{{{name}}}" for name in TMUX_FIELDS)
    command = ["tmux", "display-message", "-p", "-t", os.environ.get("TMUX_PANE", ""), layout]
    try:
        said = subprocess.run(command, capture_output=True, text=True, timeout=ANSWER_S, check=True).stdout
        return dict(zip(TMUX_FIELDS, said.strip().split("|"), strict=True))
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}


def _ask(questions: str) -> str:
    """A terminal that prints a question instead of answering has that line erased again."""
    keyboard, answers = sys.stdin.fileno(), ""
    settings, deadline = termios.tcgetattr(keyboard), time.monotonic() + ANSWER_S
    try:
        tty.setcbreak(keyboard)
        print(f"{questions}\r\x1b[K", end="", flush=True)
        while not ATTRIBUTES.search(answers) and (left := deadline - time.monotonic()) > 0:
            if select.select([keyboard], [], [], left)[0]:
                answers += os.read(keyboard, 1024).decode("latin-1")
    finally:
        termios.tcsetattr(keyboard, termios.TCSANOW, settings)
    return answers
