"""Which processor does the work, and what happens when a GPU fails at it: the work is done again on the CPU."""

import gc
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TypeVar

import torch

from pa_tui.errors import Cancelled, MethodError, PaTuiError
from pa_tui.flags import Flag
from pa_tui.gpu import GpuHealth, describe_error, failure_flag, has_driver
from pa_tui.pipeline.requirements import check_requirements
from pa_tui.pipeline.startup_check import check_gpu
from pa_tui.recon.memory import pieces_divided_by

T = TypeVar("T")

CPU = torch.device("cpu")
SMALLER_PIECES = 16
CALLERS_OWN = "Raised by the progress callback."  # the note on an error that says nothing about the GPU
IN_SMALLER_PIECES = Flag("gpu_memory", "GPU memory ran short: done in smaller pieces")
OUT_OF_MEMORY = Flag("gpu_memory", "GPU memory ran out: done on the CPU")


@dataclass(frozen=True)
class Device:
    torch: torch.device
    label: str
    notice: str | None = None  # why a GPU that was wanted, or is there, goes unused
    flags: tuple[Flag, ...] = ()  # for each image that is made on it


@dataclass
class GpuState:
    """What this process knows of one GPU."""

    health: GpuHealth = field(default_factory=GpuHealth)
    checked: bool = False  # it passed the start-up check, and has not been set aside since
    missing: str | None = None  # why torch does not see it, with the remedy
    failed_here: bool = False  # the engine and `process` then replace this process
    poisoned: bool = False  # after some errors, every CUDA call fails until the process ends

    def record_failure(self, cause: str, *, set_aside: bool = False) -> None:
        self.health, self.failed_here = self.health.after_failure(cause, set_aside=set_aside), True
        self.checked &= not self.health.is_set_aside


_states: defaultdict[torch.device, GpuState] = defaultdict(GpuState)
_working_on: ContextVar[torch.device] = ContextVar("working_on", default=CPU)
_avoided_for: ContextVar[str | None] = ContextVar("avoided_for", default=None)


def gpu_state(name: str) -> GpuState:
    """That of the GPU which this value of the setting `device` means."""
    return _states[_named(name)]


def choose_device(name: str) -> Device:
    """The named GPU if it passes the start-up check and is not set aside, else the CPU."""
    if name == "cpu" or (name == "auto" and not has_driver() and not torch.cuda.is_available()):
        return _cpu()
    if cause := _avoided_for.get():
        return _cpu(None, failure_flag(cause))
    gpu, state = _named(name), gpu_state(name)
    if not (state.checked or state.poisoned or state.missing or state.health.is_set_aside):
        _start(gpu, state)
    if state.missing:
        return _cpu(f"Working on the CPU. {state.missing}")
    if state.checked and not state.poisoned:
        return Device(gpu, torch.cuda.get_device_name(gpu))
    for_good = f"Working on the CPU: {gpu} failed, and only a new Python process can use it. {state.health.cause}"
    return _cpu(for_good if state.poisoned else state.health.notice(name), failure_flag(state.health.cause))


def run_on_device(name: str, work: Callable[[Device], T]) -> T:
    """Call `work` with the named device. If a GPU fails at it, call it again with a device whose flags say why."""
    device = choose_device(name)
    if device.torch == CPU:
        return _run(work, device)
    for divisor, flags in ((1, ()), (SMALLER_PIECES, (IN_SMALLER_PIECES,))):
        try:
            with pieces_divided_by(divisor):
                return _run(work, replace(device, flags=flags))
        except torch.OutOfMemoryError:
            pass
        except Exception as error:
            if not _may_be_the_gpus(error):
                raise
            cause = describe_error(error)
            break
        release_memory()  # only now, since the error's traceback held the tensors
    else:
        return _run(work, _cpu(None, OUT_OF_MEMORY))

    state = gpu_state(name)
    if not state.poisoned and not _responds(device.torch):
        state.poisoned = True
        state.record_failure(cause)
    result = _run(work, _cpu(None, failure_flag(cause)))
    if not state.poisoned:  # only now is it clear that the scan was not at fault
        state.record_failure(cause)
    return result


@contextmanager
def avoiding_gpus(cause: str | None) -> Iterator[None]:
    """For a second try at work that crashed or hung a process on a GPU. With no cause, it changes nothing."""
    token = _avoided_for.set(cause)
    try:
        yield
    finally:
        _avoided_for.reset(token)


def record_success(device: Device) -> None:
    """A whole run clears a GPU's failures. Lighter work does not, or it would hide a card that fails every training."""
    if device.torch != CPU:
        _states[device.torch].health = GpuHealth()


def wait_for_device() -> None:
    """Return once the device of the work in hand has done all that it was given."""
    if (device := _working_on.get()) != CPU:
        torch.cuda.synchronize(device)


def is_callers_own(error: Exception) -> bool:
    return CALLERS_OWN in getattr(error, "__notes__", ())


def release_memory() -> None:
    gc.collect()
    with suppress(RuntimeError):  # a poisoned process can free nothing
        torch.cuda.empty_cache()


def _start(gpu: torch.device, state: GpuState) -> None:
    try:
        if torch.cuda.is_available() and gpu.index < torch.cuda.device_count():
            with _working(gpu), redirect_stdout(None):  # Triton prints the whole of a kernel that it cannot compile
                check_gpu(gpu)
            state.checked = True
            return
        state.missing = (
            _unmet_requirement() or f"There is no {gpu}: GPUs are numbered from 0, as nvidia-smi lists them."
        )
        if state.health.failures:  # a card that has vanished may come back
            state.record_failure(state.missing, set_aside=True)
            state.missing = None
    except Exception as error:  # Triton passes on whatever its compiler, linker and driver raise
        state.record_failure(_unmet_requirement() or describe_error(error), set_aside=True)


def _run(work: Callable[[Device], T], device: Device) -> T:
    with _working(device.torch):
        return work(device)


@contextmanager
def _working(device: torch.device) -> Iterator[None]:
    token = _working_on.set(device)
    try:
        with nullcontext() if device == CPU else torch.cuda.device(device):
            yield
    finally:
        _working_on.reset(token)


def _may_be_the_gpus(error: Exception) -> bool:
    """Its libraries raise errors of every type, and its wrong numbers can make a training diverge."""
    if is_callers_own(error):
        return False
    if isinstance(error, OSError):  # Triton writes what it compiles to disk
        return any("/triton/" in frame.filename for frame in traceback.extract_tb(error.__traceback__))
    return isinstance(error, MethodError) or not isinstance(error, PaTuiError | Cancelled | MemoryError)


def _responds(gpu: torch.device) -> bool:
    try:
        torch.cuda.synchronize(gpu)
    except RuntimeError:
        return False
    return True


def _unmet_requirement() -> str | None:
    return next((check.detail for check in check_requirements() if not check.ok), None)


def _named(name: str) -> torch.device:
    return CPU if name == "cpu" else torch.device("cuda", int(name.partition(":")[2] or 0))


def _cpu(notice: str | None = None, *flags: Flag) -> Device:
    return Device(CPU, f"CPU x{torch.get_num_threads()}", notice, flags)
