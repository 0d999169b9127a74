"""The workloads that are the same in every run. An id is `group/name`."""

from collections.abc import Iterator
from pathlib import Path

from cases import MAPS, Json, awkward_values, case, read_lines, tensor

# Elements below 2^31, between that and 2^32, and above.
STEP_SIZES = {"below": 15 << 27, "between": 17 << 27, "above": 33 << 27}


def fixed_workloads() -> list[Json]:
    return read_lines(Path(__file__).with_name("workloads.jsonl"))


def normalizing_workloads() -> list[Json]:
    """Normalisations from real models, and maps of the size of a transformer's activations."""
    x = tensor("bf16", [32768, 4096], bell=True)
    maps = [case(f"map/{op}", op, {}, **dict.fromkeys(("input", "input1")[:count], x)) for op, count in MAPS.items()]
    return read_lines(Path(__file__).with_name("normalize.jsonl")) + maps


def ordering_workloads() -> list[Json]:
    """Scans, top-k, sorts and sums of single elements by index, and the small calls that sample one token."""
    return read_lines(Path(__file__).with_name("order.jsonl"))


def awkward_topk() -> Iterator[Json]:
    """Each large top-k with its usual values, and with those that are hard for a selection."""
    for each in ordering_workloads():
        if each["id"].startswith("order/topk"):
            x, name = each["inputs"]["input"], each["id"].removeprefix("order/")
            patterns: dict[str, Json] = {"usual": {"bell": True}} | awkward_values(x["dtype"], x["shape"][-1])
            for kind, pattern in patterns.items():
                yield case(f"awkward/{name}-{kind}", "topk", each["args"], input=tensor(x["dtype"], x["shape"], (), **pattern))


def lengths() -> Iterator[Json]:
    """Softmax of 2^27 elements in lines of 2 to 2^22, along rows and columns. Every second length is odd."""
    for length in sorted({length for power in range(1, 23) for length in (1 << power, min(3 << power >> 1 | 1, 1 << 22))}):
        lines = (1 << 27) // length
        yield case(f"lengths-rows/{length}", "softmax", {"dim": 1}, input=tensor("bf16", [lines, length], bell=True))
        yield case(f"lengths-columns/{length}", "softmax", {"dim": 0}, input=tensor("bf16", [length, lines], bell=True))


def with_i32_indices(cases: list[Json]) -> Iterator[Json]:
    """The pools that write or read indices, with the type that burn gives those."""
    for each in cases:
        if each["args"].get("indices") or each["op"] == "max_pool_backward":
            yield each | {"id": f"i32/{each['id']}", "args": each["args"] | {"index_dtype": "i32"}}


def steps() -> Iterator[Json]:
    """Each kind of operation at sizes on either side of 2^31 and 2^32 elements."""
    window = {"kernel": [2, 2], "stride": [2, 2], "padding": [[0, 0]] * 2, "dilation": [1, 1], "ceil_mode": False}
    for side, size in STEP_SIZES.items():
        rows, images = tensor("u8", [size >> 12, 1 << 12]), tensor("u8", [size >> 22, 64, 256, 256])
        yield case(f"steps/argmax-{side}", "argmax", {"dim": None, "keepdim": False}, input=rows)
        yield case(f"steps/sum-columns-{side}", "sum", {"dims": [0], "keepdim": False}, input=rows)
        yield case(f"steps/max_pool-{side}", "max_pool", window | {"indices": False}, input=images)
        index = tensor("i64", [size >> 14], modulo=size >> 12)
        yield case(f"steps/index_select-{side}", "index_select", {"dim": 0}, input=rows, index=index)
