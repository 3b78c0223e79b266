"""A pretend GPU for child processes: engine workers, `pa-tui process` and Dask workers.

Start them with `machine.environment`. Each gets its own `PretendGpu` when it imports torch, and shares a folder with
the test: faults go in as files, and launches come out as a log. A process that never imports torch pays nothing.
"""

import json
import os
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from importlib.machinery import PathFinder
from pathlib import Path

VARIABLE = "PRETEND_GPU"
_installation = ExitStack()  # never closed


class PretendMachine:
    def __init__(self, folder, capability=90, count=1, driver="580.65.06", constants=None):
        """`constants` changes those of modules in the children, as in {"pa_tui.gpu": {"FIRST_PAUSE_S": 1}}."""
        self.folder = folder = Path(folder)
        (folder / "faults").mkdir(parents=True)
        (folder / "card.json").write_text(json.dumps({"capability": capability, "count": count}))
        (folder / "constants.json").write_text(json.dumps(constants or {}))
        card = f"Pretend sm_{capability}, {driver}, {capability / 10}, 16384"
        (folder / "nvidia-smi").write_text("#!/bin/sh\n" + f"echo '{card}'\n" * count)
        (folder / "nvidia-smi").chmod(0o755)
        self.environment = {
            VARIABLE: str(folder),
            "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(map(str, (Path(__file__).parent / "site", Path(__file__).parents[3]))),
        }

    def fail(self, name, how="poison", *, after=0, times=1):
        """Fail a launch of `name` in whichever process first makes `after` more of them, and so `times` times.

        `how` is "poison", "error" (the process stays usable), "crash" or "hang".
        """
        (self.folder / "faults" / name).mkdir(exist_ok=True)
        for number in range(times):
            (self.folder / "faults" / name / f"{how}-{after}-{number}-{time.time_ns()}").touch()

    @property
    def pending_faults(self):
        return list(self.folder.glob("faults/*/*"))

    def repair(self):
        for fault in self.pending_faults:
            fault.unlink(missing_ok=True)

    def launches(self):
        """For each process that has used the GPU, how often it launched each operation."""
        return {int(log.stem): Counter(log.read_text().split()) for log in self.folder.glob("*.log")}


class AfterImport:
    """An import hook that calls `action` with a module as soon as it has been imported."""

    def __init__(self, name, action):
        self.name, self.action = name, action

    def find_spec(self, name, path, target=None):
        if name != self.name:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), self.action(module))
        return spec


def enter():
    """What `site/sitecustomize.py` does in every child."""
    folder = Path(os.environ[VARIABLE])
    sys.meta_path.insert(0, AfterImport("torch", lambda _: _install(folder)))
    for name, values in json.loads((folder / "constants.json").read_text()).items():
        sys.meta_path.insert(0, AfterImport(name, lambda module, values=values: vars(module).update(values)))


def _install(folder):
    from .card import PretendGpu
    from .install import installed

    gpu = PretendGpu(**json.loads((folder / "card.json").read_text()))
    passed = Counter()  # launches since each fault was first seen

    def on_launch(name):
        with (folder / f"{os.getpid()}.log").open("a") as log:
            print(name, file=log)
        if fault := min((folder / "faults" / name).glob("*"), default=None):
            how, after, *_ = fault.name.split("-")
            passed[fault] += 1
            if passed[fault] > int(after):
                with suppress(FileNotFoundError):  # another process took it first
                    fault.unlink()
                    _strike(gpu, how)

    gpu.on_launch = on_launch
    _installation.enter_context(installed(gpu))


def _strike(gpu, how):
    from .card import CUDNN, ILLEGAL_ADDRESS

    if how == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    while how == "hang":
        time.sleep(1)
    if how == "poison":
        gpu.poison = ILLEGAL_ADDRESS
        gpu.touch(0)
    raise RuntimeError(CUDNN)
