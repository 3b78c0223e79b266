"""Two torch modes. `Functions` answers for the Python API; `Operations` sees each operation that a GPU would launch."""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from .card import call_site, gpu_of, tensors_in

# CUDA autocast's lists, as far as pa-tui meets them.
AUTOCAST_DOWN = {"conv2d", "matmul", "__matmul__", "linear", "einsum"}
AUTOCAST_UP = {"rsqrt", "sum", "pow", "__pow__", "square", "l1_loss", "mse_loss", "group_norm", "interpolate"}

INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
PRODUCTS = {"mm", "mv", "bmm", "addmm", "dot"}
CONVOLUTIONS = {"convolution", "convolution_backward"}
ALLOCATIONS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view"}
WAITING = {
    *("_local_scalar_dense", "equal", "allclose", "_linalg_check_errors", "_linalg_eigh", "_linalg_svd"),
    *("nonzero", "masked_select", "_unique2", "unique_dim", "unique_consecutive", "bincount"),
}
ATOMIC_SUMS = {"index_add", "index_add_", "scatter_add", "scatter_add_", "bincount", "histc"}


class Functions(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        own = gpu_of(args[0]) if args and isinstance(args[0], Tensor) else None
        if name == "__get__":
            answers = {} if own is None else {"device": torch.device("cuda", own), "is_cuda": True, "is_cpu": False}
            attribute = getattr(func.__self__, "__name__", "")
            return answers[attribute] if attribute in answers else func(*args)
        if name in ("to", "cpu", "cuda"):
            return self._to(name, *args, **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if own is not None:
            if name == "get_device":
                return own
            if name in ("numpy", "__array__"):
                raise TypeError(f"can't convert cuda:{own} device type tensor to numpy")
            if name == "tolist":
                self.gpu.wait(own, "tolist")
            if name == "__deepcopy__":
                return self.gpu.place(func(*args), own)
        return self._call(func, name, args, kwargs)

    def _call(self, func, name, args, kwargs):
        index = next((index for index in map(gpu_of, tensors_in(args, kwargs)) if index is not None), None)
        kwargs.pop("pin_memory", None)
        if kwargs.get("device") is not None and name != "device":
            index, kwargs["device"] = self.gpu.index(kwargs["device"]), "cpu"
            if name in ("tensor", "as_tensor"):
                return self._move(func(*args, **kwargs), index)
            if index is not None and kwargs.get("generator"):
                raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if index is not None and torch.is_autocast_enabled("cuda") and name in AUTOCAST_DOWN | AUTOCAST_UP:
            dtype = torch.get_autocast_dtype("cuda") if name in AUTOCAST_DOWN else torch.float32
            args = tree_map_only(Tensor, lambda each: each.to(dtype) if each.is_floating_point() else each, args)
        with self._creating_on(index):
            return func(*args, **kwargs)

    def _to(self, name, tensor, *args, **kwargs):
        index = {"to": gpu_of(tensor), "cpu": None, "cuda": self.gpu.thread.current}[name]
        options = {key: kwargs[key] for key in ("memory_format", "non_blocking", "copy") if key in kwargs}
        for given in (*args, *kwargs.values()):
            if isinstance(given, Tensor):
                index, options["dtype"] = gpu_of(given), given.dtype
            elif isinstance(given, torch.dtype):
                options["dtype"] = given
            elif isinstance(given, torch.device | str):
                index = self.gpu.index(given)
        return self._move(tensor, index, **options)

    def _move(self, tensor, index, non_blocking=False, copy=False, **options):
        source = gpu_of(tensor)
        if source != index:
            if source is not None:
                self.gpu.wait(source, "download")
            elif non_blocking:
                self.gpu.refuse_in_capture("upload")
            else:
                self.gpu.wait(index, "upload")
        with self._creating_on(index, moving=True):
            return tensor.to(copy=copy or source != index, **options)

    @contextmanager
    def _creating_on(self, index, moving=False):
        thread = self.gpu.thread
        before = thread.creating_on, thread.moving
        thread.creating_on, thread.moving = index, moving
        try:
            yield
        finally:
            thread.creating_on, thread.moving = before


class Operations(TorchDispatchMode):
    _should_skip_dynamo = classmethod(lambda cls: False)  # or each process would spend seconds importing it

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        gpu, kwargs, name = self.gpu, kwargs or {}, func.overloadpacket.__name__
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        given = tensors_in(args, kwargs)
        index = next((index for index in map(gpu_of, given) if index is not None), None)
        if index is not None:
            self._check_devices(name, args, given, index)
            self._check_rules(name, args, kwargs, index)
        if not given or (gpu.thread.moving and name == "_to_copy"):
            index = gpu.thread.creating_on
        if index is None:
            return func(*args, **kwargs)

        if name not in ALLOCATIONS:
            gpu.launch(index, name)
        written = _written(func, args, kwargs)
        run = _accumulating_in_float32(func) if name in PRODUCTS | CONVOLUTIONS and not written else func
        if capture := gpu.thread.capture:
            capture.remember(written)
        result = run(*args, **kwargs)
        created = [] if written else [gpu.place(tensor, index) for tensor in tensors_in(result)]
        if capture:
            capture.record(run, args, kwargs, created)
        return result

    def _check_devices(self, name, args, given, index):
        if name == "copy_":
            if gpu_of(args[0]) != gpu_of(args[1]):
                self.gpu.wait(index, "copy")
            return
        if name in INDEXING and gpu_of(args[0]) is not None:
            indices = tensors_in(args[1])
            if any(each.dtype == torch.bool for each in indices):
                self.gpu.wait(index, "boolean mask")
            if any(gpu_of(each) is None for each in indices):
                self.gpu.wait(index, "upload of indices")
            given = tensors_in(args[0], args[2:])
        # A single number on the host may be mixed with tensors anywhere.
        if len({gpu_of(each) for each in given if each.dim() or gpu_of(each) is not None}) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device ({name}, {call_site()})")

    def _check_rules(self, name, args, kwargs, index):
        """Where CUDA's operations differ from the CPU's."""
        gpu, first = self.gpu, tensors_in(args, kwargs)[0]
        if name in WAITING or (name == "repeat_interleave" and kwargs.get("output_size") is None):
            gpu.wait(index, name)
        if name in PRODUCTS and not (first.is_floating_point() or first.is_complex()):
            raise NotImplementedError(f'"{name}_cuda" not implemented for {first.dtype}')
        if name == "_fused_adam_" and len({tuple(map(_layout, group)) for group in args[:4]}) > 1:
            raise RuntimeError("params, grads, exp_avgs, and exp_avg_sqs must have same dtype, device, and layout")
        if name in CONVOLUTIONS | PRODUCTS and first.dtype == torch.bfloat16 and gpu.capability < 80:
            gpu.hazard("bfloat16 below sm_80 is emulated, a convolution one image at a time")
        if name in ATOMIC_SUMS and any(each.is_floating_point() for each in tensors_in(args)):
            gpu.hazard(f"{name} adds floats in a different order each time")
        if name == "_fft_c2r" and len(args[1]) == 1:
            spectrum, (axis,), _, length = args
            ends = spectrum.movedim(axis, 0)[[0] if length % 2 else [0, length // 2]]
            if ends.imag.abs().max() > 1e-5 * spectrum.abs().max():
                gpu.hazard("cuFFT's answer is undefined for imaginary DC and Nyquist terms")


def _written(func, args, kwargs):
    arguments = func._schema.arguments
    values = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
    return tensors_in([values.get(each.name) for each in arguments if each.alias_info and each.alias_info.is_write])


def _layout(tensor):
    return tuple(stride for stride, length in zip(tensor.stride(), tensor.shape, strict=True) if length > 1)


def _accumulating_in_float32(func):
    """Half-precision products as tensor cores do them. It is also far faster than the CPU's own."""

    def run(*args, **kwargs):
        dtype = tensors_in(args)[0].dtype
        if dtype not in (torch.bfloat16, torch.float16):
            return func(*args, **kwargs)
        if any(each.dtype != dtype for each in tensors_in(args)):
            raise RuntimeError(f"{func}: the inputs' types should be the same")
        result = func(*(each.float() if isinstance(each, Tensor) else each for each in args), **kwargs)
        return tree_map_only(Tensor, lambda each: each.to(dtype), result)

    return run
