"""What a process needs in order to live long, and no longer than its parent."""

import ctypes
import os
import signal
import sys
from pathlib import Path

PR_SET_PDEATHSIG = 1


def end_with_parent(sign: signal.Signals) -> None:
    """Have the kernel signal this process when its parent dies, which works even if this one hangs."""
    if sys.platform == "linux":
        parent = os.getppid()
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(sign))
        if os.getppid() != parent:
            signal.raise_signal(sign)


def leave_deleted_folder() -> None:
    """An engine can outlive the folder that it was started in, after which no path could be made absolute."""
    try:
        Path.cwd()
    except FileNotFoundError:
        os.chdir("/")
