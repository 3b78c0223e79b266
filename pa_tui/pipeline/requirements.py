"""What the GPU path needs from the machine, each with its remedy. `doctor` lists them all; a notice gives the first."""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import torch

from pa_tui.gpu import Check, GpuInfo, list_cards

OLDEST_DRIVER = {12: 525, 13: 580}  # by the major version of CUDA that torch was built with
OLDEST_CARD = {12: 70, 13: 75}  # CUDA 12 goes further back, but Triton's atomic additions do not
# 2.14 is the last release with a CUDA 12 build.
INSTALL_CUDA_12 = "pip install --force-reinstall 'torch<2.15' --index-url https://download.pytorch.org/whl/cu126"
INSTALL_CUDA_13 = "pip install --force-reinstall torch"
NEWEST_CUDA_12_CARD = 90


def check_requirements() -> Iterator[Check]:
    """For a machine that has an NVIDIA driver, or whose settings ask for a GPU."""
    try:
        cards = list_cards()
    except OSError as error:
        cards = []
        if torch.cuda.is_available():  # a container may be given the driver without its tools
            yield Check("driver", True, f"torch can use it, though nvidia-smi cannot ({error}).")
        else:
            remedy = f"Install NVIDIA's driver {OLDEST_DRIVER[13]} or newer, and restart the machine."
            cause = f"nvidia-smi failed ({error})" if shutil.which("nvidia-smi") else "there is no NVIDIA driver"
            yield Check("driver", False, f"No GPU can be used: {cause}. {remedy}")
    else:
        yield _driver(cards[0])
        yield _cards(cards)
    yield _torch_build(cards)
    yield _compiler()
    yield _headers()


def _cuda_version() -> int:
    return int((torch.version.cuda or "0").split(".")[0])


def _driver(card: GpuInfo) -> Check:
    found, needed = int(card.driver.split(".")[0]), OLDEST_DRIVER.get(_cuda_version(), 0)
    if found >= needed or torch.cuda.is_available():  # NVIDIA's compatibility package lifts the limit
        return Check("driver", True, f"NVIDIA {card.driver}")
    other = f", or use torch's CUDA 12 build: {INSTALL_CUDA_12}" if found >= OLDEST_DRIVER[12] else "."
    return Check("driver", False, f"NVIDIA's driver {card.driver} is too old for this torch. Install {needed}+{other}")


def _cards(cards: list[GpuInfo]) -> Check:
    """One usable card is enough: another may only drive the monitor."""
    found = "; ".join(f"{card.name} (sm_{card.capability}, {card.memory_gb:.0f} GB)" for card in cards)
    built = [int("".join(filter(str.isdigit, name))) for name in torch.cuda.get_arch_list()]
    oldest = min(built, default=OLDEST_CARD.get(_cuda_version(), 0))
    best = max(card.capability for card in cards)
    if best < OLDEST_CARD[12]:
        return Check("card", False, f'{found} is too old: the kernels need sm_{OLDEST_CARD[12]}. Set device = "cpu".')
    if best < oldest:
        return Check("card", False, f"{found} is too old for this torch. Use its CUDA 12 build: {INSTALL_CUDA_12}")
    if built and all(card.capability // 10 > max(built) // 10 for card in cards):
        return Check("card", False, f"{found} is too new for this torch. Use its newest build: {INSTALL_CUDA_13}")
    return Check("card", True, found)


def _torch_build(cards: list[GpuInfo]) -> Check:
    found = f"torch {torch.__version__}"
    needs_12 = bool(cards) and all(
        card.capability <= NEWEST_CUDA_12_CARD
        and (card.capability < OLDEST_CARD[13] or int(card.driver.split(".")[0]) < OLDEST_DRIVER[13])
        for card in cards
    )
    install = INSTALL_CUDA_12 if needs_12 else INSTALL_CUDA_13
    if not torch.version.cuda:
        return Check("torch", False, f"{found} is built without CUDA. Replace it: {install}")
    if not find_spec("triton"):
        return Check("torch", False, f"{found} lacks Triton, which compiles the kernels. Install both: {install}")
    if not torch.cuda.is_available():
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "the driver, and this account's access to /dev/nvidia*"
        hint = hint if visible is None else f"CUDA_VISIBLE_DEVICES, which is {visible!r}"
        return Check("torch", False, f"{found} finds no GPU. Check {hint}.")
    return Check("torch", True, f"{found}, CUDA {torch.version.cuda}")


def _compiler() -> Check:
    """Looked for as Triton does."""
    named = os.environ.get("CC")
    if path := shutil.which(named) if named else shutil.which("gcc") or shutil.which("clang"):
        return Check("compiler", True, path)
    remedy = f"CC names {named}, which is not there." if named else "Install one: sudo apt install gcc"
    return Check("compiler", False, f"Triton needs a C compiler. {remedy}")


def _headers() -> Check:
    header = Path(sysconfig.get_path("include", "posix_prefix"), "Python.h")
    if header.exists():
        return Check("headers", True, str(header))
    package = f"python{sysconfig.get_python_version()}-dev"
    return Check("headers", False, f"Triton needs {header}. Install it: sudo apt install {package}")
