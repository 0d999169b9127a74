"""A workload as a PyTorch call, eager or through torch.compile."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from cases import Json

aten = torch.ops.aten
DTYPES = {
    "bool": torch.bool, "u8": torch.uint8, "i8": torch.int8, "i32": torch.int32, "i64": torch.int64,
    "f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64,
    "c32": torch.complex32, "c64": torch.complex64,
}  # fmt: skip
Prepared = tuple[Callable[..., Any], tuple[torch.Tensor, ...]]


def pool(op: str, args: Json, x: torch.Tensor, grad: torch.Tensor | None) -> Prepared:
    rank = x.dim() - 2
    forward = getattr(F, f"{op.removesuffix('_backward')}{rank}d")
    if "kernel" in args:
        window = [args["kernel"], args["stride"], [before for before, _ in args["padding"]]]
        window += [args["dilation"], args["ceil_mode"]] if "max" in op else [args["ceil_mode"], args["count_include_pad"]]
    else:
        window = [args["output_size"]]
    options = {"return_indices": args["indices"]} if "max" in op else {}
    if grad is None:
        return lambda x: forward(x, *window, **options), (x,)
    if op == "max_pool_backward":
        backward = getattr(aten, f"max_pool{rank}d_with_indices_backward")
        return lambda g, x, i: backward(g, x, *window, i), (grad, x, forward(x, *window, **options)[1])
    if op == "avg_pool_backward":
        backward = getattr(aten, f"avg_pool{rank}d_backward")
        return lambda g, x: backward(g, x, *window, None), (grad, x)
    if op == "adaptive_avg_pool_backward":
        backward = getattr(aten, f"_adaptive_avg_pool{rank}d_backward")
        return lambda g, x: backward(g, x), (grad, x)
    raise NotImplementedError(op)


def by_index(op: str, args: Json, tensors: dict[str, torch.Tensor]) -> Prepared:
    dim, operands = args["dim"], tuple(tensors.values())
    if op == "index_fill":  # Takes i64 indices only.
        return lambda x, i: x.index_fill_(dim, i, args["value"]), (operands[0], operands[1].long())
    if op == "scatter_reduce":
        return lambda x, i, s: x.scatter_reduce_(dim, i, s, args["reduce"], include_self=args["include_self"]), operands
    method = getattr(torch.Tensor, op + "_" * ("source" in tensors))
    return lambda x, *rest: method(x, dim, *rest), operands


def prepare(case: Json, tensors: dict[str, torch.Tensor]) -> Prepared:
    op, args, x = case["op"], case["args"], tensors["input"]
    if "pool" in op:
        return pool(op, args, x, tensors.get("grad"))
    if "index" in tensors:
        return by_index(op, args, tensors)
    if op == "contiguous":
        dtype = DTYPES[args["dtype"]] if "dtype" in args else x.dtype
        return lambda x: x.to(dtype, memory_format=torch.contiguous_format, copy=True), (x,)
    dim = args.get("dims", args.get("dim"))
    options = {} if dim is None else {"dim": dim[0] if op == "prod" else dim}
    options |= {"correction": args["correction"]} if "correction" in args else {}
    options |= {"ord": args["p"]} if "p" in args else {}
    function = torch.linalg.vector_norm if op == "norm" else getattr(torch, op)
    return lambda x: function(x, **options), (x,)


def eager(case: Json, tensors: dict[str, torch.Tensor]) -> Callable[[], object]:
    function, operands = prepare(case, tensors)
    return lambda: function(*operands)


def compiled(case: Json, tensors: dict[str, torch.Tensor]) -> Callable[[], object]:
    function, operands = prepare(case, tensors)
    torch.compiler.reset()
    function = torch.compile(function, dynamic=False)
    return lambda: function(*operands)
