"""The least traffic that a workload needs: each input read once and each output written once."""

import math

from cases import ITEM_BYTES, MAPS, SCANS, Json, elements, normalizes, output_shape

SECTOR = 32
INDEX_BYTES = ITEM_BYTES["i64"]
# About what one multiprocessor keeps close at hand. Within so few bytes, the order of accesses need not matter.
NEARBY_BYTES = 64 << 10


def dense_bytes(view: Json) -> int:
    return elements(view) * ITEM_BYTES[view["dtype"]]


def read_bytes(view: Json) -> int:
    """A broadcast element counts once; a gap is saved only in whole sectors."""
    item = ITEM_BYTES[view["dtype"]]
    run, runs = item, 1
    for step, size in sorted((abs(stride) * item, size) for stride, size in zip(view["strides"], view["shape"], strict=True)):
        if step == 0 or (runs == 1 and step - run < SECTOR):
            run += step * (size - 1)
        else:
            runs *= size
    return run if runs == 1 else runs * math.ceil(run / SECTOR) * SECTOR


def run_bytes(case: Json) -> int:
    """The neighbouring bytes of the table that one index names."""
    x, index, dim = case["inputs"]["input"], case["inputs"]["index"], case["args"]["dim"]
    inner = (other for other, stride in enumerate(x["strides"]) if abs(stride) < abs(x["strides"][dim]))
    shared = (other for other in inner if case["op"].startswith("index") or index["strides"][other] == 0)
    sizes: list[int] = [x["shape"][other] for other in shared]
    return ITEM_BYTES[x["dtype"]] * math.prod(sizes)


def is_random_access(case: Json) -> bool:
    """Whether unordered indices pick less than a sector at a time, from places that lie far apart."""
    if "index" not in case["inputs"] or "ramp" in case["inputs"]["index"]["pattern"]:
        return False
    x, dim = case["inputs"]["input"], case["args"]["dim"]
    span: int = x["shape"][dim] * abs(x["strides"][dim]) * ITEM_BYTES[x["dtype"]]
    return run_bytes(case) < SECTOR and span > NEARBY_BYTES


def touched_share(load: float, pattern: Json) -> float:
    """The share of places that indices are expected to name, if there are `load` of them for each place."""
    if "ramp" in pattern:
        return min(load, 1)
    skew, points = pattern.get("skew", 1), 1000
    densities = (((point + 0.5) / points) ** (1 / skew - 1) / skew for point in range(points))
    return sum(-math.expm1(-load * density) for density in densities) / points


def index_bytes(case: Json) -> int:
    """Indices touch whole sectors, and some of them more than once."""
    op, inputs, run = case["op"], case["inputs"], run_bytes(case)
    x, index = inputs["input"], inputs["index"]
    size = x["shape"][case["args"]["dim"]]
    moved: int = elements(index) * ITEM_BYTES[x["dtype"]] * (elements(x) // size if op.startswith("index") else 1)
    reachable = read_bytes(x) * index["pattern"]["modulo"] / size
    touched: int = round(reachable * touched_share(moved / run * max(run, SECTOR) / reachable, index["pattern"]))
    reads = op in ("index_select", "gather")
    overwrites = op in ("index_fill", "index_copy", "scatter") or case["args"].get("include_self") is False
    passes = 1 if reads or (overwrites and run >= SECTOR) else 2
    return read_bytes(index) + (read_bytes(inputs["source"]) if "source" in inputs else moved * reads) + touched * passes


def backward_bytes(op: str, args: Json, x: Json, grad: Json) -> int:
    """Max pools read their indices and Lp pools their input; averages need only its shape."""
    saved = (
        ITEM_BYTES[args.get("index_dtype", "i64")] * elements(grad)
        if "max" in op
        else read_bytes(x)
        if op.startswith("lp")
        else 0
    )
    return read_bytes(grad) + saved + dense_bytes(x)


def reduced_item_bytes(op: str, dtype: str) -> int:
    """What a reduction writes for each output position."""
    item, is_complex = ITEM_BYTES[dtype], dtype.startswith("c")
    is_integer = not is_complex and "f" not in dtype
    real = item // 2 if is_complex else item
    if is_integer and op in ("sum", "nansum", "prod"):
        return ITEM_BYTES["i64"]
    return {
        "argmax": INDEX_BYTES, "argmin": INDEX_BYTES, "count_nonzero": INDEX_BYTES, "any": 1, "all": 1,
        "max": item + INDEX_BYTES, "min": item + INDEX_BYTES, "aminmax": 2 * item,
        "var": real, "std": real, "norm": real, "var_mean": real + item,
        "logsumexp": ITEM_BYTES["f32"] if is_integer else item,
    }.get(op, item)  # fmt: skip


def written_item_bytes(op: str, args: Json, dtype: str) -> int:
    if "pool" in op:
        with_indices: bool = args.get("indices", op == "fractional_max_pool")
        return ITEM_BYTES[dtype] + ITEM_BYTES[args.get("index_dtype", "i64")] * with_indices
    if op in ("sort", "topk", "cummax", "cummin", "argsort"):
        return ITEM_BYTES[dtype] * (op != "argsort") + ITEM_BYTES[args.get("dtype") or "i64"]
    op = SCANS.get(op, op)
    return ITEM_BYTES[args.get("dtype") or dtype] if op == "contiguous" or args.get("dtype") else reduced_item_bytes(op, dtype)


def least_bytes(case: Json) -> int:
    op, inputs = case["op"], case["inputs"]
    if "index" in inputs:
        return index_bytes(case)
    if op in MAPS or normalizes(op):
        # A line counts as read once, whether or not it fits on the chip. Statistics and weights' gradients are left out.
        item = ITEM_BYTES[case["args"].get("dtype") or inputs["input"]["dtype"]]
        return sum(map(read_bytes, inputs.values())) + math.prod(output_shape(case)) * item
    if "grad" in inputs:
        return backward_bytes(op, case["args"], inputs["input"], inputs["grad"])
    written = math.prod(output_shape(case)) * written_item_bytes(op, case["args"], inputs["input"]["dtype"])
    return sum(map(read_bytes, inputs.values())) + written
