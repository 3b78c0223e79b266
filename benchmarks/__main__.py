"""Prints the figures in the docs: `make bench`, or `make bench ARGS="ubp peers --device cpu"`."""

import argparse
import subprocess
import sys
import time
from importlib import import_module

ON_ANY_DEVICE = ("ubp", "peers", "pipeline", "pat_adn", "peel", "paper", "measured", "verdict")
ON_THE_CPU = ("commands", "calibrate", "analysis", "screen", "pictures", "engine")  # the device hardly matters to these
BY_NAME_ONLY = ("load", "soak")


def main() -> int:
    everything = ON_ANY_DEVICE + ON_THE_CPU + BY_NAME_ONLY
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(everything))
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:1")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(everything):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    if len(arguments.names) == 1:
        import_module(f"benchmarks.{arguments.names[0]}").run(arguments.device)
        return 0

    from pa_tui.pipeline.device import choose_device

    device = choose_device(arguments.device)
    print(device.notice or f"Working on {device.label}.")
    failed = []
    for name in arguments.names or ON_ANY_DEVICE + (ON_THE_CPU if device.torch.type == "cpu" else ()):
        print(f"\n== {name}", flush=True)
        start = time.monotonic()
        # A process each, so that none inherits another's memory or warm caches.
        if subprocess.run([sys.executable, "-m", "benchmarks", name, "--device", str(device.torch)]).returncode:
            failed.append(name)
        print(f"   ({time.monotonic() - start:.0f} s)", flush=True)
    if failed:
        print(f"\nFailed: {', '.join(failed)}")
    return bool(failed)


sys.exit(main())
