"""A pooling workload as a call of cuDNN's own pooling, which PyTorch does not use."""

import ctypes
import functools
from collections.abc import Callable

import torch

import peer_torch
from cases import Json

DATA_TYPES = {torch.float32: 0, torch.float64: 1, torch.float16: 2, torch.bfloat16: 9}
# By `count_include_pad`, which a max pool lacks.
MODES = {None: 0, True: 1, False: 2}
PROPAGATE_NAN = 1


@functools.cache
def library() -> ctypes.CDLL:
    torch.backends.cudnn.version()  # Loads the copy that ships with PyTorch.
    return ctypes.CDLL("libcudnn.so.9")


def cudnn(name: str, *args: object) -> None:
    if status := getattr(library(), "cudnn" + name)(*args):
        raise RuntimeError(f"cudnn{name} returned {status}")


def create(kind: str) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    cudnn("Create" + kind, ctypes.byref(handle))
    return handle


def ints(values: list[int]) -> ctypes.Array[ctypes.c_int]:
    if max(values) >= 2**31:
        raise OverflowError("cuDNN takes 32-bit sizes and strides")
    return (ctypes.c_int * len(values))(*values)


def describe(x: torch.Tensor) -> ctypes.c_void_p:
    descriptor = create("TensorDescriptor")
    cudnn("SetTensorNdDescriptor", descriptor, DATA_TYPES[x.dtype], x.dim(), ints(list(x.shape)), ints(list(x.stride())))
    return descriptor


def call(case: Json, storages: dict[str, torch.Tensor]) -> Callable[[], object]:
    op, args = case["op"].removesuffix("_backward"), case["args"]
    if op not in ("max_pool", "avg_pool") or (args.get("indices") and "grad" not in storages):
        raise NotImplementedError("no equal operation")
    if max(args["dilation"]) > 1 or args["ceil_mode"] or args.get("divisor"):
        raise NotImplementedError("no such window")
    args, tensors = peer_torch.planar(args, peer_torch.views(case, storages))
    x, grad, (kernel, stride, padding, *_) = tensors["input"], tensors.get("grad"), peer_torch.window(op, args)
    pooling, mode = create("PoolingDescriptor"), MODES[args.get("count_include_pad")]
    cudnn("SetPoolingNdDescriptor", pooling, mode, PROPAGATE_NAN, len(kernel), ints(kernel), ints(padding), ints(stride))

    def operands(*arrays: torch.Tensor) -> list[ctypes.c_void_p]:
        return [part for array in arrays for part in (describe(array), ctypes.c_void_p(array.data_ptr()))]

    expected = peer_torch.pool(op, args | {"indices": False}, {"input": x})[0](x)
    one, zero = ctypes.pointer(ctypes.c_float(1)), ctypes.pointer(ctypes.c_float(0))
    y, context = torch.empty_like(expected), (create(""), pooling, one)
    run = functools.partial(cudnn, "PoolingForward", *context, *operands(x), zero, *operands(y))
    run()
    torch.testing.assert_close(y, expected, rtol=1e-2, atol=1e-2)
    if grad is None:
        return lambda: (run(), x, y)
    dx = torch.empty_like(x)
    backward = functools.partial(cudnn, "PoolingBackward", *context, *operands(y, grad, x), zero, *operands(dx))
    return lambda: (backward(), x, grad, y, dx)
