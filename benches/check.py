"""Compare a sample of each timed result with the CPU device, which computes only a slice that holds the sample."""

import base64
import math
import random
import struct

from cases import MAPS, Json, elements, output_shape, reach, reduced_dims, sliced

SAMPLES = 16
SLICE_ELEMENTS = 1 << 20
# How `struct` reads a floating-point type or its parts, and the relative difference that rounding can explain.
FLOATS = {"f16": ("e", 2**-9), "bf16": ("f", 2**-6), "f32": ("f", 2**-14), "f64": ("d", 2**-40)}
FLOATS |= {"c32": FLOATS["f16"], "c64": FLOATS["f32"]}


def batch_dims(case: Json) -> list[int]:
    """The dimensions along which each position is a problem of its own."""
    op, args, rank = case["op"], case["args"], len(case["inputs"]["input"]["shape"])
    if "pool" in op:
        return list(range(rank - len(args.get("kernel") or args["output_size"])))
    if "_norm" in op or "entropy" in op:  # Weights and losses join the lines, so the CPU takes all of them.
        return []
    return [dim for dim in range(rank) if op == "contiguous" or op in MAPS or dim not in reduced_dims(args, rank)]


def trimmed(view: Json) -> Json:
    """The same values, from no more storage than they need."""
    pattern, (low, high) = view["pattern"], reach(view)
    low -= low % pattern.get("period", pattern.get("ramp", 1))
    shifted = {"len": high + 1 - low, "seed": pattern["seed"] + low * ("period" not in pattern)}
    return view | {"offset": view["offset"] - low, "pattern": pattern | shifted}


def position(coordinates: list[int], shape: list[int]) -> int:
    return sum(at * math.prod(shape[dim + 1 :]) for dim, at in enumerate(coordinates))


def with_sample(case: Json) -> tuple[Json, Json]:
    """The workload with a sample to report, and a smaller one that must report the same."""
    rng, x, part, starts = random.Random(case["id"]), case["inputs"]["input"], case, {}
    shape = output_shape(case)
    # All lines have the same list of indices or offsets.
    shared = "index" if case["op"].startswith("index") else "offsets"
    for dim in sorted(batch_dims(case), key=lambda dim: -abs(x["strides"][dim])):
        size = math.ceil(shape[dim] * min(SLICE_ELEMENTS / elements(part["inputs"]["input"]), 1))
        # Mistakes gather at the far end, where offsets are largest and tiles are ragged.
        starts[dim] = rng.choice((rng.randint(0, shape[dim] - size), shape[dim] - size))
        views = {role: view for role, view in part["inputs"].items() if role != shared}
        part = part | {"inputs": part["inputs"] | {role: sliced(view, dim, starts[dim], size) for role, view in views.items()}}
    part_shape = output_shape(part)
    picks = [[rng.randrange(size) for size in part_shape] for _ in range(SAMPLES - 1)] + [[size - 1 for size in part_shape]]
    whole = [position([at + starts.get(dim, 0) for dim, at in enumerate(pick)], shape) for pick in picks]
    inputs = {role: trimmed(view) for role, view in part["inputs"].items()}
    return case | {"sample": whole}, part | {"inputs": inputs, "sample": [position(pick, part_shape) for pick in picks]}


def floats(output: Json) -> list[float]:
    data = base64.b64decode(output["data"])
    if output["dtype"] == "bf16":
        data = b"".join(bytes(2) + data[at : at + 2] for at in range(0, len(data), 2))
    return [value for (value,) in struct.iter_unpack("<" + FLOATS[output["dtype"]][0], data)]


def agree(actual: Json, expected: Json, *, long_sums: bool = False) -> bool:
    """The terms of long sums cancel, so the error of each is relative to the largest."""
    if actual["dtype"] != expected["dtype"] or actual["dtype"] not in FLOATS:
        return (actual["dtype"], actual["data"]) == (expected["dtype"], expected["data"])
    rounding = FLOATS[actual["dtype"]][1]
    slack = min(rounding, FLOATS["f32"][1]) * (max(map(abs, floats(expected))) if long_sums else 1)
    return all(
        math.isclose(a, b, rel_tol=rounding, abs_tol=slack) or (math.isnan(a) and math.isnan(b))
        for a, b in zip(floats(actual), floats(expected), strict=True)
    )


def checked(result: Json, expected: Json, case: Json) -> Json:
    """A result that the CPU device does not confirm has no time."""
    if "error" in result:
        return result
    if "error" in expected:
        return {"id": result["id"], "error": f"the CPU device: {expected['error']}"}
    sums_lines = case["op"] == "cumsum" or (case["op"] == "segment_reduce" and case["args"]["reduce"] == "sum")
    for name, output in expected["outputs"].items():
        if not agree(result["outputs"][name], output, long_sums=sums_lines or name in ("weight", "bias")):
            return {"id": result["id"], "error": f"WRONG {name}", "outputs": result["outputs"], "expected": expected["outputs"]}
    return {key: value for key, value in result.items() if key != "outputs"} | {"checked": True}
