"""Workloads as the JSON objects that `examples/replay.rs` reads, and the shapes that follow from them."""

import math
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]

ITEM_BYTES = {
    "bool": 1, "u8": 1, "i8": 1, "i32": 4, "u32": 4, "i64": 8,
    "f16": 2, "bf16": 2, "f32": 4, "f64": 8, "c32": 4, "c64": 8,
}  # fmt: skip


def tensor(dtype: str, shape: Sequence[int], order: Sequence[int] = (), *, step: int = 1, pad: int = 0, offset: int = 0) -> Json:
    """A view stored with its dimensions in `order`, outermost first.

    The innermost dimension takes every `step`th element and is followed by `pad` unused ones.
    """
    *outer, inner = order or range(len(shape))
    strides, length = [step] * len(shape), shape[inner] * step + pad
    for dim in reversed(outer):
        strides[dim] = length
        length *= shape[dim]
    return {"dtype": dtype, "shape": list(shape), "strides": strides, "offset": offset, "pattern": {"len": offset + length}}


def indices(dtype: str, shape: Sequence[int], below: int) -> Json:
    """Indices drawn uniformly from `0..below`."""
    index = tensor(dtype, shape)
    index["pattern"]["modulo"] = below
    return index


def case(name: str, op: str, args: Json, **inputs: Json) -> Json:
    """A workload whose inputs hold unrelated data and whose outputs are not read back."""
    seeded = {
        role: view | {"pattern": view["pattern"] | {"seed": number << 40}}
        for number, (role, view) in enumerate(inputs.items(), start=1)
    }
    return {"id": name, "op": op, "args": args, "inputs": seeded, "sample": []}


def elements(view: Json) -> int:
    shape: list[int] = view["shape"]
    return math.prod(shape)


def pooled_shape(shape: Sequence[int], args: Json) -> list[int]:
    """The output shape of a pool or unpool."""
    if "output_size" in args:
        return [*shape[: -len(args["output_size"])], *args["output_size"]]
    rank = len(args["kernel"])
    pooled = list(shape[:-rank])
    axes = zip(shape[-rank:], args["kernel"], args["stride"], args["dilation"], args["padding"], strict=True)
    for size, kernel, stride, dilation, (before, after) in axes:
        steps, rest = divmod(before + size + after - dilation * (kernel - 1) - 1, stride)
        ragged = args["ceil_mode"] and rest > 0 and (steps + 1) * stride < before + size
        pooled.append(steps + 1 + ragged)
    return pooled
