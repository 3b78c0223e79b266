"""Making torch and Triton see a pretend GPU."""

import struct
import sys
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from . import ptx
from .card import ILLEGAL_ADDRESS, PretendGpu, gpu_of, tensors_in
from .graphs import Graph, Stream, unobserved
from .tensors import Functions, Operations

_compile, _start_thread = JITFunction.run, threading.Thread.start


@contextmanager
def plugged_in(*args, checked=False, **options):
    """A new `PretendGpu` for one test. What pa-tui learns about it, or keeps on it, is forgotten afterwards."""
    from pa_tui.pipeline import device

    with mock.patch.dict(device._states, clear=True), installed(PretendGpu(*args, **options)) as gpu:
        for index in range(gpu.count):
            device.gpu_state(f"cuda:{index}").checked = checked
        try:
            yield gpu
        finally:
            for name, module in list(sys.modules.items()):
                if name.startswith(("pa_tui.methods", "pa_tui.pipeline", "pa_tui.recon")):
                    for value in vars(module).values():
                        getattr(value, "cache_clear", lambda: None)()


@contextmanager
def installed(gpu):
    """It is seen by this thread, and by those that are started meanwhile."""

    def start_thread(thread):
        run = thread.run

        def run_with_gpu():
            with Functions(gpu), Operations(gpu):
                run()

        thread.run = run_with_gpu
        _start_thread(thread)

    def launch_kernel(kernel, *args, grid, warmup, **kwargs):
        _launch_kernel(gpu, kernel, grid, args, kwargs)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **_cuda_api(gpu)))
        stack.enter_context(mock.patch.object(torch.version, "cuda", "13.0"))
        stack.enter_context(mock.patch.object(triton.runtime.driver, "_active", TritonDriver(gpu)))
        # Each process would otherwise hash all of Triton's files.
        stack.enter_context(mock.patch("triton.runtime.cache.triton_key", lambda: f"pretend {triton.__version__}"))
        stack.enter_context(mock.patch.object(JITFunction, "run", launch_kernel))
        stack.enter_context(mock.patch.object(threading.Thread, "start", start_thread))
        with Functions(gpu), Operations(gpu):
            yield gpu


def _cuda_api(gpu):
    """The functions of `torch.cuda` that pa-tui, or torch on its behalf, calls."""

    def set_device(device):
        if (index := gpu.index(device)) is not None:
            gpu.touch(index)
            gpu.thread.current = index

    @contextmanager
    def on_device(device):
        before = gpu.thread.current
        set_device(device)
        try:
            yield
        finally:
            gpu.thread.current = before

    def empty_cache():
        for index in gpu.contexts:
            gpu.touch(index)

    stream = type("Stream", (Stream,), {"gpu": gpu})
    return {
        "is_available": lambda: gpu.count > 0,
        "is_initialized": lambda: bool(gpu.contexts),
        "init": lambda: None,
        "device_count": lambda: gpu.count,
        "current_device": lambda: gpu.thread.current,
        "set_device": set_device,
        "device": on_device,
        "device_of": lambda tensor: on_device(tensor.device),
        "get_device_name": lambda device=None: f"Pretend sm_{gpu.capability}",
        "get_device_capability": lambda device=None: divmod(gpu.capability, 10),
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"],
        "is_bf16_supported": lambda including_emulation=True: including_emulation or gpu.capability >= 80,
        "synchronize": lambda device=None: gpu.wait(gpu.index(device), "synchronize"),
        "empty_cache": empty_cache,
        "memory_reserved": lambda device=None: gpu.used,
        "max_memory_reserved": lambda device=None: gpu.peak,
        "get_rng_state": lambda device=None: gpu.touch(gpu.index(device)),
        "set_rng_state": lambda state, device=None: gpu.touch(gpu.index(device)),
        "Stream": stream,
        "current_stream": partial(stream, default=True),
        "stream": nullcontext,
        "CUDAGraph": type("CUDAGraph", (Graph,), {"gpu": gpu}),
        "graph": Graph.capture,
        "is_current_stream_capturing": lambda: gpu.thread.capture is not None,
    }


class TritonDriver:
    def __init__(self, gpu):
        self.capability = gpu.capability

    def get_current_device(self):
        return f"pretend sm_{self.capability}"  # Triton keeps its compiled kernels under this key

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def _launch_kernel(gpu, kernel, grid, args, kwargs):
    values = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
    tensors = tensors_in(values)
    if any(gpu_of(tensor) != gpu.thread.current for tensor in tensors):
        raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
    assert all(tensor.is_contiguous() for tensor in tensors), "a Triton kernel was given a strided tensor"
    gpu.launch(gpu.thread.current, kernel.fn.__name__)
    compiled = _compile(kernel, *args, grid=grid, warmup=True, **kwargs)
    if ptx.adds_floats_atomically(compiled.asm["ptx"]):
        gpu.hazard(f"{kernel.fn.__name__} adds floats in a different order each time")
    parameters = [_bits(values[name], kind) for name, kind in compiled.src.signature.items() if kind != "constexpr"]
    grid = grid(values) if callable(grid) else grid

    def run(*tensors):
        spans = [(tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes) for tensor in tensors]
        if not ptx.run(compiled.asm["ptx"], grid, parameters, spans):
            gpu.poison = ILLEGAL_ADDRESS
            raise torch.AcceleratorError(f"{ILLEGAL_ADDRESS} (in {kernel.fn.__name__})")

    if capture := gpu.thread.capture:
        with unobserved():
            capture.remember(tensors)
            capture.record(run, tensors, {}, [])
    run(*tensors)


def _bits(value, kind):
    if kind.startswith("*"):
        return value.data_ptr()
    if kind in ("fp32", "fp64"):
        return int.from_bytes(struct.pack("<f" if kind == "fp32" else "<d", value), "little")
    return int(value) % 2**64
