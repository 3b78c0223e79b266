"""Faults that cannot be timed from outside. On PYTHONPATH, they strike a worker by the name of the scan."""

import ctypes
import os
import signal
import sys

if "pa_tui.engine.workers.main" in sys.orig_argv:
    stat, replace = os.stat, os.replace

    def stat_or_crash(path, **options):
        if str(path).endswith("poison.hdf5"):
            ctypes.string_at(0)
        return stat(path, **options)

    def replace_then_die(source, target, **options):
        replace(source, target, **options)
        if str(target).endswith(".h5") and "last_breath" in str(target):
            if "engine" in os.path.basename(os.path.dirname(target)):  # noqa: PTH119, PTH120
                os.kill(os.getppid(), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)

    os.stat, os.replace = stat_or_crash, replace_then_die
