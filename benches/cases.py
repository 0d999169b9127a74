"""Workloads as the JSON objects that `examples/replay` reads, and the shapes that follow from them."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ITEM_BYTES = {
    "bool": 1, "u8": 1, "i8": 1, "i32": 4, "u32": 4, "i64": 8,
    "f16": 2, "bf16": 2, "f32": 4, "f64": 8, "c32": 4, "c64": 8,
}  # fmt: skip
# Elementwise operations, and the number of inputs of each.
MAPS = {"add": 2, "gelu": 1, "swiglu": 2}
# Each scan, and the reduction whose types it has.
SCANS = {"cumsum": "sum", "cumprod": "prod", "logcumsumexp": "logsumexp", "cummax": "max", "cummin": "min"}
SORTS = ("sort", "argsort", "topk")
# A multiple of a prime, so that an offset that wraps at a power of two finds another value.
PERIOD = 16 * 65521


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def tensor(dtype: str, shape: Sequence[int], order: Sequence[int] = (), **pattern: float) -> Json:
    """A dense tensor stored with its dimensions in `order`, outermost first."""
    strides, length = [0] * len(shape), 1
    for dim in reversed(order or range(len(shape))):
        strides[dim] = length
        length *= shape[dim]
    return {"dtype": dtype, "shape": list(shape), "strides": strides, "offset": 0, "pattern": {"len": length, **pattern}}


def replaced(values: Sequence[int], dim: int, value: int) -> list[int]:
    return [*values[:dim], value, *values[dim + 1 :]]


def sliced(view: Json, dim: int, start: int, size: int, step: int = 1) -> Json:
    """`size` positions of a dimension from `start` on. A step of 0 broadcasts, and a negative one flips."""
    stride = view["strides"][dim]
    shape, strides = replaced(view["shape"], dim, size), replaced(view["strides"], dim, stride * step)
    return view | {"shape": shape, "strides": strides, "offset": view["offset"] + start * stride}


def case(name: str, op: str, args: Json, **inputs: Json) -> Json:
    """A workload whose inputs hold unrelated data and whose outputs are not read back."""
    seeded = {
        role: view | {"pattern": view["pattern"] | {"seed": number << 40}}
        for number, (role, view) in enumerate(inputs.items(), start=1)
    }
    return {"id": name, "op": op, "args": args, "inputs": seeded, "sample": []}


def awkward_values(dtype: str, length: int) -> dict[str, Json]:
    """Patterns that are hard for a selection from lines of this length, which lie along the innermost dimension."""
    distinct = {"u8": 256, "i8": 128, "f16": 60000}.get(dtype, length)
    patterns: dict[str, Json] = {"equal": {"modulo": 1}, "sorted": {"modulo": distinct, "ramp": length}}
    return patterns | ({"crowded": {"crowded": True}} if "f" in dtype else {})


def with_repeating_values(case: Json) -> Json:
    """The workload with inputs that are quick to make. Indices and sorted values are left alone, since they affect the time."""
    repeating = {role: x | {"pattern": x["pattern"] | {"period": PERIOD}} for role, x in case["inputs"].items()}
    return case | {"inputs": {role: x if "modulo" in x["pattern"] else repeating[role] for role, x in case["inputs"].items()}}


def elements(view: Json) -> int:
    shape: list[int] = view["shape"]
    return math.prod(shape)


def reach(view: Json) -> tuple[int, int]:
    """The lowest and the highest element of the storage that a view has."""
    spans = [(size - 1) * stride for size, stride in zip(view["shape"], view["strides"], strict=True)]
    return view["offset"] + sum(min(span, 0) for span in spans), view["offset"] + sum(max(span, 0) for span in spans)


def stored_bytes(case: Json) -> int:
    return sum(view["pattern"]["len"] * ITEM_BYTES[view["dtype"]] for view in case["inputs"].values())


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


def reduced_dims(args: Json, rank: int) -> list[int]:
    dims = args.get("dims", args.get("dim"))
    return [dim % rank for dim in (range(rank) if dims is None else [dims] if isinstance(dims, int) else dims)]


def normalizes(op: str) -> bool:
    return any(word in op for word in ("softmax", "_norm", "entropy"))


def output_shape(case: Json) -> list[int]:
    """The shape of the first output, with reduced dimensions kept."""
    op, args, inputs = case["op"], case["args"], case["inputs"]
    shape: list[int] = inputs["index" if op == "gather" else "input"]["shape"]
    if op == "index_select":
        return replaced(shape, args["dim"], elements(inputs["index"]))
    if op in SCANS or op in SORTS:
        return replaced(shape, args["dim"] % len(shape), args["k"]) if op == "topk" else shape
    if op == "segment_reduce":
        return replaced(shape, args["dim"], elements(inputs["offsets"]) - 1)
    if op == "cross_entropy":
        return inputs["target"]["shape"] if args["reduction"] == "none" else []
    if op == "contiguous" or op in MAPS or normalizes(op) or "index" in inputs or "grad" in inputs:
        return shape
    if "pool" in op:
        return pooled_shape(shape, args)
    return [1 if dim in reduced_dims(args, len(shape)) else size for dim, size in enumerate(shape)]
