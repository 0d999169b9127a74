"""A pooling workload as a call of cuDNN's own pooling, which PyTorch does not use."""

import ctypes
import functools
from collections.abc import Callable

import torch

import peer_torch
from cases import Json

DATA_TYPES = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 9}
MAX, AVERAGE_WITH_PADDING, PROPAGATE_NAN = 0, 1, 1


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


def call(case: Json, tensors: dict[str, torch.Tensor]) -> Callable[[], object]:
    op, args, x, grad = case["op"].removesuffix("_backward"), case["args"], tensors["input"], tensors.get("grad")
    if op not in ("max_pool", "avg_pool") or (args.get("indices") and grad is None) or max(args["dilation"]) > 1:
        raise NotImplementedError("no equal operation")
    kernel, padding, stride = args["kernel"], [before for before, _ in args["padding"]], args["stride"]
    if x.dim() == 3:
        kernel, padding, stride = [1, *kernel], [0, *padding], [1, *stride]
    pooling, mode = create("PoolingDescriptor"), MAX if op == "max_pool" else AVERAGE_WITH_PADDING
    cudnn("SetPoolingNdDescriptor", pooling, mode, PROPAGATE_NAN, len(kernel), ints(kernel), ints(padding), ints(stride))

    def operands(*arrays: torch.Tensor) -> list[ctypes.c_void_p]:
        planar = (array.unsqueeze(2) if array.dim() == 3 else array for array in arrays)
        return [part for array in planar for part in (describe(array), ctypes.c_void_p(array.data_ptr()))]

    expected = peer_torch.eager(case | {"op": op, "args": args | {"indices": False}}, {"input": x})()
    one, zero = ctypes.pointer(ctypes.c_float(1)), ctypes.pointer(ctypes.c_float(0))
    y, context = torch.empty_like(expected), (create(""), pooling, one)
    run = functools.partial(cudnn, "PoolingForward", *context, *operands(x), zero, *operands(y))
    run()
    torch.testing.assert_close(y, expected, rtol=1e-2, atol=1e-2)
    if grad is None:
        return lambda: (run(), y)
    dx = torch.empty_like(x)
    backward = functools.partial(cudnn, "PoolingBackward", *context, *operands(y, grad, x), zero, *operands(dx))
    return lambda: (backward(), y, dx)
